"""Arithmetic on two arrays. The result is in the container of the first one that is sparse."""

from __future__ import annotations

import operator
from typing import Any

from serrate.containers.sparse.arithmetic import combine
from serrate.dispatch.entry import public


@public("add")
def add(x: Any, y: Any) -> Any:
    """`x + y` for two sparse arrays of one shape, at the union of their patterns.

    >>> import serrate as sr
    >>> add(sr.Coo([[0, 2]], [1, 2], (4,)), sr.Coo([[2, 3]], [5, 7], (4,))).values
    array([1, 7, 7])
    """
    return combine(operator.add, x, y)


@public("subtract")
def subtract(x: Any, y: Any) -> Any:
    """`x - y` for two sparse arrays of one shape, at the union of their patterns."""
    return combine(operator.sub, x, y)


@public("multiply")
def multiply(x: Any, y: Any) -> Any:
    """`x * y` at the entries that both store. One may be a scalar, or dense and broadcast.

    >>> import serrate as sr
    >>> multiply(sr.Csr.from_dense([[1, 0], [2, 3]]), [[10], [100]]).values
    array([ 10, 200, 300])
    """
    return combine(operator.mul, x, y)


@public("divide")
def divide(x: Any, y: Any) -> Any:
    """`x / y` at the entries of `x`. `y` has the same pattern, or is a scalar or dense."""
    return combine(operator.truediv, x, y)
