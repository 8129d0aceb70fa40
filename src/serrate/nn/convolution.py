"""The layers of a sparse network."""

from __future__ import annotations

import math
from typing import Any

import torch

from serrate.base import checks
from serrate.containers import foreign
from serrate.containers.ragged import Ragged
from serrate.containers.sparse.base import Sparse
from serrate.sparse import operands
from serrate.sparse.convolution import conv, conv_transpose, max_pool
from serrate.sparse.windows import window_of


def _dims(dims: Any) -> int:
    if not 1 <= (number := checks.integer(dims, "dims")) <= 3:
        raise ValueError(f"dims must be 1, 2 or 3, but is {number}")
    return number


class _Weighted(torch.nn.Module):
    """Has a `weight` of `[*kernel, in / groups, out]`, a `bias`, and its operator's `options`."""

    def __init__(
        self, channels: tuple[int, int], kernel: Any, dims: int, bias: bool, place: dict[str, Any],
        **options: Any,
    ) -> None:  # fmt: skip
        super().__init__()
        self.in_channels = checks.count(channels[0], "in_channels")
        self.out_channels = checks.count(channels[1], "out_channels")
        groups = checks.count(options.get("groups", 1), "groups", 1)
        if self.in_channels % groups or self.out_channels % groups:
            rule = f"in_channels = {self.in_channels} and out_channels = {self.out_channels}"
            raise ValueError(f"groups must divide {rule}, but is {groups}")
        geometry = {name: given for name, given in options.items() if name != "groups"}
        self.kernel, self.options = window_of(_dims(dims), kernel, **geometry).kernel, options
        shape = *self.kernel, self.in_channels // groups, self.out_channels
        self.weight = torch.nn.Parameter(torch.empty(shape, **place))
        has_bias = checks.flag(bias, "bias")
        self.bias = torch.nn.Parameter(torch.empty(shape[-1], **place)) if has_bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """As torch's convolutions do: uniform within 1 over the root of an output's terms."""
        bound = max(math.prod(self.weight.shape[:-1]), 1) ** -0.5
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                torch.nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        named = {"kernel": self.kernel, "bias": self.bias is not None, **self.options}
        return f"{self.in_channels}, {self.out_channels}, {_listed(named)}"


def _listed(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={given}" for name, given in options.items())


class SparseConv(_Weighted):
    """`sparse.conv` over `dims` axes of space.

    >>> import serrate as sr
    >>> x = sr.sparse.voxelize(torch.tensor([[0.0, 0, 0], [1, 1, 1]]), 0.5).voxels
    >>> SparseConv(3, 8, 3, submanifold=True)(x).shape
    (1, 3, 3, 3, 8)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: Any,
        *,
        dims: int = 3,
        bias: bool = True,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        submanifold: bool = False,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            (in_channels, out_channels), kernel, dims, bias, {"device": device, "dtype": dtype},
            stride=stride, padding=padding, dilation=dilation, groups=groups,
            submanifold=checks.flag(submanifold, "submanifold"),
        )  # fmt: skip

    def forward(self, x: Any) -> Any:
        return conv(x, self.weight, self.bias, **self.options)


class SparseConvTranspose(_Weighted):
    """`sparse.conv_transpose` over `dims` axes of space. It is called as `layer(x, like)`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: Any,
        *,
        dims: int = 3,
        bias: bool = True,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(
            (in_channels, out_channels), kernel, dims, bias, {"device": device, "dtype": dtype},
            stride=stride, padding=padding, dilation=dilation,
        )  # fmt: skip

    def forward(self, x: Any, like: Any) -> Any:
        return conv_transpose(x, self.weight, self.bias, like=like, **self.options)


class SparseMaxPool(torch.nn.Module):
    """`sparse.max_pool`, over as many axes of space as its input has."""

    def __init__(self, kernel: Any, *, stride: Any = None, padding: Any = 0) -> None:
        super().__init__()
        self.kernel, self.options = kernel, {"stride": stride, "padding": padding}

    def forward(self, x: Any) -> Any:
        return max_pool(x, self.kernel, **self.options)

    def extra_repr(self) -> str:
        return _listed({"kernel": self.kernel, **self.options})


class OnValues(torch.nn.Module):
    """Applies `module`, such as `BatchNorm1d` or `ReLU`, to a sparse or ragged input's values.

    >>> OnValues(torch.nn.ReLU())(Ragged(torch.tensor([-1.0, 2.0]), [0, 0, 2])).tolist()
    [[], [0.0, 2.0]]
    """

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"module must be a torch.nn.Module, but is {checks.describe(module)}")
        self.module = module

    def forward(self, x: Any) -> Any:
        if isinstance(x, Ragged | Sparse):
            return x.with_values(
                (self.forward if isinstance(x.values, Ragged) else self.module)(x.values)
            )
        if operands.is_sparse(x):
            return operands.in_kind_of(x, self.forward(operands.sparse(x, "x")))
        if foreign.is_ragged(x):
            return foreign.in_kind_of(x, self.forward(foreign.to_ragged(x, "x")))
        raise TypeError(f"OnValues: x must be sparse or ragged, but is {checks.describe(x)}")
