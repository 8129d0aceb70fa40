"""Copies, fills and bounded reads that the kernels share."""

from __future__ import annotations

from serrate.backends.cpu.kernels.intrinsics import load32, load64, memcpy, memset
from serrate.backends.cpu.kernels.jit import helper


@helper
def index_at(base: int, size: int, i: int) -> int:
    """An element of an int32 or int64 array."""
    index: int = load32(base, i) if size == 4 else load64(base, i)
    return index


@helper
def clamp(value: int, low: int, high: int) -> int:
    value = value if value < high else high
    return value if value > low else low


@helper
def row_of(offsets: int, size: int, rows: int, element: int) -> int:
    """The first row that ends after `element`, or `rows`."""
    low, high = 0, rows
    while low < high:
        middle = (low + high) >> 1
        if index_at(offsets, size, middle + 1) > element:
            high = middle
        else:
            low = middle + 1
    return low


@helper
def copy_spaced(target: int, pitch: int, source: int, step: int, count: int, nbytes: int) -> None:
    """Copy `count` runs of `nbytes`, `step` apart in the source and `pitch` in the target."""
    if pitch == nbytes and step == nbytes:
        memcpy(target, source, count * nbytes)
        return
    while count > 0:
        # LLVM hoists these tests out of the loop. A constant size makes a copy one instruction.
        if nbytes == 4:
            memcpy(target, source, 4)
        elif nbytes == 8:
            memcpy(target, source, 8)
        elif nbytes == 1:
            memcpy(target, source, 1)
        elif nbytes == 2:
            memcpy(target, source, 2)
        elif nbytes == 16:
            memcpy(target, source, 16)
        else:
            memcpy(target, source, nbytes)
        target += pitch
        source += step
        count -= 1


@helper
def fill_bytes(target: int, nbytes: int, pattern: int, uniform: int) -> None:
    """Repeat the 64 bytes at `pattern`, which may be `uniform`: all the same byte."""
    if uniform:
        memset(target, load64(pattern, 0), nbytes)
    elif nbytes < 64:
        memcpy(target, pattern, nbytes)
    else:
        last = target + nbytes - 64
        while target < last:
            memcpy(target, pattern, 64)
            target += 64
        memcpy(last, pattern, 64)  # items divide 64, so the pattern is in phase here too
