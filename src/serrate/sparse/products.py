"""`@`: NumPy's shape rules, and the product of a sparse array and a dense one."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.dtypes import FLOAT32, FLOAT64, DType, working_type
from serrate.base.view import Array, Shape, View
from serrate.containers import values
from serrate.containers.casting import as_dtype, cast
from serrate.containers.sparse.base import Sparse, Unbuilt
from serrate.containers.sparse.pattern import Pattern
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import is_dense
from serrate.dispatch.running import run, run_on, runner
from serrate.expressions.expr import Expr, where
from serrate.hosts.host import Host
from serrate.primitives.blocks import Concat
from serrate.primitives.elementwise import converted, mapped
from serrate.primitives.extremes import GreatestProduct
from serrate.primitives.ordering import UNKEPT, Transposition
from serrate.primitives.reductions import Sum
from serrate.primitives.scatter import Scatter
from serrate.sparse import operands
from serrate.sparse.batches import Batches, batches_of
from serrate.sparse.operands import bilinear
from serrate.sparse.sparse_products import greatest_of_product, sparse_times_sparse


@functools.cache
def _divisor(dtype: DType) -> Callable[[Expr, Expr], Expr]:
    return lambda start, stop: where(start < stop, stop - start, 1).to(dtype)


def means(host: Host, sums: Array, offsets: Array, dtype: DType) -> Array:
    """Each row's sum over its length, or 1 if it is empty."""
    lengths = mapped(runner(host), _divisor(dtype), offsets[:-1], offsets[1:])
    lengths = lengths.reshape(sums.shape[0], *[1] * (sums.ndim - 1))
    return host.compute(operator.truediv, sums, lengths)


def weighted_rows(
    pattern: Pattern,
    weights: View,
    table: View,
    ids: Array,
    known: Transposition | None,
    reduce: str,
) -> Array:
    """For each row, its weights times the rows `ids` of `table`."""
    host = pattern.host
    structure = host.view(pattern.structure[0], "x").of_rows(pattern.longest), host.view(ids, "x")
    if reduce == "sum" and (dtype := table.dtype) is weights.dtype and dtype in (FLOAT32, FLOAT64):
        return host.run(Sum(dtype, dtype, True, True, known), (table, weights, *structure))[0]
    if reduce == "max" and "complex" in (weights.dtype.kind, table.dtype.kind):
        found = f"are {weights.dtype} and {table.dtype}"
        raise TypeError(f"x and y must hold real numbers for reduce='max', but {found}")

    def real_product(weights: View, table: View, dtype: DType) -> Array:
        wide = working_type(dtype)
        if reduce == "mean" and not dtype.has_gradient:
            wide, dtype = FLOAT64, host.default_float()
        weights = as_dtype(host, weights, wide, "x")
        if reduce == "max" or table.dtype.size > wide.size:
            table = as_dtype(host, table, wide, "y")
        if reduce == "max":
            result = run(host, GreatestProduct.of(wide, known), table, weights, *structure)
            if (
                dtype.is_integer and dtype is not wide
            ):  # a wrapped product would not be the greatest
                return cast(host, host.view(result, "x"), dtype, "the result")
        else:
            result = run(
                host, Sum(table.dtype, wide, True, True, known), table, weights, *structure
            )
        if reduce == "mean":
            result = means(host, result, structure[0].owner, wide)
        return converted(runner(host), result, wide, dtype)

    return bilinear(host, real_product, weights, table)


def shifted_columns(pattern: Pattern, axes: Shape) -> tuple[Array, Transposition]:
    """Each entry's column among the matrices of these batch axes, laid end to end."""
    if not axes:
        return pattern.columns, pattern.by_column
    return pattern.places((*axes, len(pattern.sizes) - 1)), UNKEPT


