"""The diagonals of matrices, which are the last two sparse axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.dtypes import INT64
from serrate.base.memory import require_room
from serrate.base.view import Array
from serrate.containers.sparse import entries
from serrate.containers.sparse.base import Sparse
from serrate.dispatch.entry import public
from serrate.dispatch.running import run_on
from serrate.primitives.blocks import Put
from serrate.sparse import operands
from serrate.sparse.indexing import cells_at
from serrate.sparse.selection import of_spans


def _matrices(x: Any, k: Any, argument: str) -> tuple[Sparse, int]:
    """`x`, and the diagonal `k`, or the nearest that lies just outside it."""
    a = operands.sparse(x, "x")
    if a.sparse_dim < 2:
        raise ValueError(f"x must have at least 2 sparse axes, but has {a.sparse_dim}")
    rows, columns = a._pattern.sizes[-2:]
    return a, max(-rows, min(checks.integer(k, argument), columns))


@public("diagonal")
def diagonal(x: Any, offset: int = 0) -> Array:
    """The cells `(i, i + offset)` of each matrix, as a dense array.

    >>> import serrate as sr
    >>> diagonal(sr.Csr.from_dense([[1, 2], [3, 0]]))
    array([1, 0])
    """
    a, offset = _matrices(x, offset, "offset")
    host, pattern, (*batch, rows, columns) = a._host, a._pattern, a._pattern.sizes
    top, left = max(-offset, 0), max(offset, 0)
    shape = (*batch, min(rows - top, columns - left))
    if not pattern.is_traced:
        require_room([(shape, INT64)])
        *leading, places = np.indices(shape, sparse=True)
        return cells_at(a, [*leading, places + top, places + left])
    *leading, i, j = pattern.vectors()
    places = pattern.at.where(
        j - i == offset, entries.flat_positions([*leading, i - top], shape), -1
    )
    cells = run_on(host, Put(math.prod(shape)), a._values, places)
    return host.reshaped(cells, (*shape, *cells.shape[1:]))


def _triangle(x: Any, k: Any, is_upper: bool) -> Any:
    a, k = _matrices(x, k, "k")
    pattern, first = a._pattern, k + (not is_upper)  # the first diagonal of the upper part
    pattern.require_data()
    if pattern.is_csr:
        offsets, columns = map(pattern.read, pattern.structure)
        starts, stops = offsets[:-1].astype(np.int64), offsets[1:].astype(np.int64)
        cuts, (*batch, rows, width) = starts.copy(), pattern.sizes
        sought = np.tile(np.minimum(np.arange(rows), width - first) + first, math.prod(batch))
        a._host.patterns.narrow(columns, sought, cuts, stops.copy())
        spans = (cuts, stops) if is_upper else (starts, cuts)
        return operands.in_kind_of(x, of_spans(a, spans, pattern.sizes))
    vectors = pattern.vectors()
    kept = np.flatnonzero((vectors[-1] - vectors[-2] >= first) == is_upper)
    pattern = pattern.of_sorted([vector[kept] for vector in vectors], pattern.sizes)
    return operands.in_kind_of(x, a._around(pattern, entries.taken(a._host, a._values, kept)))


@public("triu")
def triu(x: Any, k: int = 0) -> Any:
    """The entries on and above the diagonal `k` of each matrix.

    >>> import serrate as sr
    >>> triu(sr.Csr.from_dense([[1, 2], [3, 4]]), 1).values
    array([2])
    """
    return _triangle(x, k, is_upper=True)


@public("tril")
def tril(x: Any, k: int = 0) -> Any:
    """The entries on and below the diagonal `k` of each matrix."""
    return _triangle(x, k, is_upper=False)
