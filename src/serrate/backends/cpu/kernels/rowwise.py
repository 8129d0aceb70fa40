"""One value for each element, from the others in its row."""

from __future__ import annotations

from typing import Any

from serrate.backends.cpu.kernels.intrinsics import will_read, will_write
from serrate.backends.cpu.kernels.lanes import first_lane, lanes_of, load_lanes, store_lanes
from serrate.backends.cpu.kernels.memory import rows_across, rows_in, span, span_within
from serrate.backends.cpu.kernels.reductions import PLAIN, reduced
from serrate.backends.cpu.layout import Layout
from serrate.backends.cpu.tuning import LINE, PREFETCH_BYTES
from serrate.base.dtypes import DType

_WEIGHT_FOR_EACH = PLAIN._replace(weighted=True)


def _apply(
    divide: bool, at: Layout, out: int, values: int, width: int, place: Any, other: Any
) -> None:
    """Subtract `other` from some lanes of a row's elements, or divide them by it."""
    start, stop, column, across = place
    for e in range(start, stop, at.lanes if at.along else 1):
        i, count = e * width + column, stop - e if at.along else across
        for line in range(0, at.lanes * at.source.size, LINE):
            will_read(values + i * at.source.size + line + PREFETCH_BYTES)
            will_write(out + i * at.source.size + line + PREFETCH_BYTES)
        x = load_lanes(at.source, at.source, at.lanes, values, i, count)
        store_lanes(at.source, at.source, out, i, count, x / other if divide else x - other)


def spread(
    begin: int, end: int, divide: bool, at: Layout,
    offsets: int, rows: int, out: int, values: int, per_row: int, width: int,
) -> int:  # fmt: skip
    """Subtract from each element, or divide it by, its row's cell. `out` may be `values`."""
    first_row, last_row = rows_across(begin, end, offsets, at.offset_type, rows)
    for row in range(first_row, last_row):
        start, stop = span_within(offsets, at.offset_type, row, begin, end)
        for column in range(0, 1 if at.along else width, at.lanes):
            count, lanes = width - column if at.masked else None, 1 if at.along else at.lanes
            cell = load_lanes(at.source, at.source, lanes, per_row, row * width + column, count)
            other = first_lane(cell) if at.along else cell
            _apply(divide, at, out, values, width, (start, stop, column, count), other)
    return 0


def normalise(
    begin: int, end: int, op: str, at: Layout,
    offsets: int, rows: int, total: int, out: int, values: int, width: int,
) -> int:  # fmt: skip
    """Subtract each row's "max" or divide by its "sum", while the row is in cache."""
    given = values, 0, 0, total, total, width, 1
    first_row, last_row = rows_in(begin, end, offsets, at.offset_type, rows)
    for row in range(first_row, last_row):
        start, stop = span(offsets, at.offset_type, row, total)
        for column in range(0, 1 if at.along else width, at.lanes):
            count = width - column if at.masked else None
            cell = reduced(op, at, PLAIN, given, None, (row, 0, column, count), start, stop)
            other = first_lane(cell) if at.along else cell
            _apply(op == "sum", at, out, values, width, (start, stop, column, count), other)
    return 0


def softmax_slope(
    begin: int, end: int, at: Layout,
    offsets: int, rows: int, total: int, out: int, shares: int, slopes: int, width: int,
) -> int:  # fmt: skip
    given, dtype = (slopes, shares, 0, total, total, width, width), at.source
    first_row, last_row = rows_in(begin, end, offsets, at.offset_type, rows)
    for row in range(first_row, last_row):
        start, stop = span(offsets, at.offset_type, row, total)
        for column in range(0, 1 if at.along else width, at.lanes):
            across = width - column if at.masked else None
            place = row, column, column, across
            cell = reduced("sum", at, _WEIGHT_FOR_EACH, given, None, place, start, stop)
            mean = first_lane(cell) if at.along else cell
            for e in range(start, stop, at.lanes if at.along else 1):
                i, count = e * width + column, stop - e if at.along else across
                share = load_lanes(dtype, dtype, at.lanes, shares, i, count)
                slope = load_lanes(dtype, dtype, at.lanes, slopes, i, count)
                store_lanes(dtype, dtype, out, i, count, share * (slope - mean))
    return 0


def scan(
    begin: int, end: int, backward: bool, at: Layout, result_type: DType,
    offsets: int, rows: int, total: int, out: int, values: int, width: int,
) -> int:  # fmt: skip
    """Running sums within each row, from its start or `backward` from its end."""
    first_row, last_row = rows_in(begin, end, offsets, at.offset_type, rows)
    for row in range(first_row, last_row):
        start, stop = span(offsets, at.offset_type, row, total)
        for column in range(0, width, at.lanes):
            count = width - column if at.masked else None
            running = lanes_of(at.wide, at.lanes, 0)
            for done in range(stop - start):
                i = (stop - 1 - done if backward else start + done) * width + column
                running += load_lanes(at.source, at.wide, at.lanes, values, i, count)
                store_lanes(result_type, at.wide, out, i, count, running)
    return 0
