"""The sparse containers of SciPy, torch, JAX and Paddle, taken apart and put together again."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.view import Shape
from serrate.containers.sparse import entries
from serrate.containers.sparse.base import Sparse
from serrate.containers.sparse.formats import Coo, Csr
from serrate.containers.sparse.pattern import Pattern
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import host_of, meet_jax, sparse_peer_of
from serrate.dispatch.running import run_on
from serrate.hosts.numpy.host import NUMPY
from serrate.peers.peer import SparsePeer, Stored
from serrate.primitives.blocks import Put

TALL = 16


def peer_of(obj: Any, argument: str) -> SparsePeer:
    peer = sparse_peer_of(obj)
    if peer is None:
        rule = "sparse (a Coo, a Csr, or a sparse array of SciPy, torch, JAX or Paddle)"
        remedy = f"convert a dense array with sr.Coo.from_dense({argument})"
        raise ValueError(f"{argument} must be {rule}, but is {checks.describe(obj)}; {remedy}")
    return peer


def canonical(peer: SparsePeer, obj: Any, own_indices: bool) -> Stored:
    """The arrays of `obj`, checked, sorted and with a gradient. The peer's flags may be stale."""
    given = peer.unpack(obj)
    kind = Coo if len(given.structure) == 1 else Csr
    x = kind._checked(given, own_indices and not given.fresh_indices)
    stored = given._replace(structure=x._pattern.structure, values=x._values)
    return stored._replace(values=peer.tracked(obj, stored))


def _cell_by_cell(x: Coo, stored: Stored) -> Coo:
    """The array that `x` stands for, if it is transposed or made of blocks."""
    vectors, values = x._pattern.vectors(), x.values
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


def unpacked(obj: Any, argument: str, borrow: bool) -> Any:
    """With `borrow`, indices are shared even with a peer that may edit them later."""
    peer = peer_of(obj, argument)
    stored = canonical(peer, obj, peer.edits_indices and not borrow)
    sizes = stored.shape[: len(stored.shape) - stored.values.ndim + 1]
    host = host_of(stored.values) or NUMPY
    x: Any = Sparse._around(Pattern(host, stored.structure, sizes), stored.values)
    if stored.blocked:
        return _cell_by_cell(x.to_coo(), stored).to_csr()
    if not stored.by_columns:
        return x
    # By rows, a tall matrix would need far more offsets than it has.
    is_tall = borrow and sizes[-1] > TALL * (x.nnz + len(stored.structure[0]))
    return (x.to_coo() if is_tall else x)._transposed()


def _in_blocks(x: Sparse, block: Shape) -> Sparse:
    """The inverse of `_cell_by_cell`: the first two trailing axes are a block's."""
    (*leading, rows, columns), (*batch, m, n) = x._pattern.vectors(), x._pattern.sizes
    (height, width), sizes = block, (*batch, m // block[0], n // block[1])
    sorting = entries.sort_entries([*leading, rows // height, columns // width], sizes)
    places = (sorting.inverse() * height + rows % height) * width + columns % width
    count, host = len(sorting.firsts), x._host
    values = run_on(host, Put(count * height * width), x._values, host.from_numpy(places))
    blocks = values.reshape(count, height, width, *values.shape[1:])
    return x._around(x._pattern.of_sorted(sorting.vectors, sizes), blocks)


def _are_even(x: Sparse) -> bool:
    batch = x._pattern.sizes[:-2]
    counts = np.unique(x._pattern.positions(tuple(range(len(batch)))), return_counts=True)[1]
    return bool((counts * math.prod(batch) == x.nnz).all())


def packed(x: Any, like: Any) -> Any:
    """`x` in the kind of container that `like` is, as far as that can hold its shape."""
    x._pattern.require_data()
    peer = peer_of(like, "x")
    compressed, by_columns, block = peer.layout(like)
    axes = x._pattern.sizes, x._shape[x.sparse_dim :]
    if not (compressed and x.sparse_dim > 1 and peer.holds_compressed(*axes, lambda: _are_even(x))):
        return peer.pack_as(x.to_coo()._for_peer(), like)
    if block:  # only full blocks, since stored zeros would change a softmax
        fits = not any(size % n for size, n in zip(x._pattern.sizes[-2:], block))
        blocks = _in_blocks(x, block if fits else (1, 1))
        is_full = blocks.nnz * block[0] * block[1] == x.nnz
        x = blocks if is_full or not fits else _in_blocks(x, (1, 1))
    stored = (x._transposed() if by_columns else x).to_csr()._for_peer()
    return peer.pack_as(stored._replace(by_columns=by_columns, blocked=bool(block)), like)


@public("assparse")
def assparse(obj: Any) -> Coo | Csr:
    """A `Csr` from a peer's compressed formats (CSR, CSC, BSR, BSC), else a `Coo`.

    The values are shared if they are already in canonical order. Index arrays are never shared
    with SciPy, which edits them in place. Do not go on to change the pattern of `obj` in place,
    as `eliminate_zeros` does: that moves the shared values.
    """
    meet_jax()
    x: Coo | Csr = obj if isinstance(obj, Coo | Csr) else unpacked(obj, "obj", borrow=False)
    return x
