"""Tests of offsets and indices. They say only whether all is well, so that they vectorise."""

from __future__ import annotations

from serrate.backends.cpu.kernels.intrinsics import load, will_read
from serrate.backends.cpu.kernels.memory import clamp, copy_bytes, row_of
from serrate.backends.cpu.tuning import LINE
from serrate.base.dtypes import INT64, DType
from serrate.primitives.verdicts import BAD_OFFSETS, CANONICAL, OUT_OF_RANGE, UNSORTED

# Entries: enough to hide a search for their first row, and few enough for the second-level cache.
BLOCK = 16384
# Entries between two rounds of prefetches, which would stop a loop from vectorising.
STRIDE = 256


def longest_row(begin: int, end: int, index_type: DType, offsets: int, total: int) -> int:
    """The longest of the rows between the offsets `begin:end`, or `BAD_OFFSETS`."""
    longest = signs = 0
    previous = load(index_type, offsets, begin - 1 if begin else 0)
    for i in range(begin, end):
        offset = load(index_type, offsets, i)
        length = offset - previous
        signs |= offset | length | (total - offset)
        longest = max(longest, length)
        previous = offset
    return BAD_OFFSETS if signs < 0 else longest


def compressed(
    begin: int, end: int, offset_type: DType, index_type: DType, copying: bool,
    offsets: int, columns: int, rows: int, width: int, copy: int,
) -> int:  # fmt: skip
    """The verdict on the entries `begin:end` of a CSR matrix, whose columns it may also copy."""
    # A block is tested while the copy has it in cache.
    verdict = CANONICAL
    for low in range(begin, end, BLOCK):
        high = min(low + BLOCK, end)
        if copying:
            skipped = low * index_type.size
            copy_bytes(copy + skipped, columns + skipped, (high - low) * index_type.size)
        verdict = max(
            verdict, _block(low, high, offset_type, index_type, offsets, columns, rows, width)
        )
    return verdict


def _block(
    begin: int, end: int, offset_type: DType, index_type: DType,
    offsets: int, columns: int, rows: int, width: int,
) -> int:  # fmt: skip
    # Columns may fail to rise only where a row starts. Counting both avoids a branch per row.
    first = begin if begin else 1
    least = most = load(index_type, columns, begin)
    falls = 0
    for low in range(first, end, STRIDE):
        _fetch_ahead(index_type, columns, low)
        for i in range(low, min(low + STRIDE, end)):
            column = load(index_type, columns, i)
            falls += column <= load(index_type, columns, i - 1)
            least, most = min(least, column), max(most, column)
    if least < 0 or most >= width:
        return OUT_OF_RANGE
    previous = first - 1
    for row in range(row_of(offsets, offset_type, rows, previous), rows):
        start = clamp(load(offset_type, offsets, row + 1), first, end)
        if start == end:
            break
        fell = load(index_type, columns, start) <= load(index_type, columns, start - 1)
        falls -= fell & (start != previous)
        previous = start
    return UNSORTED if falls else CANONICAL


def coordinates(begin: int, end: int, index_type: DType, ndim: int, table: int) -> int:
    """The verdict on the entries `begin:end`. `table` holds each axis's indices and size."""
    signs, rising = _signs(index_type, ndim, table, begin), 1
    for low in range(begin if begin else 1, end, STRIDE):
        for axis in range(ndim):
            _fetch_ahead(index_type, load(INT64, table, 2 * axis), low)
        for i in range(low, min(low + STRIDE, end)):
            signs |= _signs(index_type, ndim, table, i)
            after = 0
            for back in range(ndim):
                indices = load(INT64, table, 2 * (ndim - 1 - back))
                after = load(index_type, indices, i) + after > load(index_type, indices, i - 1)
            rising &= after
    return OUT_OF_RANGE if signs < 0 else CANONICAL if rising else UNSORTED


def _signs(index_type: DType, ndim: int, table: int, i: int) -> int:
    """Negative if entry `i` is out of range."""
    signs = 0
    for axis in range(ndim):
        index = load(index_type, load(INT64, table, 2 * axis), i)
        signs |= index | (load(INT64, table, 2 * axis + 1) - 1 - index)
    return signs


def _fetch_ahead(index_type: DType, indices: int, i: int) -> None:
    for line in range(0, STRIDE * index_type.size, LINE):
        will_read(indices + (i + 2 * STRIDE) * index_type.size + line)
