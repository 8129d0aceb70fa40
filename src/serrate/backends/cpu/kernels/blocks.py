"""Copies between dense arrays."""

from __future__ import annotations

from serrate.backends.cpu.kernels.intrinsics import (
    bounded,
    load,
    memcpy,
    scratch,
    will_read,
    zero_bytes,
)
from serrate.backends.cpu.kernels.memory import clamp, copy_spaced, copy_then, row_of
from serrate.base.dtypes import INT64, DType

# Narrow rows are copied piece by piece within a tile that stays in the first-level cache.
TILE_BYTES = 8192
# How many indices ahead to fetch a small cell.
LOOK_AHEAD = 32


def pieces(begin: int, end: int, join: int, whole: int, count: int, table: int) -> int:
    """Copy the bytes `begin:end` of `whole` to its pieces, or with `join` from them.

    `table` holds `count + 1` offsets within a row of `whole`, then each piece's address.
    """
    addresses = table + 8 * (count + 1)
    width = load(INT64, table, count)
    tile_rows = TILE_BYTES // width + 1
    row = begin // width
    while begin < end:
        low = begin - row * width
        high = clamp(end - row * width, 0, width)
        rows = 1
        if low == 0 and high == width:
            rows = clamp((end - begin) // width, 1, tile_rows)
        for piece in range(row_of(table, INT64, count, low), count):
            start, stop = load(INT64, table, piece), load(INT64, table, piece + 1)
            if start >= high:
                break
            first = clamp(start, low, high)
            nbytes = clamp(stop, low, high) - first
            in_whole = whole + row * width + first
            in_piece = load(INT64, addresses, piece) + row * (stop - start) + first - start
            if join:
                copy_spaced(in_whole, width, in_piece, stop - start, rows, nbytes)
            else:
                copy_spaced(in_piece, stop - start, in_whole, width, rows, nbytes)
        row += rows
        begin = row * width
    return 0


def copy(begin: int, end: int, target: int, source: int, item: int, ndim: int, table: int) -> int:
    """Copy the items `begin:end`, in row-major order, between two strided arrays.

    `table` holds a size, a target stride and a source stride for each axis, innermost first.
    There are at least two axes.
    """
    size, pitch, step = load(INT64, table, 0), load(INT64, table, 1), load(INT64, table, 2)
    lines, line_pitch, line_step = (
        load(INT64, table, 3),
        load(INT64, table, 4),
        load(INT64, table, 5),
    )
    while begin < end:
        # Dividing is slow, so it is done once for each plane of the two innermost axes.
        column, line, plane = begin % size, begin // size % lines, begin // size // lines
        to, at = target + line * line_pitch, source + line * line_step
        for axis in range(2, ndim):
            index = plane % load(INT64, table, 3 * axis)
            plane //= load(INT64, table, 3 * axis)
            to += index * load(INT64, table, 3 * axis + 1)
            at += index * load(INT64, table, 3 * axis + 2)
        while line < lines and begin < end:
            count = clamp(end - begin, 0, size - column)
            copy_spaced(to + column * pitch, pitch, at + column * step, step, count, item)
            begin += count
            column = 0
            line += 1
            to += line_pitch
            at += line_step
    return 0


def clear(begin: int, end: int, target: int) -> int:
    """Zero the bytes `begin:end`."""
    zero_bytes(target + begin, end - begin)
    return 0


def permute(
    begin: int, end: int, index_type: DType, put: int, small_cell: int,
    listed: int, indexed: int, indices: int, limit: int, cell: int,
) -> int:  # fmt: skip
    """`listed[i] = indexed[indices[i]]`, or with `put` the reverse. A bad index is a zero cell."""
    cell, zeros = small_cell if small_cell else cell, scratch(16)
    zero_bytes(zeros, 16)
    for i in range(begin, end):
        index = load(index_type, indices, i)
        if small_cell and not put:  # with no branch, for indices of which many are negative
            will_read(indexed + load(index_type, indices, min(i + LOOK_AHEAD, end - 1)) * cell)
            place = bounded(index, limit)
            source = zeros + (indexed + place * cell - zeros & place - limit >> 63)
            memcpy(listed + i * cell, source, cell)
        elif index < 0 or index >= limit:
            if not put:
                zero_bytes(listed + i * cell, cell)
        elif put:
            memcpy(indexed + index * cell, listed + i * cell, cell)
        else:
            later = load(index_type, indices, min(i + LOOK_AHEAD // 4, end - 1))
            copy_then(listed + i * cell, indexed + index * cell, cell, indexed + later * cell)
    return 0
