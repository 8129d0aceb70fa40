"""Sorting and selecting within rows. It is stable, and NaN is greatest."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

from serrate.base import checks
from serrate.base.trees import RESULTS
from serrate.base.view import Array, View
from serrate.containers.device_plans import DevicePlanner, local_planner
from serrate.containers.foreign import in_kind_of
from serrate.containers.offsets import Offsets
from serrate.containers.plans import Plan, check_size, required_size, sent
from serrate.containers.ragged import Ragged
from serrate.containers.spans import count_spans, rows_within, spans_as_rows, take_elements
from serrate.dispatch.entry import public
from serrate.dispatch.running import evaluate, run_all
from serrate.primitives.ordering import SortRows
from serrate.primitives.selection import Distinct, SortValues, TopRows
from serrate.ragged.indexing import within_rows
from serrate.ragged.rows import Rows, row_operator


class TopK(NamedTuple):
    values: Any
    indices: Any


RESULTS.append(TopK)


def _keys(rows: Rows, by: Any) -> View:
    """What the elements are ordered by."""
    keys = rows.values if by is None else rows.beside_elements(by, "by")
    if by is not None and keys.shape != rows.values.shape[: len(keys.shape)]:
        found = f"has {keys.shape[1:]} and x has {rows.values.shape[1:]}"
        raise ValueError(f"by may have only the first trailing axes of x, but {found}")
    if keys.dtype.kind == "complex":
        argument = "x" if by is None else "by"
        raise TypeError(f"{argument} must hold real numbers, but holds {keys.dtype}")
    return keys


def _order(rows: Rows, keys: View, descending: bool, flat: bool) -> Array:
    primitive = SortRows(descending, flat, rows.longest)
    return rows.used(rows.run_detached(primitive, keys.owner), -1)


def _in_order(rows: Rows, order: Array) -> Array:
    """The values at flat indices, whose axes are the values' leading ones."""
    host, values, axes = rows.host, rows.values, rows.view(order).shape
    if len(axes) == 1:
        return take_elements(host, values.owner, order)
    cell = values.shape[len(axes) :]
    cells = host.reshaped(values.owner, (math.prod(values.shape[: len(axes)]), *cell))
    taken = take_elements(host, cells, host.reshaped(order, (math.prod(axes),)))
    return host.reshaped(taken, axes + cell)


@row_operator
def sort(x: Any, *, by: Any = None, descending: bool = False) -> Any:
    """Each row in the order of its elements, or of the keys `by`.

    Without `by`, each column of the trailing axes is sorted alone.

    >>> sort([[1, 2, 3], [4]], by=[[0.5, 0.1, 0.5], [0.0]], descending=True).tolist()
    [[1, 3, 2], [4]]
    """
    rows = Rows(x)
    keys, descending = _keys(rows, by), checks.flag(descending, "descending")
    if by is None and len(keys.shape) == 1 and rows.level._rows.is_checked:
        return rows.per_element(rows.run(SortValues(descending, rows.longest), keys.owner))
    return rows.per_element(_in_order(rows, _order(rows, keys, descending, flat=True)))


@row_operator
def argsort(x: Any, *, descending: bool = False) -> Any:
    """The positions within each row that would sort it."""
    rows = Rows(x)
    keys, descending = _keys(rows, None), checks.flag(descending, "descending")
    return rows.per_element(_order(rows, keys, descending, flat=False))


