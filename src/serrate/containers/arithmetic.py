"""`Ragged`'s operators. The host computes them, so dtypes and gradients are its own."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from serrate.base import checks, dtypes
from serrate.base.errors import named
from serrate.base.view import Array
from serrate.containers.offsets import first_true
from serrate.containers.spans import numbers_of
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of
from serrate.hosts.numpy import NUMPY

if TYPE_CHECKING:
    from serrate.containers.ragged import Ragged

_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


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
        lengths = [np.diff(numbers_of(x._host, z._offsets)) for z in (a, b)]
        if (row := first_true(lengths[0] != lengths[1])) is not None:
            found = f"has {lengths[0][row]} elements in {first} and {lengths[1][row]} in {second}"
            raise ValueError(f"{rule}, but {x._row_name(row, level)} {found}")


def _aligned(a: Array, b: Array) -> tuple[Array, Array]:
    """Trailing axes broadcast among themselves, and never against the elements."""
    trailing = tuple(a.shape[1:]), tuple(b.shape[1:])
    if any(m != n and 1 not in (m, n) for m, n in zip(trailing[0][::-1], trailing[1][::-1])):
        raise ValueError(f"trailing axes must broadcast, but are {trailing[0]} and {trailing[1]}")
    ndim = max(a.ndim, b.ndim)
    first, second = (z[(slice(None), *[None] * (ndim - z.ndim))] for z in (a, b))
    return first, second


def _compute(operation: Callable[..., Array], *operands: Any) -> Array:
    try:
        return operation(*operands)
    except OverflowError as error:
        raise ValueError(f"the other operand is too large: {error}") from None
    except RuntimeError as error:  # torch's word for a dtype that lacks the operation
        raise (MemoryError if "allocate" in str(error) else TypeError)(str(error)) from None


def _with_scalar(x: Ragged, operation: Callable[..., Array], other: Any, reflected: bool) -> Array:
    values, host = x._elements(), host_of(other)
    if host is not None and other.ndim:
        remedy = "sr.ragged.broadcast gives each row's elements a value"
        found = f"an array of shape {tuple(other.shape)}; {remedy}"
        raise TypeError(f"the other operand must be a scalar or a Ragged, but is {found}")
    # The host's own scalars stay as they are, with their dtype and their gradient.
    host = NUMPY if isinstance(other, np.generic) else host
    if host is None or (host is NUMPY and host is not x._host):
        number = dtypes.as_number(other, "the other operand, unless it is a Ragged,")
        other = bool(number) if checks.is_bool(other) else number
    else:
        arguments.require_one_host(host, x._host, "the other operand", "x")
    dtype = x._host.view(values, "x").dtype
    if type(other) is int and dtype.is_integer and not dtype.bounds[0] <= other <= dtype.bounds[1]:
        # torch would wrap the number around.
        if operation in _COMPARISONS:
            return values == values if operation(0, other) else values != values
        if operation is not operator.truediv:
            dtypes.encode(other, dtype, "the other operand")
        other = float(other)
    return _compute(operation, *((other, values) if reflected else (values, other)))


def binary(symbol: str, operation: Callable[..., Array], reflected: bool = False) -> Any:
    @named(f"Ragged {symbol}")
    def method(x: Ragged, other: Any) -> Any:
        if isinstance(other, type(x)):
            require_same_rows(x, other, ("the left operand", "the right"))
            return x._around(_compute(operation, *_aligned(x._elements(), other._elements())))
        if other is None or isinstance(other, str):
            return NotImplemented
        return x._around(_with_scalar(x, operation, other, reflected))

    return method


def unary(symbol: str, operation: Callable[..., Array]) -> Any:
    return named(f"Ragged {symbol}")(lambda x: x._around(_compute(operation, x._elements())))
