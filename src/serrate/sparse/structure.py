"""Operators that move entries, and change no value."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.dtypes import BOOL, FLOAT64, INT64
from serrate.base.memory import require_room
from serrate.base.tracing import is_symbol, needs_data
from serrate.base.view import Shape
from serrate.containers import values
from serrate.containers.casting import cast
from serrate.containers.masks import nonzero_positions
from serrate.containers.plans import Planner, TracedPlanner
from serrate.containers.sparse import entries
from serrate.containers.sparse.base import Sparse
from serrate.containers.sparse.formats import Coo
from serrate.containers.sparse.pattern import Pattern, from_vectors
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.hosts.numpy.host import NUMPY
from serrate.sparse import operands, pieces
from serrate.sparse.selection import filtered


@public("transpose")
def transpose(x: Any, axes: Any = None) -> Any:
    """`x` with its axes in the order `axes`; by default, with its sparse axes reversed.

    `axes` names all axes or the sparse ones, which must stay in front.

    >>> import serrate as sr
    >>> transpose(sr.Csr.from_dense([[0, 1], [2, 0]])).values
    array([2, 1])
    """
    a = operands.sparse(x, "x")
    ndim, sparse_dim = len(a._shape), a.sparse_dim
    given = range(sparse_dim)[::-1] if axes is None else checks.integers(axes, "axes")
    if len(given) not in (sparse_dim, ndim):
        rule = f"an item for each of the {ndim} axes of x, or for its {sparse_dim} sparse ones"
        raise ValueError(f"axes must have {rule}, but is {axes}")
    order = tuple(checks.axis(item, len(given), f"axes[{i}]") for i, item in enumerate(given))
    if len(set(order)) < len(order):
        raise ValueError(f"axes must not name an axis twice, but is {axes}")
    if max(order[:sparse_dim]) >= sparse_dim:
        raise ValueError(f"axes must keep the {sparse_dim} sparse axes in front, but is {axes}")
    if order[:sparse_dim] != tuple(range(sparse_dim)):
        a = a._around(*a._pattern.permuted(order[:sparse_dim], a._values))
    trailing = [0, *(axis - sparse_dim + 1 for axis in order[sparse_dim:])]
    return operands.in_kind_of(x, a._around(a._pattern, values.permuted(a._values, trailing)))


def _resolved(shape: Any, old: Shape) -> Shape:
    is_one = not isinstance(shape, arguments.SEQUENCES) and getattr(shape, "ndim", 0) == 0
    given, cells = checks.integers([shape] if is_one else shape, "shape"), math.prod(old)
    sizes = list(given)
    if sizes.count(-1) == 1 and (others := -math.prod(sizes)) > 0:
        sizes[sizes.index(-1)] = cells // others
    if math.prod(sizes) != cells or sizes.count(-1):
        rule = f"the {cells} cells of x, which has shape {old}"
        raise ValueError(f"shape must hold {rule}, with at most one -1, but is {tuple(given)}")
    return checks.counts(sizes, "shape")


@public("reshape")
def reshape(x: Any, shape: Any) -> Any:
    """The same cells in row-major order, in another shape, where one size may be -1.

    The last axes of `shape` must hold the values' trailing axes. With one sparse axis left, the
    result is a `Coo`.

    >>> import serrate as sr
    >>> reshape(sr.Csr.from_dense([[0, 1], [2, 0]]), (-1,)).indices
    array([[1, 2]])
    """
    a = operands.sparse(x, "x")
    sizes, trailing = _resolved(shape, a._shape), a._shape[a.sparse_dim :]
    splits = [len(sizes) - len(trailing), *range(len(sizes), 0, -1)]
    split = next((i for i in splits if i > 0 and math.prod(sizes[i:]) == math.prod(trailing)), 0)
    if not split or math.prod(sizes[:split]) != math.prod(a._pattern.sizes):
        rule = f"a sparse axis, and end with axes that hold the values' trailing axes {trailing}"
        raise ValueError(f"shape must have {rule}, but is {sizes}")
    positions = a._pattern.positions(tuple(range(a.sparse_dim)))
    pattern = a._pattern.of_sorted(entries.unravelled(positions, sizes[:split]), sizes[:split])
    return operands.in_kind_of(x, a._around(pattern, a._values.reshape(a.nnz, *sizes[split:])))


@public("prune")
def prune(x: Any) -> Any:
    """`x` without the entries that hold only zeros. NaN stays.

    >>> import serrate as sr
    >>> prune(sr.Coo([[0, 1]], [0, 5], (2,))).indices
    array([[1]])
    """
    a = operands.sparse(x, "x")
    a._pattern.require_data()
    host, pattern = a._host, a._pattern
    if pattern.is_csr and a._values.ndim == 1:
        if host.is_traced(flags := host.compute(operator.ne, a._values, 0)):
            raise needs_data("the number of entries")
        flags = host.to_numpy(flags).astype(bool, copy=False)
        return operands.in_kind_of(x, filtered(a, flags, pattern.sizes[-1]))
    kept = host.to_numpy(nonzero_positions(host, a._values))
    pattern = pattern.of_sorted([v[kept] for v in pattern.vectors()], pattern.sizes)
    return operands.in_kind_of(x, a._around(pattern, entries.taken(host, a._values, kept)))


@public("eye")
def eye(n: int, *, like: Any = None) -> Any:
    """The identity matrix, as a `Csr` of float64.

    `like` gives the host and the dtype, and if it is sparse also the kind of container.

    >>> eye(2).to_dense()
    array([[1., 0.],
           [0., 1.]])
    """
    n = checks.count(n, "n")
    model = operands.sparse(like, "like") if operands.is_sparse(like) else None
    host, dtype = NUMPY, FLOAT64
    if like is not None:
        host, view = arguments.array(like if model is None else model._values, "like")  # type: ignore[assignment]
        dtype = view.dtype
    require_room([((n,), INT64)] * 4)
    index_type = INT64 if model is None else model._pattern.index_type((n,), n)
    at = TracedPlanner(host) if like is not None and is_symbol(n) else Planner(host)
    if at.traced or isinstance(model, Coo):
        diagonal = [at.arange(n)] * 2
        pattern = from_vectors(host, diagonal, (n, n), index_type, not isinstance(model, Coo))
    else:
        offsets = host.adopt(np.arange(n + 1, dtype=index_type.name))
        pattern = Pattern(host, (offsets, host.sliced(offsets, slice(n))), (n, n))
    flags = at.sent_as(at.full(n, 1), BOOL) if at.traced else host.from_numpy(np.ones(n, bool))
    ones = cast(host, host.view(flags, "like"), dtype, "like")
    result = Sparse._around(pattern, ones)
    return result if model is None else operands.in_kind_of(like, result)


@public("block_diag")
def block_diag(xs: Sequence[Any]) -> Any:
    """Matrices of one dtype along a diagonal, as for a batch of graphs.

    >>> block_diag([eye(1), eye(2)]).shape
    (3, 3)
    """
    if not isinstance(xs, list | tuple):
        raise TypeError(f"xs must be a list of sparse matrices, but is {checks.describe(xs)}")
    if not xs:
        raise ValueError("xs must hold at least one matrix, but is empty")
    blocks = pieces.alike(xs)
    if (ndim := blocks[0].sparse_dim) < 2:
        raise ValueError(f"xs must have at least 2 sparse axes each, but have {ndim}")
    return operands.in_kind_of(operands.first_sparse(xs), pieces.join(blocks, (ndim - 2, ndim - 1)))
