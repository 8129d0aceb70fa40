"""Reductions that count the implicit zeros, and the softmax, which does not."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from serrate.base import checks
from serrate.base.dtypes import BOOL, FLOAT64, INT64, DType, accumulator
from serrate.base.tracing import is_symbol
from serrate.base.view import Array, Shape
from serrate.containers import values
from serrate.containers.integers import are_rounded, shifted_floats
from serrate.containers.plans import planner, sent
from serrate.containers.sparse.base import Sparse
from serrate.containers.sparse.pattern import Pattern, offsets_of
from serrate.dispatch.entry import public
from serrate.dispatch.running import runner
from serrate.expressions.expr import Expr, where
from serrate.hosts.host import Host
from serrate.primitives.blocks import Take
from serrate.primitives.elementwise import converted, formula, mapped
from serrate.primitives.extremes import Extreme
from serrate.primitives.ordering import Bucket
from serrate.primitives.reductions import Broadcast, Sum, at_elements
from serrate.primitives.rowwise import Softmax
from serrate.primitives.scatter import Scatter
from serrate.sparse import operands


class _Groups(NamedTuple):
    """The stored numbers as rows, one for each index along the sparse axes that stay."""

    host: Host
    dtype: DType
    values: Array
    offsets: Array
    cells: int  # in each group, stored or not


def _axes(axis: Any, ndim: int) -> set[int]:
    if axis is None:
        return set(range(ndim))
    given = axis if isinstance(axis, tuple | list) else (axis,)
    axes = {checks.axis(item, ndim) for item in given}
    if len(axes) < len(given):
        raise ValueError(f"axis must not name an axis twice, but is {axis}")
    return axes


def _grouped(pattern: Pattern, kept: Shape) -> tuple[Array, Array]:
    """The entries' order, or `None` if they are in order, and the groups' offsets."""
    host, count = pattern.host, math.prod(pattern.sizes[i] for i in kept)
    if not kept:
        return None, sent(host, pattern.at.ends(1, pattern.nnz))
    if kept == tuple(range(len(pattern.sizes) - 1)):
        return None, pattern.compressed().structure[0]
    if kept == tuple(range(len(kept))):
        return None, offsets_of(host, pattern.positions(kept), count, INT64)
    if kept == (len(pattern.sizes) - 1,):
        order, offsets = pattern.by_column.groups(runner(host), pattern.columns, count)
    else:
        order, offsets = runner(host)(Bucket(count), pattern.places(kept))
    return order, offsets


def _result_shape(x: Sparse, axis: Any, keepdims: Any) -> Shape:
    axes, keeps = _axes(axis, len(x._shape)), checks.flag(keepdims, "keepdims")
    return tuple(1 if i in axes else n for i, n in enumerate(x._shape) if keeps or i not in axes)


def _groups(x: Sparse, axis: Any) -> _Groups:
    host, shape, sparse_dim, stored = x._host, x._shape, x.sparse_dim, x._values
    axes, dtype = _axes(axis, len(shape)), host.view(stored, "x").dtype
    kept = [i for i in range(len(shape)) if i not in axes]
    result, cells = tuple(shape[i] for i in kept), math.prod(shape[i] for i in axes)
    host.require_room([(result, dtype)])
    order, offsets = _grouped(x._pattern, tuple(i for i in kept if i < sparse_dim))
    if order is not None:
        (stored,) = runner(host)(Take(), stored, order)
    if gone := [i for i in sorted(axes) if i >= sparse_dim]:  # they become more elements
        staying = [i for i in kept if i >= sparse_dim]
        stored = values.permuted(stored, [0, *(i - sparse_dim + 1 for i in gone + staying)])
        each = math.prod(shape[i] for i in gone)
        stored = stored.reshape(x.nnz * each, *(shape[i] for i in staying))
        offsets = sent(host, x._pattern.at.read(offsets) * each)
    return _Groups(host, dtype, stored, offsets, cells)


def _sums(x: Sparse, axis: Any, wide: DType) -> tuple[Array, int]:
    """Flat sums, and the number of cells in each."""
    run, pattern, shape = runner(x._host), x._pattern, x._shape
    dtype, last = run.view(x._values).dtype, x.sparse_dim - 1
    if last and _axes(axis, len(shape)) == set(range(last)) and x._values.ndim == 1:
        cells = math.prod(shape[:last])
        by_column = Scatter(
            shape[last], dtype, wide, x.nnz if last > 1 else cells, pattern.by_column
        )
        return run(by_column, x._values, pattern.columns)[0], cells
    _, _, stored, offsets, cells = _groups(x, axis)
    return run(Sum(dtype, wide), stored, offsets)[0], cells


@public("sum")
def sum(x: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The dense sum over an axis, several or all. Integers widen as in the host's own sum.

    >>> import serrate as sr
    >>> sum(sr.Csr.from_dense([[1, 0], [2, 3]]), axis=0)
    array([3, 3])
    """
    a = operands.sparse(x, "x")
    dtype = a._host.view(a._values, "x").dtype
    result = dtype if dtype.has_gradient else a._host.integer_sum(dtype)
    shape, (sums, _) = _result_shape(a, axis, keepdims), _sums(a, axis, accumulator(result))
    return converted(runner(a._host), sums, accumulator(result), result).reshape(shape)


