"""One value for each row."""

from __future__ import annotations

import math
import operator
from functools import partial
from typing import Any

from serrate.base.dtypes import FLOAT32, FLOAT64, DType, lane_type
from serrate.base.view import Array
from serrate.containers.integers import are_rounded
from serrate.containers.plans import planner
from serrate.containers.values import correction_of
from serrate.expressions import table
from serrate.expressions.expr import Expr, fabs, where
from serrate.hosts.host import Host
from serrate.primitives.extremes import Extreme, PositionOfExtreme
from serrate.primitives.fused import PoolRows, RowEnds
from serrate.primitives.primitive import Primitive
from serrate.primitives.reductions import Sum
from serrate.ragged.rows import Rows, fill_bytes, prepared_operator, row_operator
from serrate.ragged.sums import divided, finished, one_of_each, row_means, row_sums, weighted_sums


def _sum(host: Host, dtype: DType, *, weights: None = None, empty: Any = 0) -> Primitive | None:
    wide = dtype if dtype.has_gradient else host.integer_sum(dtype)
    fill = fill_bytes(empty, wide, "empty")
    if weights is not None or dtype.is_half:
        return None
    return PoolRows("sum", lane_type(wide), wide, fill) if any(fill) else Sum(dtype, wide)


def _mean(host: Host, dtype: DType, *, empty: Any = 0) -> Primitive | None:
    wide, result = (dtype, dtype) if dtype.has_gradient else (FLOAT64, host.default_float())
    is_plain = wide in (FLOAT32, FLOAT64)
    return PoolRows("mean", wide, result, fill_bytes(empty, result, "empty")) if is_plain else None


def _spread(
    op: str, host: Host, dtype: DType, *, correction: Any = 0, empty: Any = 0
) -> Primitive | None:
    pool = PoolRows(op, dtype, dtype, fill_bytes(empty, dtype, "empty"), correction_of(correction))
    return pool if dtype in (FLOAT32, FLOAT64) else None


def _best(op: str, host: Host, dtype: DType, *, empty: Any = None) -> Primitive | None:
    fill = None if empty is None else fill_bytes(empty, dtype, "empty")
    return (
        None
        if dtype.is_half or dtype.kind == "complex"
        else PoolRows(op, lane_type(dtype), dtype, fill)
    )


@prepared_operator(_sum)
def sum(x: Any, *, weights: Any = None, empty: complex = 0) -> Array:
    """Add up each row, with `weights` for each element; an empty row gives `empty`.

    `weights` may have the first trailing axes of `x` too, as for one weight for each head.

    >>> sum([[1, 2], [], [3]], weights=[10, 1, 1])
    array([12,  0,  3])
    """
    rows = Rows(x)
    return finished(rows, *weighted_sums(rows, rows.values, weights), empty)


@prepared_operator(_mean)
def mean(x: Any, *, empty: complex = 0) -> Array:
    """Average each row; an empty row gives `empty`.

    >>> mean([[1.0, 3.0], []])
    array([2., 0.])
    """
    rows = Rows(x)
    return finished(rows, row_means(rows, rows.values, rows.float_type()), rows.float_type(), empty)


def _squared_difference(x: Expr, centre: Expr) -> Expr:
    difference = x.to(centre.dtype) - centre
    return difference * difference


def _variances(rows: Rows, correction: Any) -> Array:
    rows.real()
    number = correction_of(correction)
    values, dtype = rows.values, rows.float_type()
    if are_rounded(rows.host, values.dtype):
        values, dtype = rows.view(rows.shifted_floats()), rows.working_float()
        at_once = PoolRows("var", dtype, dtype, b"", number)
        for variances in rows.host.run(at_once, (values, rows.offsets)):
            return variances
    centres = rows.at_elements(row_means(rows, values, dtype))
    squares = rows.view(rows.apply(_squared_difference, rows.used(values.owner), centres))
    at = planner(rows.host, rows.offsets.owner)  # plans on a device hold no floats
    lengths = rows.bounds(at)[1]
    if at.traced:
        freedom = rows.host.compute(operator.sub, at.sent_as(lengths, squares.dtype), float(number))
    else:
        freedom = lengths - number
    freedom = at.where(lengths > 0, at.where(freedom > 0, freedom, 0), 1)
    return divided(rows, row_sums(rows, squares, squares.dtype), freedom)


