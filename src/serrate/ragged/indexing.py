"""`Ragged.__getitem__`."""

from __future__ import annotations

from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.checks import MAX_INDEX
from serrate.base.dtypes import BOOL
from serrate.base.tracing import NeedsData, length_of, steps_of
from serrate.base.view import Array
from serrate.containers.container import Container
from serrate.containers.device_plans import DevicePlanner, local_planner
from serrate.containers.keys import ALL, bounds, indexed, is_array
from serrate.containers.plans import (
    Plan,
    Planner,
    TracedPlanner,
    numbers_of,
    planner,
    sent,
)
from serrate.containers.ragged import Ragged
from serrate.containers.spans import (
    adjacent_rows,
    count_spans,
    masked_rows,
    planned_rows,
    rows_within,
    spans_as_rows,
    take_elements,
    take_rows,
)
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of
from serrate.primitives.fused import Spans


def select_rows(x: Ragged, ids: Any, argument: str, size: int | None = None) -> Ragged:
    """By a boolean mask, or by ids that may repeat and may count from the end."""
    rows = x._count
    if arguments.array(ids, argument)[1].dtype is BOOL:
        flags = arguments.flags(x._host, ids, argument)
        if flags.shape != (rows,):
            raise IndexError(
                f"a mask must have {rows} items, one for each row, but is {flags.shape}"
            )
        if x._host.device != "cpu":
            at = local_planner(x._host, x._rows.array, flags.owner)
            if isinstance(at, DevicePlanner):
                return masked_rows(at, x, flags.owner, size)
        return take_rows(x, np.flatnonzero(numbers_of(x._host, flags.owner)), False, size)
    view = arguments.integer_array(x._host, ids, argument)
    if (taken := planned_rows(x, Spans(), size, view)) is not None:
        return taken

    def complaint(i: int, found: Any) -> Exception:
        return IndexError(f"{argument}[{i}] = {found} is out of range for {rows} rows")

    if x._host.is_traced(view.owner):
        at = planner(x._host, view.owner)
        given = at.read(view.owner)
        return take_rows(x, at.where(given < 0, given + at.number(rows), given), True, size)
    if x._host.device != "cpu" and not x._rows.is_traced:
        at = DevicePlanner(x._host, "take")
        given = at.read(view.owner)
        at.refuse_with_total(wrong := (given < -rows) | (given >= rows), complaint, view.owner)
        # Both ends of the row -2 are out of range, which makes it empty.
        picks = at.where(wrong, -2, at.where(given < 0, given + rows, given))
        return take_rows(x, picks, True, size, at)
    found = view.as_numpy()
    low, high = (int(found.min()), int(found.max())) if len(found) else (0, -1)
    if low < -rows or high >= rows:
        Planner(x._host).refuse((found < -rows) | (found >= rows), complaint, found)
    found = found.astype(np.int64, copy=False)
    return take_rows(x, np.where(found < 0, found + rows, found) if low < 0 else found, True, size)


def row_range(x: Ragged, window: slice) -> Ragged:
    if bounds(window) == (None, None, 1):
        return x
    rows = steps_of(x._count, slice(*bounds(window)))
    start, count = rows.start, length_of(rows)
    if x._rows.is_traced:
        x._host.allow_unused_values()
    if rows.step == 1:
        if x._host.device != "cpu" and isinstance(at := x._rows.at, DevicePlanner):
            return adjacent_rows(at, x, start, count)
        return Ragged(x._values, x._host.sliced(x.offsets, slice(start, start + count + 1)))
    at = x._rows.at
    step = at.number(min(max(rows.step, -at.far), at.far))
    return take_rows(x, at.arange(count) * step + at.number(start), False)


def _row(x: Ragged, index: Any) -> Array:
    i = checks.integer(index, "a row index")
    if not -len(x) <= i < len(x):
        raise IndexError(f"row {i} is out of range for {len(x)} rows")
    ends = x._host.sliced(x.offsets, slice(i % len(x), i % len(x) + 2))
    return indexed(x._host, x._values, [slice(*numbers_of(x._host, ends).tolist())])


