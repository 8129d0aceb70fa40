"""Rows that each come from a range. A row whose start is negative is fill."""

from __future__ import annotations

from serrate.backends.cpu.kernels.intrinsics import load, store, zero_bytes
from serrate.backends.cpu.kernels.memory import clamp, copy_then, fill_bytes, row_of
from serrate.backends.cpu.tuning import PREFETCH_BYTES
from serrate.base.dtypes import INT64, DType

# How many rows ahead to fetch a short one.
LOOK_AHEAD = 8


def copy_ranges(
    begin: int, end: int, offset_type: DType,
    offsets: int, rows: int, starts: int, out: int, values: int, limit: int, cell: int, table: int,
) -> int:  # fmt: skip
    """Write the elements `begin:end`, from `limit` values. `table` is the fill's pattern."""
    row = row_of(offsets, offset_type, rows, begin)
    while row < rows and begin < end:
        count = clamp(load(offset_type, offsets, row + 1), begin, end) - begin
        start = load(INT64, starts, row)
        first = start + begin - load(offset_type, offsets, row)
        if start < 0 or first < 0 or first > limit - count:
            fill_bytes(out + begin * cell, count * cell, table)
        else:
            source = values + first * cell
            later = values + load(INT64, starts, min(row + LOOK_AHEAD, rows - 1)) * cell
            upcoming = later if count * cell < PREFETCH_BYTES else source + PREFETCH_BYTES
            copy_then(out + begin * cell, source, count * cell, upcoming)
        begin += count
        row += 1
    zero_bytes(out + begin * cell, (end - begin) * cell)
    return 0


def count_ranges(
    begin: int, end: int, offset_type: DType, has_starts: bool,
    offsets: int, rows: int, starts: int, out: int, step: int, fill: int,
) -> int:  # fmt: skip
    """Write the numbers `begin:end`. A row counts by `step` from its start, or from its number."""
    row = row_of(offsets, offset_type, rows, begin)
    while row < rows and begin < end:
        stop = clamp(load(offset_type, offsets, row + 1), begin, end)
        start, origin = (
            load(INT64, starts, row) if has_starts else row,
            load(offset_type, offsets, row),
        )
        first, stride = (fill, 0) if start < 0 else (start, step)
        for e in range(begin, stop):
            store(INT64, out, e, first + (e - origin) * stride)
        begin = stop
        row += 1
    zero_bytes(out + 8 * begin, 8 * (end - begin))
    return 0
