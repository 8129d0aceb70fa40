"""NumPy as a host."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from serrate.backends.backend import Backend
from serrate.base.dtypes import BFLOAT16, BY_NAME, FLOAT64, INT64, SUPPORTED, UINT64, DType
from serrate.base.view import Array, Shape, View, address_of
from serrate.hosts.host import Host

if TYPE_CHECKING:
    from serrate.backends.portable.operators import Operators

_OURS: dict[Any, DType] = {np.dtype(d.name): d for d in BY_NAME.values() if d is not BFLOAT16}
_THEIRS: dict[DType, Any] = {ours: theirs for theirs, ours in _OURS.items()}


def require(module: str, purpose: str) -> Any:
    """Import an optional package."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"{purpose} needs {package}: pip install {package}") from error


def numpy_dtype(dtype: DType) -> Any:
    return (
        require("ml_dtypes", "bfloat16 in NumPy").bfloat16 if dtype is BFLOAT16 else _THEIRS[dtype]
    )


def _unusual_dtype(array: NDArray[Any], argument: str) -> DType:
    if not array.dtype.isnative:
        remedy = f'{argument}.astype({argument}.dtype.newbyteorder("="))'
        found = f"this machine's byte order, but is {array.dtype.str}"
        raise TypeError(f"{argument} must have {found}; pass {remedy}")
    if array.dtype.name not in BY_NAME:
        raise TypeError(f"{argument} must hold {SUPPORTED}, but holds {array.dtype}")
    return BY_NAME[array.dtype.name]


def dtype_of(array: Array, argument: str) -> DType:
    """For an array with one of NumPy's dtypes."""
    return _OURS.get(array.dtype) or _unusual_dtype(array, argument)


def _plain(array: Array, argument: str) -> NDArray[Any]:
    if isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        remedy = f"pass {argument}.filled(value) or {argument}.compressed()"
        raise TypeError(f"{argument} is a masked array, whose mask would be lost; {remedy}")
    return np.asarray(array)


class NumPy(Host):
    name = "numpy"

    def view(self, array: Array, argument: str) -> View:
        if type(array) is not np.ndarray:
            array = _plain(array, argument)
        dtype = _OURS.get(array.dtype) or _unusual_dtype(array, argument)
        strides = None if array.flags.c_contiguous else array.strides
        return View(address_of(array), array.shape, strides, dtype, array)

    def target(self, array: Array, argument: str) -> View:
        if not array.flags.writeable:
            raise ValueError(f"{argument} must be writable, but is read-only")
        return self.view(array, argument)

    def empty(self, shape: Shape, dtype: DType, nbytes: int) -> View:
        try:
            array = np.empty(shape, numpy_dtype(dtype) if dtype is BFLOAT16 else _THEIRS[dtype])
        except ValueError as error:  # an axis beyond 64 bits
            raise MemoryError from error
        return View(address_of(array), shape, None, dtype, array)

    def default_float(self) -> DType:
        return FLOAT64

    def integer_sum(self, dtype: DType) -> DType:
        return UINT64 if dtype.kind == "uint" else INT64

    def promote(self, a: DType, b: DType) -> DType | None:
        try:
            return BY_NAME.get(np.promote_types(numpy_dtype(a), numpy_dtype(b)).name)
        except TypeError:
            return None

    def from_numpy(self, array: NDArray[Any]) -> Array:
        return array

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def join(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(arrays)

    def as_real(self, array: Array) -> Array:
        return array[..., None].view(array.real.dtype)

    def as_complex(self, array: Array) -> Array:
        return array.view(f"c{2 * array.itemsize}")[..., 0]

    def _backend(self, name: str) -> Backend:
        from serrate.backends.portable import Portable
        from serrate.hosts.devices import from_main_memory

        return Portable(self.operators) if name == "portable" else from_main_memory(name)

    @property
    def operators(self) -> Operators:
        from serrate.hosts.numpy_operators import NumPyOperators

        return NumPyOperators(np)


class _Planner(NumPy):
    def _backend(self, name: str) -> Backend:
        return self.backend


NUMPY = NumPy()
# For work on indices alone, which stays on the CPU wherever the values are.
PLANNER = _Planner()
