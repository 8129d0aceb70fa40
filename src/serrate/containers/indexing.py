"""`Ragged.__getitem__`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from serrate.base import checks
from serrate.base.dtypes import BOOL
from serrate.base.view import Array
from serrate.containers.container import Container
from serrate.containers.offsets import first_true, running_sums
from serrate.containers.spans import (
    Integers,
    count_spans,
    spans_as_rows,
    take_elements,
    take_rows,
)
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of
from serrate.dispatch.running import run_on
from serrate.hosts.host import Host
from serrate.primitives.blocks import Slice

if TYPE_CHECKING:
    from serrate.containers.ragged import Ragged

ALL = slice(None)
_FAR = 2**62  # beyond any row, and safe to add a length to


def is_array(index: Any) -> bool:
    return isinstance(index, list | range) or (host_of(index) is not None and index.ndim > 0)


def bounds(window: slice, far: int = _FAR) -> tuple[int | None, int | None, int]:
    start, stop, step = (
        None if n is None else max(-far, min(checks.integer(n, "a slice bound"), far))
        for n in (window.start, window.stop, window.step)
    )
    if step == 0:
        raise ValueError("a slice's step must not be 0")
    return start, stop, step or 1


def select_rows(x: Ragged, ids: Any, argument: str) -> Ragged:
    """By a boolean mask, or by ids that may repeat and may count from the end."""
    rows = len(x)
    if arguments.array(ids, argument)[1].dtype is BOOL:
        flags = arguments.flags(x._host, ids, argument)
        if flags.shape != (rows,):
            raise IndexError(
                f"a mask must have {rows} items, one for each row, but is {flags.shape}"
            )
        return take_rows(x, np.flatnonzero(flags.as_numpy()), overlapping=False)
    found = arguments.integer_array(x._host, ids, argument).as_numpy()
    low, high = (int(found.min()), int(found.max())) if len(found) else (0, -1)
    if low < -rows or high >= rows:
        i = first_true((found < -rows) | (found >= rows))
        raise IndexError(f"{argument}[{i}] = {found[i]} is out of range for {rows} rows")
    found = found.astype(np.int64, copy=False)
    return take_rows(x, np.where(found < 0, found + rows, found) if low < 0 else found, True)


def _row_range(x: Ragged, window: slice) -> Ragged:
    rows = range(len(x))[slice(*bounds(window))]
    if rows == range(len(x)):
        return x
    if rows.step == 1:
        return x._new(x._values, x._offsets[rows.start : rows.start + len(rows) + 1])
    return take_rows(x, np.arange(rows.start, rows.stop, rows.step), overlapping=False)


def _row(x: Ragged, index: Any) -> Array:
    i = checks.integer(index, "a row index")
    if not -len(x) <= i < len(x):
        raise IndexError(f"row {i} is out of range for {len(x)} rows")
    start, stop = x._offsets[i % len(x) : i % len(x) + 2].tolist()
    return x._values[start:stop]


def _resolved(bound: int | None, lengths: Integers, default: Any, backward: bool) -> Any:
    """Python's rule for a slice bound, for every row at once."""
    if bound is None:
        return default
    return (
        np.maximum(lengths + bound, -backward)
        if bound < 0
        else np.minimum(bound, lengths - backward)
    )


def within_rows(x: Ragged, window: slice) -> Ragged:
    """A copy of `row[window]` for each row."""
    start, stop, step = bounds(window)
    offsets, backward = x._bounds(), step < 0
    lengths = np.diff(offsets)
    firsts = _resolved(start, lengths, lengths - 1 if backward else lengths * 0, backward)
    lasts = _resolved(stop, lengths, -1 if backward else lengths, backward)
    counts, starts = np.maximum(-((firsts - lasts) // step), 0), offsets[:-1] + firsts
    if step == 1:
        return spans_as_rows(x, starts, counts, overlapping=False)
    kept = running_sums(counts)
    return x._new(take_elements(x._host, x._values, count_spans(x._host, starts, kept, step)), kept)


def _column(x: Ragged, index: Any) -> Array:
    i = checks.integer(index, "an index within rows")
    offsets = x._bounds()
    lengths = np.diff(offsets)
    if (row := first_true(lengths <= min(max(i, ~i), _FAR))) is not None:
        found = f"row {row} of those selected, which has {lengths[row]} elements"
        raise IndexError(f"index {i} is out of range for {found}")
    places = (offsets[:-1] if i >= 0 else offsets[1:]) + (i if len(lengths) else 0)
    return take_elements(x._host, x._values, x._host.from_numpy(places))


def _spelled_out(x: Ragged, key: tuple[Any, ...]) -> tuple[Any, ...]:
    levels = x._levels()
    ndim = len(levels) + levels[-1]._values.ndim
    used = sum(item is not None and item is not Ellipsis for item in key)
    dots = [i for i, item in enumerate(key) if item is Ellipsis]
    if used > ndim or len(dots) > 1:
        raise IndexError(f"x has {ndim} axes, but the index has {used} and {len(dots)} ellipses")
    key = (*key[: dots[0]], *[ALL] * (ndim - used), *key[dots[0] + 1 :]) if dots else key
    if any(item is None for item in key[: len(levels) + 1]):
        raise IndexError(
            f"None can add an axis only after the first {len(levels) + 1}, as trailing"
        )
    if any(map(is_array, key[1:])) or any(isinstance(item, Container) for item in key):
        raise TypeError("an array can select only rows; within them, use sr.ragged.filter")
    for item in key[1:]:
        if item is not None and not isinstance(item, slice):
            checks.integer(item, "an index")
    return key


def get_item(x: Ragged, key: Any) -> Array:
    rows, *rest = _spelled_out(x, key if isinstance(key, tuple) else (key,)) or (ALL,)
    if isinstance(rows, slice):
        x = _row_range(x, rows)
    elif is_array(rows):
        x = select_rows(x, rows, "index")
    else:
        return indexed(x._host, _row(x, rows), rest)
    if not rest:
        return x
    if not isinstance(rest[0], slice):
        return indexed(x._host, _column(x, rest[0]), [ALL, *rest[1:]])
    x = x if bounds(rest[0]) == (None, None, 1) else within_rows(x, rest[0])
    return x._holding(x._host, indexed(x._host, x._values, [ALL, *rest[1:]]), x._offsets)


def indexed(host: Host, values: Array, key: list[Any]) -> Array:
    """`values[key]`, with the negative and huge steps that torch lacks."""
    if isinstance(values, Container) or not any(
        isinstance(k, slice) and not 0 < bounds(k)[2] < 2**31 for k in key
    ):
        return values[tuple(key)] if key else values
    ranges = [range(size) for size in values.shape]
    for axis, item in enumerate(k for k in key if k is not None and k is not Ellipsis):
        ranges[axis] = ranges[axis][item] if isinstance(item, slice) else ranges[axis]
    copy = run_on(host, Slice(ranges), values)
    return copy[tuple(ALL if isinstance(item, slice) else item for item in key)]
