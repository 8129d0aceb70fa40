"""Products of dense matrices, at only the entries of a mask."""

from __future__ import annotations

import math
from typing import Any

from serrate.base.dtypes import DType, working_type
from serrate.base.view import Array, Shape, View, Views
from serrate.containers.casting import as_dtype
from serrate.containers.plans import sent
from serrate.containers.sparse.base import Sparse
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.running import run, run_on, runner
from serrate.hosts.host import Host
from serrate.primitives.elementwise import converted
from serrate.primitives.ordering import UNKEPT, Transposition
from serrate.primitives.reductions import Dots, LookUp, Sum
from serrate.sparse import operands
from serrate.sparse.batches import batches_of
from serrate.sparse.products import shifted_columns


def row_dots(
    host: Host, a: View, b: View, structure: Views, known: Transposition | None, heads: Shape
) -> Array:
    """`a[row] · b[id]` for each element of the offsets and ids in `structure`."""

    def real_dots(a: View, b: View, dtype: DType) -> Array:
        wide = working_type(dtype)
        b = as_dtype(host, b, wide, "b") if b.dtype.size > wide.size else b
        primitive = Dots(Sum(b.dtype, wide, True, True, known), heads)
        result = run(host, primitive, b, as_dtype(host, a, wide, "a"), *structure)
        return converted(runner(host), result, wide, dtype)

    return operands.bilinear(host, real_dots, a, b)


def _dots(mask: Sparse, a: Array, b: Array, a_batch: Shape, b_batch: Shape, cell: Shape) -> Sparse:
    """`a` and `b` are their batches of rows of shape `cell`. A batch axis of 1 is broadcast."""
    host, pattern = mask._host, mask._pattern
    *batch, rows, columns = pattern.sizes
    if batch:
        a = a.reshape(math.prod(a_batch) * rows, *cell)
        b = b.reshape(math.prod(b_batch) * columns, *cell)
    if a_batch == tuple(batch):
        offsets = pattern.compressed().structure[0]
    else:  # a row of `a` for each of the mask's, which in a `Coo` are those that have entries
        offsets = pattern.runs()
        axes = (*(i for i, n in enumerate(a_batch) if n != 1), len(batch))
        firsts, own = pattern.read(offsets)[:-1], pattern.positions(axes)
        own = pattern.at.take(own, firsts) if pattern.nnz else firsts
        a = run_on(host, LookUp(host.view(a, "a").dtype), a, sent(host, own))
    ids, known = shifted_columns(pattern, tuple(i for i, n in enumerate(b_batch) if n != 1))
    structure = host.view(offsets, "mask"), host.view(ids, "mask")

    known = known if a_batch == tuple(batch) or pattern.is_csr else UNKEPT  # other rows
    values = row_dots(host, host.view(a, "a"), host.view(b, "b"), structure, known, cell[:-1])
    return mask._around(mask._pattern, values)


def _operands(a: Any, b: Any, mask: Any) -> tuple[View, View, Sparse]:
    x = operands.sparse(mask, "mask")
    if x.sparse_dim < 2:
        raise ValueError(f"mask must have at least 2 sparse axes, but has {x.sparse_dim}")
    return arguments.beside(x._host, a, "a", "mask"), arguments.beside(x._host, b, "b", "mask"), x


@public("masked_matmul")
def masked_matmul(a: Any, b: Any, mask: Any) -> Any:
    """`a @ b` of dense matrices, at only the entries that `mask` stores, whatever their values.

    >>> import serrate as sr
    >>> masked_matmul([[1, 2], [3, 4]], [[1, 0], [1, 1]], sr.sparse.eye(2)).values
    array([3, 4])
    """
    left, right, x = _operands(a, b, mask)
    at, (*batch, rows, columns) = batches_of(left.shape, right.shape, "a and b"), x._pattern.sizes
    ones = (1,) * (len(batch) - len(at.shape))
    fits = len(at.shape) <= len(batch) and all(n in (1, m) for n, m in zip(ones + at.shape, batch))
    if not fits or at.result != (*at.shape, rows, columns):
        rule = f"the sparse axes of mask, {x._pattern.sizes}"
        raise ValueError(f"a @ b must have {rule}, but has shape {at.result}")
    by_rows = right.owner.swapaxes(-1, -2)
    result = _dots(x, left.owner, by_rows, ones + at.left, ones + at.right, (at.inner,))
    return operands.in_kind_of(mask, result)


@public("edge_dot")
def edge_dot(a: Any, b: Any, mask: Any) -> Any:
    """At each entry `(i, j)` of `mask`, the dot product of `a[i]` and `b[j]` over the last axis.

    With `a` of shape `[m, heads, d]` and `b` of `[n, heads, d]`, the values are `[nnz, heads]`.

    >>> import serrate as sr
    >>> edge_dot([[1, 2]], [[1, 1], [0, 5]], sr.Csr.from_dense([[0, 1]])).values
    array([10])
    """
    left, right, x = _operands(a, b, mask)
    *batch, rows, columns = x._pattern.sizes
    cell = left.shape[len(batch) + 1 :]
    if not cell or (left.shape, right.shape) != ((*batch, rows, *cell), (*batch, columns, *cell)):
        first, second = (", ".join(map(str, (*batch, n))) for n in (rows, columns))
        rule = f"({first}, ..., d) and ({second}, ..., d) beside mask"
        raise ValueError(
            f"a and b must have shapes {rule}, but have {left.shape} and {right.shape}"
        )
    result = _dots(x, left.owner, right.owner, tuple(batch), tuple(batch), cell)
    return operands.in_kind_of(mask, result)
