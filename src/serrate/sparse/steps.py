"""The dtype rules of the elementwise functions, shared by single calls and `fuse`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from serrate.base import dtypes
from serrate.base.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from serrate.base.elementwise import table
from serrate.base.elementwise.expr import Expr, constant
from serrate.base.elementwise.table import Function

# Powers that a few exact operations give faster than the general formula.
SIMPLE_POWERS = (0.5, 1, 2, 3)


def finite(value: Any, argument: str) -> int | float:
    number = dtypes.as_number(value, argument)
    if isinstance(number, complex):
        raise TypeError(f"{argument} must be a real number, but is {number}")
    if not abs(number) <= sys.float_info.max:
        raise ValueError(f"{argument} must be finite, but is {number}")
    return number


def exponent(p: Any) -> int | float:
    number = finite(p, "p")
    if number <= 0:
        raise ValueError(f"p must be above 0, so that 0 stays 0, but is {number}")
    return number


def as_float(x: Expr, default_float: DType) -> Expr:
    return x if x.dtype.kind == "float" else x.to(default_float)


def call(function: Function, x: Expr, default_float: DType, *parameters: Expr) -> Expr:
    return function(x if function.keeps_integers else as_float(x, default_float), *parameters)


def power(x: Expr, default_float: DType, p: float | Expr) -> Expr:
    """Integers to an int power stay integers."""
    if isinstance(p, Expr):
        return call(table.POW, x, default_float, p)
    if isinstance(p, float) or x.dtype.kind == "float":
        x = as_float(x, default_float)
        # A cube rounded twice can overflow where the true one does not.
        if p == 3 and x.dtype is not FLOAT64:
            wide = x.to(FLOAT64)
            return (wide * wide * wide).to(x.dtype)
        if p == 3 or p not in SIMPLE_POWERS:
            return table.POW(x, constant(p, FLOAT64))
        if p == 0.5:
            return table.SQRT(x)
    result = x
    for bit in f"{int(p):b}"[1:]:
        result = result * result * x if bit == "1" else result * result
    return result


def _common_dtype(a: DType, b: DType) -> DType:
    common = dtypes.floats_first(a, b)
    return INT64 if common is BOOL else common


def arithmetic(
    operation: Callable[[Expr, Expr], Expr],
    divides: bool,
    left: Expr | float,
    right: Expr | float,
    default_float: DType,
) -> Expr:
    """A Python number adopts the other operand's dtype, unless a float meets integers."""
    kinds = [operand.dtype for operand in (left, right) if isinstance(operand, Expr)]
    dtype = functools.reduce(_common_dtype, kinds, kinds[0])
    if dtype.kind != "float" and (divides or isinstance(left, float) or isinstance(right, float)):
        dtype = default_float
    return operation(_operand(left, dtype), _operand(right, dtype))


def _operand(operand: Expr | float, dtype: DType) -> Expr:
    if isinstance(operand, Expr):
        return operand.to(dtype)
    number = float(operand) if dtype.kind == "float" else operand
    dtypes.encode(number, FLOAT32 if dtype.is_half else dtype, "the constant")
    return constant(number, dtype)
