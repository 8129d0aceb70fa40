"""The product of two sparse arrays. No memory goes to a dimension, except a `Csr`'s offsets."""

from __future__ import annotations

from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.dtypes import INT64, DType, accumulator, real_part
from serrate.base.view import Array, Integers, Shape, View
from serrate.containers.casting import as_dtype
from serrate.containers.offsets import row_ids
from serrate.containers.plans import running_sums, sent
from serrate.containers.spans import count_spans
from serrate.containers.sparse import entries
from serrate.containers.sparse.base import Sparse
from serrate.containers.sparse.pattern import CELLS_PER_ENTRY, Pattern
from serrate.containers.values import common_dtype
from serrate.dispatch.running import run_on, runner
from serrate.hosts.host import Host
from serrate.hosts.numpy.host import PLANNER
from serrate.primitives.elementwise import converted
from serrate.primitives.products import PRODUCT, SparseProduct
from serrate.primitives.reductions import LookUp
from serrate.sparse import operands
from serrate.sparse.batches import Batches, batches_of
from serrate.sparse.greatest import greatest_entries, require_scalars
from serrate.sparse.operands import bilinear


def _product(
    host: Host, left: Array, right: Array, structure: list[Integers], width: int, k: int | None
) -> tuple[View, View, Array]:
    """The offsets, columns and values, given the first index arrays of a `SparseProduct`."""
    x, y, run = host.view(left, "x"), host.view(right, "y"), runner(host)
    dtype = common_dtype(host, x.dtype, y.dtype)
    wide = accumulator(real_part(dtype)) if dtype.has_gradient else INT64

    def widened(x: View, y: View) -> list[Array]:
        if not dtype.has_gradient:
            return [converted(run, z.owner, z.dtype, wide) for z in (x, y)]
        return [as_dtype(host, z, wide, name).owner for z, name in ((x, "x"), (y, "y"))]

    # With no gradient to record, the pass that finds the entries also gives their values.
    is_fused, factors = entries.is_direct(host, x, y) and dtype.kind != "complex", []
    if is_fused:
        factors = [host.view(z, "x") for z in widened(x, y)]
    elif k:
        known = widened(*(host.view(host.detached(z), "x") for z in (left, right)))
        factors = [PLANNER.view(host.to_numpy(z).astype(wide.name, copy=False), "x") for z in known]
    memory = entries.builders_memory(host)
    offsets, columns, values, terms = host.patterns.product_entries(
        memory, structure, width, factors, dtype, k
    )
    if is_fused:
        return offsets, columns, converted(run, values.owner, wide, dtype)
    indices = [sent(host, array) for array in (*structure, offsets.owner, columns.owner)]

    def real_product(x: View, y: View, real: DType) -> Array:
        (result,) = run(SparseProduct(wide, PRODUCT, width, terms), *widened(x, y), *indices)
        return converted(run, result, wide, real)

    return offsets, columns, bilinear(host, real_product, x, y)


def _lifted(x: Pattern, sizes: Shape, is_column: bool) -> list[Integers]:
    """The indices along all of `sizes`, which may add batch axes and a vector's other axis."""
    vectors, zeros = x.vectors(), np.zeros(x.nnz, np.int32)
    vectors += [zeros] * (is_column and len(vectors) == 1)
    return [zeros] * (len(sizes) - len(vectors)) + vectors


def _by_batch(
    starts: Integers, stops: Integers, right: list[Integers]
) -> tuple[Integers, Integers, Integers]:
    """Cut each range of the right's entries where its indices `right` change.

    Returns which range each piece is of, and the pieces' starts and stops.
    """
    cuts = np.append(np.flatnonzero(entries.changes(right, len(right[0]))), len(right[0]))
    firsts = cuts.searchsorted(starts)
    offsets = running_sums(cuts.searchsorted(stops) - firsts)
    pieces = count_spans(PLANNER, firsts, offsets, 1)
    return row_ids(PLANNER, offsets, len(pieces)), cuts[pieces], cuts[pieces + 1]


