"""Arithmetic on two tensors, with the entries that Paddle's results have."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
import paddle

from serrate import sparse
from serrate.base.dtypes import INT64
from serrate.containers.sparse.base import Sparse
from serrate.dispatch.entry import public
from serrate.hosts.paddle.host import PADDLE
from serrate.paddle.sparse.tensors import Tensor, array_of, is_sparse, on_entries, tensor_of


def _operand(y: Any) -> Any:
    return array_of(y, "y") if is_sparse(y) else y


def _plus(x: Sparse, y: Any) -> Any:
    if isinstance(y, paddle.Tensor) and x.values.ndim > 1 and tuple(y.shape) == x.shape[-1:]:
        return x.with_values(PADDLE.compute(operator.add, x.values, y))
    return sparse.add(x, y)


@public("add")
def add(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`x + y`. A dense vector `y` is a bias for the last dense axis, at the stored entries."""
    return on_entries(lambda a: _plus(a, _operand(y)), x)


@public("subtract")
def subtract(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`x - y`, at the entries that either stores."""
    return on_entries(lambda a: sparse.subtract(a, _operand(y)), x)


def _times(x: Sparse, y: Any) -> Any:
    product = sparse.multiply(x, y)
    if isinstance(y, Sparse) and product._pattern is not x._pattern:
        for z in (x, y):
            zeros = paddle.zeros([z.nnz, *product.values.shape[1:]], product.dtype)
            product = sparse.add(product, z.with_values(zeros))
    return product


@public("multiply")
def multiply(x: Tensor, y: Any, name: str | None = None) -> Tensor:
    """`x * y`, at the entries that either stores. `y` may be a number."""
    return on_entries(lambda a: _times(a, _operand(y)), x)


@public("divide")
def divide(x: Tensor, y: Any, name: str | None = None) -> Tensor:
    """`x / y`. If `y` is sparse, every cell is stored, and one that neither stores is NaN."""
    if not is_sparse(y):
        return on_entries(lambda a: sparse.divide(a, y), x)
    a, b = array_of(x), array_of(y, "y")
    if a.shape != b.shape:
        raise ValueError(f"x and y must have the same shape, but have {a.shape} and {b.shape}")
    sizes, cell = a._pattern.sizes, a.shape[a.sparse_dim :]
    PADDLE.require_room([((2 * len(sizes) + 3 * math.prod(cell), *sizes), INT64)])
    quotients = PADDLE.compute(operator.truediv, a.to_dense(), b.to_dense())
    pattern = a._pattern.of_sorted([axis.ravel() for axis in np.indices(sizes)], sizes)
    return tensor_of(a._around(pattern, PADDLE.reshaped(quotients, (pattern.nnz, *cell))), x)


@public("mask_as")
def mask_as(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The dense `x` at the entries of `mask`."""
    return on_entries(lambda a: sparse.mask_as(x, a), mask, "mask")


@public("is_same_shape")
def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether two tensors, dense or sparse, have one shape."""
    return bool(x.is_same_shape(y))
