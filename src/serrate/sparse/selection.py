"""The entries of a sparse array at some indices of one axis."""

from __future__ import annotations

import operator

import numpy as np

from serrate.base.dtypes import BOOL
from serrate.base.view import Integers, Shape
from serrate.containers.offsets import row_ids
from serrate.containers.plans import running_sums, sent
from serrate.containers.spans import copy_spans, count_spans
from serrate.containers.sparse import entries
from serrate.containers.sparse.base import Sparse
from serrate.containers.sparse.pattern import Pattern
from serrate.dispatch.running import run_on
from serrate.hosts.numpy.host import PLANNER
from serrate.primitives.ordering import SortRows
from serrate.primitives.reductions import LookUp

# Two searches of a row read about 16 cache lines, as a pass over this many int32 columns does.
SEARCHED_FROM = 256


def resized(sizes: Shape, axis: int, size: int) -> Shape:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def of_spans(x: Sparse, spans: tuple[Integers, Integers], sizes: Shape, first: int = 0) -> Sparse:
    """A `Csr` whose rows are these spans of entries, with their columns counted from `first`."""
    host, pattern, (starts, stops) = x._host, x._pattern, spans
    offsets = running_sums(stops - starts)
    columns, values = (
        copy_spans(host, z, starts, offsets, True) for z in (pattern.columns, x._values)
    )
    columns = host.compute(operator.sub, columns, first) if first else columns
    offsets = offsets.astype(pattern.index_type((0,), len(values)).name, copy=False)
    return x._around(Pattern(host, (host.from_numpy(offsets), columns), sizes), values)


def _searched(x: Sparse, window: range) -> tuple[Integers, Integers]:
    """Where each row of a `Csr` reaches the start of a window of columns, and its stop."""
    (offsets, columns), found = map(x._pattern.read, x._pattern.structure), []
    for column in (window.start, window.stop):
        starts, stops = offsets[:-1].astype(np.int64), offsets[1:].astype(np.int64)
        x._host.patterns.narrow(columns, np.full(len(starts), column), starts, stops)
        found.append(starts)
    return found[0], found[1]


def filtered(x: Sparse, kept: range | Integers, width: int, rises: bool = True) -> Sparse:
    """A `Csr` with only some entries. The back end's `filtered` describes `kept`."""
    host, pattern = x._host, x._pattern
    memory, structure = entries.builders_memory(host), map(pattern.read, pattern.structure)
    found = host.patterns.filtered(memory, *structure, kept)
    offsets, columns, sources = (sent(host, view.owner) for view in found)
    if not rises:
        longest = min(int(np.diff(found[0].as_numpy()).max(initial=0)), found[1].shape[0])
        order = run_on(host, SortRows(False, True, longest), columns, offsets)
        columns, sources = (entries.taken(host, z, order) for z in (columns, sources))
    pattern = Pattern(host, (offsets, columns), (*pattern.sizes[:-1], width))
    return x._around(pattern, entries.taken(host, x._values, sources))


def _matches(vector: Integers, size: int, ids: Integers) -> tuple[Integers, Integers]:
    """Every pair of an entry and a place in `ids` that holds its index, by entry."""
    order = np.argsort(ids, kind="stable")
    if size <= len(vector) + len(ids):  # then a table is affordable, and faster than a search
        bounds = running_sums(np.bincount(ids, minlength=size))
        wanted = run_on(PLANNER, LookUp(BOOL), bounds[1:] > bounds[:-1], vector)
        found = np.flatnonzero(wanted)
        starts = bounds.take(indices := vector.take(found))
        if np.diff(bounds).max(initial=0) < 2:
            return found, order.take(starts)
        stops = bounds[1:].take(indices)
    else:
        found = np.arange(len(vector))
        starts, stops = np.zeros_like(found), np.full_like(found, len(ids))
        PLANNER.patterns.narrow(ids[order], vector, starts, stops)
    offsets = running_sums(stops - starts)
    places = order[count_spans(PLANNER, starts, offsets, 1)]
    return count_spans(PLANNER, found, offsets, 0), places


