"""Rows of different lengths."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from serrate.base import checks, dtypes
from serrate.base.errors import named
from serrate.base.view import Array
from serrate.containers.container import Container, preview
from serrate.containers.offsets import check_offsets, offsets_from_lengths, row_ids, running_sums
from serrate.containers.rows import join_rows
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of
from serrate.dispatch.running import run_on
from serrate.hosts.host import Host
from serrate.hosts.numpy import NUMPY
from serrate.primitives.blocks import Take


class Ragged(Container):
    """Rows of different lengths: row `r` is `values[offsets[r]:offsets[r + 1]]`.

    `values` has shape `[total, ...]`, or is itself a `Ragged`. Neither argument is copied.
    Offsets that start above 0 or end early are rebased over a view of the values.

    >>> x = Ragged([1, 2, 3, 4, 5], [0, 3, 3, 5])
    >>> x.tolist()
    [[1, 2, 3], [], [4, 5]]
    >>> x
    Ragged(rows=3, lengths=[3, 0, 2], values=[1, 2, 3, 4, 5], dtype=int64)
    """

    __slots__ = ("_longest", "_offsets", "_values")
    _densifier = "sr.ragged.pad(x)"
    _values: Array
    _offsets: Array
    _longest: int

    @named("Ragged")
    def __init__(self, values: Array, offsets: Array) -> None:
        host, values, total = _values(values, "values")
        view = arguments.index_array(host, offsets, "offsets")
        longest = check_offsets(view, total, "offsets", "values")
        offsets, first, last = view.owner, view.index_at(0), view.index_at(-1)
        if first or last != total:
            if isinstance(values, Ragged):
                values = Ragged(values._values, values._offsets[first : last + 1])
            else:
                values = values[first:last]
            offsets = offsets - first if first else offsets
        self._host, self._values, self._offsets, self._longest = host, values, offsets, longest

    @staticmethod
    @named("Ragged.from_rows")
    def from_rows(rows: Iterable[Any], dtype: Any = None) -> Ragged:
        """Copy rows, which are lists, arrays or tensors. Each depth of lists is a ragged level.

        >>> Ragged.from_rows([[1, 2], [], [3]], dtype="int32").values
        array([1, 2, 3], dtype=int32)
        """
        if not isinstance(rows, Iterable) or isinstance(rows, str | bytes | Mapping | Set):
            raise TypeError(f"rows must be a sequence of rows, but is {checks.describe(rows)}")
        return _from_rows(rows, None if dtype is None else dtypes.parse(dtype), "rows")

    @staticmethod
    @named("Ragged.from_lengths")
    def from_lengths(values: Array, lengths: Array) -> Ragged:
        """Cut `values` into rows of `lengths`, which must use all of them.

        >>> Ragged.from_lengths([1, 2, 3], [2, 0, 1]).tolist()
        [[1, 2], [], [3]]
        """
        host, values, total = _values(values, "values")
        view = arguments.integer_array(host, lengths, "lengths")
        offsets = offsets_from_lengths(view, total, "the number of values")
        if offsets[-1] != total:
            rule = f"sum to {total}, the number of values"
            raise ValueError(f"lengths must {rule}, but sum to {offsets[-1]}")
        return Ragged(values, offsets)

    @staticmethod
    @named("Ragged.from_mask")
    def from_mask(padded: Array, mask: Array, *, size: int | None = None) -> Ragged:
        """The cells of `padded` where the boolean `[rows, length]` mask holds.

        >>> Ragged.from_mask([[1, 2], [3, 4]], [[False, True], [True, True]]).tolist()
        [[2], [3, 4]]
        """
        host, cells = arguments.array(padded, "padded")
        mask_host, keep = arguments.array(mask, "mask")
        if mask_host is not NUMPY:
            arguments.same_host(host, mask, "mask", "padded")
        if keep.dtype is not dtypes.BOOL and keep.nbytes:
            raise TypeError(f"mask must be bool, but is {keep.dtype}; pass mask != 0")
        if len(keep.shape) != 2 or keep.shape != cells.shape[:2]:
            rule = f"the shape of the first two axes of padded, which is {cells.shape}"
            raise ValueError(f"mask must have {rule}, but has {keep.shape}")
        flags = keep.as_numpy()
        kept = np.flatnonzero(flags)
        check_size(size, len(kept))
        flat = cells.owner.reshape(flags.size, *cells.shape[2:])
        values = run_on(host, Take(), flat, host.from_numpy(kept))
        return Ragged(values, running_sums(np.count_nonzero(flags, axis=1)))

    @property
    def values(self) -> Array:
        """The elements of all rows: an array, or a `Ragged` if there are several levels."""
        return self._values

    @property
    def offsets(self) -> Array:
        """Where each row starts, and the last one ends."""
        return self._offsets

    @property
    def lengths(self) -> Array:
        """The number of elements in each row."""
        return self._offsets[1:] - self._offsets[:-1]

    @property
    def row_ids(self) -> Array:
        """The row of each element."""
        return row_ids(self._host, self._offsets, len(self._values))

    @property
    def max_length(self) -> int:
        """The length of the longest row, or 0 with no rows."""
        return self._longest

    @property
    def dtype(self) -> Any:
        """The values' dtype, as their host names it."""
        return self._values.dtype

    def __len__(self) -> int:
        return int(self._offsets.shape[0]) - 1

    def __iter__(self) -> Iterator[Any]:
        values = self._values
        for start, stop in itertools.pairwise(self._offsets.tolist()):
            if isinstance(values, Ragged):
                yield Ragged(values._values, values._offsets[start : stop + 1])
            else:
                yield values[start:stop]

    def tolist(self) -> list[Any]:
        """The rows as lists of Python numbers."""
        items = self._values.tolist()
        return [items[start:stop] for start, stop in itertools.pairwise(self._offsets.tolist())]

    @named("Ragged.with_values")
    def with_values(self, v: Array) -> Ragged:
        """The same rows of other values, whose dtype and trailing axes may differ."""
        if isinstance(v, Ragged) and v._host is not self._host:
            hosts = f"v is {v._host.name}'s and x is {self._host.name}'s"
            raise TypeError(f"arrays must belong to one library, but {hosts}")
        if not isinstance(v, Ragged):
            v = arguments.same_host(self._host, v, "v", "x").owner
        _, v, total = _values(v, "v")
        if total != len(self._values):
            raise ValueError(f"v must have {len(self._values)} elements, but has {total}")
        return self._holding(self._host, v, self._offsets)

    @named("Ragged.to")
    def to(self, host: str, device: Any = None) -> Ragged:
        """The same rows on `"numpy"` or `"torch"`, sharing memory where the hosts allow."""
        new, values = self._host_for(host, device), self._values
        values = values.to(host) if isinstance(values, Ragged) else self._moved(values, new)
        return self._holding(new, values, self._moved(self._offsets, new))

    @named("Ragged.to_native")
    def to_native(self) -> Any:
        """An Arrow list array for NumPy, or a jagged nested tensor for torch."""
        levels = [level._offsets for level in self._levels()]
        values = self._levels()[-1]._values
        for level in self._levels():  # the peers would trust offsets that were edited since
            Ragged(level._values, level._offsets)
        return self._host.pack_ragged(values, levels, self._longest)

    def _levels(self) -> list[Ragged]:
        """This level and those within it."""
        return [self, *self._values._levels()] if isinstance(self._values, Ragged) else [self]

    def _holding(self, host: Host, values: Array, offsets: Array) -> Ragged:
        new = object.__new__(Ragged)
        new._host, new._values, new._offsets, new._longest = host, values, offsets, self._longest
        return new

    def __reduce__(self) -> tuple[Any, ...]:
        return Ragged, (self._values, self._offsets)

    def __repr__(self) -> str:
        start, values = self._offsets[:8], self._values
        lengths = preview(self._host, start[1:] - start[:-1])
        shown = repr(values) if isinstance(values, Ragged) else preview(self._host, values)
        return f"Ragged(rows={len(self)}, lengths={lengths}, values={shown}, dtype={self.dtype})"


