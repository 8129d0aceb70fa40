"""The arguments of the sparse operators, and their results in the caller's kind of container."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from serrate.base.dtypes import FLOAT64, DType, real_part
from serrate.base.view import Array, View
from serrate.containers.casting import as_dtype
from serrate.containers.sparse import native
from serrate.containers.sparse.base import Sparse
from serrate.containers.values import common_dtype
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of, sparse_peer_of
from serrate.dispatch.running import run_on
from serrate.hosts.host import Host
from serrate.primitives.blocks import Concat


def is_sparse(obj: Any) -> bool:
    return isinstance(obj, Sparse) or sparse_peer_of(obj) is not None


def sparse(obj: Any, argument: str) -> Sparse:
    """A container for use within one call: it may share a peer's indices."""
    if isinstance(obj, Sparse):
        return obj if obj._host else obj._resolved()
    x: Sparse = native.unpacked(obj, argument, borrow=True)
    return x


def dense(x: Sparse, obj: Any, argument: str, other: str) -> View:
    """A dense operand of `x`. Python's floats have no dtype to promote its floats to."""
    view = arguments.beside(x._host, obj, argument, other)
    if (
        isinstance(obj, arguments.SEQUENCES)
        and view.dtype is FLOAT64
        and host_of(arguments.first_leaf(obj)) is None
    ):
        own = real_part(x._host.view(x._values, other).dtype)
        return as_dtype(x._host, view, own, argument) if own.has_gradient else view
    return view


def two_sparse(x: Any, y: Any) -> tuple[Sparse, Sparse]:
    first, second = sparse(x, "x"), sparse(y, "y")
    arguments.require_one_host(second._host, first._host, "y", "x")
    return first, second


def in_kind_of(given: Any, result: Any) -> Any:
    """A sparse result in the peer's container that the caller gave; any other result as it is."""
    if isinstance(given, Sparse) or not isinstance(result, Sparse):
        return result
    return native.packed(result, given)


def first_sparse(given: Sequence[Any]) -> Any:
    return next(filter(is_sparse, given))


def real_dtype(x: Sparse) -> DType:
    if (dtype := x._host.view(x._values, "x").dtype).kind == "complex":
        raise TypeError(f"x must hold real numbers, but holds {dtype}")
    return dtype


def bilinear(host: Host, function: Callable[[View, View, DType], Array], x: View, y: View) -> Array:
    """`function(x, y, dtype)` for real operands, applied to the parts of complex ones.

    `dtype` is the one that the result must have.
    """
    dtype = common_dtype(host, x.dtype, y.dtype)
    if dtype.kind != "complex":
        return function(x, y, dtype)

    def parts(z: View) -> list[View]:
        if z.dtype.kind != "complex":
            return [z]
        return [host.view(host.as_real(z.owner)[..., i], "x") for i in (0, 1)]

    real = real_part(dtype)
    terms = [function(a, b, real) for a in parts(x) for b in parts(y)]
    if len(terms) == 4:
        terms = [host.compute(operator.sub, *terms[::3]), host.compute(operator.add, *terms[1:3])]
    pairs = run_on(host, Concat(terms[0].ndim), *(term[..., None] for term in terms))
    return host.as_complex(pairs)
