"""One value for each row. Element `e` is `values[e]`, or with ids `values[ids[e]]`."""

from __future__ import annotations

import math
from typing import Any

from serrate.backends.cpu.kernels.intrinsics import load, will_read
from serrate.backends.cpu.kernels.lanes import (
    among_first,
    convert,
    first_lane,
    halves,
    lane_count,
    lanes_of,
    load_lanes,
    store_lanes,
)
from serrate.backends.cpu.kernels.memory import clamp, rows_in, span
from serrate.backends.cpu.layout import Layout
from serrate.backends.cpu.tuning import LINE, PREFETCH_BYTES
from serrate.base.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType

# A float32 accumulator takes this many terms, and then goes into a float64 one.
BLOCK = 128
# How many elements ahead to fetch a looked-up one. 8 and 16 were 5% faster than 4 and 32.
LOOK_AHEAD = 12
# A pure read gains another 2% from looking further ahead than a copy does.
READ_AHEAD_BYTES = 4 * PREFETCH_BYTES
SIGN_BIT = -(2**63)


def _identity(op: str, wide: DType) -> Any:
    if op == "sum":
        return 0
    if wide.kind == "float":
        return -math.inf if op == "max" else math.inf
    return SIGN_BIT if op == "max" else -1 - SIGN_BIT


def _combine(op: str, a: Any, b: Any) -> Any:
    if op == "sum":
        return a + b
    better = a if (a > b if op == "max" else a < b) else b  # one instruction; it keeps a NaN in b
    return a if a != a else better


def _fold(op: str, vector: Any) -> Any:
    """All lanes into one."""
    if lane_count(vector) == 1:
        return vector
    low, high = halves(vector)
    return _fold(op, _combine(op, low, high))


def _in_signed_order(op: str, at: Layout, vector: Any) -> Any:
    """Lanes compare as signed. This is its own inverse."""
    return vector ^ SIGN_BIT if op != "sum" and at.source == UINT64 else vector


def _element(
    at: Layout, id_type: Any, e: int,
    values: int, ids: int, total: int, limit: int, width: int, column: int,
) -> Any:  # fmt: skip
    """An element's lanes from `column` on. A later element's are fetched meanwhile."""
    size = at.source.size
    if id_type:
        later = load(id_type, ids, min(e + LOOK_AHEAD, total - 1))
        upcoming, lines = values + (later * width + column) * size, at.lanes * size + LINE - 1
        e = clamp(load(id_type, ids, e), 0, limit - 1)
    else:
        upcoming, lines = values + (e * width + column) * size + READ_AHEAD_BYTES, at.lanes * size
    for line in range(0, lines, LINE):
        will_read(upcoming + line)
    count = width - column if at.masked else None
    return load_lanes(at.source, at.wide, at.lanes, values, e * width + column, count)


def _accumulate(
    op: str, at: Layout, id_type: Any, weighted: bool, start: int, stop: int,
    values: int, weights: int, ids: int, total: int, limit: int, width: int, column: int,
) -> Any:  # fmt: skip
    result = lanes_of(at.wide, at.lanes, _identity(op, at.wide))
    for e in range(start, stop, at.lanes if at.along else 1):
        if at.along:
            will_read(values + e * at.source.size + READ_AHEAD_BYTES)
            will_read(values + e * at.source.size + READ_AHEAD_BYTES + LINE)
            term = load_lanes(at.source, at.wide, at.lanes, values, e, stop - e)
            if weighted:
                term *= load_lanes(at.wide, at.wide, at.lanes, weights, e, stop - e)
        else:
            term = _element(at, id_type, e, values, ids, total, limit, width, column)
            if weighted:
                term *= first_lane(load_lanes(at.wide, at.wide, 1, weights, e, None))
        term = _in_signed_order(op, at, term)
        if at.along and op != "sum":
            term = term if among_first(at.lanes, stop - e) else _identity(op, at.wide)
        result = _combine(op, result, term)
    return result


def reduce(
    begin: int, end: int, op: str, at: Layout, result_type: DType, id_type: Any, weighted: bool,
    offsets: int, rows: int, total: int,
    out: int, values: int, weights: int, ids: int, limit: int, width: int,
) -> int:  # fmt: skip
    """Each row's "sum", "max" or "min". `values` has `limit` elements, at least one with ids."""
    blocked = op == "sum" and at.wide == FLOAT32
    block = BLOCK * at.lanes if at.along else BLOCK
    first_row, last_row = rows_in(begin, end, offsets, at.offset_type, rows)
    for row in range(first_row, last_row):
        start, stop = span(offsets, at.offset_type, row, total)
        for column in range(0, 1 if at.along else width, at.lanes):
            split = min(stop, start + block) if blocked else stop
            result = _accumulate(
                op, at, id_type, weighted, start, split,
                values, weights, ids, total, limit, width, column,
            )  # fmt: skip
            if blocked and split < stop:
                carried = convert(result, FLOAT32, FLOAT64)
                for low in range(split, stop, block):
                    part = _accumulate(
                        op, at, id_type, weighted, low, min(stop, low + block),
                        values, weights, ids, total, limit, width, column,
                    )  # fmt: skip
                    carried += convert(part, FLOAT32, FLOAT64)
                result = convert(carried, FLOAT64, FLOAT32)
            folded = _in_signed_order(op, at, _fold(op, result) if at.along else result)
            count = width - column if at.masked else None
            store_lanes(result_type, at.wide, out, row * width + column, count, folded)
    return 0


def position_of_extreme(
    begin: int, end: int, op: str, at: Layout,
    offsets: int, rows: int, total: int, out: int, values: int, width: int,
) -> int:  # fmt: skip
    """Where each row's first "max" or "min" is, or its first NaN; -1 in an empty row."""
    first_row, last_row = rows_in(begin, end, offsets, at.offset_type, rows)
    for row in range(first_row, last_row):
        start, stop = span(offsets, at.offset_type, row, total)
        for column in range(0, width, at.lanes):
            best = lanes_of(at.wide, at.lanes, _identity(op, at.wide))
            place = lanes_of(INT64, at.lanes, 0 if stop > start else -1)
            for e in range(start, stop):
                given = _element(at, None, e, values, 0, total, total, width, column)
                term = _in_signed_order(op, at, given)
                beats = (term > best if op == "max" else term < best) | (term != term) & (
                    best == best
                )
                best, place = term if beats else best, e - start if beats else place
            count = width - column if at.masked else None
            store_lanes(INT64, INT64, out, row * width + column, count, place)
    return 0


def dots(
    begin: int, end: int, at: Layout, id_type: Any,
    offsets: int, rows: int, total: int,
    out: int, values: int, per_row: int, ids: int, limit: int, width: int,
) -> int:  # fmt: skip
    """Each element's dot product with its row's cell."""
    first_row, last_row = rows_in(begin, end, offsets, at.offset_type, rows)
    for row in range(first_row, last_row):
        start, stop = span(offsets, at.offset_type, row, total)
        for e in range(start, stop):
            products = lanes_of(at.wide, at.lanes, 0)
            for column in range(0, width, at.lanes):
                count = width - column if at.masked else None
                cell = load_lanes(at.wide, at.wide, at.lanes, per_row, row * width + column, count)
                products += cell * _element(
                    at, id_type, e, values, ids, total, limit, width, column
                )
            store_lanes(at.wide, at.wide, out, e, None, _fold("sum", products))
    return 0
