"""The steps of message passing, on checked arrays that hold the edges in their sorted order.

`torch.compile` takes each as one node, so that the layers in `serrate.pyg` can be traced.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from serrate.base import dtypes
from serrate.base.dtypes import FLOAT32, FLOAT64, INT64, DType, accumulator, real_part
from serrate.base.view import Array
from serrate.containers.casting import as_dtype, cast
from serrate.containers.ragged import Ragged
from serrate.containers.sparse.pattern import Pattern
from serrate.containers.values import common_dtype
from serrate.dispatch.entry import public
from serrate.dispatch.running import run, run_on, runner
from serrate.expressions.expr import Expr, constant
from serrate.graph.edges import Edges
from serrate.primitives.blocks import Put, Take
from serrate.primitives.elementwise import converted, mapped
from serrate.primitives.leaky import LeakyDots
from serrate.primitives.reductions import LookUp, Sum, at_elements
from serrate.primitives.rowwise import Softmax
from serrate.ragged import within
from serrate.ragged.embedding import looked_up
from serrate.ragged.rows import Rows
from serrate.sparse.masked_products import row_dots
from serrate.sparse.products import means, weighted_rows

_step = public("graph", labels=False)


@_step
def in_order(edges: Edges, per_edge: Array) -> Array:
    """From the caller's order."""
    return run_on(edges._resolved()._host, Take(), per_edge, edges._order)


@_step
def as_given(edges: Edges, per_edge: Array) -> Array:
    """To the caller's order."""
    return run_on(edges._resolved()._host, Put(edges._count), per_edge, edges._order)


@_step
def at_senders(edges: Edges, x: Array) -> Array:
    host = edges._resolved()._host
    return run_on(host, LookUp(host.view(x, "x").dtype, edges._by_sender), x, edges._senders)


@_step
def at_receivers(edges: Edges, x: Array) -> Array:
    return at_elements(runner(edges._resolved()._host), x, edges._offsets, edges._senders)


@functools.cache
def _one(dtype: DType) -> Callable[[Expr], Expr]:
    return lambda sender: constant(1, dtype)


@_step
def aggregate(edges: Edges, x: Array, weights: Array, reduce: str) -> Array:
    host = edges._resolved()._host
    cells = host.view(x, "x")
    if weights is None and not cells.dtype.has_gradient:
        rows = Rows(Ragged(edges._senders, edges._offsets), "edges")
        return looked_up(rows, cells, rows.values, reduce, None, 0)
    if weights is None and reduce in ("sum", "mean") and cells.dtype in (FLOAT32, FLOAT64):
        summed = Sum(cells.dtype, cells.dtype, False, True, edges._by_sender)
        sums = run_on(host, summed, x, edges._offsets, edges._senders)
        return sums if reduce == "sum" else means(host, sums, edges._offsets, cells.dtype)
    if weights is None:
        weights = mapped(runner(host), _one(real_part(cells.dtype)), edges._senders)
    scales = host.view(weights, "weights")
    if reduce == "min":
        return _least(edges, x, weights, common_dtype(host, cells.dtype, scales.dtype))
    pattern = Pattern(host, (edges._offsets, edges._senders), edges._sizes[::-1])
    return weighted_rows(pattern, scales, cells, edges._senders, edges._by_sender, reduce)


def _least(edges: Edges, x: Array, weights: Array, dtype: DType) -> Array:
    """The greatest term with the weights negated, in a type that has a sign."""
    host, signed = edges._host, dtype if dtype.has_gradient else edges._host.held(INT64)
    x, weights = (
        as_dtype(host, host.view(array, name), signed, name).owner
        for array, name in ((x, "x"), (weights, "weights"))
    )
    greatest = aggregate(edges, x, host.compute(operator.neg, weights), "max")
    least = host.compute(operator.sub, 0, greatest)  # a node with no edge gets 0, and not -0
    return least if signed is dtype else cast(host, host.view(least, "x"), dtype, "the result")


@_step
def softmax(edges: Edges, scores: Array) -> Array:
    host = edges._resolved()._host
    if (dtype := host.view(scores, "scores").dtype) in (FLOAT32, FLOAT64):
        return run_on(host, Softmax(dtype), scores, edges._offsets)
    return within.softmax(Ragged(scores, edges._offsets)).values


@_step
def dot(edges: Edges, a: Array, b: Array) -> Array:
    host = edges._resolved()._host
    structure = [host.view(array, "edges") for array in (edges._offsets, edges._senders)]
    left, right = host.view(a, "a"), host.view(b, "b")
    return row_dots(host, left, right, structure, edges._by_sender, left.shape[1:-1])


@_step
def leaky_dot(edges: Edges, a: Array, b: Array, weights: Array, slope: float) -> Array:
    """GATv2's scores: `weights · leaky_relu(a[receiver] + b[sender])`, all `[..., heads, d]`."""
    host = edges._resolved()._host
    views = [host.view(array, "x") for array in (b, a, weights)]
    dtype = functools.reduce(functools.partial(common_dtype, host), (x.dtype for x in views))
    wide = accumulator(dtype)
    scores = run(
        host,
        LeakyDots(wide, float(dtypes.as_number(slope, "slope").real), edges._by_sender),
        *(as_dtype(host, view, wide, "x") for view in views),
        *(host.view(array, "edges") for array in (edges._offsets, edges._senders)),
    )
    return converted(runner(host), scores, wide, dtype)
