"""`Ragged`'s operators. The host computes them, so dtypes and gradients are its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from serrate.base.errors import named
from serrate.base.view import Array
from serrate.containers.offsets import first_true
from serrate.containers.values import require_broadcast, with_scalar
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of

if TYPE_CHECKING:
    from serrate.containers.ragged import Ragged


def require_same_rows(
    x: Ragged, y: Ragged, names: tuple[str, str], depth: int | None = None
) -> None:
    """The offsets must be equal by value, at every level or the first `depth`."""
    first, second = names
    arguments.require_one_host(y._host, x._host, second, first)
    ours, theirs = x._levels()[:depth], y._levels()[:depth]
    rule = f"{first} and {second} must have the same rows"
    if len(ours) != len(theirs):
        raise ValueError(f"{rule}, but have {len(ours)} and {len(theirs)} ragged levels")
    for level, (a, b) in enumerate(zip(ours, theirs)):
        if a._offsets is b._offsets:
            continue
        if len(a) != len(b):
            raise ValueError(f"{rule}, but have {len(a)} and {len(b)} rows")
        lengths = [np.diff(z._bounds()) for z in (a, b)]
        if (row := first_true(lengths[0] != lengths[1])) is not None:
            found = f"has {lengths[0][row]} elements in {first} and {lengths[1][row]} in {second}"
            raise ValueError(f"{rule}, but {x._row_name(row, level)} {found}")


def _aligned(a: Array, b: Array) -> tuple[Array, Array]:
    """Trailing axes broadcast among themselves, and never against the elements."""
    require_broadcast(a, b)
    ndim = max(a.ndim, b.ndim)
    first, second = (z[(slice(None), *[None] * (ndim - z.ndim))] for z in (a, b))
    return first, second


def _with_scalar(x: Ragged, operation: Callable[..., Array], other: Any, reflected: bool) -> Array:
    if host_of(other) is not None and other.ndim:
        remedy = "sr.ragged.broadcast gives each row's elements a value"
        found = f"an array of shape {tuple(other.shape)}; {remedy}"
        raise TypeError(f"the other operand must be a scalar or a Ragged, but is {found}")
    return with_scalar(x._host, x._elements(), operation, other, reflected)


def binary(symbol: str, operation: Callable[..., Array], reflected: bool = False) -> Any:
    @named(f"Ragged {symbol}")
    def method(x: Ragged, other: Any) -> Any:
        if isinstance(other, type(x)):
            require_same_rows(x, other, ("the left operand", "the right"))
            return x._around(
                x._host.compute(operation, *_aligned(x._elements(), other._elements()))
            )
        if other is None or isinstance(other, str):
            return NotImplemented
        return x._around(_with_scalar(x, operation, other, reflected))

    return method


def unary(symbol: str, operation: Callable[..., Array]) -> Any:
    return named(f"Ragged {symbol}")(lambda x: x._around(x._host.compute(operation, x._elements())))
