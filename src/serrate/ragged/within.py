"""Operators that keep the rows, and give one value for each element."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.dtypes import accumulator
from serrate.base.errors import named
from serrate.base.view import Array
from serrate.containers.foreign import in_kind_of
from serrate.containers.indexing import within_rows
from serrate.containers.spans import copy_spans, count_spans, interleaved
from serrate.dispatch import arguments
from serrate.primitives.rowwise import RunningSum, Softmax
from serrate.ragged.rows import Rows, fill_bytes, row_operator


def _softmax(rows: Rows, log: bool) -> Any:
    wide = rows.working_float()
    result = rows.run(Softmax(wide, log), rows.converted(rows.values.owner, wide))
    return rows.per_element(rows.converted(result, rows.float_type()))


@row_operator
def softmax(x: Any) -> Any:
    """The softmax within each row, without overflow.

    >>> softmax([[1000.0, 1000.0], []]).tolist()
    [[0.5, 0.5], []]
    """
    return _softmax(Rows(x), log=False)


@row_operator
def log_softmax(x: Any) -> Any:
    """The logarithm of `softmax`, without underflow."""
    return _softmax(Rows(x), log=True)


@row_operator
def cumsum(x: Any) -> Any:
    """Running sums within each row. Integers widen as in the host's own sum.

    >>> cumsum([[1, 2], [3]]).tolist()
    [[1, 3], [3]]
    """
    rows = Rows(x)
    values, dtype = rows.values.owner, rows.values.dtype
    if not dtype.has_gradient:
        return rows.per_element(rows.run(RunningSum(rows.host.integer_sum(dtype)), values))
    wide = accumulator(dtype)
    return rows.per_element(
        rows.converted(rows.run(RunningSum(wide), rows.converted(values, wide)), dtype)
    )


@row_operator
def reverse(x: Any) -> Any:
    """Each row backward."""
    rows = Rows(x)
    return rows.per_element(within_rows(rows.level, slice(None, None, -1)).values)


@row_operator
def shift(x: Any, by: int, *, fill: complex = 0) -> Any:
    """Move elements `by` places toward the end of their row. Those that leave it are cut.

    >>> shift([[1, 2, 3], [4]], 1, fill=-1).tolist()
    [[-1, 1, 2], [-1]]
    """
    rows, by = Rows(x), checks.integer(by, "by")
    pattern = fill_bytes(fill, rows.values.dtype, "fill")
    starts, lengths = rows.bounds()
    gaps, nowhere = np.minimum(lengths, min(abs(by), checks.MAX_INDEX)), np.full_like(starts, -1)
    spans = (
        [(nowhere, gaps), (starts, lengths - gaps)]
        if by > 0
        else [(starts + gaps, lengths - gaps), (nowhere, gaps)]
    )
    moved = copy_spans(rows.host, rows.values.owner, *interleaved(spans), False, pattern)
    return rows.per_element(moved)


@named("broadcast")
def broadcast(per_row: Array, like: Any) -> Any:
    """The rows of `like`, with each row's item of `per_row` at all its elements.

    >>> broadcast([7, 8], [[0, 0], [0]]).tolist()
    [[7, 7], [8]]
    """
    rows = Rows(like, "like")
    cells = arguments.beside(rows.host, rows.beside_rows(per_row, "per_row"), "per_row", "like")
    if cells.shape[:1] != (len(rows.level),):
        rule = f"{len(rows.level)} items, one for each row of like"
        raise ValueError(f"per_row must have {rule}, but has shape {cells.shape}")
    return in_kind_of(like, rows.per_element(rows.at_elements(cells.owner)))


@row_operator
def positions(x: Any, start: int = 0) -> Any:
    """Each element's place in its row, counted from `start`.

    >>> positions([[9, 9], [9, 9, 9]], start=2).tolist()
    [[2, 3], [2, 3, 4]]
    """
    rows, start = Rows(x), checks.integer(start, "start")
    if not -(2**63) <= start <= checks.MAX_INDEX - rows.level.max_length:
        raise ValueError(f"start must leave every position within int64, but is {start}")
    starts = np.full(len(rows.level), max(start, 0))
    places = count_spans(rows.host, starts, rows.level._bounds(), 1)
    return rows.per_element(rows.host.compute(operator.add, places, start) if start < 0 else places)
