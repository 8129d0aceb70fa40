"""Keeps `torch.compile` out of operators, whose addresses and NumPy calls it would mistrace."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])


def is_compiling() -> bool:
    """Whether the caller is being traced, and not run."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def uncompiled(function: F) -> F:
    """`function` as a break in the compiled graph."""
    opaque: F = sys.modules["torch"].compiler.disable(function)
    return opaque
