"""Convolution and pooling, with Paddle's ways to write a padding."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from paddle.nn.functional.conv import _update_padding_nd

from serrate import sparse
from serrate.base import checks
from serrate.base.view import Shape
from serrate.containers.sparse.base import Sparse
from serrate.dispatch.entry import public
from serrate.paddle.sparse.tensors import Tensor, tensor_of, with_caches
from serrate.sparse.windows import Window, window_of

_FORMATS = {2: "NHWC", 3: "NDHWC"}


def _sites(x: Tensor, dims: int, data_format: str) -> Sparse:
    if data_format != _FORMATS[dims]:
        raise ValueError(f"data_format must be {_FORMATS[dims]!r}, but is {data_format!r}")
    a = with_caches(x)
    if (a.sparse_dim, len(a.shape)) != (dims + 1, dims + 2):
        found = f"has shape {a.shape} with {a.sparse_dim} sparse axes"
        raise ValueError(f"x must be {data_format}, with only the channels dense, but {found}")
    return a


def _padding(padding: Any, space: Shape, window: Window) -> list[tuple[int, int]]:
    """The cells before and after each axis. Paddle's parser gives one or two for each."""
    numbers, algorithm = _update_padding_nd(padding, True, len(space))
    if algorithm == "SAME":
        axes = zip(space, window.stride, window.spans)
        totals = [max(span - 1 - (size - 1) % step, 0) for size, step, span in axes]
        return [(total // 2, total - total // 2) for total in totals]
    if len(numbers) == len(space):
        return [(n, n) for n in numbers]
    return list(zip(numbers[::2], numbers[1::2]))


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    data_format: str,
    dims: int,
    submanifold: bool,
) -> Tensor:
    a = _sites(x, dims, data_format)
    if getattr(weight, "ndim", None) != dims + 2:
        found = (
            f"has shape {tuple(weight.shape)}"
            if hasattr(weight, "shape")
            else f"is {checks.describe(weight)}"
        )
        raise ValueError(
            f"weight must be a tensor of [*kernel, in, out], {dims + 2}-D, but {found}"
        )
    pairs = _padding(
        padding, a.shape[1:-1], window_of(dims, weight.shape[:dims], stride, 0, dilation)
    )
    options = {"stride": stride, "dilation": dilation, "groups": groups, "submanifold": submanifold}
    # As in Paddle, a submanifold kernel is centred whatever the padding.
    y = sparse.conv(a, weight, bias, padding=0 if submanifold else pairs, **options)
    return tensor_of(y, x, keep=True)


def _regular(dims: int) -> Callable[..., Tensor]:
    def conv(
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        data_format: str = _FORMATS[dims],
        name: str | None = None,
    ) -> Tensor:
        """The dense convolution, at each site that a stored one reaches."""
        return convolve(
            x, weight, bias, stride, padding, dilation, groups, data_format, dims, False
        )

    conv.__name__ = conv.__qualname__ = f"conv{dims}d"
    return public(conv.__name__)(conv)


def _submanifold(dims: int, suffix: str = "") -> Callable[..., Tensor]:
    def conv(
        x: Tensor,
        weight: Tensor,
        bias: Tensor = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        data_format: str = _FORMATS[dims],
        key: str | None = None,
        name: str | None = None,
    ) -> Tensor:
        """The centred convolution, at the sites of `x`. Layers share their map without a `key`."""
        return convolve(x, weight, bias, stride, padding, dilation, groups, data_format, dims, True)

    conv.__name__ = conv.__qualname__ = f"subm_conv{dims}d{suffix}"
    return public(conv.__name__)(conv)


conv2d, conv3d = _regular(2), _regular(3)
subm_conv2d, subm_conv3d = _submanifold(2), _submanifold(3)
subm_conv2d_igemm, subm_conv3d_igemm = _submanifold(2, "_igemm"), _submanifold(3, "_igemm")


@public("max_pool3d")
def max_pool3d(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """Each channel's maximum over the stored sites in each window."""
    a = _sites(x, 3, data_format)
    window = window_of(3, kernel_size, kernel_size if stride is None else stride, 0, 1)
    pairs = _padding(padding, a.shape[1:-1], window)
    if ceil_mode and not isinstance(padding, str):  # so that a part of a window at the end counts
        pairs = [(before, after + step - 1) for (before, after), step in zip(pairs, window.stride)]
    y = sparse.max_pool(a, kernel_size, stride=stride, padding=pairs)
    return tensor_of(y, x, keep=True)
