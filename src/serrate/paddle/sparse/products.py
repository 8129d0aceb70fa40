"""Products, and what is made of them. Paddle's own run only on a GPU."""

from __future__ import annotations

import operator
from typing import Any

import paddle

from serrate import sparse
from serrate.base import checks
from serrate.base.view import Shape
from serrate.containers.sparse.base import Sparse
from serrate.dispatch.entry import public
from serrate.hosts.paddle.host import PADDLE
from serrate.paddle.sparse.tensors import (
    Tensor,
    array_of,
    is_sparse,
    on_entries,
    tensor_of,
    with_caches,
)
from serrate.sparse.operands import real_dtype


def _dense_shape(x: Any, argument: str) -> Shape:
    if not isinstance(x, paddle.Tensor):
        raise TypeError(f"{argument} must be a tensor of Paddle's, but is {checks.describe(x)}")
    return PADDLE.view(x, argument).shape


def _product(x: Tensor, y: Tensor) -> Any:
    if is_sparse(y):
        return sparse.matmul(array_of(x) if is_sparse(x) else x, array_of(y, "y"))
    # Only the gradient of `y` needs the transposed pattern, which is then worth keeping.
    is_trained = paddle.is_grad_enabled() and not getattr(y, "stop_gradient", True)
    return sparse.matmul(with_caches(x) if is_trained else array_of(x), y)


@public("matmul")
def matmul(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """`x @ y`: sparse if both are, and otherwise dense."""
    product = _product(x, y)
    return tensor_of(product, x) if isinstance(product, Sparse) else product


@public("mv")
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """A sparse matrix times a dense vector."""
    if len(shape := _dense_shape(vec, "vec")) != 1:
        raise ValueError(f"vec must be 1-D, but has shape {shape}")
    return _product(x, vec)


@public("masked_matmul")
def masked_matmul(x: Tensor, y: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """`x @ y` of dense matrices, at the entries of `mask`."""
    return on_entries(lambda a: sparse.masked_matmul(x, y, a), mask, "mask")


@public("addmm")
def addmm(
    input: Tensor,
    x: Tensor,
    y: Tensor,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """`beta * input + alpha * (x @ y)`. `input` is sparse only if the product is."""
    product = _product(x, y)
    start: Any = array_of(input, "input") if isinstance(product, Sparse) else input
    shape = start.shape if isinstance(product, Sparse) else _dense_shape(input, "input")
    if shape != tuple(product.shape):
        raise ValueError(
            f"input must have the shape of x @ y, {tuple(product.shape)}, but has {shape}"
        )
    if isinstance(product, Sparse):
        return tensor_of(start * beta + product * alpha, input)
    terms = (PADDLE.compute(operator.mul, *pair) for pair in ((start, beta), (product, alpha)))
    return PADDLE.compute(operator.add, *terms)


def _require_shape(found: Shape, shape: Shape, argument: str, axes: str) -> None:
    if found != shape:
        raise ValueError(f"{argument} must be [{axes}], which is {shape}, but has shape {found}")


def _within(mask: Sparse, allowed: Tensor) -> Any:
    """The entries of `mask` at which `allowed` is not 0."""
    flags = PADDLE.compute(operator.ne, allowed, 0)
    return sparse.prune(sparse.multiply(mask.with_values(paddle.ones([mask.nnz], "bool")), flags))


@public("attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    sparse_mask: Tensor,
    key_padding_mask: Tensor = None,
    attn_mask: Tensor = None,
    name: str | None = None,
) -> Tensor:
    """`softmax(query @ key.T / sqrt(d)) @ value`, over the entries of `sparse_mask`.

    A 0 in either of the dense masks hides a key. A query that sees none gives 0.
    """
    mask, shape = with_caches(sparse_mask, "sparse_mask"), _dense_shape(query, "query")
    if len(shape) != 4:
        raise ValueError(f"query must be [batch, heads, length, d], but has shape {shape}")
    batch, heads, length, d = shape
    for x, argument in ((key, "key"), (value, "value")):
        _require_shape(_dense_shape(x, argument), shape, argument, "batch, heads, length, d")
    axes, sizes = "batch * heads, length, length", (batch * heads, length, length)
    _require_shape(mask._pattern.sizes, sizes, "sparse_mask", axes)
    if key_padding_mask is not None:
        found = _dense_shape(key_padding_mask, "key_padding_mask")
        _require_shape(found, (batch, length), "key_padding_mask", "batch, length")
        mask = _within(mask, key_padding_mask[paddle.arange(batch * heads) // heads][:, None])
    if attn_mask is not None:
        _require_shape(
            _dense_shape(attn_mask, "attn_mask"), sizes[1:], "attn_mask", "length, length"
        )
        mask = _within(mask, attn_mask)
    q, k, v = (x.flatten(0, 1) for x in (query, key, value))
    shares = sparse.softmax(sparse.edge_dot(q, k, mask) * max(d, 1) ** -0.5)
    return sparse.matmul(shares, v).reshape(shape)


def _orthonormal(x: Tensor) -> Tensor:
    q, r = paddle.linalg.qr(x)
    return q + 0 * r.sum()  # Paddle crashes in the backward pass if `r` is unused


@public("pca_lowrank")
def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`U, S, V` of rank `q`, by a randomised SVD: `U * S @ V.T` is near `x` less its mean row."""
    a = array_of(x)
    if a.sparse_dim < 2 or a.values.ndim > 1:
        raise ValueError(
            f"x must have 2 or more axes, all sparse, but has {a.sparse_dim} of {a.shape}"
        )
    a = a if real_dtype(a).name == "float64" else sparse.cast(a, "float32")
    *batch, rows, columns = a.shape
    q = min(6, rows, columns) if q is None else checks.count(q, "q")
    if q > min(rows, columns):
        raise ValueError(
            f"q must be at most {min(rows, columns)}, as x has shape {a.shape}, but is {q}"
        )
    mean = sparse.mean(a, -2).unsqueeze(-2) if center else paddle.zeros([1, columns], a.dtype)

    def basis_of(right: Tensor) -> Tensor:  # centring `a` itself would make it dense
        return _orthonormal(a @ right - mean @ right)

    def projected(basis: Tensor) -> Tensor:
        return a.T @ basis - mean.mT * basis.sum(-2, keepdim=True)

    basis = basis_of(paddle.randn([*batch, columns, q], a.dtype))
    for _ in range(checks.count(niter, "niter")):
        basis = basis_of(_orthonormal(projected(basis)))
    v, s, rotation = paddle.linalg.svd(projected(basis), full_matrices=False)
    return basis @ rotation.mT, s, v
