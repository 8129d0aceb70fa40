"""An array's memory as back ends see it, whichever host owns it."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from serrate.base.dtypes import DType
from serrate.base.tracing import needs_data

Array: TypeAlias = Any  # a dense array of any host
Arrays: TypeAlias = Sequence[Array]
Shape: TypeAlias = tuple[int, ...]
Shapes: TypeAlias = Sequence[Shape]
Integers: TypeAlias = NDArray[Any]  # NumPy's offsets or indices
Views: TypeAlias = Sequence["View"]

# NumPy's C ABI puts the data pointer right after the object header. Reading it there takes a
# tenth of the time of `array.ctypes.data`, which would be most of a small call.
_DATA_POINTER = object.__basicsize__
_word_at = ctypes.c_size_t.from_address
_int32_at, _int64_at = ctypes.c_int32.from_address, ctypes.c_int64.from_address

# Whether strided arrays overlap is NP-hard. Ordinary slices are decided in a few steps.
_OVERLAP_STEPS: Any = 100_000


def address_of(array: NDArray[Any]) -> int:
    """Where a NumPy array's first element is."""
    return _word_at(id(array) + _DATA_POINTER).value


def beside(x: Array, ndim: int) -> Array:
    """`x` with axes of size 1 at its end, up to `ndim`."""
    return x[(..., *[None] * (ndim - x.ndim))]


@functools.cache
def _typestr(dtype: DType) -> str:
    return np.dtype(dtype.name).str


class View:
    """Address, shape, dtype and byte strides (`None` if C-contiguous). Keeps `owner` alive."""

    __slots__ = ("address", "dtype", "owner", "shape", "strides")
    longest: int | None = None

    def __init__(
        self, address: int, shape: Shape, strides: Shape | None, dtype: DType, owner: Array
    ) -> None:
        self.address = address
        self.shape = shape
        self.strides = strides
        self.dtype = dtype
        self.owner = owner

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.size

    def steps(self) -> Shape:
        """The byte strides, spelled out."""
        if self.strides is not None:
            return self.strides
        steps, step = [], self.dtype.size
        for size in reversed(self.shape):
            steps.append(step)
            step *= size
        return tuple(reversed(steps))

    def moved(self, nbytes: int, shape: Shape, strides: Shape) -> View:
        """Another view of the same memory, for kernels: its owner stays as it is."""
        return View(self.address + nbytes, shape, strides, self.dtype, self.owner)

    def of_rows(self, longest: int | None) -> View:
        """As a container's offsets, whose rows hold all its values and none more than `longest`.

        Only a device's view notes that, as to look would wait. They may have been edited since.
        """
        return self

    def place(self) -> tuple[int, int]:
        """Which memory the addresses are in, and where in that they count from."""
        return 0, 0

    def index_at(self, i: int) -> int:
        """One item of an int32 or int64 vector that is not empty."""
        step = self.dtype.size if self.strides is None else self.strides[0]
        read = _int32_at if self.dtype.size == 4 else _int64_at
        return read(self.address + i % self.shape[0] * step).value

    def ends(self) -> tuple[int, int]:
        """Its first item and its last."""
        if self.strides is not None or type(self) is not View:
            return self.index_at(0), self.index_at(-1)
        size = self.dtype.size
        read = _int32_at if size == 4 else _int64_at
        return read(self.address).value, read(self.address + (self.shape[0] - 1) * size).value

    def extent(self) -> tuple[int, int]:
        """The lowest address used, and one past the highest."""
        nbytes = self.nbytes
        if self.strides is None or nbytes == 0:
            return self.address, self.address + nbytes
        reaches = [(size - 1) * step for size, step in zip(self.shape, self.strides)]
        low = self.address + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches)) + self.dtype.size

    def as_numpy(self, typestr: str | None = None, writable: bool = False) -> NDArray[Any]:
        """A NumPy array over the same memory, which keeps the owner alive."""
        typestr = typestr or _typestr(self.dtype)
        if 0 in self.shape:
            return np.empty(self.shape, typestr)
        interface = {
            "version": 3,
            "data": (self.address, not writable),
            "shape": tuple(self.shape),
            "strides": self.strides,
            "typestr": typestr,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner))

    def overlaps(self, other: View) -> bool:
        """Whether any byte belongs to both. Too hard to tell counts as yes."""
        if self.place()[0] != other.place()[0]:
            return False
        mine, theirs = (  # never read, and never at address 0
            view.moved(view.place()[1] + 1, view.shape, view.steps()).as_numpy(
                f"|V{view.dtype.size}"
            )
            for view in (self, other)
        )
        try:
            return np.shares_memory(mine, theirs, max_work=_OVERLAP_STEPS)
        except np.exceptions.TooHardError:
            return True

    def overlaps_itself(self) -> bool:
        """Whether two elements may share memory, as in a broadcast or a sliding window."""
        if self.strides is None or self.nbytes == 0:
            return False
        reach = self.dtype.size
        for step, size in sorted(zip(map(abs, self.strides), self.shape)):
            if size > 1 and step < reach:
                return True
            reach += (size - 1) * step
        return False


class DeviceView(View):
    """Of memory that this processor cannot read: `fetch(owner)` copies it, and waits for it."""

    __slots__ = ("fetch", "longest")

    def __init__(
        self,
        address: int,
        shape: Shape,
        strides: Shape | None,
        dtype: DType,
        owner: Array,
        fetch: Callable[[Array], NDArray[Any]],
    ) -> None:
        super().__init__(address, shape, strides, dtype, owner)
        self.fetch, self.longest = fetch, None

    def of_rows(self, longest: int | None) -> View:
        self.longest = longest
        return self

    def index_at(self, i: int) -> int:
        return int(self.fetch(self.owner[i]))

    def as_numpy(self, typestr: str | None = None, writable: bool = False) -> NDArray[Any]:
        fetched = self.fetch(self.owner)
        return fetched.astype(typestr, copy=False) if typestr else fetched


class TracedView(View):
    """Of an array that has only a shape and a dtype."""

    __slots__ = ("source",)

    def __init__(self, shape: Shape, dtype: DType, owner: Array = None) -> None:
        super().__init__(0, shape, None, dtype, owner)
        self.source: View | None = None  # NumPy's numbers that it was made of, to be checked

    def index_at(self, i: int) -> int:
        return int(self.as_numpy()[i])

    def as_numpy(self, typestr: str | None = None, writable: bool = False) -> NDArray[Any]:
        raise needs_data()
