"""Operators that keep the rows, and give one value for each element."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.dtypes import FLOAT32, FLOAT64, INT64, DType, accumulator
from serrate.base.tracing import is_symbol
from serrate.base.view import Array
from serrate.containers.foreign import in_kind_of
from serrate.containers.spans import copy_spans, count_spans, take_elements
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.running import run_on
from serrate.expressions.expr import Expr, where
from serrate.hosts.host import Host
from serrate.primitives.fused import Reverse, Shift
from serrate.primitives.log_scans import DecayedSum, RunningMax
from serrate.primitives.primitive import Primitive
from serrate.primitives.rowwise import RunningSum, Softmax
from serrate.ragged.pooling import shifted_exp, unshifted_log
from serrate.ragged.rows import Rows, fill_bytes, prepared_operator, row_operator


def _softmax(rows: Rows, log: bool) -> Any:
    result = rows.run(Softmax(rows.working_float(), log), rows.shifted_floats())
    return rows.per_element(rows.converted(rows.used(result), rows.float_type()))


def _of_floats(log: bool, host: Host, dtype: DType) -> Primitive | None:
    return Softmax(dtype, log) if dtype in (FLOAT32, FLOAT64) else None


@prepared_operator(partial(_of_floats, False), keeps_rows=True)
def softmax(x: Any) -> Any:
    """The softmax within each row, without overflow.

    >>> softmax([[1000.0, 1000.0], []]).tolist()
    [[0.5, 0.5], []]
    """
    return _softmax(Rows(x), log=False)


@prepared_operator(partial(_of_floats, True), keeps_rows=True)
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
    values, dtype = rows.used(rows.values.owner), rows.values.dtype
    if not dtype.has_gradient:
        return rows.per_element(
            rows.used(rows.run(RunningSum(rows.host.integer_sum(dtype)), values))
        )
    wide = accumulator(dtype)
    sums = rows.run(RunningSum(wide), rows.converted(values, wide))
    return rows.per_element(rows.converted(rows.used(sums), dtype))


def _finite(x: Expr) -> Expr:
    """The nearest finite number, and the least for NaN."""
    most = float(np.finfo(x.dtype.name).max)
    return where(x > -most, where(x < most, x, most), -most)


@row_operator
def logcumsumexp(x: Any) -> Any:
    """`log(cumsum(exp(row)))`, without overflow or underflow.

    >>> logcumsumexp([[-1000.0, 1000.0, 1000.0]]).values.round(3)
    array([-1000.   ,  1000.   ,  1000.693])
    """
    rows = Rows(x)
    wide, longest = rows.host.held(rows.working_float()), rows.longest
    values = rows.converted(rows.used(rows.values.owner), wide)
    # Any shift gives the same result, so no gradient need pass through the peaks.
    peaks = rows.used(
        rows.run(RunningMax(wide, longest), rows.apply(_finite, rows.host.detached(values)))
    )
    terms = rows.apply(shifted_exp, values, peaks)
    sums = run_on(rows.host, DecayedSum(wide, longest), terms, peaks, rows.offsets.owner)
    logs = rows.used(rows.apply(unshifted_log, rows.used(sums, 1), peaks))
    return rows.per_element(rows.converted(logs, rows.float_type()))


@prepared_operator(lambda host, dtype: Reverse(), keeps_rows=True)
def reverse(x: Any) -> Any:
    """Each row backward."""
    rows = Rows(x)
    offsets = rows.level._rows.plan(rows.at)
    places = count_spans(rows.host, offsets[1:] - 1, offsets, -1, total=rows.total)
    return rows.per_element(take_elements(rows.host, rows.values.owner, places))


def _shift(host: Host, dtype: DType, by: Any, *, fill: Any = 0) -> Primitive:
    return Shift(checks.integer(by, "by"), fill_bytes(fill, dtype, "fill"))


@prepared_operator(_shift, keeps_rows=True)
def shift(x: Any, by: int, *, fill: complex = 0) -> Any:
    """Move elements `by` places toward the end of their row. Those that leave it are cut.

    >>> shift([[1, 2, 3], [4]], 1, fill=-1).tolist()
    [[-1, 1, 2], [-1]]
    """
    rows, by = Rows(x), checks.integer(by, "by")
    pattern = fill_bytes(fill, rows.values.dtype, "fill")
    at, (starts, lengths) = rows.at, rows.bounds()
    gaps, nowhere = at.minimum(lengths, min(abs(by), at.far)), at.full(rows.count, -1)
    spans = (
        [(nowhere, gaps), (starts, lengths - gaps)]
        if by > 0
        else [(starts + gaps, lengths - gaps), (nowhere, gaps)]
    )
    starts, ends = at.interleaved(spans)
    ends = ends + at.read(rows.offsets.owner)[:1] if at.traced else ends
    moved = copy_spans(rows.host, rows.values.owner, starts, ends, False, pattern, rows.total)
    return rows.per_element(moved)


@public("broadcast")
def broadcast(per_row: Array, like: Any) -> Any:
    """The rows of `like`, with each row's item of `per_row` at all its elements.

    >>> broadcast([7, 8], [[0, 0], [0]]).tolist()
    [[7, 7], [8]]
    """
    rows = Rows(like, "like")
    cells = arguments.beside(rows.host, rows.beside_rows(per_row, "per_row"), "per_row", "like")
    if cells.shape[:1] != (rows.count,):
        rule = f"{rows.count} items, one for each row of like"
        raise ValueError(f"per_row must have {rule}, but has shape {cells.shape}")
    return in_kind_of(like, rows.per_element(rows.at_elements(cells.owner)))


@row_operator
def positions(x: Any, start: int = 0) -> Any:
    """Each element's place in its row, counted from `start`.

    >>> positions([[9, 9], [9, 9, 9]], start=2).tolist()
    [[2, 3], [2, 3, 4]]
    """
    rows, start = Rows(x), checks.integer(start, "start")
    at, dtype = rows.at, rows.host.held(INT64)
    if rows.level._rows.loose and start > dtype.bounds[1] - (rows.level._rows.longest or 0):
        rows.level._rows.measure()
    longest = rows.level._rows.longest or (0 if is_symbol(rows.total) else rows.total)
    if not dtype.bounds[0] <= start <= dtype.bounds[1] - longest:
        raise ValueError(f"start must leave every position within {dtype}, but is {start}")
    starts, offsets = at.full(rows.count, max(start, 0)), rows.level._rows.plan(at)
    places = count_spans(rows.host, starts, offsets, 1, 0, rows.total)
    return rows.per_element(rows.host.compute(operator.add, places, start) if start < 0 else places)
