"""Puts the operator's name in front of errors, so that checks below it need not know it."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

USER_ERRORS = (TypeError, ValueError, IndexError, MemoryError, ImportError)
UNFIT = "a value does not fit in its dtype"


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


class UnfitValue(ValueError):
    """A kernel's check failed. An operator that has the data words the error better."""

    def __init__(self, position: int, complaint: str = UNFIT) -> None:
        super().__init__(complaint)
        self.position = position


def require(module: str, purpose: str) -> Any:
    """Import an optional package."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        wanted = "paddlepaddle" if package == "paddle" else package
        raise ImportError(f"{purpose} needs {package}: pip install {wanted}") from error
