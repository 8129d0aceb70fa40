"""NumPy as a host."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from serrate.backends.backend import Backend
from serrate.base.dtypes import BFLOAT16, DType
from serrate.base.memory_pool import borrowed
from serrate.base.view import Array, Arrays, Shape, View, address_of
from serrate.hosts.host import Host
from serrate.hosts.like_numpy import OURS, THEIRS, LikeNumPy, dtype_of, numpy_dtype

if TYPE_CHECKING:
    from serrate.backends.portable.operators import Operators


def _plain(array: Array, argument: str) -> NDArray[Any]:
    if isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        remedy = f"pass {argument}.filled(value) or {argument}.compressed()"
        raise TypeError(f"{argument} is a masked array, whose mask would be lost; {remedy}")
    return np.asarray(array)


class NumPy(LikeNumPy):
    name = "numpy"

    def view(self, array: Array, argument: str) -> View:
        if type(array) is not np.ndarray:
            array = _plain(array, argument)
        if (dtype := OURS.get(array.dtype)) is None:
            array = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
            dtype = dtype_of(array, argument)
        strides = None if array.flags.c_contiguous else array.strides
        return View(address_of(array), array.shape, strides, dtype, array)

    def target(self, array: Array, argument: str) -> View:
        if not array.flags.writeable:
            raise ValueError(f"{argument} must be writable, but is read-only")
        dtype_of(array, argument)  # for another byte order, `view` would make a copy
        return self.view(array, argument)

    def empty(self, shape: Shape, dtype: DType, nbytes: int) -> View:
        try:
            array = np.empty(shape, numpy_dtype(dtype) if dtype is BFLOAT16 else THEIRS[dtype])
        except ValueError as error:  # an axis beyond 64 bits
            raise MemoryError from error
        return View(address_of(array), shape, None, dtype, array)

    def pooled(self, shape: Shape, dtype: DType, nbytes: int) -> View | None:
        return borrowed(shape, dtype, nbytes, np.dtype(numpy_dtype(dtype)))

    def from_numpy(self, array: NDArray[Any]) -> Array:
        return array

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def join(self, arrays: Arrays) -> Array:
        return np.concatenate(arrays)

    def _backend(self, name: str) -> Backend:
        from serrate.backends.portable import Portable
        from serrate.hosts.staging import from_main_memory

        return Portable(self.operators) if name == "portable" else from_main_memory(name)

    @property
    def operators(self) -> Operators:
        from serrate.hosts.numpy.operators import NumPyOperators

        return NumPyOperators(np)


class _Planner(NumPy):
    def _backend(self, name: str) -> Backend:
        return super()._backend("cpu")


NUMPY = NumPy()
# For work on indices alone, which stays on the CPU wherever the values are.
PLANNER = _Planner()


def host_for(device: Any) -> Host:
    if device is not None and str(device).partition(":")[0] != "cpu":
        raise ValueError(f"device must be None or 'cpu' for NumPy, but is {device!r}")
    return NUMPY
