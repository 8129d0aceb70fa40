"""SciPy's and torch's own sparse containers, taken apart and put together again."""

from __future__ import annotations

from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.errors import named
from serrate.containers.sparse import Coo, Csr
from serrate.dispatch.lookup import sparse_peer_of
from serrate.hosts.host import SparsePeer, Stored


def peer_of(obj: Any, argument: str) -> SparsePeer:
    peer = sparse_peer_of(obj)
    if peer is None:
        rule = "sparse (a Coo, a Csr, a SciPy sparse array or a torch sparse tensor)"
        remedy = f"convert a dense array with sr.Coo.from_dense({argument})"
        raise ValueError(f"{argument} must be {rule}, but is {checks.describe(obj)}; {remedy}")
    return peer


def canonical(peer: SparsePeer, obj: Any, own_indices: bool) -> Stored:
    """The arrays of `obj`, checked, sorted and with a gradient. The peer's flags may be stale."""
    given = peer.unpack(obj)
    kind = Coo if len(given.structure) == 1 else Csr
    x = kind._checked(given, own_indices and not given.fresh_indices)
    stored = given._replace(structure=x._structure, values=x._values)
    return stored._replace(values=peer.tracked(obj, stored))


def _cell_by_cell(x: Coo, stored: Stored) -> Coo:
    """The array that `x` stands for, if it is transposed or made of blocks."""
    vectors, values = x._vectors(), x.values
    (*batch, rows, columns), dense = x.shape[: x.sparse_dim], x.shape[x.sparse_dim :]
    if stored.by_columns:
        vectors[-2:], rows, columns = (vectors[-1], vectors[-2]), columns, rows
    if stored.blocked:
        height, width, *rest = dense
        vectors = [vector.astype(np.int64)[:, None, None] for vector in vectors]
        vectors[-2] = vectors[-2] * height + np.arange(height)[:, None]
        vectors[-1] = vectors[-1] * width + np.arange(width)
        vectors = [vector.ravel() for vector in np.broadcast_arrays(*vectors)]
        rows, columns, dense = rows * height, columns * width, tuple(rest)
        values = values.reshape(len(vectors[0]), *dense)
    return Coo(np.stack(vectors), values, (*batch, rows, columns, *dense))


@named("assparse")
def assparse(obj: Any) -> Coo | Csr:
    """A `Csr` from a peer's compressed formats (CSR, CSC, BSR, BSC), else a `Coo`.

    The values are shared if they are already in canonical order. Index arrays are never shared
    with SciPy, which edits them in place. Do not go on to change the pattern of `obj` in place,
    as `eliminate_zeros` does: that moves the shared values.
    """
    if isinstance(obj, Coo | Csr):
        return obj
    peer = peer_of(obj, "obj")
    stored = canonical(peer, obj, peer.edits_indices)
    if len(stored.structure) == 1:
        return Coo._of(peer.host, *stored[:3])
    x = Csr._of(peer.host, *stored[:3])
    return _cell_by_cell(x.to_coo(), stored).to_csr() if stored.by_columns or stored.blocked else x
