"""A graph's edges, sorted by receiver."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from serrate.base import checks
from serrate.base.dtypes import INT32, INT64, index_type
from serrate.base.memory import require_room
from serrate.base.view import Array, Arrays, Shape, TracedView, View, Views
from serrate.containers.container import Container, as_tree, constructor
from serrate.containers.offsets import first_true, row_ids
from serrate.containers.plans import TracedPlanner
from serrate.containers.valued import destination
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import host_of
from serrate.dispatch.running import run_on, runner
from serrate.hosts.host import Host
from serrate.hosts.numpy.host import NUMPY, PLANNER
from serrate.primitives.blocks import Put, Take
from serrate.primitives.elementwise import converted
from serrate.primitives.fused import SortEdges
from serrate.primitives.ordering import Bucket, Transposition
from serrate.primitives.patterns import ByColumn
from serrate.primitives.verdicts import OUT_OF_RANGE

# Up to this many edges and nodes stay in cache, and the calls would cost more than the sorts.
SMALL = 1 << 16


class Edges(Container):
    """Edge `e` goes from `senders[e]` to `receivers[e]`. Repeats and self-loops are all kept.

    `nodes` is a count, or the senders' and the receivers' for a bipartite graph. The edges are
    copied and sorted once, so keep the object for as long as the graph stays the same.

    >>> Edges([0, 0, 2], [1, 1, 0], 3)
    Edges(edges=3, nodes=(3, 3))
    """

    # Receiver `r` has the sorted edges `_offsets[r]:_offsets[r + 1]`, in the caller's order.
    # Sorted edge `i` comes from `_senders[i]`, and was the caller's edge `_order[i]`.
    __slots__ = ("_elsewhere", "_kept", "_offsets", "_order", "_senders", "_sizes")
    _densifier = "sr.Csr.from_edges(...).to_dense()"
    _offsets: Array
    _senders: Array
    _order: Array
    _sizes: Shape  # how many nodes may send, and how many may receive
    _kept: Transposition | None
    _elsewhere: Edges | None  # NumPy's edges on the last host that they were used with

    @constructor("Edges")
    def __init__(self, senders: Array, receivers: Array, nodes: int | Sequence[int]) -> None:
        host = host_among(senders, receivers)
        sizes = _sizes(nodes)
        ends = [
            arguments.index_array(host, given, argument)
            for given, argument in ((senders, "senders"), (receivers, "receivers"))
        ]
        if ends[0].shape != ends[1].shape:
            count, found = (end.shape[0] for end in ends)
            raise ValueError(f"receivers must have {count} items, as senders has, but has {found}")
        is_small = all(type(n) is int and n <= SMALL for n in (*sizes, *ends[0].shape))
        arrays = (is_small and host.run(SortEdges(sizes), ends)) or _sorted(host, ends, sizes)
        kept = host.cacheable(*arrays)
        self._assume((kept or arrays)[:3], sizes)
        self._host = host
        if len(kept) > 3:
            self._kept = ByColumn(self._offsets, INT32, rises=False)
            self._kept.keep(*kept[3:])

    def _parts(self) -> tuple[Sequence[Any], Shape]:
        return (self._offsets, self._senders, self._order), self._sizes

    def _assume(self, arrays: Sequence[Any], sizes: Shape) -> None:
        nobody: Any = None
        self._offsets, self._senders, self._order = arrays
        self._host, self._sizes, self._kept, self._elsewhere = nobody, tuple(sizes), None, None

    def _resolved(self) -> Edges:
        """Its parts were sorted when it was taken apart, so they are not checked again."""
        if self._host is not None:
            return self
        given = self._parts()[0]
        host = host_among(*given)
        arrays = [arguments.index_array(host, array, "edges").owner for array in given]
        self._assume(arrays, self._sizes)
        self._host = host
        return self

    @property
    def _count(self) -> int:
        count: int = self._senders.shape[0]
        return count

    @property
    def _by_sender(self) -> Transposition | None:
        """The other direction, which for a large graph is sorted when a gradient first needs it."""
        if self._kept is None and not self._host.is_traced(self._senders):
            self._kept = ByColumn(self._offsets, index_type(*self._sizes, self._count), rises=False)
        return self._kept

    def _on(self, host: Host) -> Edges:
        if host is self._host:
            return self
        if (moved := self._elsewhere) is None or moved._host is not host:
            arrays = [self._moved(array, host) for array in self._parts()[0]]
            kept = host.cacheable(*arrays)
            moved = Edges._from_parts(kept or arrays, self._sizes)
            moved._host, self._elsewhere = host, moved if kept else None
        return moved

    @property
    def nodes(self) -> Shape:
        """How many nodes may send, and how many may receive."""
        return self._sizes

    @public("to")
    def to(
        self, host: Any = None, device: Any = None, *more: Any, non_blocking: bool = False
    ) -> Edges:
        """The same edges on another host or device, which are named as for a `Ragged`."""
        edges = self._resolved()
        host, device, *_ = destination(edges._host, host, device, *more)
        new = edges._host_for(host, device)
        arrays = [edges._moved(array, new, device) for array in edges._parts()[0]]
        return Edges._from_parts(arrays, edges._sizes)._resolved()

    def __reduce__(self) -> tuple[Any, ...]:
        host, count = self._resolved()._host, self._count
        ends = self._senders, row_ids(host, self._offsets, count)
        return Edges, (*(run_on(host, Put(count), end, self._order) for end in ends), self._sizes)

    def _summary(self) -> str:
        return f"edges={self._count}, nodes={self._sizes}"


as_tree(Edges, "_offsets", "_senders", "_order")


def resolved(edges: Any) -> Edges:
    """An operator's argument."""
    if not isinstance(edges, Edges):
        rule = "an sr.graph.Edges(senders, receivers, nodes)"
        raise TypeError(f"edges must be {rule}, but is {checks.describe(edges)}")
    return edges._resolved()


