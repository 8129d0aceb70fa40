"""`normalize`."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from serrate.base import checks, dtypes
from serrate.base.dtypes import FLOAT64, DType, accumulator
from serrate.base.view import Array
from serrate.containers import values
from serrate.containers.plans import TracedPlanner, planner, sent
from serrate.containers.sparse import entries
from serrate.containers.sparse.base import Sparse
from serrate.dispatch.entry import public
from serrate.dispatch.running import run_on, runner
from serrate.expressions import table
from serrate.expressions.expr import Expr, element, scalar, where
from serrate.expressions.program import Program
from serrate.hosts.host import Host
from serrate.primitives.blocks import Put
from serrate.primitives.elementwise import Map, converted, mapped
from serrate.primitives.extremes import Extreme
from serrate.primitives.reductions import Sum, at_elements
from serrate.sparse import operands


def _or_one(x: Expr) -> Expr:
    return where(x.equals(0), 1, x)


def _usable(peak: Expr) -> Expr:
    return where((peak > 0) & (peak < math.inf), peak, 1)


@functools.cache
def _programs(dtype: DType, p: float | None) -> tuple[Program, Program]:
    """A term from a value and its row's scale; and the norm from the sum of the terms, or 1.

    `p` is 1 or 2, or else it and its inverse are their scalars.
    """
    x, total = element(0, dtype) / element(1, dtype), _or_one(element(0, dtype))
    if p == 1:
        term, norm = table.ABS(x), total
    elif p == 2:
        term, norm = x * x, table.SQRT(total)
    else:
        term = where(x.equals(0), 0, table.POW(_or_one(table.ABS(x)), scalar(0)))
        norm = table.POW(total, scalar(0))
    return Program((dtype, dtype), term), Program((dtype,), norm)


def _unit_rows(host: Host, x: Array, offsets: Array, dtype: DType, p: float) -> Array:
    run, greatest = runner(host), Extreme("max", dtype)
    (peaks,) = run(
        greatest, mapped(run, table.ABS, x if p == math.inf else host.detached(x)), offsets
    )
    if p == math.inf:
        return mapped(
            run, operator.truediv, x, at_elements(run, mapped(run, _or_one, peaks), offsets, x)
        )
    # Over their row's greatest, the powers neither overflow nor all vanish.
    scales = at_elements(run, mapped(run, _usable, peaks), offsets, x)
    term, norm = _programs(dtype, p if p in (1, 2) else None)
    totals = run(Sum(dtype, dtype), *run(Map(term, (p,)), x, scales), offsets)
    norms = at_elements(run, run(Map(norm, (1 / p,)), *totals)[0], offsets, x)
    return mapped(run, _twice_divided, x, scales, norms)


def _twice_divided(x: Expr, scale: Expr, norm: Expr) -> Expr:
    return x / scale / norm


def _along(x: Sparse, axis: int, stored: Array, dtype: DType, p: float) -> Array:
    """Lays the cells along `axis` out as rows, and puts them back."""
    host, pattern, last = x._host, x._pattern, x.sparse_dim - 1
    if axis == last:
        return _unit_rows(host, stored, pattern.runs(), dtype, p)
    if axis < last:
        pattern, order = pattern.permuted((*(i for i in range(last + 1) if i != axis), axis))
        unit = _unit_rows(host, entries.taken(host, stored, order), pattern.runs(), dtype, p)
        return run_on(host, Put(x.nnz), unit, order)
    turned = stored.swapaxes(1, axis - last)
    count, size, *cell = turned.shape
    at = TracedPlanner(host) if pattern.is_traced else planner(host)
    flat, offsets = turned.reshape(count * size, *cell), sent(host, at.ends(count, size))
    unit = _unit_rows(host, flat, offsets, dtype, p).reshape(turned.shape)
    return values.packed(host, unit.swapaxes(1, axis - last))


@public("normalize")
def normalize(x: Any, *, axis: int = -1, p: float = 2) -> Any:
    """`x` over its `p`-norms along `axis`. `p` is above 0, or infinity. Zeros alone stay zeros.

    >>> import serrate as sr
    >>> normalize(sr.Csr.from_dense([[3, 0, 4], [0, 0, 0]])).to_dense()
    array([[0.6, 0. , 0.8],
           [0. , 0. , 0. ]])
    """
    a, number = operands.sparse(x, "x"), dtypes.as_number(p, "p")
    if isinstance(number, complex) or not number > 0:
        raise ValueError(f"p must be above 0, but is {number}")
    axis, run, dtype = checks.axis(axis, len(a._shape)), runner(a._host), operands.real_dtype(a)
    wide = accumulator(dtype) if dtype.has_gradient else FLOAT64
    unit = _along(a, axis, converted(run, a._values, dtype, wide), wide, float(number))
    result = dtype if dtype.has_gradient else a._host.default_float()
    return operands.in_kind_of(x, a._around(a._pattern, converted(run, unit, wide, result)))
