"""One value per row to its elements, and back."""

from __future__ import annotations

from serrate.backends.cpu.kernels.intrinsics import load, memcpy, store, zero_bytes
from serrate.backends.cpu.kernels.memory import clamp, copy_bytes, row_of, span
from serrate.base.dtypes import DType


def broadcast(
    begin: int, end: int, offset_type: DType, small_cell: int,
    out: int, per_row: int, offsets: int, rows: int, cell: int,
) -> int:  # fmt: skip
    """Give each of the elements `begin:end` its row's cell."""
    cell = small_cell if small_cell else cell
    first = clamp(load(offset_type, offsets, 0), begin, end)
    zero_bytes(out + begin * cell, (first - begin) * cell)
    begin = first
    row = row_of(offsets, offset_type, rows, begin)
    while row < rows and begin < end:
        stop = clamp(load(offset_type, offsets, row + 1), begin, end)
        for element in range(begin, stop):
            if small_cell:
                memcpy(out + element * cell, per_row + row * cell, cell)
            else:
                copy_bytes(out + element * cell, per_row + row * cell, cell)
        begin = stop
        row += 1
    zero_bytes(out + begin * cell, (end - begin) * cell)
    return 0


def sum_floats(
    begin: int, end: int, offset_type: DType, dtype: DType,
    out: int, values: int, offsets: int, total: int, width: int,
) -> int:  # fmt: skip
    """Add up the rows `begin:end` in float64, carrying each addition's rounding error."""
    for row in range(begin, end):
        start, stop = span(offsets, offset_type, row, total)
        for lane in range(width):
            running = -0.0 if stop > start else 0.0  # only -0.0 leaves every first term as it is
            lost = 0.0
            for element in range(start, stop):
                term = load(dtype, values, element * width + lane)
                rounded = running + term
                taken = rounded - running
                lost += (running - (rounded - taken)) + (term - taken)
                running = rounded
            if lost < 0 or lost > 0:  # it is NaN once the sum is infinite
                running += lost
            store(dtype, out, row * width + lane, running)
    return 0


def sum_integers(
    begin: int, end: int, offset_type: DType, dtype: DType,
    out: int, values: int, offsets: int, total: int, width: int, rows: int,
) -> int:  # fmt: skip
    """Add up the rows `begin:end`. Returns `rows - row` for the first whose sum does not fit."""
    half, signed = 4 * dtype.size, dtype.kind == "int"
    mask = (1 << half) - 1
    for row in range(begin, end):
        start, stop = span(offsets, offset_type, row, total)
        for lane in range(width):
            high = low = 0  # the two halves of each term are added apart, so neither overflows
            for element in range(start, stop):
                term = load(dtype, values, element * width + lane)
                low += term & mask
                high += (term >> half if signed else term >> half & mask) + (low >> half)
                low &= mask
            if dtype.kind == "bool":
                high, low = 0, (high | low) != 0
            elif (high + (1 << half - 1) if signed else high) >> half:
                return rows - row
            store(dtype, out, row * width + lane, high << half | low)
    return 0
