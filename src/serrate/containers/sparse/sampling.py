"""A dense array's values at the entries of a pattern."""

from __future__ import annotations

import math

from serrate.base.view import Array, Shape, View
from serrate.containers.sparse.pattern import Pattern
from serrate.dispatch.running import run_on
from serrate.primitives.blocks import Take
from serrate.primitives.reductions import Broadcast, LookUp


def along(pattern: Pattern, dense: View, axes: Shape) -> Array:
    """The first axes of `dense` are these of the pattern, flattened into one."""
    host, ndim = pattern.host, len(pattern.sizes)
    if pattern.is_csr and axes == tuple(range(ndim - 1)):
        return run_on(host, Broadcast(pattern.nnz, dense.dtype), dense.owner, pattern.structure[0])
    if axes == (ndim - 1,):
        return run_on(host, LookUp(dense.dtype, pattern.by_column), dense.owner, pattern.columns)
    primitive = Take() if len(axes) == ndim else LookUp(dense.dtype)
    return run_on(host, primitive, dense.owner, pattern.places(axes))


def broadcast_at(pattern: Pattern, dense: View, ndim: int, names: tuple[str, str]) -> Array:
    """`dense` is aligned with the end of `ndim` axes, of which the pattern's are the first."""
    sparse_dim, shape = len(pattern.sizes), (1,) * (ndim - len(dense.shape)) + dense.shape
    if len(shape) > ndim or any(n not in (1, size) for n, size in zip(shape, pattern.sizes)):
        rule = f"broadcast to the {ndim} axes of {names[1]}, whose sparse ones are {pattern.sizes}"
        raise ValueError(f"{names[0]} must {rule}, but has shape {dense.shape}")
    axes = tuple(i for i in range(sparse_dim) if shape[i] != 1)
    cells = pattern.host.reshaped(dense.owner, (math.prod(shape[:sparse_dim]), *shape[sparse_dim:]))
    return along(pattern, pattern.host.view(cells, names[0]), axes)
