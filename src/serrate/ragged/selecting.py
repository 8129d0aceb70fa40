"""Operators that make new rows from old elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.checks import MAX_INDEX
from serrate.base.dtypes import INT32, INT64
from serrate.base.tracing import needs_argument
from serrate.base.view import Array, View
from serrate.containers.device_plans import DevicePlanner, local_planner
from serrate.containers.foreign import to_ragged
from serrate.containers.masks import kept_elements, kept_on_device
from serrate.containers.offsets import Offsets
from serrate.containers.plans import (
    Plan,
    Planner,
    TracedPlanner,
    required_size,
)
from serrate.containers.ragged import Ragged, elements_of
from serrate.containers.rows import is_row
from serrate.containers.spans import planned_rows, spans_as_rows, take_elements
from serrate.containers.sparse.entries import check_range, out_of_range
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.running import evaluate, run
from serrate.hosts.host import Host
from serrate.primitives.elementwise import conversion
from serrate.primitives.fused import Spans
from serrate.primitives.ordering import Bucket
from serrate.primitives.verdicts import OUT_OF_RANGE
from serrate.ragged.indexing import select_rows
from serrate.ragged.rows import Rows, row_operator


@row_operator
def take(x: Any, ids: Array, *, size: int | None = None) -> Any:
    """`x[ids]`: a copy of the outermost rows `ids`, which may repeat.

    >>> take([[1, 2], [3]], [1, 1, 0]).tolist()
    [[3], [3], [1, 2]]
    """
    return select_rows(to_ragged(x, "x"), ids, "ids", size)


def _for_each_row(rows: Rows, given: Any, argument: str) -> Array:
    """An int, or the host's integers."""
    given = rows.beside_rows(given, argument)
    if not is_row(given):
        return checks.integer(given, argument)
    view = arguments.integer_array(rows.host, given, argument)
    if view.shape[0] != rows.count:
        rule = f"{rows.count} items, one for each row"
        raise ValueError(f"{argument} must have {rule}, but has {view.shape[0]}")
    return view


def _planned(at: Planner, given: Any, count: int) -> Plan:
    if not isinstance(given, View):
        return at.full(count, max(-at.far, min(given, at.far)))
    if at.traced:
        return at.read(given.owner)
    if at.on_device:
        return at.minimum(at.read(given.owner), at.far)
    found = given.as_numpy()
    return (np.minimum(found, at.far) if found.itemsize == 8 else found).astype(np.int64)


@row_operator
def window(x: Any, starts: Array, lengths: Array, *, size: int | None = None) -> Any:
    """`lengths[r]` elements of each row from `starts[r]` on. Either may be one int for all rows.

    A window must lie within its row; `x[:, a:b]` cuts to fit instead.

    >>> window([[1, 2, 3], [4, 5]], [1, 0], [2, 1]).tolist()
    [[2, 3], [4]]
    """
    rows = Rows(x)
    given = _for_each_row(rows, starts, "starts"), _for_each_row(rows, lengths, "lengths")
    if all(isinstance(view, View) for view in given):
        cut = planned_rows(rows.level, Spans(), size, *given)
        if cut is not None:
            return rows.per_row(cut)
    arrays = (x.owner for x in (rows.offsets, *given) if isinstance(x, View))
    at = local_planner(rows.host, *arrays, name="window")
    (firsts, counts), (origins, room) = (
        (_planned(at, x, rows.count) for x in given),
        rows.bounds(at),
    )
    for outer in rows.whole._levels()[-2:-1]:  # traced, it may leave rows out
        firsts, counts = outer._rows.in_use(firsts), outer._rows.in_use(counts)
    fits, rule = (
        (firsts >= 0) & (counts >= 0) & (counts <= room - firsts),
        "give a span of each row",
    )

    def complaint(row: int, held: int, start: int, length: int) -> Exception:
        found = f"has {held} elements, start {start} and length {length}"
        return ValueError(f"starts and lengths must {rule}, but {rows.name(row)} {found}")

    if isinstance(at, TracedPlanner):
        size, counts = (
            required_size(size),
            at.required(counts, fits, f"window: starts and lengths must {rule}"),
        )
    else:
        at.refuse_with_total(wrong := ~fits, complaint, room, firsts, counts)
        counts = at.where(wrong, 0, counts) if at.on_device else counts
    return rows.per_row(spans_as_rows(at, rows.level, origins + firsts, counts, False, size))


