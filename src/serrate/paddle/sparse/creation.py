"""Paddle's own constructors, with their indices checked."""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle

from serrate.containers.sparse.formats import Coo
from serrate.dispatch.entry import public
from serrate.paddle.sparse.tensors import Tensor, array_of, holding
from serrate.peers.paddle_sparse import PADDLE_SPARSE


def _own(values: Any, stop_gradient: bool) -> Any:
    """Paddle would stop the gradient of the caller's tensor too."""
    return values.detach() if stop_gradient and isinstance(values, paddle.Tensor) else values


def _checked(x: Tensor) -> Tensor:
    with paddle.no_grad():
        return holding(x, array_of(x))


@public("sparse_coo_tensor")
def sparse_coo_tensor(
    indices: Any,
    values: Any,
    shape: Any = None,
    dtype: Any = None,
    place: Any = None,
    stop_gradient: bool = True,
) -> Tensor:
    """A COO tensor, with its entries in the order given."""
    values = _own(values, stop_gradient)
    if shape is not None and np.shape(indices)[1:] == (0,) and 0 in np.shape(values):
        values = paddle.to_tensor(values, dtype, place, stop_gradient)  # Paddle's own refuses this
        values = values.reshape([0, *shape[len(indices) :]]) if values.ndim == 1 else values
        return Coo(np.empty((len(indices), 0), np.int64), values, shape).to_native()
    x = paddle.sparse.sparse_coo_tensor(indices, values, shape, dtype, place, stop_gradient)
    return _checked(x)


@public("sparse_csr_tensor")
def sparse_csr_tensor(
    crows: Any,
    cols: Any,
    values: Any,
    shape: Any = None,
    dtype: Any = None,
    place: Any = None,
    stop_gradient: bool = True,
) -> Tensor:
    """A CSR tensor. In a batch, each matrix's `crows` start again at 0."""
    is_trained = isinstance(values, paddle.Tensor) and (values.persistable or not values.is_leaf)
    wants_gradient = is_trained and not (stop_gradient or values.stop_gradient)
    own = _own(values, stop_gradient)
    x = _checked(
        paddle.sparse.sparse_csr_tensor(crows, cols, own, shape, dtype, place, stop_gradient)
    )
    if wants_gradient and paddle.is_grad_enabled():  # Paddle's is a leaf, and gives `values` none
        x = PADDLE_SPARSE.pack(PADDLE_SPARSE.unpack(x)._replace(values=values.astype(x.dtype)))
        x.retain_grads()
    return x
