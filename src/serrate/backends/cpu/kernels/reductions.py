"""One value for each row. `terms.py` says how its terms are read."""

from __future__ import annotations

from typing import Any

from serrate.backends.cpu.kernels.intrinsics import load, will_read
from serrate.backends.cpu.kernels.lanes import (
    among_first,
    convert,
    lanes_of,
    load_lanes,
    multiply_add,
    store_lanes,
)
from serrate.backends.cpu.kernels.memory import rows_in, span
from serrate.backends.cpu.kernels.terms import (
    BLOCK,
    READ_AHEAD_BYTES,
    SIGN_BIT,
    combine,
    element,
    fetch_indices,
    fold,
    gated,
    identity,
    next_block,
    weight,
)
from serrate.backends.cpu.layout import Layout, Reading
from serrate.backends.cpu.tuning import LINE
from serrate.base.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType

# How many elements ahead to fetch ids and weights. It made short rows of scalars 25% faster.
INDICES_AHEAD = 256

PLAIN = Reading(None, False, 1, False, False, "")


def _in_signed_order(op: str, at: Layout, vector: Any) -> Any:
    """Lanes compare as signed. This is its own inverse."""
    return vector ^ SIGN_BIT if op != "sum" and at.source == UINT64 else vector


def _along(op: str, at: Layout, how: Reading, given: Any, start: int, stop: int) -> Any:
    values, weights, _, _, _, _, _ = given
    result = lanes_of(at.wide, at.lanes, identity(op, at.wide))
    for e in range(start, stop, at.lanes):
        will_read(values + e * at.source.size + READ_AHEAD_BYTES)
        will_read(values + e * at.source.size + READ_AHEAD_BYTES + LINE)
        term = load_lanes(at.source, at.wide, at.lanes, values, e, stop - e)
        if how.weighted:
            term *= load_lanes(at.wide, at.wide, at.lanes, weights, e, stop - e)
        term = _in_signed_order(op, at, term)
        if op != "sum":
            term = term if among_first(at.lanes, stop - e) else identity(op, at.wide)
        result = combine(op, result, term)
    return result


def _accumulate(
    op: str, at: Layout, how: Reading, given: Any, gate: Any, place: Any, start: int, stop: int
) -> Any:
    if at.along:
        return _along(op, at, how, given, start, stop)
    _, weights, _, _, _, _, heads = given
    row, head, column, count = place
    result = lanes_of(at.wide, at.lanes, identity(op, at.wide))
    for e in range(start, stop):
        term = element(at, how, given, e, column, count)
        if how.weighted and op == "sum" and not how.gate:
            result = multiply_add(weight(at, how, weights, e * heads + head, count), term, result)
        else:
            if how.weighted:
                term *= weight(at, how, weights, e * heads + head, count)
            if how.gate:
                term = gated(at, how, given, gate, row, e, head, column, count, term)
            result = combine(op, result, _in_signed_order(op, at, term))
    return result


def reduced(
    op: str, at: Layout, how: Reading, given: Any, gate: Any, place: Any, start: int, stop: int
) -> Any:
    """The lanes of one result."""
    blocked = op == "sum" and at.wide == FLOAT32
    block = BLOCK * at.lanes if at.along else BLOCK
    split = min(stop, start + block) if blocked else stop
    result = _accumulate(op, at, how, given, gate, place, start, split)
    if blocked and split < stop:
        carried = convert(result, FLOAT32, FLOAT64)
        for low in range(split, stop, block):
            part = _accumulate(op, at, how, given, gate, place, low, min(stop, low + block))
            carried += convert(part, FLOAT32, FLOAT64)
        result = convert(carried, FLOAT64, FLOAT32)
    folded = _in_signed_order(op, at, fold(op, result) if at.along else result)
    return (
        lanes_of(at.wide, at.lanes, 0) if how.weighted and op != "sum" and start == stop else folded
    )


def reduce(
    begin: int, end: int, op: str, at: Layout, how: Reading, result_type: DType,
    offsets: int, rows: int, total: int, out: int,
    values: int, weights: int, ids: int, scales: int, looked_up: int, per_row: int,
    limit: int, width: int, heads: int, depth: int, longest: int, pieces: int,
) -> int:  # fmt: skip
    """Each row's "sum", "max" or "min", `depth` numbers at a time.

    Rows of more than `longest` elements are left out, and then the status is 1. With `pieces`,
    the units are those, each a row, a start and a stop, and the result has a cell for each.
    """
    pitch = 1 if at.along else at.lanes if how.whole and not at.masked else width
    shares = 1 if how.whole and how.shared == at.lanes else heads
    given = values, weights, ids, total, limit, pitch, shares
    gate, status = (scales, looked_up, per_row), 0
    first, last = (begin, end) if pieces else rows_in(begin, end, offsets, at.offset_type, rows)
    for i in range(first, last):
        row = load(INT64, pieces, 3 * i) if pieces else i
        start, stop = (
            span(pieces, INT64, 3 * i + 1, total)
            if pieces
            else span(offsets, at.offset_type, i, total)
        )
        if stop - start > longest:
            status, stop = 1, start
        if how.id_type:
            fetch_indices(at, how, given, start + INDICES_AHEAD)
        head = column = 0
        edge = depth
        while column < pitch:
            count = edge - column if at.masked else None
            result = reduced(op, at, how, given, gate, (row, head, column, count), start, stop)
            store_lanes(result_type, at.wide, out, i * pitch + column, count, result)
            if how.whole:
                break
            head, column, edge = next_block(at, how, head, column, edge, depth)
    return status


def position_of_extreme(
    begin: int, end: int, op: str, at: Layout,
    offsets: int, rows: int, total: int, out: int, values: int, width: int,
) -> int:  # fmt: skip
    """Where each row's first "max" or "min" is, or its first NaN; -1 in an empty row."""
    given = values, 0, 0, total, total, width, 1
    first_row, last_row = rows_in(begin, end, offsets, at.offset_type, rows)
    for row in range(first_row, last_row):
        start, stop = span(offsets, at.offset_type, row, total)
        for column in range(0, width, at.lanes):
            count = width - column if at.masked else None
            best = lanes_of(at.wide, at.lanes, identity(op, at.wide))
            place = lanes_of(INT64, at.lanes, 0 if stop > start else -1)
            for e in range(start, stop):
                term = _in_signed_order(op, at, element(at, PLAIN, given, e, column, count))
                beats = (term > best if op == "max" else term < best) | (term != term) & (
                    best == best
                )
                best, place = term if beats else best, e - start if beats else place
            store_lanes(INT64, INT64, out, row * width + column, count, place)
    return 0