def _values(values: Array, argument: str) -> tuple[Host, Array, int]:
    if isinstance(values, Ragged):
        return values._host, values, len(values)
    host, view = arguments.array(values, argument)
    if not view.shape:
        raise ValueError(f"{argument} must have at least one axis, but is 0-D")
    return host, view.owner, view.shape[0]


def _from_rows(rows: Iterable[Any], dtype: dtypes.DType | None, argument: str) -> Ragged:
    rows = [list(row) if isinstance(row, Ragged) else row for row in rows]
    _, values, levels = join_rows(rows, dtype, argument)
    for offsets in reversed(levels):
        values = Ragged(values, offsets)
    result: Ragged = values
    return result


def check_size(size: int | None, total: int) -> None:
    """`size` sets the result's length in traced code. Here the true length is known."""
    if size is not None and checks.count(size, "size") < total:
        raise ValueError(f"size must be at least {total}, the number of values, but is {size}")


def to_ragged(obj: Any, argument: str) -> Ragged:
    if isinstance(obj, Ragged):
        return obj
    if isinstance(obj, list | tuple) or (isinstance(obj, np.ndarray) and obj.dtype == object):
        return _from_rows(obj, None, argument)
    host = host_of(obj)
    parts = host.unpack_ragged(obj) if host else None
    if parts is None:
        rule = "a Ragged, a list of rows or a nested tensor"
        remedy = "; for a padded array, call sr.ragged.unpad first" if host else ""
        raise TypeError(f"{argument} must be {rule}, but is {checks.describe(obj)}{remedy}")
    return Ragged(*parts) if isinstance(parts, tuple) else _from_rows(parts, None, argument)


@named("asragged")
def asragged(obj: Any) -> Ragged:
    """A `Ragged` from a list of rows, or over the memory of a torch nested tensor.

    >>> asragged([[1.0, 2.0], [3.0]]).offsets
    array([0, 2, 3])
    """
    return to_ragged(obj, "obj")
