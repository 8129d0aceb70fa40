"""`Ragged`'s operators. The host computes them, so dtypes and gradients are its own."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from serrate.base.view import Array
from serrate.containers.offsets import first_true
from serrate.containers.plans import TracedPlanner, planner
from serrate.containers.ragged import Ragged
from serrate.containers.spans import copy_spans
from serrate.containers.values import require_broadcast, with_scalar
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of


def with_same_rows(
    x: Ragged, y: Ragged, names: tuple[str, str], depth: int | None = None
) -> Ragged:
    """`y`, whose offsets must equal those of `x` by value, at every level or the first `depth`.

    Traced ones are compared when the graph is run, and the result has its values where `x` has.
    """
    first, second = names
    arguments.require_one_host(y._host, x._host, second, first)
    ours, theirs = x._levels()[:depth], y._levels()[:depth]
    rule = f"{first} and {second} must have the same rows"
    if len(ours) != len(theirs):
        raise ValueError(f"{rule}, but have {len(ours)} and {len(theirs)} ragged levels")
    for level, (a, b) in enumerate(zip(ours, theirs)):
        if a.offsets is b.offsets and a._total == b._total:
            continue
        is_traced = planner(x._host, a.offsets, b.offsets).traced
        if a._count != b._count and not (is_traced and level):
            raise ValueError(f"{rule}, but have {a._count} and {b._count} rows")
        if is_traced:
            return _moved_beside(x, y, len(ours), f"{rule}, but their lengths differ")
        lengths = [np.diff(z._rows.numbers()) for z in (a, b)]
        if (row := first_true(lengths[0] != lengths[1])) is not None:
            found = f"has {lengths[0][row]} elements in {first} and {lengths[1][row]} in {second}"
            raise ValueError(f"{rule}, but {x._row_name(row, level)} {found}")
    return y


def _moved_beside(x: Ragged, y: Ragged, depth: int, complaint: str) -> Ragged:
    at = TracedPlanner(x._host)
    ours, theirs = at.read(x.offsets), at.read(y.offsets)
    start = at.required(theirs[:1], ours - ours[:1] == theirs - theirs[:1], complaint)
    ends = at.joined([ours[:1], ours[-1:]])
    values = copy_spans(x._host, y._values, start, ends, False, total=x._total)
    return Ragged(
        _moved_beside(x._values, values, depth - 1, complaint) if depth > 1 else values, x.offsets
    )


def operand(x: Ragged) -> Array:
    """Unused values become ones, which put no NaN in a gradient."""
    level = x._levels()[-1]
    return level._rows.in_use(level._values, 1)


def operands(x: Ragged, y: Ragged) -> tuple[Array, Array]:
    """Trailing axes broadcast among themselves, and never against the elements."""
    a, b = operand(x), operand(with_same_rows(x, y._resolved(), ("the left operand", "the right")))
    require_broadcast(a, b)
    ndim = max(a.ndim, b.ndim)
    first, second = (
        z if z.ndim == ndim else z[(slice(None), *[None] * (ndim - z.ndim))] for z in (a, b)
    )
    return first, second


def require_scalar(other: Any) -> None:
    if getattr(other, "ndim", 0) and host_of(other) is not None:
        remedy = "sr.ragged.broadcast gives each row's elements a value"
        found = f"an array of shape {tuple(other.shape)}; {remedy}"
        raise TypeError(f"the other operand must be a scalar or a Ragged, but is {found}")


def combine(operation: Callable[..., Array], x: Ragged, other: Any, reflected: bool) -> Any:
    x = x._resolved()
    if operation is operator.floordiv:  # its slope is 0, which torch would refuse to say
        x, other = x.detach(), other.detach() if hasattr(other, "detach") else other
    if isinstance(other, Ragged):
        return x._around(x._host.compute(operation, *operands(x, other)))
    require_scalar(other)
    return x._around(with_scalar(x._host, operand(x), operation, other, reflected))


def unary(operation: Callable[..., Array], x: Ragged) -> Any:
    x = x._resolved()
    return x._around(x._host.compute(operation, operand(x)))