@public("mean")
def mean(x: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The dense mean over an axis, several or all, with the implicit zeros counted."""
    a = operands.sparse(x, "x")
    host, dtype = a._host, a._host.view(a._values, "x").dtype
    run, wide = runner(host), accumulator(dtype) if dtype.has_gradient else FLOAT64
    shape, (sums, cells) = _result_shape(a, axis, keepdims), _sums(a, axis, wide)
    while not is_symbol(cells) and cells > 2**100:  # beyond float32, and perhaps float64
        sums, cells = host.compute(operator.truediv, sums, 2.0**64), cells >> 64
    with np.errstate(invalid="ignore"):
        means = host.compute(operator.truediv, sums, cells * 1.0)
    result = dtype if dtype.has_gradient else host.default_float()
    return converted(run, means, wide, result).reshape(shape)


def _is_zero(x: Expr) -> Expr:
    return x.equals(0)


def _zero_if_empty(best: Expr, length: Expr) -> Expr:
    return where(length > 0, best, 0)


def _beside_zeros(op: str, best: Expr, implicit: Expr) -> Expr:
    return where((implicit > 0) & (best < 0 if op == "max" else best > 0), 0, best)


def _sharing_with_zeros(op: str, best: Expr, implicit: Expr, zeros: Expr) -> Expr:
    """The same value, whose gradient at 0 the implicit zeros share with the stored ones."""
    stored = zeros.to(FLOAT64)
    share = where(best.equals(0) & (stored > 0), stored / (stored + implicit.to(FLOAT64)), 1)
    return _beside_zeros(op, best * share.to(best.dtype), implicit)


_bound = functools.cache(functools.partial)  # `formula` wants the same object each time


def _counts(groups: _Groups, like: Array) -> tuple[Array, Array]:
    """How many cells are stored, and how many are not, at each item of a result for the groups."""
    host, run, offsets, cells = groups.host, runner(groups.host), groups.offsets, groups.cells
    lengths = host.differences(offsets)
    lengths = converted(run, lengths, host.view(lengths, "x").dtype, INT64)
    count, each = like.shape[0], math.prod(like.shape[1:])
    ends = sent(host, planner(host, offsets).ends(count, each))
    lengths = run(Broadcast(count * each, INT64), lengths, ends)[0].reshape(like.shape)
    cells = cells if is_symbol(cells) else builtins.min(cells, host.held(INT64).bounds[1])
    return lengths, host.compute(operator.sub, cells, lengths)


def _extreme(op: str, x: Any, axis: Any, keepdims: Any) -> Array:
    a = operands.sparse(x, "x")
    dtype, shape = operands.real_dtype(a), _result_shape(a, axis, keepdims)
    host, _, stored, offsets, cells = groups = _groups(a, axis)
    if not cells:
        raise ValueError(
            f"there must be a cell to take the {op}imum of, but axis = {axis} has none"
        )
    run, wide = runner(host), accumulator(dtype)
    (best,) = run(Extreme(op, dtype), stored, offsets)
    lengths, implicit = _counts(groups, best)
    (best,) = run(formula(_zero_if_empty, wide, INT64), best, lengths)
    if dtype.has_gradient and host.wants_gradient([host.view(stored, "x")]):
        zeros = run(Sum(BOOL, INT64), *run(formula(_is_zero, dtype), stored), offsets)
        sharing = formula(_bound(_sharing_with_zeros, op), wide, INT64, INT64)
        (best,) = run(sharing, best, implicit, *zeros)
    else:
        (best,) = run(formula(_bound(_beside_zeros, op), wide, INT64), best, implicit)
    return converted(run, best, wide, dtype).reshape(shape)


@public("max")
def max(x: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The dense maximum over an axis, several or all, with the implicit zeros counted.

    >>> import serrate as sr
    >>> max(sr.Csr.from_dense([[-1, 0], [-2, -3]]), axis=1)
    array([ 0, -2])
    """
    return _extreme("max", x, axis, keepdims)


@public("min")
def min(x: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """The dense minimum over an axis, several or all, with the implicit zeros counted."""
    return _extreme("min", x, axis, keepdims)


def _squared_difference(x: Expr, centre: Expr) -> Expr:
    return (x - centre) * (x - centre)


@public("var")
def var(x: Any, axis: Any = None, *, correction: float = 0, keepdims: bool = False) -> Array:
    """The dense variance, over the number of cells less `correction`. Implicit zeros count.

    >>> import serrate as sr
    >>> var(sr.Csr.from_dense([[4, 0], [3, 3]]), axis=1)
    array([4., 0.])
    """
    a, correction = operands.sparse(x, "x"), values.correction_of(correction)
    dtype, shape = operands.real_dtype(a), _result_shape(a, axis, keepdims)
    host, _, stored, offsets, cells = groups = _groups(a, axis)
    run, wide = runner(host), accumulator(dtype) if dtype.has_gradient else FLOAT64
    add_up, floats = Sum(wide, wide), shifted_floats(host, stored, offsets, wide)

    def over(array: Array, divisor: Any) -> Array:
        with np.errstate(all="ignore"):
            return host.compute(operator.truediv, array, divisor * 1.0)

    (sums,) = run(add_up, floats, offsets)
    lengths, implicit = _counts(groups, sums)
    if is_symbol(cells) or cells <= host.held(INT64).bounds[1]:
        absent = over(converted(run, implicit, INT64, wide), cells)
    else:  # too many to count in an integer
        absent = host.compute(operator.sub, 1, over(converted(run, lengths, INT64, wide), cells))
    means = centres = over(sums, cells)
    if are_rounded(host, dtype):  # each group was moved by its greatest, and so are its zeros
        peaks = mapped(run, _zero_if_empty, *run(Extreme("max", dtype), stored, offsets), lengths)
        peaks = converted(run, peaks, dtype, wide)
        centres = mapped(run, _moved_mean, means, peaks, absent)
        means = host.compute(operator.add, centres, peaks)
    squares = mapped(run, _squared_difference, floats, at_elements(run, centres, offsets, floats))
    spread = mapped(run, _with_zeros, over(run(add_up, squares, offsets)[0], cells), means, absent)
    if correction:
        spread = over(spread, builtins.max(cells - correction, 0) / builtins.max(cells, 1))
    result = dtype if dtype.has_gradient else host.default_float()
    return converted(run, spread, wide, result).reshape(shape)


def _moved_mean(of_stored: Expr, peak: Expr, absent: Expr) -> Expr:
    return of_stored - peak * absent


def _with_zeros(of_stored: Expr, mean: Expr, absent: Expr) -> Expr:
    return of_stored + absent * mean * mean


@public("softmax")
def softmax(x: Any) -> Any:
    """The softmax over each row's stored entries, for each head.

    A graph's repeated edges are one entry, with the sum of their scores. For a share for each
    edge, use `sr.ragged.softmax(sr.ragged.group(scores, receivers, nodes))`.

    >>> import serrate as sr
    >>> softmax(sr.Csr.from_dense([[0, 7, 7], [1, 0, 0]])).values
    array([0.5, 0.5, 1. ])
    """
    a = operands.sparse(x, "x")
    run, dtype = runner(a._host), operands.real_dtype(a)
    # float32 would round away the differences between large integers.
    wide = accumulator(dtype) if dtype.has_gradient else FLOAT64
    offsets = a._pattern.runs()
    (shares,) = run(Softmax(wide), shifted_floats(a._host, a._values, offsets, wide), offsets)
    result = dtype if dtype.has_gradient else a._host.default_float()
    return operands.in_kind_of(x, a._around(a._pattern, converted(run, shares, wide, result)))