def _with_heads(x: Sparse, y: View, reduce: str) -> Array:
    (*batch, rows, inner), heads = (
        x._pattern.sizes if x.sparse_dim > 1 else (1, x._shape[0]),
        x._values.shape[1:],
    )
    plain = (inner, *heads)
    if y.shape[:-1] not in (plain, (*batch, *plain)) or not y.shape:
        wanted = ", ".join(map(str, (*batch, *plain)))
        rule = f"({wanted}, d) beside x, whose values have the heads {tuple(heads)}"
        raise ValueError(f"y must have shape {rule}, but has {y.shape}")
    x._host.require_room([((*batch, rows, *heads, y.shape[-1]), y.dtype)])
    pattern, own = x._pattern.compressed(), y.shape[:-1] != plain
    table = y.owner.reshape(math.prod(batch) * inner, *heads, y.shape[-1]) if own else y.owner
    views = x._host.view(x._values, "x"), x._host.view(table, "y") if own else y
    result = weighted_rows(
        pattern, *views, *shifted_columns(pattern, tuple(range(len(batch) * own))), reduce
    )
    return (
        result if x.sparse_dim == 2 else result.reshape((*x._pattern.sizes[:-1], *result.shape[1:]))
    )


def _sparse_times_dense(x: Sparse, y: View, at: Batches, reduce: str) -> Array:
    """The result has the shape `(*at.shape, at.rows, at.columns)`."""
    host, rank = x._host, len(at.shape)
    host.require_room([((*at.shape, at.rows, at.columns), y.dtype)])
    pattern, weights = x._pattern.compressed(), host.view(x._values, "x")
    if not rank:
        table = y if len(y.shape) == 2 else host.view(y.owner[:, None], "y")
        return weighted_rows(pattern, weights, table, pattern.columns, pattern.by_column, reduce)
    # Batch axes that only y has join its columns, so that x is not repeated.
    others = [i for i in range(rank) if i not in at.right_only]
    order = (*others, rank, *at.right_only, rank + 1)
    spread = (*(at.shape[i] for i in at.right_only), at.columns)
    cells = values.permuted(y.owner.reshape(*at.right, at.inner, at.columns), order)
    cells = cells.reshape(math.prod(at.right[i] for i in others) * at.inner, math.prod(spread))
    lacking = rank - (x.sparse_dim - 2)
    ids = shifted_columns(pattern, tuple(i - lacking for i in at.shared))
    result = weighted_rows(pattern, weights, host.view(cells, "y"), *ids, reduce)
    result = result.reshape(*(at.shape[i] for i in others), at.rows, *spread)
    return values.packed(host, values.permuted(result, np.argsort(order).tolist()))


def product(x: Any, y: Any, reduce: str = "sum") -> Any:
    if not is_dense(y) and operands.is_sparse(y):
        if operands.is_sparse(x):
            if reduce != "sum":
                raise ValueError(f"reduce must be 'sum' if both are sparse, but is {reduce!r}")
            return operands.in_kind_of(x, sparse_times_sparse(*operands.two_sparse(x, y)))
        return _dense_times_sparse(x, operands.sparse(y, "y"), reduce)
    if type(unbuilt := getattr(x, "_pattern", None)) is Unbuilt and reduce == "sum":
        vector = operands.dense(unbuilt.source, y, "y", "x")
        if vector.shape == unbuilt.sizes[1:]:
            return _vector_times_sparse(vector, unbuilt.source, ("y", "x"))
    a = operands.sparse(x, "x")
    dense = operands.dense(a, y, "y", "x")
    if a._values.ndim > 1:
        return _with_heads(a, dense, reduce)
    if len(a._shape) == 2 and len(dense.shape) < 3 and dense.shape[:1] == a._shape[1:]:
        pattern, weights = a._pattern.compressed(), a._host.view(a._values, "x")
        return weighted_rows(
            pattern, weights, dense, pattern.structure[1], pattern.by_column, reduce
        )
    at = batches_of(a._shape, dense.shape)
    result = _sparse_times_dense(a, dense, at, reduce)
    return result if len(at.result) == result.ndim else result.reshape(at.result)


