"""The host's operators that the portable back end is made of."""

from __future__ import annotations

import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from serrate.base.dtypes import (
    BOOL,
    BY_NAME,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    DType,
)
from serrate.base.errors import UnfitValue
from serrate.base.tracing import NeedsData
from serrate.base.view import Array, Arrays, Shape, View, Views, beside

# Temporaries that grow with elements times width are made for about this many numbers at a time.
# A GPU takes longer over that many than Python takes to ask.
CHUNK = 1 << 22
# A float32 accumulator takes this many terms in turn, with an error of at most about 1e-5.
PIECE = 1 << 10
SIGN_BIT = -(2**63)

T = TypeVar("T")
Part: TypeAlias = Callable[[Array], Array]  # one chunk of an array with an item for each element


def chunk_length(width: int) -> int:
    return CHUNK // max(width, 1) + 1


def is_below(ids: NDArray[Any], count: int) -> bool:
    """Whether all are within `0:count`, in one pass: read as unsigned, a minus is too large."""
    return int(ids.view(f"u{ids.itemsize}").max()) < min(count, np.iinfo(ids.dtype).max + 1)


def piece_length(total: int) -> int:
    """For long sums in two stages. Neither stage then adds more than this many terms in turn."""
    return max(PIECE, math.isqrt(total)) if type(total) is int else PIECE


def held_as(dtype: DType) -> DType:
    """Unsigned integers are held as signed ones of the same bits: few torch operators take them."""
    return BY_NAME[dtype.name[1:]] if dtype.kind == "uint" else dtype


