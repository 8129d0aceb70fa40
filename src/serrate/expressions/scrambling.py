"""A hash of int32, written so that it serves both as an expression and within a kernel."""

from __future__ import annotations

from typing import Any

# The multipliers and shifts of Wellons's "lowbias32" (2018), as signed numbers.
FIRST, SECOND = 0x7FEB352D, 0x846CA68B - (1 << 32)


def folded(x: Any, bits: int) -> Any:
    return x ^ x >> bits & (1 << 32 - bits) - 1


def scrambled(x: Any) -> Any:
    """No two numbers give the same result, and each bit of `x` flips about half of its bits."""
    return folded(folded(folded(x, 16) * FIRST, 15) * SECOND, 16)