def take_along(x: Sparse, axis: int, ids: Integers) -> Sparse:
    """The int64 `ids` are in range, and may repeat."""
    host, pattern = x._host, x._pattern
    sizes = resized(pattern.sizes, axis, len(ids))
    if pattern.is_csr and axis < len(sizes) - 1:
        if len(sizes) > 2:
            ids = (
                np.arange(len(pattern.structure[0]) - 1).reshape(pattern.sizes[:-1]).take(ids, axis)
            )
        spans = host.patterns.row_spans(pattern.read(pattern.structure[0]), ids.ravel(), 1)
        return of_spans(x, spans, sizes)
    rises = not (ids[1:] <= ids[:-1]).any()
    if pattern.is_csr and len(ids) and pattern.affords(pattern.sizes[axis] - len(ids)):
        places = np.arange(len(ids), dtype=pattern.index_type(sizes, 0).name)
        table = np.full(pattern.sizes[axis], -1, places.dtype)
        table[ids] = places
        if rises or np.count_nonzero(table >= 0) == len(ids):
            return filtered(x, table, len(ids), rises)
    vectors = pattern.vectors()
    if axis:
        sources, places = _matches(vectors[axis], pattern.sizes[axis], ids)
    else:
        starts, stops = pattern.ranges([ids])
        offsets = running_sums(stops - starts)
        sources = count_spans(PLANNER, starts, offsets, 1)
        places = row_ids(PLANNER, offsets, len(sources))
    vectors = [places if i == axis else vector[sources] for i, vector in enumerate(vectors)]
    if axis and not rises:
        pattern, order = pattern.of_unsorted(vectors, sizes)
        sources = sources[order]
    else:
        pattern = pattern.of_sorted(vectors, sizes)
    look_up = LookUp(host.view(x._values, "x").dtype)
    return x._around(pattern, run_on(host, look_up, x._values, host.from_numpy(sources)))


def slice_along(x: Sparse, axis: int, window: range) -> Sparse:
    host, pattern = x._host, x._pattern
    if window == range(pattern.sizes[axis]):
        return x
    window = (
        window if len(window) > 1 else range(window.start, window.start + 1) if window else range(0)
    )
    sizes = resized(pattern.sizes, axis, len(window))
    if pattern.is_csr and len(sizes) == 2 and not axis and window.step == 1:
        offsets = host.sliced(pattern.structure[0], slice(window.start, window.stop + 1))
        used = slice(*map(host.view(offsets, "x").index_at, (0, -1)))
        structure = (
            host.compute(operator.sub, offsets, used.start),
            host.sliced(pattern.columns, used),
        )
        return x._around(Pattern(host, structure, sizes), host.sliced(x._values, used))
    if pattern.is_csr and axis < len(sizes) - 1:
        return take_along(x, axis, np.arange(window.start, window.stop, window.step))
    if pattern.is_csr and window.step > 0:
        are_long = x.nnz >= SEARCHED_FROM * pattern.structure[0].shape[0]
        if are_long and window.step == 1 and window.stop < 2**31:  # the columns may be int32
            return of_spans(x, _searched(x, window), sizes, window.start)
        return filtered(x, window, len(window))
    low, high = sorted((window[0], window[-1])) if window else (0, -1)
    vectors, first = pattern.vectors(), 0
    if not axis:
        starts, stops = pattern.ranges([np.array([low, max(high, 0)])])
        first = starts[0]
        vectors = [vector[first : stops[1]] for vector in vectors]
    kept = np.flatnonzero((vectors[axis] >= low) & (vectors[axis] <= high))
    places = vectors[axis][kept].astype(np.int64) - window.start
    if window.step != 1:
        on_a_step = places % window.step == 0
        kept, places = kept[on_a_step], places[on_a_step] // window.step
    vectors = [places if i == axis else vector[kept] for i, vector in enumerate(vectors)]
    if window.step < 0:
        pattern, order = pattern.of_unsorted(vectors, sizes)
        kept = kept[order]
    else:
        pattern = pattern.of_sorted(vectors, sizes)
    return x._around(pattern, entries.taken(host, x._values, kept + first))
