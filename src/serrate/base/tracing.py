"""What holds while a host's compiler traces a call: arrays have no data, and sizes may be symbols.

A symbol is an int to arithmetic, but has no hash, and `len` or `range` would fix its value.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, MutableMapping
from typing import Any

# The public operators, by a key that a compiler's graph can hold.
ENTRIES: MutableMapping[str, Callable[..., Any]] = weakref.WeakValueDictionary()
_ALL = slice(None)


class NeedsData(TypeError):
    """The call cannot be traced as it is, but would work on arrays that hold data."""


def needs_argument(argument: str, meaning: str) -> NeedsData:
    return NeedsData(
        f"traced code must pass {argument}=, {meaning}, since that depends on the data"
    )


def needs_data(what: str = "the result's shape") -> NeedsData:
    return NeedsData(f"{what} depends on traced data; make this call outside the traced function")


def is_symbol(number: Any) -> bool:
    return hasattr(number, "node")


class Steps:
    """A `range` of symbols."""

    def __init__(self, start: int, length: int, step: int) -> None:
        self.start, self.length, self.step = start, length, step


def steps_of(size: int, window: slice = _ALL) -> range | Steps:
    """`range(size)[window]`."""
    if window is _ALL and type(size) is int:
        return range(size)
    ends = window.start, window.stop, window.step
    if type(size) is int and not (is_symbol(ends[0]) or is_symbol(ends[1]) or is_symbol(ends[2])):
        return range(size)[window]
    step = window.step or 1
    low, high = (0, size) if step > 0 else (-1, size - 1)
    start, stop = (
        default if n is None else max(n + size, low) if n < 0 else min(n, high)
        for n, default in zip((window.start, window.stop), (low, high)[:: 1 if step > 0 else -1])
    )
    distance = stop - start if step > 0 else start - stop
    return Steps(start, max((distance + abs(step) - 1) // abs(step), 0), step)


def length_of(steps: range | Steps) -> int:
    return len(steps) if isinstance(steps, range) else steps.length
