"""One value per row to its elements, and back."""

from __future__ import annotations

from serrate.backends.cpu.kernels import intrinsics as raw
from serrate.backends.cpu.kernels.jit import helper
from serrate.backends.cpu.kernels.memory import clamp, index_at, row_of


def broadcast(
    begin: int, end: int, offset_size: int, small_cell: int,
    out: int, per_row: int, offsets: int, rows: int, cell: int,
) -> int:  # fmt: skip
    """Give each of the elements `begin:end` its row's cell."""
    cell = small_cell if small_cell else cell
    row = row_of(offsets, offset_size, rows, begin)
    while row < rows and begin < end:
        stop = clamp(index_at(offsets, offset_size, row + 1), begin, end)
        for element in range(begin, stop):
            raw.memcpy(out + element * cell, per_row + row * cell, cell)
        begin = stop
        row += 1
    raw.memset(out + begin * cell, 0, (end - begin) * cell)
    return 0


def sum_floats(
    begin: int, end: int, offset_size: int, size: int,
    out: int, values: int, offsets: int, total: int, width: int,
) -> int:  # fmt: skip
    """Add up the rows `begin:end` in float64, carrying each addition's rounding error."""
    for row in range(begin, end):
        start = clamp(index_at(offsets, offset_size, row), 0, total)
        stop = clamp(index_at(offsets, offset_size, row + 1), start, total)
        for lane in range(width):
            running = -0.0 if stop > start else 0.0  # only -0.0 leaves every first term as it is
            lost = 0.0
            for element in range(start, stop):
                at = element * width + lane
                term = raw.load_float(values, at) if size == 4 else raw.load_double(values, at)
                rounded = running + term
                taken = rounded - running
                lost += (running - (rounded - taken)) + (term - taken)
                running = rounded
            if lost < 0 or lost > 0:  # it is NaN once the sum is infinite
                running += lost
            if size == 4:
                raw.store_float(out, row * width + lane, running)
            else:
                raw.store_double(out, row * width + lane, running)
    return 0


@helper
def _load_integer(base: int, size: int, i: int) -> int:
    if size > 2:
        return index_at(base, size, i)
    value: int = raw.load8(base, i) if size == 1 else raw.load16(base, i)
    return value


@helper
def _store_integer(base: int, size: int, i: int, value: int) -> None:
    if size == 1:
        raw.store8(base, i, value)
    elif size == 2:
        raw.store16(base, i, value)
    elif size == 4:
        raw.store32(base, i, value)
    else:
        raw.store64(base, i, value)


def sum_integers(
    begin: int, end: int, offset_size: int, size: int, signed: int, boolean: int,
    out: int, values: int, offsets: int, total: int, width: int, rows: int,
) -> int:  # fmt: skip
    """Add up the rows `begin:end`. Returns `rows - row` for the first whose sum does not fit."""
    half = 4 * size
    mask = (1 << half) - 1
    for row in range(begin, end):
        start = clamp(index_at(offsets, offset_size, row), 0, total)
        stop = clamp(index_at(offsets, offset_size, row + 1), start, total)
        for lane in range(width):
            high = low = 0  # the two halves of each term are added apart, so neither overflows
            for element in range(start, stop):
                term = _load_integer(values, size, element * width + lane)
                low += term & mask
                high += (term >> half if signed else term >> half & mask) + (low >> half)
                low &= mask
            if boolean:
                high, low = 0, int((high | low) != 0)
            elif (high + (1 << half - 1) if signed else high) >> half:
                return rows - row
            _store_integer(out, size, row * width + lane, high << half | low)
    return 0
