"""Puts the operator's name in front of errors, so that checks below it need not know it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

USER_ERRORS = (TypeError, ValueError, IndexError, MemoryError, ImportError)


def label(error: BaseException, name: str) -> None:
    """Start the message with `name`. The outermost operator, the one the user called, wins."""
    message = error.__dict__.setdefault("unlabelled", str(error))
    error.args = (f"{name}: {message}",)
    if isinstance(error, ImportError):
        error.msg = error.args[0]


def named(name: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Start a function's errors with `name`. An operator takes `dispatch.entry.public` instead."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def operator(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                return function(*args, **kwargs)
            except USER_ERRORS as error:
                label(error, name)
                raise

        return operator

    return decorate


class UnfitValue(Exception):
    """A kernel met a result that its dtype cannot hold; the operator words the error."""

    def __init__(self, position: int) -> None:
        super().__init__(position)
        self.position = position