def _top_scalars(rows: Rows, keys: View, k: int, size: Any) -> tuple[Offsets, Array, Array]:
    """The result's rows, positions within the given ones, and flat indices."""
    host, longest = rows.host, rows.longest
    at = local_planner(host, rows.offsets.owner, name="topk")
    bounds, k = rows.level._rows.plan(at), min(k, at.far if at.traced else longest)
    lengths = at.maximum(at.minimum(bounds[1:] - bounds[:-1], k), 0)
    if isinstance(at, DevicePlanner):

        def fill(ends: Plan, total: int) -> list[Array]:
            return evaluate(host, TopRows(total, k, longest), (keys, rows.offsets, ends.stored()))

        offsets = at.running_sums(lengths)
        (places, flat), later = at.filled(offsets, fill, size, min(rows.total, rows.count * k))
        return Offsets.planned(host, offsets.array(), k, later), places, flat
    if at.traced:
        total = required_size(size)
        offsets = rows_within(at, lengths, total)
    else:
        offsets = at.running_sums(lengths)
        check_size(size, total := int(offsets[-1]))
    kept = host.view(sent(host, offsets), "x")
    places, flat = evaluate(host, TopRows(total, k, longest), (keys, rows.offsets, kept))
    is_traced = at.traced or host.is_traced(kept.owner)
    return Offsets(host, kept.owner, None if is_traced else k), places, flat


def _top_of_columns(rows: Rows, keys: View, k: int, size: Any) -> tuple[Offsets, Array, Array]:
    """The same for keys with trailing axes, by a whole sort."""
    order = rows.level.with_values(_order(rows, keys, True, flat=False))
    host, at, cell = rows.host, rows.at, keys.shape[1:]
    kept = within_rows(order, slice(k), required_size(size) if at.traced else size, "topk")
    starts = count_spans(host, rows.bounds()[0], kept._rows.plan(at), 0, total=kept._total)
    starts, width = host.reshaped(starts, (kept._total, *[1] * len(cell))), math.prod(cell)
    firsts = host.compute(operator.mul, host.compute(operator.add, kept._values, starts), width)
    columns = host.reshaped(sent(host, at.arange(width)), cell)
    return kept._rows, kept._values, host.compute(operator.add, firsts, columns)


@public("topk")
def topk(x: Any, k: int, *, by: Any = None, size: int | None = None) -> TopK:
    """Each row's `k` greatest `values`, and their `indices` in the row. A short row stays short.

    With `by`, the values are those whose keys are greatest. Of tied elements, the first ones win.

    >>> best = topk([[3, 9, 5], [4]], 2)
    >>> best.values.tolist(), best.indices.tolist()
    ([[9, 5], [4]], [[1, 2], [0]])
    >>> topk([[10, 20, 30]], 2, by=[[0.5, 0.1, 0.9]]).values.tolist()
    [[30, 10]]
    """
    rows, k = Rows(x), checks.count(k, "k")
    keys = _keys(rows, by)
    top = _top_scalars if len(keys.shape) == 1 else _top_of_columns
    kept, places, flat = top(rows, keys, k, size)
    values, indices = Ragged._of(_in_order(rows, flat), kept), Ragged._of(places, kept)
    return TopK(in_kind_of(x, rows.per_row(values)), in_kind_of(x, rows.per_row(indices)))


@row_operator
def unique(x: Any, *, keep: str = "first", size: int | None = None) -> Any:
    """Each row without its repeats, in order. Of equal elements, the "first" or "last" one stays.

    NaNs count as equal, and so do the two zeros.

    >>> unique([[3, 1, 3, 2], [5, 5]]).tolist()
    [[3, 1, 2], [5]]
    >>> unique([[3, 1, 3, 2], [5, 5]], keep="last").tolist()
    [[1, 3, 2], [5]]
    """
    rows, last = Rows(x), checks.choice(keep, "keep", ("first", "last")) == "last"
    host, values = rows.host, _keys(rows, None)
    if len(values.shape) != 1:
        raise ValueError(f"x must hold scalars, but its elements have shape {values.shape[1:]}")
    kept, counts = run_all(host, Distinct(last, rows.longest), values, rows.offsets)
    at = local_planner(host, rows.offsets.owner, counts, name="unique")
    bounds, counts = rows.level._rows.plan(at), at.read(counts)
    starts = bounds[1:] - counts if last else bounds[:-1]
    level, size = Ragged._of(kept, rows.level._rows), required_size(size) if at.traced else size
    return rows.per_row(spans_as_rows(at, level, starts, counts, False, size))
