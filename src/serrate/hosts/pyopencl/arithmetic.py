"""NumPy's operators, from our own kernels, for a host whose arrays lack them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from serrate.base.dtypes import BOOL, DType, parse, real_part
from serrate.base.view import Array, View
from serrate.expressions.expr import Expr, fabs, where
from serrate.hosts.host import Host
from serrate.hosts.like_numpy import numpy_dtype
from serrate.primitives.blocks import Concat
from serrate.primitives.elementwise import conversion, formula

Formula = Callable[..., Expr]

WITHOUT_KERNELS = (operator.abs, operator.floordiv, operator.mod, operator.pow)


def _scaled_quotient(a: Expr, b: Expr, c: Expr, d: Expr) -> Expr:
    """The real part of `(a + bi) / (c + di)`, by Smith's method, which does not overflow."""
    flat, steep = d / c, c / d
    return where(
        fabs(c) >= fabs(d), (a + b * flat) / (c + d * flat), (a * steep + b) / (c * steep + d)
    )


_REAL: dict[Any, Formula] = {operator.eq: Expr.equals, operator.ne: lambda a, b: ~a.equals(b)}
_BOOLEAN: dict[Any, Formula] = {operator.add: operator.or_}
# Each part of the result, from the parts of the operands.
_COMPLEX: dict[Any, tuple[Formula, ...]] = {
    operator.neg: (lambda a, b: -a, lambda a, b: -b),
    operator.add: (lambda a, b, c, d: a + c, lambda a, b, c, d: b + d),
    operator.sub: (lambda a, b, c, d: a - c, lambda a, b, c, d: b - d),
    operator.mul: (lambda a, b, c, d: a * c - b * d, lambda a, b, c, d: a * d + b * c),
    operator.truediv: (_scaled_quotient, lambda a, b, c, d: _scaled_quotient(b, -a, c, d)),
    operator.eq: (lambda a, b, c, d: a.equals(c) & b.equals(d),),
    operator.ne: (lambda a, b, c, d: ~(a.equals(c) & b.equals(d)),),
}


def _parts(host: Host, operand: Any, dtype: DType) -> list[View]:
    """An operand as `dtype`, in two parts if that is complex."""
    if isinstance(operand, int | float | complex | np.generic | np.ndarray):
        operand = host.from_numpy(np.array(operand, numpy_dtype(dtype)))
    views, real = [host.view(operand, "x")], real_part(dtype)
    if views[0].dtype.kind == "complex":
        views = [host.view(host.as_real(views[0].owner)[..., i], "x") for i in (0, 1)]
    elif dtype is not real:
        views += _parts(host, 0, real)
    return [v if v.dtype is real else _run(host, conversion(v.dtype, real), v) for v in views]


def _run(host: Host, primitive: Any, *views: View) -> View:
    return host.view(host.evaluate(primitive, views, host.backend)[0], "x")


def _broadcast(view: View, shape: tuple[int, ...]) -> View:
    steps = tuple(step if size != 1 else 0 for size, step in zip(view.shape, view.steps()))
    return view.moved(0, shape, (0,) * (len(shape) - len(steps)) + steps)


def by_kernels(host: Host, operation: Callable[..., Array], *operands: Any) -> Array:
    stand_ins = [np.empty(0, x.dtype) if hasattr(x, "dtype") else x for x in operands]
    result, common = parse(operation(*stand_ins).dtype), parse(np.result_type(*stand_ins))
    if (
        result is BOOL
        and common.has_gradient
        and all(np.asarray(x).dtype.kind in "iu" for x in stand_ins)
    ):
        raise TypeError("no dtype holds both int64 and uint64; cast one first")
    dtype = common if result is BOOL else result
    shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in operands))
    views = [_broadcast(view, shape) for x in operands for view in _parts(host, x, dtype)]
    functions: tuple[Formula, ...] | None
    if dtype.kind != "complex":
        functions = (
            (dtype is BOOL and _BOOLEAN.get(operation)) or _REAL.get(operation, operation),
        )
    elif (functions := _COMPLEX.get(operation)) is None:
        raise TypeError(f"the operands must be real to have an order, but are {dtype}")
    parts = [_run(host, formula(f, *(view.dtype for view in views)), *views) for f in functions]
    if len(parts) == 1:
        return parts[0].owner
    pair = (host.view(part.owner[..., None], "x") for part in parts)
    return host.as_complex(_run(host, Concat(len(shape)), *pair).owner)