def _vector_times_sparse(vector: View, matrix: Sparse, names: tuple[str, str]) -> Array:
    """Adds each entry's term to its column, with no transpose."""
    host, (offsets, columns) = matrix._host, matrix._pattern.compressed().structure

    def real_product(scales: View, stored: View, dtype: DType) -> Array:
        wide = working_type(dtype)
        scales, stored = (as_dtype(host, z, wide, name) for z, name in zip((scales, stored), names))
        by_column = Scatter(
            matrix._shape[1], wide, wide, matrix._shape[0], matrix._pattern.by_column
        )
        sums = run_on(host, by_column, stored.owner, columns, offsets, scales.owner)
        return converted(runner(host), sums, wide, dtype)

    return bilinear(host, real_product, vector, host.view(matrix._values, names[1]))


def _dense_times_sparse(x: Any, y: Sparse, reduce: str) -> Array:
    host, dense = y._host, operands.dense(y, x, "x", "y")
    if y._values.ndim > 1:
        raise ValueError(
            f"y must have one number at each entry, but has shape {y._shape[y.sparse_dim :]} there"
        )
    at = batches_of(dense.shape, y._shape)
    host.require_room([(at.result, dense.dtype)])
    if len(dense.shape) == 1 and y.sparse_dim == 2 and reduce == "sum":
        return _vector_times_sparse(dense, y, ("x", "y"))
    flipped = host.view(dense.owner.swapaxes(-1, -2), "x") if len(dense.shape) > 1 else dense
    a = y._transposed()
    result = _sparse_times_dense(a, flipped, batches_of(a._shape, flipped.shape), reduce)
    return values.packed(host, result.swapaxes(-1, -2)).reshape(at.result)


@public("matvec")
def matvec(x: Sparse, v: Array) -> Array:
    """`x @ v`. With `rmatvec`, it lets `scipy.sparse.linalg` take `x` as a linear operator."""
    return product(x, v)


@public("rmatvec")
def rmatvec(x: Sparse, v: Array) -> Array:
    """The conjugate transpose of `x`, times `v`."""
    x = operands.sparse(x, "x")
    host, dense = x._host, operands.dense(x, v, "v", "x")
    if host.view(x._values, "x").dtype.kind == "complex":
        parts = host.as_real(x._values)
        negated = host.compute(operator.neg, parts[..., 1:])
        conjugates = run_on(host, Concat(parts.ndim - 1), parts[..., :1], negated)
        x = x._around(x._pattern, host.as_complex(conjugates))
    if len(dense.shape) == 1 and x.sparse_dim == 2:  # which builds no transpose
        return product(dense.owner, x)
    return product(x._transposed(), dense.owner)


@public("matmul")
def matmul(x: Any, y: Any, *, reduce: str = "sum", topk: int | None = None) -> Any:
    """`x @ y` by NumPy's shape rules: dense if one operand is, and sparse if both are.

    If the values of `x` are `[nnz, heads]`, `y` is `[n, heads, d]` and the result `[m, heads, d]`.
    `reduce` may also be `"mean"` or `"max"`, over stored entries; an empty row gives 0.
    If both are sparse, `topk=k` gives `topk(x @ y, k)` without storing the whole product.

    >>> import serrate as sr
    >>> a = sr.Csr.from_dense([[1, 2], [0, 0]])
    >>> matmul(a, [10, 1]), matmul(a, [10, 1], reduce="max")
    (array([12,  0]), array([10,  0]))

    A graph's repeated edges are added up into one entry, which changes a mean or a maximum.
    `sr.graph` counts each edge:

    >>> receivers, senders, y = [0, 0, 0], [0, 0, 1], [[3.0], [5.0]]
    >>> matmul(sr.Csr.from_edges(receivers, senders, shape=(1, 2)), y, reduce="max")
    array([[6.]])
    >>> sr.graph.aggregate(sr.graph.Edges(senders, receivers, (2, 1)), y, reduce="max")
    array([[5.]])
    """
    reduce = checks.choice(reduce, "reduce", ("sum", "mean", "max"))
    return product(x, y, reduce) if topk is None else greatest_of_product(x, y, topk, reduce)
