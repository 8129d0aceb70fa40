"""Operators that make new rows from old elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.errors import named
from serrate.base.view import Array
from serrate.containers.foreign import to_ragged
from serrate.containers.indexing import select_rows
from serrate.containers.masks import true_positions
from serrate.containers.offsets import first_true
from serrate.containers.ragged import Ragged, check_size, elements_of
from serrate.containers.spans import Integers, numbers_of, spans_as_rows, take_elements
from serrate.containers.sparse.entries import check_range
from serrate.dispatch import arguments
from serrate.dispatch.running import evaluate
from serrate.primitives.ordering import Bucket
from serrate.ragged.rows import Rows, row_operator


@row_operator
def take(x: Any, ids: Array, *, size: int | None = None) -> Any:
    """`x[ids]`: a copy of the outermost rows `ids`, which may repeat.

    >>> take([[1, 2], [3]], [1, 1, 0]).tolist()
    [[3], [3], [1, 2]]
    """
    result = select_rows(to_ragged(x, "x"), ids, "ids")
    check_size(size, len(result.values))
    return result


def _for_each_row(rows: Rows, given: Any, argument: str) -> Integers:
    count = len(rows.level)
    given = rows.beside_rows(given, argument)
    if not isinstance(given, arguments.SEQUENCES) and not getattr(given, "ndim", 0):
        return np.full(count, max(-(2**62), min(checks.integer(given, argument), 2**62)))
    found = arguments.integer_array(rows.host, given, argument).as_numpy()
    if len(found) != count:
        raise ValueError(
            f"{argument} must have {count} items, one for each row, but has {len(found)}"
        )
    return (np.minimum(found, 2**62) if found.itemsize == 8 else found).astype(np.int64)


@row_operator
def window(x: Any, starts: Array, lengths: Array, *, size: int | None = None) -> Any:
    """`lengths[r]` elements of each row from `starts[r]` on. Either may be one int for all rows.

    A window must lie within its row; `x[:, a:b]` cuts to fit instead.

    >>> window([[1, 2, 3], [4, 5]], [1, 0], [2, 1]).tolist()
    [[2, 3], [4]]
    """
    rows = Rows(x)
    firsts, counts = _for_each_row(rows, starts, "starts"), _for_each_row(rows, lengths, "lengths")
    origins, room = rows.bounds()
    if (row := first_true((firsts < 0) | (counts < 0) | (counts > room - firsts))) is not None:
        found = f"has {room[row]} elements, start {firsts[row]} and length {counts[row]}"
        raise ValueError(
            f"starts and lengths must give a span of each row, but {rows.name(row)} {found}"
        )
    check_size(size, int(counts.sum()))
    return rows.per_row(spans_as_rows(rows.level, origins + firsts, counts, overlapping=False))


@row_operator
def filter(x: Any, keep: Any, *, size: int | None = None) -> Any:
    """The elements where `keep` holds, in their rows.

    >>> x = Ragged([1, -2, 3], [0, 2, 3])
    >>> filter(x, x > 0).tolist()
    [[1], [3]]
    """
    rows = Rows(x)
    flags = arguments.flags(rows.host, rows.beside_elements(keep, "keep").owner, "keep")
    if len(flags.shape) != 1:
        raise ValueError(f"keep must be one bool for each element, but has shape {flags.shape}")
    kept, offsets = true_positions(rows.host, flags.owner, rows.offsets.owner)
    check_size(size, len(kept))
    return rows.per_row(Ragged(take_elements(rows.host, rows.values.owner, kept), offsets))


@named("group")
def group(values: Array, ids: Array, rows: int | None = None) -> Ragged:
    """Row `r` holds the values whose id is `r`, in their order. `rows` defaults to the top id + 1.

    >>> group([10, 20, 30], [2, 0, 2]).tolist()
    [[20], [], [10, 30]]
    """
    host, values, total = elements_of(values, "values")
    given = arguments.integer_array(host, ids, "ids")
    found = given.as_numpy()
    if len(found) != total:
        raise ValueError(f"ids must have {total} items, one for each value, but has {len(found)}")
    count = int(found.max()) + 1 if total else 0
    count = max(count, int(total > 0)) if rows is None else checks.count(rows, "rows")
    check_range(found, count, "ids")
    wide = (
        host.view(host.from_numpy(numbers_of(host, given.owner)), "ids")
        if given.dtype.kind == "uint" or given.dtype.size < 4
        else given
    )
    order, offsets = evaluate(host, Bucket(count), (wide,))
    return Ragged(take_elements(host, values, order), offsets)
