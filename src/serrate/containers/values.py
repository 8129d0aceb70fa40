"""Steps on a container's values that the host does, so that dtypes and gradients are its own."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from serrate.base import checks, dtypes
from serrate.base.dtypes import DType
from serrate.base.tracing import steps_of
from serrate.base.view import Array
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of
from serrate.dispatch.running import run_on
from serrate.hosts.host import Host
from serrate.hosts.numpy.host import NUMPY
from serrate.primitives.blocks import Slice

_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def common_dtype(host: Host, a: DType, b: DType) -> DType:
    """The host's dtype for arithmetic on both, unless it takes integers to a float."""
    common = a if a is b else host.promote(a, b)
    if common is None or (common.has_gradient and not a.has_gradient and not b.has_gradient):
        raise TypeError(f"{host.name} has no dtype that holds both {a} and {b}; cast one first")
    return common


def require_broadcast(a: Array, b: Array) -> None:
    trailing = tuple(a.shape[1:]), tuple(b.shape[1:])
    if any(m != n and 1 not in (m, n) for m, n in zip(trailing[0][::-1], trailing[1][::-1])):
        raise ValueError(f"trailing axes must broadcast, but are {trailing[0]} and {trailing[1]}")


def scalar_for(host: Host, other: Any) -> Any:
    """A Python number. The host's own scalars stay as they are, with their dtype and gradient."""
    is_plain = type(other) in (int, float)
    theirs = None if is_plain else NUMPY if isinstance(other, np.generic) else host_of(other)
    if theirs is not None and theirs.name == host.name and theirs.device == "cpu" != host.device:
        other, theirs = host.receive(other, theirs), host
    if theirs is None or (theirs is NUMPY and theirs is not host):
        number = dtypes.as_number(other, "the other operand")
        other = bool(number) if checks.is_bool(other) else number
    else:
        arguments.require_one_host(theirs, host, "the other operand", "x")
    return other


def with_scalar(
    host: Host, values: Array, operation: Callable[..., Array], other: Any, reflected: bool
) -> Array:
    other = scalar_for(host, other)
    dtype = host.view(values, "x").dtype
    if type(other) is int and dtype.is_integer and not dtype.bounds[0] <= other <= dtype.bounds[1]:
        # torch would wrap the number around.
        if operation in _COMPARISONS:
            holds = operation(other, 0) if reflected else operation(0, other)
            return host.compute(operator.eq if holds else operator.ne, values, values)
        if operation is not operator.truediv:
            dtypes.encode(other, dtype, "the other operand")
        other = float(other)
    return host.compute(operation, *((other, values) if reflected else (values, other)))


def correction_of(given: Any) -> float:
    """A variance's argument."""
    number = dtypes.as_number(given, "correction")
    if isinstance(number, complex) or not 0 <= number < 2**63:
        raise ValueError(f"correction must be a number from 0 up, but is {number}")
    return number


def permuted(array: Array, axes: Sequence[int]) -> Array:
    """A view whose first axes are `axes`."""
    now = list(range(array.ndim))
    for place, axis in enumerate(axes):
        if (found := now.index(axis)) != place:
            array, now[found], now[place] = array.swapaxes(place, found), now[place], axis
    return array


def copied(host: Host, array: Array) -> Array:
    return run_on(host, Slice(list(map(steps_of, array.shape))), array)


def packed(host: Host, array: Array) -> Array:
    """`array`, or a copy if it is not contiguous."""
    return array if host.view(array, "x").strides is None else copied(host, array)