def _in_general(x: Sparse, y: Sparse, at: Batches, k: int | None) -> Any:
    """Batch axes that both have join the inner axis, and those of `y` alone join its columns."""
    host, rank = x._host, len(at.shape)
    sizes = (*at.right, at.inner, at.columns)
    left, right = _lifted(x._pattern, sizes, False), _lifted(y._pattern, sizes, True)
    inner, outer = (*at.shared, rank), (*at.right_only, rank + 1)
    keys, shape = [right[i] for i in inner + outer], tuple(sizes[i] for i in inner + outer)
    left_values, right_values = x._values, y._values
    if at.right_only:
        keys, order, _, _ = entries.sort_entries(keys, shape)
        right_values = entries.taken(host, right_values, order)
    by_inner = y._pattern.of_sorted(keys, shape, as_csr=False)
    starts, stops = by_inner.ranges([*(left[i] for i in at.shared), left[-1]])
    renumbered = entries.sort_entries(keys[len(inner) :], shape[len(inner) :])
    rows = left[:-1]
    if k and at.right_only:  # each of those batches has its own greatest, and so its own row
        sources, starts, stops = _by_batch(starts, stops, keys[:-1])
        rows = [*(v[sources] for v in rows), *(v[starts] for v in keys[len(inner) : -1])]
        order = np.lexsort(rows[::-1])
        rows, starts, stops = [v[order] for v in rows], starts[order], stops[order]
        look_up = LookUp(host.view(left_values, "x").dtype)
        left_values = run_on(host, look_up, left_values, host.from_numpy(sources[order]))
    firsts = np.flatnonzero(entries.changes(rows, len(starts)))
    structure = [np.append(firsts, len(starts)), starts, stops, renumbered.inverse()]
    *arrays, values = _product(
        host, left_values, right_values, structure, len(renumbered.firsts), k
    )
    offsets, columns = (array.as_numpy() for array in arrays)
    sources = firsts.repeat(np.diff(offsets))
    found = {i: rows[i][sources] for i in range(rank + 1)}
    found |= {i: vector[columns] for i, vector in zip(outer, renumbered.vectors)}
    kept = [*range(rank), *[rank] * (x.sparse_dim > 1), *[rank + 1] * (y.sparse_dim > 1)]
    if not kept:
        return entries.taken(host, values, np.array([len(columns) - 1])).reshape(())
    if not at.right_only:
        return x._around(x._pattern.of_sorted([found[i] for i in kept], at.result), values)
    pattern, order = x._pattern.of_unsorted([found[i] for i in kept], at.result)
    return x._around(pattern, entries.taken(host, values, order))


def sparse_times_sparse(x: Sparse, y: Sparse, k: int | None = None) -> Any:
    """With `k`, only that many of each row's entries."""
    for z, name in ((x, "x"), (y, "y")):
        z._pattern.require_data()
        require_scalars(z, name, are_ordered=k is not None)
    host, at, a, b = x._host, batches_of(x._shape, y._shape), x._pattern, y._pattern
    if k is not None:
        if not at.result:
            raise ValueError("topk needs a product with an axis, but x and y are both vectors")
        if not k:
            return sparse_times_sparse(greatest_entries(x, 0), y)
        # A vector's product is no larger than `x`, and traced values cannot be chosen from here.
        if y.sparse_dim < 2 or any(host.is_traced(host.detached(z._values)) for z in (x, y)):
            return greatest_entries(sparse_times_sparse(x, y), k)
    # The kernels keep a dense row, and need offsets. Renumbering the indices takes a sort.
    lengths = at.columns, *(p.sizes[0] for p in (a, b) if not p.is_csr)
    if len(at.result) != 2 or at.shape or max(lengths) > CELLS_PER_ENTRY * (a.nnz + b.nnz + 1024):
        return _in_general(x, y, at, k)
    a, b = a.compressed(), b.compressed()
    runs = a.read(a.structure[0]).astype(np.int64)
    structure = [runs, *b.ranges([a.read(a.columns)]), b.read(b.columns)]
    *arrays, values = _product(host, x._values, y._values, structure, at.columns, k)
    dtype = a.index_type(at.result, values.shape[0])
    pattern = Pattern(host, tuple(entries.sent_as(host, z, dtype) for z in arrays), at.result)
    return x._around(pattern if x._pattern.is_csr else pattern.expanded(dtype), values)


def greatest_of_product(x: Any, y: Any, k: Any, reduce: str) -> Any:
    """`matmul` with `topk`."""
    k = checks.count(k, "topk")
    if reduce != "sum":
        raise ValueError(f"reduce must be 'sum' beside topk, but is {reduce!r}")
    for z, name in ((x, "x"), (y, "y")):
        if not operands.is_sparse(z):
            remedy = f"convert it with sr.Csr.from_dense({name})"
            raise ValueError(
                f"{name} must be sparse beside topk, but is {checks.describe(z)}; {remedy}"
            )
    return operands.in_kind_of(x, sparse_times_sparse(*operands.two_sparse(x, y), k))
