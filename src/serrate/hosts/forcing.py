"""The back end that `use_backend` forces, and how it reaches code that a host runs later."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any

FORCED: ContextVar[str | None] = ContextVar("serrate's back end", default=None)


def __getattr__(name: str) -> str | None:
    """`forcing.now` is `FORCED.get()`, in the one form that `torch.compile` reads and guards."""
    if name != "now":
        raise AttributeError(name)
    return FORCED.get()


@functools.cache
def _in_jit_keys() -> Any:
    """A setting of JAX's for the name, so that `jit` does not reuse another back end's trace."""
    return sys.modules["jax"].make_user_context(None)


@contextlib.contextmanager
def forced(name: str | None) -> Iterator[None]:
    pin_checkpoints()  # checkpoints that enclose this block keep the outer back end
    has_jax = hasattr(sys.modules.get("jax"), "make_user_context")
    token = FORCED.set(name)
    try:
        with _in_jit_keys()(name) if has_jax else contextlib.nullcontext():
            yield
    finally:
        FORCED.reset(token)


def _call_on(name: str | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with forced(name):
        return function(*args, **kwargs)


def _repeater(frame: FrameType) -> tuple[Any, str] | None:
    """If the frame is a checkpoint's, the object and the attribute that will be called again."""
    code = frame.f_code
    if code.co_name == "forward" and "run_function" in code.co_varnames:  # the reentrant kind
        return frame.f_locals.get("ctx"), "run_function"
    if code.co_name == "checkpoint" and frame.f_globals["__name__"] == "torch.utils.checkpoint":
        paused = getattr(frame.f_locals.get("gen"), "gi_frame", None)
        return paused and paused.f_locals.get("new_frame"), "recompute_fn"
    return None


def pin_checkpoints() -> None:
    """Make the gradient checkpoints that are running repeat their work on the current back end.

    They repeat it in the backward pass, after the block or on another thread. They restore a fixed
    list of settings and have no hook for more, so they are found on the stack.
    """
    frame: FrameType | None = sys._getframe(2)  # the caller is one of ours
    while frame is not None:
        if frame.f_code.co_name in ("forward", "checkpoint") and (found := _repeater(frame)):
            function = getattr(*found, None)
            if getattr(function, "func", None) is _call_on:
                return  # it is pinned already, and so are those around it
            if function is not None:
                setattr(*found, functools.partial(_call_on, FORCED.get(), function))
        frame = frame.f_back
