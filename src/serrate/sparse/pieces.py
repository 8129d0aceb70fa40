"""`split`, `concat` and `block_diag` for sparse arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from serrate.base.dtypes import INT64, DType
from serrate.base.tracing import is_symbol
from serrate.base.view import Array, Integers, Shape
from serrate.containers.casting import cast
from serrate.containers.plans import Planner, TracedPlanner, planner, running_sums, sent
from serrate.containers.spans import copy_spans
from serrate.containers.sparse import entries
from serrate.containers.sparse.base import Sparse
from serrate.containers.sparse.pattern import Pattern
from serrate.dispatch import arguments
from serrate.dispatch.running import run_on, runner
from serrate.hosts.host import Host
from serrate.primitives.blocks import Concat, Put, Split
from serrate.sparse import operands
from serrate.sparse.selection import resized, slice_along

# Up to this many pieces of a `Csr`'s columns take a pass each, which beats sorting by piece.
MOST_PASSES = 8


def _split_rows(x: Sparse, cuts: Integers) -> list[Sparse]:
    """A `Csr` along its first axis, which is not its last."""
    host, pattern, run = x._host, x._pattern, runner(x._host)
    offsets, bounds = pattern.read(pattern.structure[0]), cuts * math.prod(pattern.sizes[1:-1])
    counts = np.diff(offsets[bounds])
    if (counts < 0).any() or counts.sum() != x.nnz or pattern.nnz != x.nnz:
        raise ValueError("the offsets of x were changed after its container was made")
    columns, values = (run(Split(0, counts.tolist()), z) for z in (pattern.columns, x._values))
    results = []
    for i, (start, stop) in enumerate(itertools.pairwise(bounds)):
        structure = host.from_numpy(offsets[start : stop + 1] - offsets[start]), columns[i]
        sizes = resized(pattern.sizes, 0, int(cuts[i + 1] - cuts[i]))
        results.append(x._around(Pattern(host, structure, sizes), values[i]))
    return results


def split(x: Sparse, sizes: Sequence[int], axis: int) -> list[Sparse]:
    host, pattern, values = x._host, x._pattern, x._values
    if axis >= x.sparse_dim:
        pieces = runner(host)(Split(axis - x.sparse_dim + 1, sizes), values)
        return [x._around(pattern, piece) for piece in pieces]
    pattern.require_data()
    cuts = running_sums(sizes)
    if pattern.is_csr and not axis:
        return _split_rows(x, cuts)
    if pattern.is_csr and 1 < len(sizes) <= MOST_PASSES:
        return [slice_along(x, axis, range(*ends)) for ends in itertools.pairwise(cuts.tolist())]
    vectors = pattern.vectors()
    owners = np.searchsorted(cuts[1:-1], vectors[axis], "right")
    vectors[axis] = vectors[axis] - cuts[owners]
    if axis:
        order = np.argsort(owners.astype(np.min_scalar_type(len(sizes))), kind="stable")
        vectors, values = [vector[order] for vector in vectors], entries.taken(host, values, order)
    counts = np.bincount(owners, minlength=len(sizes))
    pieces = runner(host)(Split(0, counts.tolist()), values)
    return [
        x._around(
            pattern.of_sorted([v[start:stop] for v in vectors], resized(pattern.sizes, axis, size)),
            piece,
        )
        for piece, size, (start, stop) in zip(
            pieces, sizes, itertools.pairwise(running_sums(counts))
        )
    ]


def _every_cell(model: Sparse, obj: Any, argument: str) -> Sparse:
    """A dense array, in the layout of `model`. Its zeros are stored too, and so get a gradient."""
    host, sparse_dim = model._host, model.sparse_dim
    view, dtype = arguments.beside(host, obj, argument, "xs"), host.view(model._values, "xs").dtype
    if isinstance(obj, arguments.SEQUENCES) and view.dtype is not dtype:
        view = host.view(cast(host, view, dtype, argument, whole=True), argument)
    if len(view.shape) != len(model._shape):
        found = f"{argument} has {view.shape} and a sparse one has {model._shape}"
        raise ValueError(f"xs must have as many axes as each other, but {found}")
    sizes, cell = view.shape[:sparse_dim], view.shape[sparse_dim:]
    at = TracedPlanner(host) if any(map(is_symbol, sizes)) else Planner(host)
    vectors = entries.unravelled(at.arange(math.prod(sizes)), sizes)
    values = host.reshaped(view.owner, (math.prod(sizes), *cell))
    return model._around(model._pattern.of_sorted(vectors, sizes), values)


def alike(given: Sequence[Any]) -> list[Sparse]:
    """Containers of one host, dtype and number of axes. Some may be dense, but not all."""
    own = {i: operands.sparse(x, f"xs[{i}]") for i, x in enumerate(given) if operands.is_sparse(x)}
    model = next(iter(own.values())) if own else operands.sparse(given[0], "xs[0]")
    xs = [own[i] if i in own else _every_cell(model, x, f"xs[{i}]") for i, x in enumerate(given)]
    host, first = xs[0]._host, xs[0]
    for i, x in enumerate(xs[1:], 1):
        arguments.require_one_host(x._host, host, f"xs[{i}]", "xs[0]")
        if x.dtype != first.dtype:
            theirs, ours = (host.view(z._values, "xs") for z in (x, first))
            arguments.require_same_dtype(theirs, ours, f"xs[{i}]", "xs[0]")
        if (x.sparse_dim, len(x._shape)) != (first.sparse_dim, len(first._shape)):
            found = " and ".join(
                f"xs[{j}] has {xs[j]._shape} with {xs[j].sparse_dim} sparse" for j in (i, 0)
            )
            raise ValueError(f"xs must have as many axes as each other, but {found}")
    return xs


def _shifted(host: Host, pieces: list[Integers], bases: Sequence[Any], dtype: DType) -> Array:
    """The pieces end to end along their last axis, each plus its base."""
    ends = running_sums([piece.shape[-1] for piece in pieces]).tolist()
    (joined,) = entries.builders_memory(host).allocate([((*pieces[0].shape[:-1], ends[-1]), dtype)])
    out = joined.as_numpy(writable=True)
    for piece, base, (start, stop) in zip(pieces, bases, itertools.pairwise(ends)):
        np.add(piece, base, out[..., start:stop], dtype=out.dtype)
    return sent(host, joined.owner)


def _join_rows(
    patterns: list[Pattern], values: Array, sizes: Shape, bases: dict[int, list[int]]
) -> tuple[Pattern, Array]:
    """For `Csr`s, along their first axis or their last or both. `values` are end to end."""
    host, last = patterns[0].host, len(sizes) - 1
    dtype = patterns[0].index_type(sizes, values.shape[0])
    *firsts, _ = itertools.accumulate((p.nnz for p in patterns), initial=0)
    offsets = [p.read(p.structure[0]) for p in patterns]
    if last not in bases and all(host.view(p.columns, "xs").dtype is dtype for p in patterns):
        columns = run_on(host, Concat(0), *(p.columns for p in patterns))
    else:
        shifts = bases.get(last, [0] * len(patterns))
        columns = _shifted(host, [p.read(p.columns) for p in patterns], shifts, dtype)
    if 0 in bases:
        ends = [offsets[0][:1], *(vector[1:] for vector in offsets)]
        bounds = _shifted(host, ends, [0, *firsts], dtype)
    else:
        spans = (
            (np.add(vector[:-1], first, dtype=np.int64), np.diff(vector))
            for vector, first in zip(offsets, firsts)
        )
        starts, places = Planner(host).interleaved(spans)
        columns, values = (copy_spans(host, z, starts, places, False) for z in (columns, values))
        bounds = host.from_numpy(places[:: len(patterns)].astype(dtype.name))
    return Pattern(host, (bounds, columns), sizes), values


def join(xs: Sequence[Sparse], axes: Shape) -> Sparse:
    """Each array starts where the last one ends, along all of `axes`."""
    first, shape = xs[0], list(xs[0]._shape)
    host, sparse_dim = first._host, first.sparse_dim
    for i, x in enumerate(xs):
        if any(m != n for a, (m, n) in enumerate(zip(x._shape, shape)) if a not in axes):
            where = f"axis {axes[0]}" if len(axes) == 1 else f"axes {axes}"
            found = f"xs[{i}] has {x._shape} and xs[0] has {first._shape}"
            raise ValueError(f"shapes may differ only on {where}, but {found}")
    if axes[0] >= sparse_dim:
        return _join_values(xs, axes[0] - sparse_dim + 1)
    bases = {}
    for axis in axes:
        *bases[axis], shape[axis] = itertools.accumulate((x._shape[axis] for x in xs), initial=0)
        bits = 8 * host.held(INT64).size - 1
        if not is_symbol(shape[axis]) and shape[axis] >> bits:
            raise ValueError(
                f"axis {axis} must stay below 2**{bits}, but would be {shape[axis]} long"
            )
    at = planner(host, *(array for x in xs for array in x._pattern.structure))
    values, whole = run_on(host, Concat(0), *(x._values for x in xs)), tuple(shape[:sparse_dim])
    patterns, dtype = [x._pattern for x in xs], first._pattern.index_type(whole, values.shape[0])
    if not at.traced and 0 in axes and not any(p.is_csr for p in patterns):
        shifts = np.array([bases.get(i, [0] * len(xs)) for i in range(sparse_dim)], dtype.name)
        given = [p.read(p.structure[0]) for p in patterns]
        indices = _shifted(host, given, list(shifts.T[..., None]), dtype)
        return first._around(Pattern(host, (indices,), whole), values)
    by_rows = not at.traced and axes[0] in (0, sparse_dim - 1)
    if by_rows and all(p.is_csr or p.affords(math.prod(p.sizes[:-1])) for p in patterns):
        pattern, values = _join_rows([p.compressed() for p in patterns], values, whole, bases)
        return first._around(pattern if patterns[0].is_csr else pattern.expanded(dtype), values)
    pieces = [list(map(at.read, vectors)) for vectors in zip(*(x._pattern.vectors() for x in xs))]
    for axis in axes:
        pieces[axis] = [vector + base for vector, base in zip(pieces[axis], bases[axis])]
    parts = list(map(at.joined, pieces))
    if 0 in axes:
        return first._around(first._pattern.of_sorted(parts, whole), values)
    pattern, order = first._pattern.of_unsorted(parts, whole)
    return first._around(pattern, entries.taken(host, values, order))


def _join_values(xs: Sequence[Sparse], axis: int) -> Sparse:
    """Along an axis of the values, at the union of the patterns."""
    host, pattern, pieces = xs[0]._host, xs[0]._pattern, [x._values for x in xs]
    if not all(pattern.equals(x._pattern) for x in xs):
        for x in xs:
            x._pattern.require_data()
        parts = [np.concatenate(v) for v in zip(*(x._pattern.vectors() for x in xs))]
        sorting = entries.sort_entries(parts, pattern.sizes)
        pattern = pattern.of_sorted(sorting.vectors, pattern.sizes)
        places = np.split(sorting.inverse(), running_sums([x.nnz for x in xs])[1:-1])
        pieces = [
            run_on(host, Put(pattern.nnz), piece, host.from_numpy(cells))
            for piece, cells in zip(pieces, places)
        ]
    return xs[0]._around(pattern, run_on(host, Concat(axis), *pieces))
