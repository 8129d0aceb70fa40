"""One value for each element, from the others in its row."""

from __future__ import annotations

from serrate.backends.cpu.kernels.intrinsics import will_read, will_write
from serrate.backends.cpu.kernels.lanes import first_lane, lanes_of, load_lanes, store_lanes
from serrate.backends.cpu.kernels.memory import rows_across, rows_in, span, span_within
from serrate.backends.cpu.layout import Layout
from serrate.backends.cpu.tuning import LINE, PREFETCH_BYTES
from serrate.base.dtypes import DType


def spread(
    begin: int, end: int, divide: bool, at: Layout,
    offsets: int, rows: int, out: int, values: int, per_row: int, width: int,
) -> int:  # fmt: skip
    """Subtract from each element, or divide it by, its row's cell. `out` may be `values`."""
    dtype, lanes = at.source, at.lanes
    first_row, last_row = rows_across(begin, end, offsets, at.offset_type, rows)
    for row in range(first_row, last_row):
        start, stop = span_within(offsets, at.offset_type, row, begin, end)
        for e in range(start, stop, lanes if at.along else 1):
            for column in range(0, 1 if at.along else width, lanes):
                count = stop - e if at.along else width - column if at.masked else None
                if at.along:
                    other = first_lane(load_lanes(dtype, dtype, 1, per_row, row, None))
                else:
                    other = load_lanes(dtype, dtype, lanes, per_row, row * width + column, count)
                i = e * width + column
                for line in range(0, lanes * dtype.size, LINE):
                    will_read(values + i * dtype.size + line + PREFETCH_BYTES)
                    will_write(out + i * dtype.size + line + PREFETCH_BYTES)
                x = load_lanes(dtype, dtype, lanes, values, i, count)
                store_lanes(dtype, dtype, out, i, count, x / other if divide else x - other)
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
