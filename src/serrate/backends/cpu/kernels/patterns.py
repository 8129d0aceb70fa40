"""Work on sparse indices: offsets from rows, searches, and the merging of two patterns."""

from __future__ import annotations

from serrate.backends.cpu.kernels.intrinsics import load, store
from serrate.backends.cpu.kernels.memory import clamp, rows_in, span
from serrate.base.dtypes import INT64, DType


def compress(
    begin: int, end: int, row_type: DType, offset_type: DType,
    rows: int, total: int, offsets: int, count: int,
) -> int:  # fmt: skip
    """The offsets of `count` rows from each entry's row. One unit follows the last entry."""
    previous = clamp(load(row_type, rows, begin - 1), 0, count) if begin else -1
    for e in range(begin, end):
        row = clamp(load(row_type, rows, e), 0, count) if e < total else count
        while previous < row:
            previous += 1
            store(offset_type, offsets, previous, e)
    return 0


def _first_above(index_type: DType, vector: int, low: int, high: int, bound: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        above = load(index_type, vector, middle) > bound
        low, high = low if above else middle + 1, middle if above else high
    return low


def narrow(
    begin: int, end: int, index_type: DType,
    vector: int, total: int, wanted: int, starts: int, stops: int,
) -> int:  # fmt: skip
    """Shrink each range of `vector`, within which it is sorted, to where it equals `wanted`."""
    for i in range(begin, end):
        low = clamp(load(INT64, starts, i), 0, total)
        high, index = clamp(load(INT64, stops, i), low, total), load(INT64, wanted, i)
        low = _first_above(index_type, vector, low, high, index - 1)
        store(INT64, starts, i, low)
        store(INT64, stops, i, _first_above(index_type, vector, low, high, index))
    return 0


def merge(
    begin: int, end: int, index_type: DType, union: bool, writes: bool,
    both: int, rows: int, _: int,
    left_offsets: int, left: int, left_total: int, right_offsets: int, right: int, right_total: int,
    offsets: int, total: int, columns: int, from_left: int, from_right: int,
) -> int:  # fmt: skip
    """The union or intersection of two patterns, whose offsets add up to `both`.

    It counts each row's entries into `offsets[row + 1]`. Or it `writes` their columns, and their
    entries on each side, which are -1 where there is none.
    """
    first_row, last_row = rows_in(begin, end, both, INT64, rows)
    for row in range(first_row, last_row):
        i, left_stop = span(left_offsets, index_type, row, left_total)
        j, right_stop = span(right_offsets, index_type, row, right_total)
        k, stop = span(offsets, index_type, row, total) if writes else (0, total)
        while (i < left_stop) & (j < right_stop) & (k < stop):
            a, b = load(index_type, left, i), load(index_type, right, j)
            # Without a branch: in an intersection, the next step writes over a mismatch.
            if writes:
                store(index_type, columns, k, min(a, b))
                store(index_type, from_left, k, i | -(a > b))
                store(index_type, from_right, k, j | -(b > a))
            i, j, k = i + (a <= b), j + (b <= a), k + (1 if union else a == b)
        if not writes:
            store(index_type, offsets, row + 1, k + (left_stop - i + right_stop - j) * union)
        elif union:
            rest, first = (left, i) if i < left_stop else (right, j)
            for n in range(min(stop - k, max(left_stop - i, right_stop - j))):
                store(index_type, columns, k + n, load(index_type, rest, first + n))
                store(index_type, from_left, k + n, i + n if i < left_stop else -1)
                store(index_type, from_right, k + n, -1 if i < left_stop else j + n)
    return 0
