"""Tests of offsets and indices. They say only whether all is well, so that they vectorise."""

from __future__ import annotations

from serrate.backends.cpu.kernels.intrinsics import load64
from serrate.backends.cpu.kernels.memory import clamp, index_at, row_of
from serrate.primitives.verdicts import BAD_OFFSETS, CANONICAL, OUT_OF_RANGE, UNSORTED


def longest_row(begin: int, end: int, size: int, offsets: int, total: int) -> int:
    """The longest of the rows between the offsets `begin:end`, or `BAD_OFFSETS`."""
    longest = signs = 0
    previous = index_at(offsets, size, begin - 1 if begin else 0)
    for i in range(begin, end):
        offset = index_at(offsets, size, i)
        length = offset - previous
        signs |= offset | length | (total - offset)
        longest = length if length > longest else longest
        previous = offset
    return BAD_OFFSETS if signs < 0 else longest


def compressed(
    begin: int, end: int, offset_size: int, size: int,
    offsets: int, columns: int, rows: int, width: int,
) -> int:  # fmt: skip
    """The verdict on the entries `begin:end` of a CSR matrix."""
    # Columns may fail to rise only where a row starts. Counting both avoids a branch per row.
    first = begin if begin else 1
    least = most = index_at(columns, size, begin)
    falls = 0
    for i in range(first, end):
        column = index_at(columns, size, i)
        falls += column <= index_at(columns, size, i - 1)
        least = column if column < least else least
        most = column if column > most else most
    if least < 0 or most >= width:
        return OUT_OF_RANGE
    previous = first - 1
    for row in range(row_of(offsets, offset_size, rows, previous), rows):
        start = clamp(index_at(offsets, offset_size, row + 1), first, end)
        if start == end:
            break
        fell = index_at(columns, size, start) <= index_at(columns, size, start - 1)
        falls -= fell & (start != previous)
        previous = start
    return UNSORTED if falls else CANONICAL


def coordinates(begin: int, end: int, size: int, ndim: int, table: int) -> int:
    """The verdict on the entries `begin:end`. `table` holds each axis's indices and size."""
    signs = 0
    for axis in range(ndim):
        indices, last = load64(table, 2 * axis), load64(table, 2 * axis + 1) - 1
        for i in range(begin, end):
            signs |= index_at(indices, size, i) | (last - index_at(indices, size, i))
    if signs < 0:
        return OUT_OF_RANGE
    rising = 1
    for i in range(begin if begin else 1, end):
        after = 0
        for back in range(ndim):
            indices = load64(table, 2 * (ndim - 1 - back))
            after = int(index_at(indices, size, i) + after > index_at(indices, size, i - 1))
        rising &= after
    return CANONICAL if rising else UNSORTED