class Operators(ABC):
    """`module` has NumPy's `where`, `concatenate`, `clip` and elementwise functions.

    Whatever takes an axis in NumPy works on the first.
    """

    module: Any
    has_float64 = True
    is_near = False  # whether Python can read a number without waiting for a device
    traces = False  # whether arrays have no data, so that no Python may depend on them
    # Its own ways for whole primitives, called as those of this package are. `None` declines.
    own: Mapping[type, Callable[..., Arrays | None]] = MappingProxyType({})

    @abstractmethod
    def arange(self, start: int, stop: int) -> Array: ...
    @abstractmethod
    def full(self, shape: Shape, number: Any, dtype: DType) -> Array: ...
    @abstractmethod
    def astype(self, x: Array, dtype: DType) -> Array: ...
    @abstractmethod
    def reinterpret(self, x: Array, dtype: DType) -> Array:
        """The same memory as a dtype of the same size, with no gradient."""

    @abstractmethod
    def argsort(self, x: Array) -> Array:
        """Stable."""

    @abstractmethod
    def take_along(self, x: Array, indices: Array) -> Array: ...
    @abstractmethod
    def count_up_to(self, ordered: Array, x: Array) -> Array:
        """How many of `ordered` are at most each of `x`."""

    @abstractmethod
    def scatter(self, op: str, target: Array, ids: Array, x: Array) -> Array:
        """`target`, which may be changed, with `x[i]` combined into `target[ids[i]]` by "sum",
        "max" or "min". Only a sum meets NaN."""

    def put(self, target: Array, key: Any, x: Array) -> Array:
        """`target`, which may be changed, with `x` at `key`."""
        target[key] = x
        return target

    def split(self, x: Array, sizes: Sequence[int], axis: int) -> list[Array]:
        cuts = itertools.pairwise([0, *itertools.accumulate(sizes)])
        return [x[(*[slice(None)] * axis, slice(*ends))] for ends in cuts]

    def taken(self, x: Array, ids: Array, filler: Array) -> Array:
        """`x[ids]`, where `x` is not empty, with `filler` for an id that is out of range."""
        valid = beside(self.within(ids, self.shape(x)[0]), x.ndim)
        return self.module.where(valid, self.bounded(x, ids), filler)

    def shifted_right(self, x: Array, bits: Array) -> Array:
        """Of signed integers."""
        return x >> bits

    def least_and_most(self, x: Array) -> Arrays:
        return x.min(), x.max()

    def as_result(self, x: Array, out: View, inputs: Views) -> Array | None:
        """`x` as the caller's own contiguous array like `out`, or `None` if that takes a copy."""
        return None

    def checked(self, x: Array, holds: Array, complaint: str) -> Array:
        """`x`, if all of `holds` is true."""
        if not holds.all():
            raise UnfitValue(int(self.astype(holds, INT64).reshape(-1).argmin()), complaint)
        return x

    def random_seed(self) -> Array:
        """An integer with no axes, which a graph draws anew each time that it is run."""
        raise NeedsData("every run of this graph would repeat one draw; pass seed=, traced or not")

    def quietly(self) -> AbstractContextManager[Any]:
        """On the arrays' device, with no warnings, gradients or changes of dtype."""
        return np.errstate(all="ignore")

    def read(self, view: View) -> Array:
        return self.reinterpret(view.owner, held_as(view.dtype))

    def indices(self, view: View) -> Array:
        return self.astype(self.read(view), INT64)

    def indices_for(self, view: View, count: int) -> Array:
        """As `indices`, but int32 ones stay so if `count` fits. That spares a pass."""
        return self.read(view) if view.dtype is INT32 and count < 2**31 else self.indices(view)

    def numbers(self, view: View, dtype: DType) -> Array:
        return self.convert(self.read(view), view.dtype, dtype)

    def convert(self, x: Array, old: DType, new: DType) -> Array:
        """As C does, between arrays that are `held_as` these dtypes."""
        if old is new or new is BOOL:
            return x if old is new else x != 0
        if new.is_half and old is FLOAT64:
            x = self._rounded_to_odd(x)
        elif new.kind == "uint" and old.has_gradient:
            x = self.reinterpret(self.astype(x, UINT64), INT64)
        elif old.kind == "uint":
            x = self.reinterpret(x, old)
        return self.astype(x, held_as(new))

    def _rounded_to_odd(self, x: Array) -> Array:
        """As float32. Hosts go through that to a half type, and would round twice."""
        y = self.astype(x, FLOAT32)
        too_far, inexact = (self.astype(flags, INT32) for flags in (abs(y) > abs(x), y != x))
        return self.reinterpret(self.reinterpret(y, INT32) - too_far | inexact, FLOAT32)

    def held(self, dtype: DType) -> DType:
        """The dtype that stands for `dtype` on this device."""
        return dtype

    def carrier(self, dtype: DType) -> DType:
        """The dtype for a long sum: the widest, since a host's scatter does not add pairwise."""
        if not dtype.has_gradient:
            return INT64
        return dtype if not self.has_float64 else FLOAT64 if dtype.kind == "float" else COMPLEX128

    def count_along(self, ordered: Array, start: int, stop: int) -> Array:
        """`count_up_to` for each of the integers `start:stop`."""
        return self.count_up_to(ordered, self.arange(start, stop))

    def rows_of(self, offsets: Array, start: int, stop: int) -> Array:
        """The row of each of the elements `start:stop`; the number of rows if it is in none."""
        after = self.count_along(offsets, start, stop)
        return self.module.where(after > 0, after - 1, self.shape(offsets)[0] - 1)

    def in_order(self, offsets: Array, total: int) -> Array:
        """A copy that never falls or leaves `0:total`, as offsets that were not checked may."""
        offsets = self.module.clip(offsets, 0, total)
        return offsets * (offsets[1:] >= offsets[:-1]).all()

    def within(self, ids: Array, count: int) -> Array:
        return (ids >= 0) & (ids < self.full((), count, INT64))

    def bounded(self, x: Array, ids: Array) -> Array:
        """`x[ids]`, where `x` is not empty. On a GPU, a bad index would end the process."""
        return x[self.module.clip(ids, 0, x.shape[0] - 1)]

    def shape(self, x: Array) -> Shape:
        return tuple(x.shape)

    def reshape(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def chunks(self, total: int, width: int) -> list[tuple[int, int]]:
        """Ranges of the elements, for temporaries of `width` numbers each."""
        if self.traces:  # the sizes may be symbols
            return [(0, total)] * bool(total)
        step = chunk_length(width)
        return [(start, min(start + step, total)) for start in range(0, total, step)]

    def fold(self, step: Callable[[T, Part], T], state: T, total: int, width: int) -> T:
        """`state = step(state, part)` for each of the `chunks`."""
        for start, stop in self.chunks(total, width):
            chunk = slice(None) if self.traces else slice(start, stop)
            state = step(state, operator.itemgetter(chunk))
        return state

    def by_chunks(self, function: Callable[[Part], Array], total: int, width: int) -> Array:
        """`function` of each of the `chunks`, end to end. There is at least one."""
        found: list[Array] = self.fold(lambda xs, part: [*xs, function(part)], [], total, width)
        return self.module.concatenate(found) if len(found) > 1 else found[0]


def in_signed_order(x: Array, dtype: DType) -> Array:
    """Maps uint64 bits to int64 of the same order. Applied again, it gives the bits back."""
    return x ^ SIGN_BIT if dtype is UINT64 else x
