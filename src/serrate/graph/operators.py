"""`aggregate`, `softmax` and `dot`. Whatever they take or give for each edge is in the caller's
order."""

from __future__ import annotations

from typing import Any

from serrate.base import checks
from serrate.base.dtypes import FLOAT64, real_part
from serrate.base.view import Array, View
from serrate.containers.casting import as_dtype
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import host_of
from serrate.graph import by_receiver
from serrate.graph.edges import Edges, host_among, resolved
from serrate.hosts.numpy.host import NUMPY


def _beside(edges: Any, *arrays: Any) -> Edges:
    """On the arrays' host, if they are NumPy's."""
    given = resolved(edges)
    return given._on(host_among(*arrays)) if given._host is NUMPY else given


def _rows(edges: Edges, obj: Any, argument: str, count: int, each: str) -> View:
    view = arguments.beside(edges._host, obj, argument, "edges")
    if not view.shape or view.shape[0] != count:
        rule = f"{count} items, one for each {each}"
        raise ValueError(f"{argument} must have {rule}, but has shape {view.shape}")
    return view


def _require_real(view: View, argument: str, purpose: str) -> None:
    if view.dtype.kind == "complex":
        raise TypeError(f"{argument} must hold real numbers for {purpose}, but holds {view.dtype}")


def _weights(edges: Edges, weights: Any, x: View) -> View:
    view = _rows(edges, weights, "weights", edges._count, "edge")
    if view.shape[1:] != x.shape[1 : len(view.shape)]:
        rule = f"[edges], or [edges, heads] for x of [nodes, heads, d]; x has shape {x.shape}"
        raise ValueError(f"weights must be {rule}, but weights has {view.shape}")
    # Python's floats have no dtype to promote those of x to.
    if (
        view.dtype is FLOAT64
        and x.dtype.has_gradient
        and not host_of(arguments.first_leaf(weights))
    ):
        return as_dtype(edges._host, view, real_part(x.dtype), "weights")
    return view


@public("aggregate")
def aggregate(edges: Edges, x: Array, *, weights: Array = None, reduce: str = "sum") -> Array:
    """For each receiver, the "sum", "mean", "max" or "min" of its senders' `x`, or 0.

    Each term is first multiplied by its edge's weight. `weights` is `[edges]`, or `[edges, heads]`
    for `x` of `[nodes, heads, d]`. A mean divides by the number of edges.

    >>> edges = Edges([1, 1, 2], [0, 0, 0], 3)
    >>> aggregate(edges, [0, 3, 5]), aggregate(edges, [0, 3, 5], reduce="max")
    (array([11,  0,  0]), array([5, 0, 0]))
    """
    checks.choice(reduce, "reduce", ("sum", "mean", "max", "min"))
    edges = _beside(edges, x, weights)
    views = {"x": (cells := _rows(edges, x, "x", edges._sizes[0], "node that may send"))}
    if weights is not None:
        views["weights"] = _weights(edges, weights, cells)
    if reduce in ("max", "min"):
        for argument, view in views.items():
            _require_real(view, argument, f"reduce={reduce!r}")
    if weights is not None:
        weights = by_receiver.in_order(edges, views["weights"].owner)
    return by_receiver.aggregate(edges, cells.owner, weights, reduce)


@public("softmax")
def softmax(edges: Edges, scores: Array) -> Array:
    """The softmax over each receiver's edges. `scores` is `[edges]`, or has heads after that.

    >>> softmax(Edges([0, 1, 2], [2, 0, 2], 3), [7.0, 1.0, 7.0])
    array([0.5, 1. , 0.5])
    """
    edges = _beside(edges, scores)
    view = _rows(edges, scores, "scores", edges._count, "edge")
    _require_real(view, "scores", "a softmax")
    shares = by_receiver.softmax(edges, by_receiver.in_order(edges, view.owner))
    return by_receiver.as_given(edges, shares)


@public("dot")
def dot(edges: Edges, a: Array, b: Array) -> Array:
    """`a[receiver] · b[sender]` over the last axis: `[nodes, heads, d]` gives `[edges, heads]`.

    >>> dot(Edges([1, 0], [0, 0], (2, 1)), [[1, 2]], [[1, 1], [0, 5]])
    array([10,  3])
    """
    edges = _beside(edges, a, b)
    left = _rows(edges, a, "a", edges._sizes[1], "node that may receive")
    right = _rows(edges, b, "b", edges._sizes[0], "node that may send")
    if len(left.shape) < 2 or left.shape[1:] != right.shape[1:]:
        rule = "be [nodes, ..., d] with the same axes after the first"
        raise ValueError(f"a and b must {rule}, but have shapes {left.shape} and {right.shape}")
    return by_receiver.as_given(edges, by_receiver.dot(edges, left.owner, right.owner))