@prepared_operator(partial(_spread, "var"))
def var(x: Any, *, correction: float = 0, empty: float = 0) -> Array:
    """Each row's variance about its mean, over `length - correction`.

    >>> var([[1.0, 3.0], []], correction=1)
    array([2., 0.])
    """
    rows = Rows(x)
    return finished(rows, _variances(rows, correction), rows.float_type(), empty)


def _root(x: Expr) -> Expr:
    return where(x.equals(0), 0, table.SQRT(where(x.equals(0), 1, x)))  # slope 0 at 0, as torch's


@prepared_operator(partial(_spread, "std"))
def std(x: Any, *, correction: float = 0, empty: float = 0) -> Array:
    """The square root of `var`."""
    rows = Rows(x)
    return finished(rows, rows.apply(_root, _variances(rows, correction)), rows.float_type(), empty)


def _extreme(rows: Rows, op: str, empty: Any) -> Array:
    result = rows.run(Extreme(op, rows.real()), rows.values.owner)
    return finished(rows, result, rows.values.dtype, empty, holds_zero=False)


@prepared_operator(partial(_best, "max"))
def max(x: Any, *, empty: float | None = None) -> Array:
    """Each row's greatest element, or NaN if it has one. An empty row needs `empty`.

    >>> max([[1, 5], []], empty=-1)
    array([ 5, -1])
    """
    return _extreme(Rows(x), "max", empty)


@prepared_operator(partial(_best, "min"))
def min(x: Any, *, empty: float | None = None) -> Array:
    """Each row's least element, or NaN if it has one. An empty row needs `empty`."""
    return _extreme(Rows(x), "min", empty)


def _end(rows: Rows, is_last: bool, empty: Any) -> Array:
    starts, lengths = rows.bounds()
    fill = None if empty is None else fill_bytes(empty, rows.values.dtype, "empty")
    return one_of_each(rows, rows.values.owner, starts + lengths - 1 if is_last else starts, fill)


def _ends(is_last: bool, host: Host, dtype: DType, *, empty: Any = None) -> Primitive:
    return RowEnds(is_last, None if empty is None else fill_bytes(empty, dtype, "empty"))


@prepared_operator(partial(_ends, False))
def first(x: Any, *, empty: complex | None = None) -> Array:
    """Each row's first element. An empty row needs `empty`."""
    return _end(Rows(x), False, empty)


@prepared_operator(partial(_ends, True))
def last(x: Any, *, empty: complex | None = None) -> Array:
    """Each row's last element. An empty row needs `empty`."""
    return _end(Rows(x), True, empty)


def _finite_or_zero(x: Expr) -> Expr:
    return where(fabs(x) < math.inf, x, 0)


def shifted_exp(x: Expr, peak: Expr) -> Expr:
    return table.EXP(x - peak)


def unshifted_log(total: Expr, peak: Expr) -> Expr:
    nothing = total.equals(0)  # otherwise the greatest term is 1, so `total - 1` loses nothing
    return where(nothing, -math.inf, table.LOG1P(where(nothing, 0, total - 1)) + peak)


@row_operator
def logsumexp(x: Any) -> Array:
    """`log(sum(exp(row)))`, without overflow. An empty row gives minus infinity.

    >>> logsumexp([[1000.0, 1000.0], []]).round(3)
    array([1000.693,     -inf])
    """
    rows = Rows(x)
    wide = rows.working_float()
    values = rows.converted(rows.used(rows.values.owner), wide)
    peaks = rows.apply(_finite_or_zero, rows.run_detached(Extreme("max", wide), values))
    totals = rows.run(Sum(wide, wide), rows.apply(shifted_exp, values, rows.at_elements(peaks)))
    return rows.per_row(rows.converted(rows.apply(unshifted_log, totals, peaks), rows.float_type()))


def _position(rows: Rows, op: str) -> Array:
    rows.real()
    return rows.per_row(rows.run_detached(PositionOfExtreme(op), rows.values.owner))


@row_operator
def argmax(x: Any) -> Array:
    """Where in each row its first greatest element or first NaN is; -1 in an empty row."""
    return _position(Rows(x), "max")


@row_operator
def argmin(x: Any) -> Array:
    """Where in each row its first least element or first NaN is; -1 in an empty row.

    >>> argmin([[6, 4], []])
    array([ 1, -1])
    """
    return _position(Rows(x), "min")
