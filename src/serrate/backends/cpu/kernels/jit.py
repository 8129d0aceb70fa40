"""Has Numba translate a kernel to LLVM's text form."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# NumPy's error model drops the check for division by zero, and with it all exception code.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "boundscheck": False}


def helper(function: F) -> F:
    """Let kernels call `function`."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


@functools.cache
def translate(name: str) -> tuple[str, list[str], str]:
    """A kernel's symbol, its parameters after `begin` and `end`, and its text."""
    module, _, attribute = name.partition(".")
    function = getattr(importlib.import_module(f"{__package__}.{module}"), attribute)
    parameters = list(inspect.signature(function).parameters)
    signature = numba.int64(*[numba.int64] * len(parameters))
    # NUMBA_DISABLE_JIT is for debugging the user's own code; a kernel cannot run as Python.
    disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
    try:
        compiled = numba.cfunc(signature, forceinline=True, **_OPTIONS)(function)
    finally:
        numba.config.DISABLE_JIT = disabled
    return compiled.native_name, parameters[2:], compiled.inspect_llvm()
