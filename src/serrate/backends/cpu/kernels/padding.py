"""Between ragged rows and a padded array. A cell is one element with its trailing axes."""

from __future__ import annotations

from serrate.backends.cpu.kernels.intrinsics import zero_bytes
from serrate.backends.cpu.kernels.memory import (
    clamp,
    copy_bytes,
    copy_spaced,
    fill_bytes,
    row_of,
    span,
)
from serrate.base.dtypes import DType


def _gather(
    strided: int, target: int, source: int, count: int, cell: int, step: int, run: int, gap: int
) -> None:
    """Copy `count` cells. Strided ones are `step` apart, in runs of `run` bytes `gap` apart."""
    if not strided:
        copy_bytes(target, source, count * cell)
    elif run == cell:
        copy_spaced(target, cell, source, step, count, cell)
    else:
        for i in range(count):
            copy_spaced(target + i * cell, run, source + i * step, gap, cell // run, run)


def pad(
    begin: int, end: int, offset_type: DType, strided: int,
    out: int, values: int, offsets: int, total: int, length: int, fill_first: int, keep_last: int,
    cell: int, step: int, run: int, gap: int, table: int,
) -> int:  # fmt: skip
    """Write the output's cells `begin:end`. `table` is the fill's pattern."""
    row = begin // length
    row_begin = row * length
    while row_begin < end:
        start, stop = span(offsets, offset_type, row, total)
        kept = clamp(stop - start, 0, length)
        first = stop - kept if keep_last else start
        kept_begin = row_begin + length - kept if fill_first else row_begin

        low, high = clamp(row_begin, begin, end), clamp(row_begin + length, begin, end)
        copy_low, copy_high = clamp(kept_begin, low, high), clamp(kept_begin + kept, low, high)
        source = values + (first + copy_low - kept_begin) * step
        _gather(strided, out + copy_low * cell, source, copy_high - copy_low, cell, step, run, gap)
        fill_low, fill_high = (low, copy_low) if fill_first else (copy_high, high)
        fill_bytes(out + fill_low * cell, (fill_high - fill_low) * cell, table)
        row += 1
        row_begin += length
    return 0


def unpad(
    begin: int, end: int, offset_type: DType, strided: int,
    out: int, padded: int, offsets: int, total: int, length: int, fill_first: int, keep_last: int,
    cell: int, step: int, run: int, gap: int, rows: int, row_step: int,
) -> int:  # fmt: skip
    """Write the values `begin:end`. One that `pad` would have cut or skipped becomes zero."""
    done = begin
    for row in range(row_of(offsets, offset_type, rows, begin), rows):
        start, stop = span(offsets, offset_type, row, total)
        if start >= end:
            break
        kept = clamp(stop - start, 0, length)
        first = stop - kept if keep_last else start
        low = clamp(first, done, end)
        high = clamp(first + kept, low, end)
        if low > done:
            zero_bytes(out + done * cell, (low - done) * cell)
        column = (length - kept if fill_first else 0) + low - first
        source = padded + row * row_step + column * step
        _gather(strided, out + low * cell, source, high - low, cell, step, run, gap)
        done = high
    zero_bytes(out + done * cell, (end - done) * cell)
    return 0
