"""Where a sparse array's entries are, and what is worth keeping of all that follows from it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serrate.base.dtypes import INT64, DType, index_type
from serrate.base.memory import require_room
from serrate.base.tracing import needs_data
from serrate.base.view import Array, Integers, Shape
from serrate.containers.offsets import row_ids
from serrate.containers.plans import Plan, Planner, TracedPlanner, planner, sent
from serrate.containers.sparse import entries
from serrate.containers.sparse.entries import Indices
from serrate.containers.values import copied
from serrate.dispatch.running import run_all, runner
from serrate.hosts.host import Host
from serrate.primitives.ordering import UNKEPT, Bucket, Transposition
from serrate.primitives.patterns import ByColumn

# A dense row, a table of columns or offsets may have this many items for each entry. Clearing
# them writes a cache line, which costs less than sorting the entry.
CELLS_PER_ENTRY = 8


class Pattern:
    """Canonical `(indices,)` or `(offsets, columns)` within `sizes`, the sparse axes.

    A row is an index along all axes but the last. Containers that differ only in their values
    share one pattern, and so its caches. A traced pattern keeps none. No row has more entries than
    `longest`, if that is known.
    """

    __slots__ = (
        "_by_column",
        "_compressed",
        "_places",
        "_runs",
        "_snapshot",
        "_swapped",
        "host",
        "longest",
        "maps",
        "sizes",
        "structure",
    )

    def __init__(
        self, host: Host, structure: tuple[Array, ...], sizes: Shape, longest: int | None = None
    ) -> None:
        self.host = host
        self.structure = structure
        self.sizes = sizes
        self.longest = longest
        self._by_column: Transposition | None = None
        self._compressed: Pattern | None = None
        self._places: dict[Shape, Array] = {}
        self._runs: Array = None
        self._snapshot: Pattern | None = None
        self._swapped: tuple[Pattern, Array] | None = None
        self.maps: Any = None  # the neighbour maps that `sparse/neighbours.py` keeps here

    @property
    def is_csr(self) -> bool:
        return len(self.structure) == 2

    @property
    def nnz(self) -> int:
        count: int = self.structure[-1].shape[-1]
        return count

    @property
    def columns(self) -> Array:
        return self.structure[1] if self.is_csr else self.host.sliced(self.structure[0], -1)

    @property
    def at(self) -> Planner:
        return planner(self.host, *self.structure)

    @property
    def is_traced(self) -> bool:
        return self.host.is_traced(self.structure[0]) or self.host.is_traced(self.structure[-1])

    @property
    def by_column(self) -> Transposition:
        if self._by_column is None:
            if self.is_traced:
                return UNKEPT
            self._by_column = self._sorter() if self.is_csr else Transposition()
        return self._by_column

    def _sorter(self) -> ByColumn:
        rows = self.structure[0].shape[0]
        return ByColumn(self.structure[0], self.index_type((rows, *self.sizes), self.nnz))

    def affords(self, *lengths: int) -> bool:
        """Whether arrays of these lengths are cheaper than a sort or a search of the entries."""
        return not self.is_traced and max(lengths) <= CELLS_PER_ENTRY * (self.nnz + 1024)

    def snapshot(self) -> Pattern:
        """With index arrays that the caller cannot edit, and caches of its own."""
        if self._snapshot is None:
            structure = tuple(copied(self.host, array) for array in self.structure)
            self._snapshot = Pattern(self.host, structure, self.sizes)
        return self._snapshot

    def require_data(self) -> None:
        """For operators whose result has as many entries as the indices decide."""
        if self.is_traced:
            raise needs_data("the number of entries")

    def read(self, array: Array) -> Plan:
        return self.at.read(array) if self.is_traced else self.host.view(array, "x").as_numpy()

    def _zeros(self) -> Plan:
        return self.at.full(self.nnz, 0)

    def row_numbers(self) -> Plan:
        """Each entry's row, counted through all leading axes."""
        if self.is_csr:
            return self.read(row_ids(self.host, self.structure[0], self.nnz))
        leading = self.vectors()[:-1]
        return entries.flat_positions(leading, self.sizes) if leading else self._zeros()

    def vectors(self) -> list[Plan]:
        """Each entry's index along each axis."""
        if not self.is_csr:
            indices = self.read(self.structure[0])
            return [indices[axis] for axis in range(len(self.sizes))]
        return [*entries.unravelled(self.row_numbers(), self.sizes[:-1]), self.read(self.columns)]

    def positions(self, axes: Shape) -> Plan:
        """Each entry's place in an array of only these axes."""
        if axes == (len(self.sizes) - 1,):
            return self.read(self.columns)
        if not axes:
            return self._zeros()
        vectors = self.vectors()
        return entries.flat_positions(
            [vectors[i] for i in axes], tuple(self.sizes[i] for i in axes)
        )

    def places(self, axes: Shape) -> Array:
        """`positions`, as the host's array. On a device it is kept, so only one call waits."""
        if axes in self._places:
            return self._places[axes]
        places = sent(self.host, self.positions(axes))
        kept = self.host.device != "cpu" and self.host.cacheable(places)
        return self._places.setdefault(axes, kept[0]) if kept else places

    def index_type(self, sizes: Shape, nnz: int) -> DType:
        """For a pattern made from this one: int32 if that is this one's, and enough."""
        return index_type(*sizes, nnz) if self.structure[-1].itemsize == 4 else INT64

    def compressed(self) -> Pattern:
        """As offsets and columns, which take memory for every row."""
        if self.is_csr:
            return self
        if self._compressed is not None:
            return self._compressed
        dtype = self.index_type((0,), self.nnz)
        offsets = offsets_of(self.host, self.row_numbers(), row_count(self.sizes), dtype)
        structure = offsets, self.columns
        if kept := self.host.cacheable(*structure):
            self._compressed = Pattern(self.host, tuple(kept), self.sizes)
        return self._compressed or Pattern(self.host, structure, self.sizes)

    def expanded(self, dtype: DType) -> Pattern:
        """The inverse of `compressed`."""
        host = self.host
        if len(self.sizes) > 2 or self.is_traced or host.device != "cpu":
            return from_vectors(host, self.vectors(), self.sizes, dtype, as_csr=False)
        memory = entries.builders_memory(host)
        indices = host.patterns.coordinates(memory, *map(self.read, self.structure), dtype)
        return Pattern(host, (sent(host, indices.owner),), self.sizes)

    def runs(self) -> Array:
        """Offsets that bound each row, but may leave out the empty ones."""
        if self.is_csr or self.is_traced:
            return self.compressed().structure[0]
        if self._runs is not None:
            return self._runs
        starts = np.flatnonzero(entries.changes(self.vectors()[:-1], self.nnz))
        runs = self.host.from_numpy(np.append(starts, self.nnz))
        if kept := self.host.cacheable(runs):
            runs = self._runs = kept[0]
        return runs

    def of_sorted(self, vectors: Indices, sizes: Shape, as_csr: bool | None = None) -> Pattern:
        """Another pattern, from canonical indices. By default it has this one's layout."""
        dtype = self.index_type(sizes, vectors[0].shape[0])
        as_csr = self.is_csr if as_csr is None else as_csr
        return from_vectors(self.host, vectors, sizes, dtype, as_csr)

    def of_unsorted(self, vectors: Indices, sizes: Shape) -> tuple[Pattern, Plan]:
        """The same from distinct indices in any order, and where each entry was among them."""
        if isinstance(at := planner(self.host, *vectors), TracedPlanner):
            order = entries.traced_order(at, vectors, sizes)
            return self.of_sorted(
                [entries.taken(self.host, v, order) for v in vectors], sizes
            ), order
        sorting = entries.sort_entries(vectors, sizes)
        return self.of_sorted(sorting.vectors, sizes), sorting.firsts

    def permuted(self, axes: Shape, values: Array = None) -> tuple[Pattern, Array]:
        """With its axes in another order; and where each entry was, or else `values` moved."""
        host, ndim, sizes = self.host, len(axes), tuple(self.sizes[i] for i in axes)
        is_swap, moved = axes == (*range(ndim - 2), ndim - 1, ndim - 2), []
        if is_swap and self._swapped:
            pattern, order = self._swapped
        elif is_swap and ndim == 2 and (self.is_csr or self.affords(*sizes)):
            pattern, order, *moved = self._transposed(values)
        else:
            vectors = self.vectors()
            pattern, order = self.of_unsorted([vectors[i] for i in axes], sizes)
            order = sent(host, order)
        if is_swap and not self._swapped and (kept := host.cacheable(*pattern.structure, order)):
            pattern, order = self._swapped = Pattern(host, tuple(kept[:-1]), sizes), kept[-1]
        if values is None:
            return pattern, order
        return pattern, moved[0] if moved else entries.taken(host, values, order)

    def _transposed(self, values: Array) -> tuple[Any, ...]:
        """Of a matrix: the pattern, where each entry was, and perhaps the values."""
        host, by_rows, sizes = self.host, self.compressed(), self.sizes[::-1]
        known = by_rows.by_column
        sorter = known if isinstance(known, ByColumn) else by_rows._sorter()
        view = None if values is None else host.view(values, "x")
        is_plain = view and len(view.shape) == 1 and view.dtype.size in (4, 8)
        carried = [values] if view and is_plain and entries.is_direct(host, view) else []
        rows, offsets, *rest = sorter.sorted(runner(host), self.columns, row_count(sizes), *carried)
        pattern = Pattern(host, (offsets, rows), sizes)
        return pattern if self.is_csr else pattern.expanded(self.index_type(sizes, self.nnz)), *rest

    def ranges(self, wanted: Indices) -> tuple[Integers, Integers]:
        """Where the entries start and stop whose leading indices are each of `wanted`."""
        count, rows = len(wanted[0]), len(self.sizes) - 1
        if self.is_csr:
            leading, searched = wanted[:rows], [(self.read(self.columns), w) for w in wanted[rows:]]
            step = math.prod(self.sizes[len(leading) : rows])
            firsts = entries.flat_positions(leading, self.sizes)
            starts, stops = self.host.patterns.row_spans(self.read(self.structure[0]), firsts, step)
        else:
            starts, stops = np.zeros(count, np.int64), np.full(count, self.nnz, np.int64)
            searched = list(zip(self.vectors(), wanted))
        for vector, sought in searched:
            self.host.patterns.narrow(vector, sought, starts, stops)
        return starts, stops

    def required_equal(self, other: Pattern, complaint: str) -> Array:
        """The entries' numbers, in a graph that fails unless the patterns are equal."""
        at = TracedPlanner(self.host)
        pairs = zip(self.vectors(), other.vectors())
        holds = at.joined([at.read(a) == at.read(b) for a, b in pairs])
        return at.required(at.arange(self.nnz), holds, complaint)

    def equals(self, other: Pattern) -> bool:
        """For patterns of the same sizes."""
        if self is other or self.nnz != other.nnz:
            return self is other
        self.require_data()
        other.require_data()
        if self.is_csr != other.is_csr:
            return self.compressed().equals(other.compressed())
        return all(
            a is b or np.array_equal(self.read(a), self.read(b))
            for a, b in zip(self.structure, other.structure)
        )


