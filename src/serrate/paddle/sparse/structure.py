"""Functions that move or merge entries."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np
import paddle
from paddle.utils.decorator_utils import param_one_alias

from serrate import ragged, sparse
from serrate.base import checks
from serrate.containers.ragged import Ragged
from serrate.containers.sparse.base import Sparse
from serrate.containers.sparse.entries import changes
from serrate.dense.slicing import slice_of
from serrate.dispatch.entry import public
from serrate.paddle.sparse.tensors import Tensor, array_of, on_entries, tensor_of


@public("coalesce")
def coalesce(x: Tensor, name: str | None = None) -> Tensor:
    """With its entries sorted, and duplicates added."""
    return tensor_of(array_of(x), x)


@public("transpose")
def transpose(x: Tensor, perm: Any, name: str | None = None) -> Tensor:
    """With its axes in the order `perm`. The sparse ones must stay in front."""
    return tensor_of(sparse.transpose(array_of(x), perm), x)


@param_one_alias(["x", "input"])
@public("reshape")
def reshape(x: Tensor, shape: Any, name: str | None = None) -> Tensor:
    """The same cells in another shape. One size may be -1, and 0 keeps the size of that axis."""
    a, sizes = array_of(x), checks.integers(shape, "shape")
    kept = [size or old for size, old in zip(sizes, a.shape)]
    return tensor_of(sparse.reshape(a, kept + sizes[len(kept) :]), x)


@public("slice")
def slice(x: Tensor, axes: Any, starts: Any, ends: Any, name: str | None = None) -> Tensor:
    """`x[start:end]` along each of `axes`."""
    a = array_of(x)
    ranges = slice_of(a.shape, starts, ends, axes, None).ranges
    return tensor_of(a[tuple(builtins.slice(r.start, r.stop) for r in ranges)], x)


def _summed(x: Sparse, axes: set[int], stay: list[int]) -> Sparse:
    """Over the sparse ones of `axes`. Those that also `stay` get size 1."""
    others = [i for i in range(x.sparse_dim) if i not in axes]
    grouped = sparse.transpose(x, [*others, *sorted(axes & set(range(x.sparse_dim)))])
    vectors = grouped._pattern.vectors()[: len(others)] if others else []
    firsts = np.flatnonzero(changes(vectors, x.nnz)) if others else np.zeros(1, np.int64)
    sums = ragged.sum(Ragged(grouped.values, np.append(firsts, x.nnz)))
    indices = [firsts * 0 if i in axes else vectors[others.index(i)][firsts] for i in stay]
    sizes = tuple(1 if i in axes else x.shape[i] for i in stay)
    return x._around(x._pattern.of_sorted(indices, sizes), sums)


@public("sum")
def sum(
    x: Tensor,
    axis: Any = None,
    dtype: Any = None,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The sparse sum over an axis, several or all. A COO keeps one sparse axis, and a CSR two."""
    a = array_of(x) if dtype is None else sparse.cast(array_of(x), dtype)
    ndim, sparse_dim = len(a.shape), a.sparse_dim
    given = [] if axis is None else axis if isinstance(axis, list | tuple) else [axis]
    axes = {checks.axis(item, ndim) for item in given or range(ndim)}
    if len(axes) < len(given):
        raise ValueError(f"axis must not name an axis twice, but is {axis}")
    gone = [] if keepdim else sorted(i for i in axes if i < sparse_dim)
    gone = gone[: sparse_dim - 1 - x.is_sparse_csr()]
    y = _summed(a, axes, [i for i in range(sparse_dim) if i not in gone])
    if trailing := [i - sparse_dim + 1 for i in axes if i >= sparse_dim]:
        y = y.with_values(paddle.sum(y.values, trailing, keepdim=keepdim))
    return tensor_of(y if dtype is None else sparse.cast(y, dtype), x)


def _softmax(x: Sparse, axis: int) -> Sparse:
    if axis >= x.sparse_dim:
        return x.with_values(paddle.nn.functional.softmax(x.values, axis - x.sparse_dim + 1))
    swap = list(range(x.sparse_dim))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    return x.with_values(sparse.transpose(sparse.softmax(sparse.transpose(x, swap)), swap).values)


@public("softmax")
def softmax(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The softmax over the stored entries along `axis`."""
    return on_entries(lambda a: _softmax(a, checks.axis(axis, len(a.shape))), x)
