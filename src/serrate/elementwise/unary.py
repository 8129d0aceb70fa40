"""The unary functions. Each works on stored values, and keeps the layout, shape and pattern."""

from __future__ import annotations

import functools
import math
from typing import Any, Protocol

from serrate.base import dtypes
from serrate.base.dtypes import FLOAT64, DType
from serrate.base.errors import USER_ERRORS, label, named
from serrate.base.view import Array, View
from serrate.containers import casting
from serrate.containers.sparse.base import Sparse
from serrate.dispatch.entry import public
from serrate.dispatch.running import run
from serrate.elementwise import steps
from serrate.elementwise.stored import map_stored
from serrate.elementwise.tracing import Traced
from serrate.expressions import table
from serrate.expressions.expr import scalar
from serrate.expressions.program import Program
from serrate.expressions.table import Function
from serrate.hosts.host import Host
from serrate.primitives.elementwise import Map


class Unary(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Any: ...


@functools.cache
def _program(function: Function, dtype: DType, default_float: DType, scalars: int) -> Program:
    parameters = map(scalar, range(scalars))
    return Program(
        (dtype,), steps.call(function, steps.argument(dtype), default_float, *parameters)
    )


@functools.lru_cache(maxsize=256, typed=True)
def _exact_power(p: float, dtype: DType, default_float: DType) -> Map:
    return steps.primitive_for([steps.Step("pow", (0,), p)], dtype, default_float)


def _map(function: Function, scalars: tuple[float, ...], host: Host, dtype: DType) -> Map:
    default_float = dtype if dtype.kind == "float" else host.default_float()
    return Map(_program(function, dtype, default_float, len(scalars)), scalars)


def _unary(function: Function) -> Unary:
    for_floats: dict[DType, Map] = {}

    def on_values(host: Host, values: View) -> Array:
        primitive = for_floats.get(values.dtype)
        if primitive is None:
            primitive = _map(function, (), host, values.dtype)
            if values.dtype.kind == "float":  # for other types it depends on the host's settings
                for_floats[values.dtype] = primitive
        return host.run(primitive, (values,))[0]

    def operator(x: Any, name: str | None = None) -> Any:
        if name is None and isinstance(x, Sparse) and (host := x._host):
            try:  # the usual call, in the fewest steps
                values = host.view(x._values, "x")
                if primitive := for_floats.get(values.dtype):
                    return x._of(x._pattern, host.run(primitive, (values,))[0], x._shape)
            except USER_ERRORS as error:
                label(error, function.name)
                raise
        if type(x) is Traced:
            return x.then(function.name)
        return map_stored(function.name, name, x, on_values)

    integers = "stay integers" if function.keeps_integers else "become the host's default float"
    operator.__name__ = operator.__qualname__ = function.name
    operator.__doc__ = (
        f"{function.summary}, at each stored value of a sparse array.\n\n"
        f"The container, shape and pattern stay. Integers {integers}. "
        "`name` labels the call in errors and profiles."
    )
    return public(function.name, labels=False)(operator)


abs = _unary(table.ABS)
asin = _unary(table.ASIN)
asinh = _unary(table.ASINH)
atan = _unary(table.ATAN)
atanh = _unary(table.ATANH)
deg2rad = _unary(table.DEG2RAD)
expm1 = _unary(table.EXPM1)
isnan = _unary(table.ISNAN)
log1p = _unary(table.LOG1P)
neg = _unary(table.NEG)
rad2deg = _unary(table.RAD2DEG)
relu = _unary(table.RELU)
relu6 = _unary(table.RELU6)
sin = _unary(table.SIN)
sinh = _unary(table.SINH)
sqrt = _unary(table.SQRT)
square = _unary(table.SQUARE)
tan = _unary(table.TAN)
tanh = _unary(table.TANH)

_slope = named("leaky_relu")(steps.finite)
_exponent = named("pow")(steps.exponent)
_dtype = named("cast")(dtypes.parse)


@public("leaky_relu", labels=False)
def leaky_relu(x: Any, slope: float = 0.01, name: str | None = None) -> Any:
    """`x` where it is positive and `slope * x` elsewhere, at each stored value.

    >>> import serrate as sr
    >>> leaky_relu(sr.Coo([[0, 1]], [2.0, -2.0], (2,)), 0.25).values
    array([ 2. , -0.5])
    """
    slope = float(_slope(slope, "slope"))
    if type(x) is Traced:
        return x.then("leaky_relu", slope)

    def on_values(host: Host, values: View) -> Array:
        if values.dtype is not FLOAT64 and math.fabs(slope) > 1:
            dtypes.encode(slope, dtypes.FLOAT32, "slope")  # an infinite one would turn 0 into NaN
        return run(host, _map(table.LEAKY_RELU, (slope,), host, values.dtype), values)

    return map_stored("leaky_relu", name, x, on_values)


@public("pow", labels=False)
def pow(x: Any, p: float, name: str | None = None) -> Any:
    """Each stored value to the power `p`, which is above 0. Integers to an int stay integers.

    >>> import serrate as sr
    >>> pow(sr.Coo([[0, 1]], [2, -3], (2,)), 3).values
    array([  8, -27])
    """
    p = _exponent(p)
    if type(x) is Traced:
        return x**p

    def on_values(host: Host, values: View) -> Array:
        if p in steps.SIMPLE_POWERS or (isinstance(p, int) and values.dtype.kind != "float"):
            return run(host, _exact_power(p, values.dtype, host.default_float()), values)
        return run(host, _map(table.POW, (float(p),), host, values.dtype), values)

    return map_stored("pow", name, x, on_values)


@public("cast", labels=False)
def cast(x: Any, dtype: Any, name: str | None = None) -> Any:
    """The stored values as `dtype`. A float loses its fraction on the way to an integer.

    A value outside the range of `dtype` is an error, and so is NaN for an integer type.

    >>> import serrate as sr
    >>> cast(sr.Coo([[0, 0]], [0.6, 0.6], (1,)), "int32").values
    array([1], dtype=int32)
    """
    new = _dtype(dtype)
    if type(x) is Traced:
        if new.kind == "complex":
            raise TypeError(f"a fused function works on real numbers, so it cannot cast to {new}")
        return x.then("cast", new.name)

    def on_values(host: Host, values: View) -> Array:
        host.require_dtype(new)
        return casting.cast(host, values, new, "values")

    return map_stored("cast", name, x, on_values)
