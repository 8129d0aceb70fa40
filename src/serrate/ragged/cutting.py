"""Cuts each row into parts."""

from __future__ import annotations

import operator
from typing import Any

from serrate.base import checks
from serrate.base.dtypes import BOOL
from serrate.containers.masks import kept_elements, true_positions
from serrate.containers.plans import Planner, check_size, planner, required_size, sent
from serrate.containers.ragged import Ragged
from serrate.containers.spans import copy_spans, count_spans, rows_within
from serrate.dispatch.running import run_on
from serrate.primitives.blocks import Concat, Put
from serrate.ragged.rows import Rows, row_operator


@row_operator
def windows(x: Any, length: int, *, step: int = 1, size: int | None = None) -> Any:
    """Each row's whole windows, `step` apart, as values of `[windows, length, ...]`.

    A row shorter than `length` has none. `size` counts windows.

    >>> windows([[1, 2, 3, 4], [5]], 3).tolist()
    [[[1, 2, 3], [2, 3, 4]], []]
    """
    # As plain ints, for which a compiler makes a graph of their own.
    length = operator.index(checks.count(length, "length", 1))
    step = operator.index(checks.count(step, "step", 1))
    rows = Rows(x)
    host, cell = rows.host, rows.values.shape[1:]
    at = planner(host, rows.offsets.owner)  # plans on a device cannot divide
    if length > at.far:
        raise ValueError(f"length must be at most {at.far}, but is {length}")
    step = min(step, at.far)
    starts, lengths = rows.bounds(at)
    spare = lengths - at.number(length)
    counts = at.where(spare < 0, 0, at.maximum(spare, 0) // at.number(step) + 1)
    total = required_size(size) if at.traced else int(counts.sum())
    check_size(size, total)
    host.require_room([((total, length, *cell), rows.values.dtype)])
    offsets = rows_within(at, counts, total)
    firsts, ends = count_spans(host, starts, offsets, step, total=total), at.ends(total, length)
    cells = copy_spans(host, rows.values.owner, firsts, ends, step < length, total=total * length)
    return rows.per_row(Ragged(host.reshaped(cells, (total, length, *cell)), offsets))


@row_operator
def split_where(x: Any, starts: Any) -> Any:
    """One more level: a new part begins at a row's start, and wherever `starts` holds.

    An empty row has no parts. The values are not copied.

    >>> split_where([[1, 2, 3], [], [4]], [[False, False, True], [], [True]]).tolist()
    [[[1, 2], [3]], [], [[4]]]
    """
    rows = Rows(x)
    host, offsets, total = rows.host, rows.offsets.owner, rows.total
    given, at = rows.flags(starts, "starts"), rows.at
    firsts, lengths = rows.bounds(at)
    places = sent(host, at.where(lengths > 0, firsts, -1))
    at_firsts = run_on(host, Put(total), at.sent_as(lengths > 0, BOOL), places)
    flags = rows.apply(operator.or_, given, at_firsts)
    if (at := planner(host, flags, offsets)).traced:
        host.allow_unused_values()
        # Counted back from the last row's end, so that the parts in no row are empty and lie there.
        end = at.read(offsets)[-1:]
        back, outer = kept_elements(host, end - at.arange(total), flags, offsets, total + 1)
        inner = end - back
    else:
        kept, outer = true_positions(host, flags, offsets)
        inner = run_on(host, Concat(0), kept, sent(host, Planner(host).full(1, total)))
    return rows.per_row(Ragged(Ragged(rows.values.owner, inner), outer))