@row_operator
def filter(x: Any, keep: Any, *, size: int | None = None) -> Any:
    """The elements where `keep` holds, in their rows.

    >>> x = Ragged([1, -2, 3], [0, 2, 3])
    >>> filter(x, x > 0).tolist()
    [[1], [3]]
    """
    rows = Rows(x)
    arrays = rows.values.owner, rows.flags(keep, "keep"), rows.offsets.owner
    if rows.host.device != "cpu":
        at, longest = local_planner(rows.host, *arrays[1:], name="filter"), rows.level._rows.longest
        if isinstance(at, DevicePlanner):
            return rows.per_row(Ragged._of(*kept_on_device(at, *arrays, longest or 0, size)))
    return rows.per_row(Ragged(*kept_elements(rows.host, *arrays, size)))


def _counted_on_device(at: DevicePlanner, ids: View, count: int | None) -> int:
    """The number of rows, with the ids checked. For the top id, a negative one counts as huge."""
    given = at.read(ids.owner)
    if count is not None:
        wrong = (given < 0) | (given >= min(count, MAX_INDEX))
        at.refuse(wrong, lambda i, id_: out_of_range(i, id_, count, "ids"), ids.owner)
        return count
    if not len(given):
        return 0
    (top,) = at.fetched(at.greatest(at.where(given < 0, at.far, given)))
    if top >= at.far:
        found = ids.as_numpy()
        check_range(found, (top := int(found.max(initial=0))) + 1, "ids")
    return top + 1


def counted_ids(host: Host, ids: Array, total: int, rows: Any) -> tuple[View, int]:
    """An id for each of `total` values, and the number of rows. On a device it checks them too."""
    given = arguments.integer_array(host, ids, "ids")
    if given.shape[0] != total:
        found = given.shape[0]
        raise ValueError(f"ids must have {total} items, one for each value, but has {found}")
    count = None if rows is None else checks.count(rows, "rows")
    if host.device != "cpu" and not host.is_traced(given.owner):
        return given, _counted_on_device(DevicePlanner(host), given, count)
    if count is not None:
        return given, count
    if host.is_traced(given.owner):
        raise needs_argument("rows", "the number of rows")
    return given, (int(given.as_numpy().max(initial=0)) + 1) * bool(total)


def checked_ids(host: Host, ids: View, count: int) -> tuple[View, int]:
    """As int32 or int64."""
    at, given = local_planner(host, ids.owner), ids
    if ids.dtype not in (INT32, INT64):  # a huge uint64 turns negative, and stays out of range
        ids = host.view(run(host, conversion(ids.dtype, INT64), ids), "ids")
    if not at.traced and not at.on_device:
        as_coordinates = host.view(host.sliced(ids.owner, None), "ids")
        verdict = host.chosen_backend().coordinates_verdict
        if verdict(as_coordinates, (min(count, MAX_INDEX),)) == OUT_OF_RANGE:
            check_range(given.as_numpy(), count, "ids")
    return ids, count


@public("group")
def group(values: Array, ids: Array, rows: int | None = None) -> Ragged:
    """Row `r` holds the values whose id is `r`, in their order. `rows` defaults to the top id + 1.

    >>> group([10, 20, 30], [2, 0, 2]).tolist()
    [[20], [], [10, 30]]
    """
    host, values, total = elements_of(values, "values")
    given, count = checked_ids(host, *counted_ids(host, ids, total, rows))
    order, offsets = evaluate(host, Bucket(count), (given,))
    values = take_elements(host, values, order)
    if host.device != "cpu" and not host.is_traced(offsets):
        return Ragged._of(values, Offsets.planned(host, offsets, total))
    return Ragged(values, offsets)
