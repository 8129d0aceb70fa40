"""Paddle's sparse tensors to our containers and back, with what their patterns have cached.

A pattern keeps its neighbour maps and its transpose, but a tensor of Paddle's has no pattern. So
tensors hold one as an attribute, and it lives as long as any of them does. It has indices of its
own and serves only a tensor whose indices equal them, so no edit can make it stale.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

import paddle

from serrate.base import checks
from serrate.containers.sparse import native
from serrate.containers.sparse.base import Sparse
from serrate.containers.sparse.formats import Coo, Csr
from serrate.containers.sparse.pattern import Pattern
from serrate.hosts.paddle.host import PADDLE
from serrate.peers.paddle_sparse import PADDLE_SPARSE
from serrate.peers.peer import Stored

Tensor: TypeAlias = Any


class _Kept:
    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern


# The one that was used last, for each `_key`. It finds a tensor that Paddle's own operators made.
_KEPT: weakref.WeakValueDictionary[Any, _Kept] = weakref.WeakValueDictionary()


def _key(pattern: Pattern) -> Any:
    return pattern.sizes, pattern.nnz, pattern.is_csr, pattern.structure[-1].dtype


def is_sparse(obj: Any) -> bool:
    PADDLE.require_sparse()
    return isinstance(obj, paddle.Tensor) and not obj.is_dense()


def _unpacked(x: Tensor, argument: str) -> tuple[Stored, Sparse]:
    if not is_sparse(x):
        found = "dense" if isinstance(x, paddle.Tensor) else checks.describe(x)
        raise TypeError(f"{argument} must be a sparse tensor of Paddle's, but is {found}")
    given = PADDLE_SPARSE.unpack(x)
    return given, (Coo if len(given.structure) == 1 else Csr)._checked(given, own_indices=False)


def array_of(x: Tensor, argument: str = "x") -> Sparse:
    """Checked and sorted, with duplicates added and a gradient to `x`."""
    return _unpacked(x, argument)[1]


def with_caches(x: Tensor, argument: str = "x") -> Sparse:
    """`array_of`, on the pattern that earlier calls used for the same indices."""
    a = array_of(x, argument)
    key = _key(a._pattern)
    known = dict.fromkeys((getattr(x, "_serrate", None), _KEPT.get(key)))
    alike = (k for k in known if k and _key(k.pattern) == key)
    kept = next((k for k in alike if k.pattern.equals(a._pattern)), None)
    x._serrate = _KEPT[key] = kept = kept or _Kept(a._pattern.snapshot())
    return a._of(kept.pattern, a.values, a.shape)


def holding(tensor: Tensor, x: Sparse) -> Tensor:
    """`tensor`, made from `x`. It keeps alive the pattern that is likely to be its own."""
    tensor._serrate = _KEPT.get(_key(x._pattern))
    return tensor


def tensor_of(x: Sparse, like: Tensor, keep: bool = False) -> Tensor:
    """In the layout of `like`, if that can hold it. To `keep` it, its pattern must be ours."""
    tensor = holding(native.packed(x, like), x)  # with a copy of the indices
    if keep and not (tensor._serrate and tensor._serrate.pattern is x._pattern):
        tensor._serrate = _KEPT[_key(x._pattern)] = _Kept(x._pattern)
    return tensor


def on_entries(function: Callable[[Sparse], Sparse], x: Tensor, argument: str = "x") -> Tensor:
    """`function(x)`. If that keeps the entries, they keep their order too, as in Paddle."""
    given, a = _unpacked(x, argument)
    y = function(a)
    if y._pattern is not a._pattern or a.nnz != given.values.shape[0]:
        return tensor_of(y, x)
    values = y.values
    if a.values is not given.values:
        values = y[tuple(Pattern(PADDLE, given.structure, a._pattern.sizes).vectors())]
    return holding(PADDLE_SPARSE.pack(given._replace(values=values, shape=y.shape)), y)