def _resolved(at: Planner, bound: int | None, lengths: Plan, default: Any, backward: bool) -> Any:
    """Python's rule for a slice bound, for every row at once."""
    if bound is None:
        return default
    if bound < 0:
        return at.maximum(lengths + at.number(bound), -backward)
    return at.minimum(lengths - int(backward), bound)


def within_rows(x: Ragged, window: slice, size: int | None = None, name: str = "") -> Ragged:
    """A copy of `row[window]` for each row. `name` is the operator that was given the `size`."""
    start, stop, step = bounds(window)
    if step == 1 and x._rows.is_checked:
        spans = Spans(start or 0, MAX_INDEX if stop is None else stop)
        if (cut := planned_rows(x, spans, size)) is not None:
            return cut
    at = local_planner(x._host, x._rows.array, name=name)
    if at.on_device and step != 1:  # its formulas cannot divide
        at = planner(x._host, x._rows.array)
    (start, stop, step), offsets = bounds(window, at.far), x._rows.plan(at)
    lengths, backward = offsets[1:] - offsets[:-1], bool(step < 0)
    firsts = _resolved(at, start, lengths, lengths - 1 if backward else lengths * 0, backward)
    lasts = _resolved(at, stop, lengths, -1 if backward else lengths, backward)
    counts = at.maximum(lasts - firsts if at.on_device else -((firsts - lasts) // step), 0)
    starts = offsets[:-1] + firsts
    if step == 1:
        return spans_as_rows(at, x, starts, counts, False, size)
    if at.traced:
        x._host.allow_unused_values()
    kept = rows_within(at, counts, x._total)
    places = count_spans(x._host, starts, kept, step, total=x._total)
    return Ragged(take_elements(x._host, x._values, places), kept)


def _column(x: Ragged, index: Any) -> Array:
    at, i = x._rows.at, checks.integer(index, "an index within rows")
    offsets, near = x._rows.plan(at), max(-at.far, min(i, at.far))
    lengths = offsets[1:] - offsets[:-1]
    places = (offsets[:-1] if i >= 0 else offsets[1:]) + at.number(near)
    fits = lengths > max(near, -near - 1)

    def complaint(row: int, length: int) -> Exception:
        found = f"row {row} of those selected, which has {length} elements"
        return IndexError(f"index {i} is out of range for {found}")

    if isinstance(at, TracedPlanner):
        places = at.required(places, fits, f"Ragged[]: index {i} is out of range for a row")
    else:
        at.refuse(~fits, complaint, lengths)
    return take_elements(x._host, x._values, sent(x._host, places))


def _spelled_out(x: Ragged, key: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(key) == 2 and type(key[0]) is type(key[1]) is slice:
        return key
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
        remedy = "within them, use a Ragged as the whole index, or sr.ragged.take_along or filter"
        raise TypeError(f"an array can select only rows; {remedy}")
    for item in key[1:]:
        if item is not None and not isinstance(item, slice):
            checks.integer(item, "an index")
    return key


def get_item(x: Ragged, key: Any) -> Array:
    """Rows by an int, a slice, ids or a mask; then a slice or an int within each row.

    >>> Ragged.from_rows([[1, 2, 3], [4], [5, 6]])[[2, 0], -2:].tolist()
    [[5, 6], [2, 3]]
    """
    x = x._resolved()
    rows, *rest = _spelled_out(x, key if isinstance(key, tuple) else (key,)) or (ALL,)
    if isinstance(rows, slice):
        x = row_range(x, rows)
    elif is_array(rows):
        if not x._rows.is_checked or (x._host is host_of(rows) and x._host.is_traced(rows)):
            raise NeedsData("traced code must pass size=, so use sr.ragged.take(x, ids, size=...)")
        x = select_rows(x, rows, "index")
    else:
        return indexed(x._host, _row(x, rows), rest)
    if not rest:
        return x
    if not isinstance(rest[0], slice):
        return indexed(x._host, _column(x, rest[0]), [ALL, *rest[1:]])
    x = x if bounds(rest[0]) == (None, None, 1) else within_rows(x, rest[0])
    return Ragged._of(indexed(x._host, x._values, [ALL, *rest[1:]]), x._rows) if rest[1:] else x
