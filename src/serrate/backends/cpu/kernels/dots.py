"""Each element's dot product with its row's cell. `terms.py` says how elements are read."""

from __future__ import annotations

from typing import Any

from serrate.backends.cpu.kernels.lanes import (
    convert,
    lanes_of,
    load_lanes,
    neighbours,
    store_lanes,
)
from serrate.backends.cpu.kernels.memory import rows_across, span_within
from serrate.backends.cpu.kernels.terms import (
    BLOCK,
    element,
    fold,
    gated,
)
from serrate.backends.cpu.layout import Layout, Reading
from serrate.base.dtypes import FLOAT32, FLOAT64


def _sums_of(group: int, vector: Any) -> Any:
    """One lane for each `group` of neighbouring lanes."""
    if group == 1:
        return vector
    even, odd = neighbours(vector)
    return _sums_of(group // 2, even + odd)


def _products(
    at: Layout, how: Reading, given: Any, gate: Any, place: Any, e: int, cell: Any
) -> Any:
    row, head, column, count = place
    products = cell * element(at, how, given, e, column, count)
    if how.gate:
        return gated(at, how, given, gate, row, e, head, column, count, products)
    return products


def _within_vectors(
    at: Layout, how: Reading, given: Any, gate: Any,
    out: int, cells: int, row: int, start: int, stop: int, depth: int,
) -> None:  # fmt: skip
    """For heads of at most one vector each, which stays in registers for the whole row."""
    _, _, _, _, _, width, heads = given
    several = how.shared < at.lanes
    for head in range(0, heads, at.lanes // how.shared):
        column = head * (how.shared if several else depth)
        count = (width - column if several else depth) if at.masked else None
        cell = load_lanes(at.wide, at.wide, at.lanes, cells, column, count)
        for e in range(start, stop):
            products = _products(at, how, given, gate, (row, head, column, count), e, cell)
            sums = _sums_of(how.shared, products) if several else fold("sum", products)
            left = heads - head if several and at.masked else None
            store_lanes(at.wide, at.wide, out, e * heads + head, left, sums)


def _across_vectors(
    at: Layout, how: Reading, given: Any, gate: Any,
    out: int, cells: int, row: int, start: int, stop: int, depth: int,
) -> None:  # fmt: skip
    _, _, _, _, _, _, heads = given
    carrier = FLOAT64 if at.wide == FLOAT32 else at.wide
    for e in range(start, stop):
        for head in range(heads):
            edge, carried = (head + 1) * depth, lanes_of(carrier, 1, 0)
            for low in range(head * depth, edge, BLOCK * at.lanes):
                sums = lanes_of(at.wide, at.lanes, 0)
                for column in range(low, min(edge, low + BLOCK * at.lanes), at.lanes):
                    count = edge - column if at.masked else None
                    cell = load_lanes(at.wide, at.wide, at.lanes, cells, column, count)
                    sums += _products(at, how, given, gate, (row, head, column, count), e, cell)
                carried += convert(fold("sum", sums), at.wide, carrier)
            store_lanes(at.wide, carrier, out, e * heads + head, None, carried)


def dots(
    begin: int, end: int, at: Layout, how: Reading, narrow: bool,
    offsets: int, rows: int, total: int, out: int, others: int,
    values: int, weights: int, ids: int, scales: int, looked_up: int, per_row: int,
    limit: int, width: int, heads: int, depth: int,
) -> int:  # fmt: skip
    """The products of the elements `begin:end` with the cells `others`, for each head."""
    pitch = at.lanes if how.whole and not at.masked else width
    shares = 1 if how.whole and how.shared == at.lanes else heads
    given, gate = (values, weights, ids, total, limit, pitch, shares), (scales, looked_up, per_row)
    first, last = rows_across(begin, end, offsets, at.offset_type, rows)
    for row in range(first, last):
        start, stop = span_within(offsets, at.offset_type, row, begin, end)
        cells = others + row * pitch * at.wide.size
        if narrow:
            _within_vectors(at, how, given, gate, out, cells, row, start, stop, depth)
        else:
            _across_vectors(at, how, given, gate, out, cells, row, start, stop, depth)
    return 0
