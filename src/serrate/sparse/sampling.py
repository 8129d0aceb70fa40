"""Dense values at a sparse array's entries."""

from __future__ import annotations

from typing import Any

from serrate.base import checks
from serrate.containers.sparse import operands, sampling
from serrate.dispatch import arguments
from serrate.dispatch.entry import public


@public("mask_as")
def mask_as(dense: Any, mask: Any) -> Any:
    """`dense` at the entries that `mask` stores. It starts with the sparse axes of `mask`.

    >>> import serrate as sr
    >>> mask_as([[1, 2], [3, 4]], sr.sparse.eye(2)).values
    array([1, 4])
    """
    x = operands.sparse(mask, "mask")
    view, sizes = arguments.beside(x._host, dense, "dense", "mask"), x._pattern.sizes
    if view.shape[: len(sizes)] != sizes:
        rule = f"start with the sparse axes of mask, {sizes}"
        raise ValueError(f"the shape of dense must {rule}, but is {view.shape}")
    values = sampling.broadcast_at(x._pattern, view, len(view.shape), ("dense", "mask"))
    return operands.in_kind_of(mask, x._around(x._pattern, values))


@public("broadcast")
def broadcast(dense: Any, like: Any, *, axis: int) -> Any:
    """The pattern of `like`, with `dense[i]` at each entry whose index along `axis` is `i`.

    >>> import serrate as sr
    >>> broadcast([10, 20], sr.Csr.from_dense([[1, 1], [0, 1]]), axis=0).values
    array([10, 10, 20])
    """
    x = operands.sparse(like, "like")
    view, sizes = arguments.beside(x._host, dense, "dense", "like"), x._pattern.sizes
    axis = checks.axis(axis, len(sizes))
    if view.shape[:1] != (sizes[axis],):
        rule = f"{sizes[axis]} items, one for each index along axis {axis} of like"
        raise ValueError(f"dense must have {rule}, but has shape {view.shape}")
    values = sampling.along(x._pattern, view, (axis,))
    return operands.in_kind_of(like, x._around(x._pattern, values))
