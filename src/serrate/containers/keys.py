"""Slices and indices of values, as both kinds of container take them."""

from __future__ import annotations

from typing import Any

from serrate.base import checks
from serrate.base.tracing import steps_of
from serrate.base.view import Array
from serrate.containers.container import Container
from serrate.containers.plans import (
    Planner,
)
from serrate.containers.rows import is_row
from serrate.dispatch.running import run_on
from serrate.hosts.host import Host
from serrate.primitives.blocks import Slice

ALL = slice(None)


def is_array(index: Any) -> bool:
    return type(index) not in (int, slice, tuple) and is_row(index)


def _bound(n: Any, far: int) -> int:
    return max(-far, min(n if type(n) is int else checks.integer(n, "a slice bound"), far))


def bounds(window: slice, far: int = Planner.far) -> tuple[int | None, int | None, int]:
    start, stop, step = [
        n if n is None else _bound(n, far) for n in (window.start, window.stop, window.step)
    ]
    if step == 0:
        raise ValueError("a slice's step must not be 0")
    return start, stop, step or 1


def indexed(host: Host, values: Array, key: list[Any]) -> Array:
    """`values[key]`, with the negative and huge steps that torch lacks."""
    if not key or isinstance(values, Container):
        return values[tuple(key)] if key else values
    if not any(isinstance(k, slice) and not 0 < bounds(k)[2] < 2**31 for k in key):
        items = (k for k in key if k is not None and k is not Ellipsis)
        for item, size in zip(items, values.shape):  # JAX would take the nearest
            if not isinstance(item, slice) and not -size <= item < size:
                raise IndexError(f"index {item} is out of range for an axis of size {size}")
        return host.sliced(values, tuple(key))
    ranges = list(map(steps_of, values.shape))
    for axis, item in enumerate(k for k in key if k is not None and k is not Ellipsis):
        ranges[axis] = steps_of(values.shape[axis], item if isinstance(item, slice) else ALL)
    copy = run_on(host, Slice(ranges), values)
    return indexed(host, copy, [ALL if isinstance(item, slice) else item for item in key])
