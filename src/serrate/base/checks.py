"""Checks of plain Python arguments."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from serrate.base.tracing import is_symbol

MAX_INDEX = 2**63 - 1


def describe(value: Any) -> str:
    """A value as an error message shows it: its type, and itself if it is short."""
    kind = type(value).__name__
    if value is None:
        return "None"
    if isinstance(value, int | float | complex | str | np.generic):
        return f"{kind} {value!r:.40}"
    return f"an object of type {kind}"


def is_bool(value: Any) -> bool:
    return isinstance(value, bool) or "bool" in str(getattr(value, "dtype", ""))


def flag(value: Any, argument: str) -> bool:
    if not is_bool(value) or getattr(value, "ndim", 0) > 0:
        raise TypeError(f"{argument} must be True or False, but is {describe(value)}")
    return bool(value)


def integer(value: Any, argument: str) -> int:
    """An int of any host. A bool or a float, even a whole one, is refused."""
    if type(value) is int or is_symbol(value):
        return cast(int, value)
    if not is_bool(value) and getattr(value, "ndim", 0) == 0:
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{argument} must be an int, but is {describe(value)}")


def count(value: Any, argument: str, least: int = 0) -> int:
    """An int that is at least `least`."""
    number = value if type(value) is int else integer(value, argument)
    if number < least:
        raise ValueError(f"{argument} must be at least {least}, but is {number}")
    return number


def items(values: Any, argument: str, of: str) -> Sequence[Any]:
    """The items of a list, tuple, range or one-dimensional array."""
    if isinstance(values, list | tuple | range):
        return values
    if getattr(values, "ndim", None) == 1 and hasattr(values, "tolist"):
        return list(values.tolist())
    raise TypeError(f"{argument} must be a sequence of {of}, but is {describe(values)}")


def integers(values: Any, argument: str) -> list[int]:
    """A sequence of ints."""
    return [
        value if type(value) is int else integer(value, f"{argument}[{i}]")
        for i, value in enumerate(items(values, argument, "ints"))
    ]


def counts(values: Any, argument: str) -> tuple[int, ...]:
    """A sequence of sizes."""
    numbers = tuple(integers(values, argument))
    for i, number in enumerate(numbers):
        if type(number) is int and not 0 <= number <= MAX_INDEX:
            raise ValueError(f"{argument}[{i}] must be from 0 to 2**63 - 1, but is {number}")
    return numbers


def axis(value: Any, ndim: int, argument: str = "axis") -> int:
    """An axis of an array with `ndim` axes, counted from the front."""
    number = value if type(value) is int else operator.index(integer(value, argument))  # no symbol
    if not -ndim <= number < ndim:
        rule = f"it must be from {-ndim} to {ndim - 1}" if ndim else "it has no axes"
        raise ValueError(f"{argument} = {number} is out of range for a {ndim}-D array: {rule}")
    return number % ndim


def choice(value: Any, argument: str, options: tuple[str, ...]) -> str:
    """One of a few words."""
    if not isinstance(value, str) or value not in options:
        listed = ", ".join(map(repr, options[:-1]))
        raise ValueError(f"{argument} must be {listed} or {options[-1]!r}, but is {value!r}")
    return value