def row_count(sizes: Shape) -> int:
    """Offsets are the one array that grows with a dimension and not with the entries."""
    count = math.prod(sizes[:-1])
    require_room([((count + 1,), INT64)] * 2)
    return count


def offsets_of(host: Host, rows: Plan, count: int, dtype: DType) -> Array:
    """From each entry's row, which does not fall."""
    if isinstance(at := planner(host, rows), TracedPlanner):
        return at.sent_as(run_all(host, Bucket(count), host.view(rows, "x"))[1], dtype)
    return host.adopt(host.patterns.compress(rows, count, dtype))


def from_vectors(host: Host, vectors: Indices, sizes: Shape, dtype: DType, as_csr: bool) -> Pattern:
    """From canonical indices. With one axis, it is never compressed."""
    at, columns = planner(host, *vectors), vectors[-1]
    if not as_csr or len(sizes) < 2:
        if isinstance(at, TracedPlanner):
            return Pattern(host, (at.sent_as(at.xp.module.stack(list(vectors)), dtype),), sizes)
        return Pattern(host, (host.from_numpy(np.array(vectors, dtype.name)),), sizes)
    count, rows = row_count(sizes), entries.flat_positions(vectors[:-1], sizes)
    offsets = offsets_of(host, rows, count, dtype if at.traced or len(rows) < 2**31 else INT64)
    if at.traced:
        return Pattern(host, (offsets, at.sent_as(columns, dtype)), sizes)
    columns = columns.astype(dtype.name, copy=not columns.flags.writeable)
    return Pattern(host, (offsets, host.adopt(columns)), sizes)
