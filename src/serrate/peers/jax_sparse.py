"""JAX's `BCOO` and `BCSR`. They may be padded, with entries whose indices are out of range."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.sparse import BCOO, BCSR

from serrate.base.view import Shape
from serrate.peers.peer import SparsePeer, Stored


def _is_traced(array: Any) -> bool:
    return isinstance(array, jax.core.Tracer)


class JaxSparse(SparsePeer):
    edits_indices = False
    shares_indices = True

    def unpack(self, obj: Any) -> Stored:
        if isinstance(obj, BCSR):
            if obj.n_batch or _is_traced(obj.indptr):
                return self.unpack(obj.to_bcoo())
            used = slice(int(np.asarray(obj.indptr)[-1]))
            with jax.ensure_compile_time_eval():
                return Stored((obj.indptr, obj.indices[used]), obj.data[used], obj.shape)
        xp: Any = jnp if _is_traced(obj.indices) else np
        sizes, cell = obj.shape[: obj.n_batch + obj.n_sparse], obj.shape[obj.ndim - obj.n_dense :]
        # A batch axis of size 1 in the arrays stands for all the matrices along it.
        entries = (*sizes[: obj.n_batch], obj.nse)
        own = xp.broadcast_to(xp.asarray(obj.indices), (*entries, obj.n_sparse))
        batch = xp.indices(entries, own.dtype)[:-1]
        indices = xp.concatenate([batch, xp.moveaxis(own, -1, 0)])
        indices = indices.reshape(len(sizes), int(np.prod(entries)))
        values = jnp.broadcast_to(obj.data, (*entries, *cell)).reshape(indices.shape[1], *cell)
        if xp is np and not (real := (indices < np.array(sizes)[:, None]).all(0)).all():
            indices, values = indices[:, real], values[np.flatnonzero(real)]
        return Stored((indices,), values, obj.shape, fresh_indices=True)

    def layout(self, like: Any) -> tuple[bool, bool, Shape]:
        return isinstance(like, BCSR), False, ()

    def pack(self, stored: Stored, like: Any = None) -> Any:
        options = {"shape": stored.shape, "indices_sorted": True, "unique_indices": True}
        if len(stored.structure) == 1:
            return BCOO((stored.values, stored.structure[0].T), **options)
        if len(stored.shape) - stored.values.ndim != 1:
            rule = "needs as many entries in each matrix of a batch"
            raise ValueError(f"JAX's BCSR {rule}, as in {stored.shape}; call to_coo() first")
        return BCSR((stored.values, *stored.structure[::-1]), **options)


JAX_SPARSE = JaxSparse()
