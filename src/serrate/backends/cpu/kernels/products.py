"""Sparse times sparse, row by row. `primitives/products.py` describes the arrays.

A unit is a seat, which has a dense row of scratch memory to itself.
"""

from __future__ import annotations

from typing import Any

from serrate.backends.cpu.kernels.intrinsics import (
    add_to,
    bounded,
    load,
    store,
    trailing_zeros,
    will_read,
)
from serrate.backends.cpu.kernels.memory import clamp, span
from serrate.base.dtypes import FLOAT64, INT64, DType
from serrate.primitives.products import LEFT, PRODUCT, RIGHT

# Seats claim this many rows at a time, since the cost of a row is not known ahead.
BATCH = 32
# How many of the left's entries ahead to fetch the right's row.
LOOK_AHEAD = 6


def _met(index_type: DType, meets: Any, e: int) -> tuple[int, int]:
    """The entries of the right that the left's entry `e` meets."""
    starts, stops, left_total, columns, right_total = meets
    will_read(columns + index_type.size * load(INT64, starts, min(e + LOOK_AHEAD, left_total - 1)))
    low = clamp(load(INT64, starts, e), 0, right_total)
    return low, clamp(load(INT64, stops, e), low, right_total)


def _mark(bits: int, i: int) -> int:
    """Set a bit, and say whether it was clear."""
    word: int = load(INT64, bits, i >> 6)
    store(INT64, bits, i >> 6, word | 1 << (i & 63))
    return (word >> (i & 63) & 1) ^ 1


def _taken(bits: int, i: int) -> int:
    """A word, which is cleared."""
    word: int = load(INT64, bits, i)
    store(INT64, bits, i, 0)
    return word


def pattern(
    begin: int, end: int, index_type: DType, writes: bool,
    left_offsets: int, rows: int, starts: int, stops: int, left_total: int,
    right_columns: int, right_total: int, width: int,
    offsets: int, columns: int, total: int, zeros: int, room: int, claimed: int,
) -> int:  # fmt: skip
    """Count the entries of each row of the product into `offsets[row + 1]`, or write them.

    Columns are marked in a bitmap under two levels of summaries, and so come out sorted.
    """
    meets = starts, stops, left_total, right_columns, right_total
    bits = zeros + 8 * room * begin
    middle = bits + 8 * ((width >> 6) + 1)
    top = middle + 8 * ((width >> 12) + 1)
    first = add_to(claimed, BATCH)
    while first < rows:
        for row in range(first, min(first + BATCH, rows)):
            start, stop = span(left_offsets, INT64, row, left_total)
            count = 0
            for e in range(start, stop):
                low, high = _met(index_type, meets, e)
                for f in range(low, high):
                    column = bounded(load(index_type, right_columns, f), width - 1)
                    count += _mark(bits, column)
                    if writes:
                        _mark(middle, column >> 6)
                        _mark(top, column >> 12)
            if writes:
                k, last = span(offsets, INT64, row, total)
                for t in range((width >> 18) + 1 if count else 0):
                    tops = _taken(top, t)
                    while tops:
                        m, tops = t << 6 | trailing_zeros(tops), tops & tops - 1
                        middles = _taken(middle, m)
                        while middles:
                            b, middles = m << 6 | trailing_zeros(middles), middles & middles - 1
                            word = _taken(bits, b)
                            while word and k < last:
                                store(index_type, columns, k, b << 6 | trailing_zeros(word))
                                k, word = k + 1, word & word - 1
            else:
                store(INT64, offsets, row + 1, count)
                for e in range(start, stop):
                    low, high = _met(index_type, meets, e)
                    for f in range(low, high):
                        _taken(bits, bounded(load(index_type, right_columns, f), width - 1) >> 6)
        first = add_to(claimed, BATCH)
    return 0


def _row(
    result: int, index_type: DType, dtype: DType, meets: Any, arrays: Any, spans: Any, dense: int
) -> None:
    """One row's part. `dense` holds the product's row, and sums are carried in 64 bits."""
    wide = FLOAT64 if dtype.kind == "float" else INT64
    _, _, _, right_columns, _ = meets
    left, right, product, columns, width = arrays
    start, stop, first, last, own_low, own_high = spans
    for k in range(first, last):
        column = bounded(load(index_type, columns, k), width - 1)
        store(wide, dense, column, 0 if result == PRODUCT else load(dtype, product, k))
    for e in range(start, stop):
        low, high = _met(index_type, meets, e)
        number = (0.0 if wide == FLOAT64 else 0) if result == LEFT else load(dtype, left, e)
        for f in range(max(low, own_low), min(high, own_high)):
            column = bounded(load(index_type, right_columns, f), width - 1)
            cell = load(wide, dense, column)
            if result == PRODUCT:
                store(wide, dense, column, cell + number * load(dtype, right, f))
            elif result == LEFT:
                number += cell * load(dtype, right, f)
            else:
                store(wide, right, f, load(wide, right, f) + number * cell)
        if result == LEFT:
            store(dtype, left, e, number)
    for k in range(first, last if result == PRODUCT else first):
        column = bounded(load(index_type, columns, k), width - 1)
        store(dtype, product, k, load(wide, dense, column))


def values(
    begin: int, end: int, result: int, index_type: DType, dtype: DType,
    left_offsets: int, rows: int, starts: int, stops: int, left_total: int,
    right_columns: int, right_total: int, width: int,
    offsets: int, columns: int, total: int, zeros: int, room: int, claimed: int,
    left: int, right: int, product: int, seats: int,
) -> int:  # fmt: skip
    """Compute the values of the `result`.

    All rows add to the right's, which start as 64-bit zeros. So that their order is fixed, each
    seat then goes through every row, for a range of those values of its own.
    """
    meets = starts, stops, left_total, right_columns, right_total
    arrays = left, right, product, columns, width
    share = right_total // seats + 1
    low, high = (begin * share, end * share) if result == RIGHT else (0, right_total)
    batch = 0 if result == RIGHT else add_to(claimed, BATCH)
    while batch < rows:
        for row in range(batch, min(batch + BATCH, rows)):
            start, stop = span(left_offsets, INT64, row, left_total)
            first, last = span(offsets, INT64, row, total)
            spans = start, stop, first, last, low, high
            _row(result, index_type, dtype, meets, arrays, spans, zeros + 8 * room * begin)
        batch = batch + BATCH if result == RIGHT else add_to(claimed, BATCH)
    return 0
