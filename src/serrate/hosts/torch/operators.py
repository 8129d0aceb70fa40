"""PyTorch's own operators, for the portable back end."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import torch

from serrate.backends.portable.operators import Operators
from serrate.base.dtypes import DType, narrowed
from serrate.base.view import Array, Shape, beside
from serrate.hosts.torch.tensors import THEIRS, is_out_of_memory


class _Quietly:
    """Without autocast. No gradient is recorded either way, as every input is read detached."""

    __slots__ = ("_device", "_guard")

    def __init__(self, device: Any) -> None:
        self._device = device

    def __enter__(self) -> None:
        self._guard = torch._C._DisableAutocast()
        self._guard.__enter__()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._guard.__exit__(None, None, None)
        if error is not None and is_out_of_memory(error):
            remedy = "free some, or use smaller batches"
            raise MemoryError(f"{self._device} is out of memory; {remedy}") from error


class TorchOperators(Operators):
    module = torch

    def __init__(self, device: Any, has_float64: bool = True) -> None:
        self._device, self.has_float64 = device, has_float64
        self._dtypes = {dtype: THEIRS[self.held(dtype)] for dtype in THEIRS}

    def held(self, dtype: DType) -> DType:
        return dtype if self.has_float64 or not dtype.has_gradient else narrowed(dtype)

    def quietly(self) -> AbstractContextManager[Any]:
        return _Quietly(self._device)

    def random_seed(self) -> Array:
        return torch.randint(2**31, (), device=self._device)

    def arange(self, start: int, stop: int) -> Array:
        return torch.arange(start, stop, device=self._device)

    def full(self, shape: Shape, number: Any, dtype: DType) -> Array:
        if isinstance(number, torch.SymInt):
            # torch 2.6's Inductor folds `full` to a constant, and compiles again for each number.
            one = torch.scalar_tensor(number, dtype=self._dtypes[dtype], device=self._device)
            return one.expand(shape).contiguous()
        return torch.full(shape, number, dtype=self._dtypes[dtype], device=self._device)

    def astype(self, x: Array, dtype: DType) -> Array:
        return x.to(self._dtypes[dtype])

    def reinterpret(self, x: Array, dtype: DType) -> Array:
        new = self._dtypes[dtype]
        return x.detach() if x.dtype is new else x.detach().view(new)

    def argsort(self, x: Array) -> Array:
        return torch.argsort(x, dim=0, stable=True)

    def take_along(self, x: Array, indices: Array) -> Array:
        return x.gather(0, indices)

    def count_up_to(self, ordered: Array, x: Array) -> Array:
        return torch.searchsorted(ordered.contiguous(), x.contiguous(), right=True)

    def scatter(self, op: str, target: Array, ids: Array, x: Array) -> Array:
        if x.is_complex():  # torch would multiply it by 1, which turns infinity into NaN
            torch.view_as_real(target).index_add_(0, ids, torch.view_as_real(x))
        elif op == "sum":
            target.index_add_(0, ids, x)
        else:
            target.scatter_reduce_(0, beside(ids, x.ndim).expand_as(x), x, f"a{op}")
        return target