def host_among(*given: Any) -> Host:
    """Lists and NumPy's indices may stand beside the arrays of any other host."""
    hosts = (host_of(arguments.first_leaf(obj)) for obj in given)
    return next((host for host in hosts if host and host is not NUMPY), NUMPY)


def _sizes(nodes: Any) -> Shape:
    if not isinstance(nodes, arguments.SEQUENCES):
        nodes = [checks.count(nodes, "nodes")] * 2
    if len(nodes) != 2:
        rule = "a count, or the senders' and the receivers'"
        raise ValueError(f"nodes must be {rule}, but has {len(nodes)} items")
    return checks.counts(nodes, "nodes")


def _sorted(host: Host, ends: Views, sizes: Shape) -> Arrays:
    senders, receivers = (
        checked_nodes(host, *named) for named in zip(ends, ("senders", "receivers"), sizes)
    )
    require_room([((sizes[1] + 1,), INT64)])
    run, dtype = runner(host), index_type(*sizes, *senders.shape)
    order, offsets = run(Bucket(sizes[1]), receivers.owner)
    (in_order,) = run(Take(), converted(run, senders.owner, senders.dtype, dtype), order)
    return offsets, in_order, converted(run, order, INT64, dtype)


def checked_nodes(host: Host, view: View, argument: str, count: int) -> View:
    """Nodes below `count`. Traced ones are checked when the graph is run."""
    if type(view) is TracedView and view.source:
        checked_nodes(PLANNER, view.source, argument, count)
    elif host.is_traced(view.owner):
        at = TracedPlanner(host)
        nodes = at.read(view.owner)
        holds = (nodes >= 0) & (nodes < at.number(count))
        complaint = f"Edges: {argument} must be at least 0 and below the number of nodes"
        return host.view(at.required(view.owner, holds, complaint), argument)
    else:
        as_coordinates = host.view(host.sliced(view.owner, None), argument)
        if host.chosen_backend().coordinates_verdict(as_coordinates, (count,)) == OUT_OF_RANGE:
            found = view.as_numpy()
            i = first_true((found < 0) | (found >= count))
            rule = f"at least 0 and below {count}, the number of nodes"
            raise IndexError(f"{argument} must be {rule}, but {argument}[{i}] = {found[i]}")
    return view
