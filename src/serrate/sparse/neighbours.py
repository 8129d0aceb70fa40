"""Which sites a window joins: neighbour maps, and their place among a pattern's caches."""

from __future__ import annotations

import math
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from serrate.base.checks import MAX_INDEX
from serrate.base.dtypes import INT64
from serrate.base.memory import require_room
from serrate.base.view import Arrays, Integers
from serrate.containers.plans import sent
from serrate.containers.sparse import entries
from serrate.containers.sparse.pattern import Pattern
from serrate.dispatch.running import runner
from serrate.hosts.host import Host
from serrate.primitives.blocks import Take
from serrate.primitives.ordering import UNKEPT
from serrate.sparse.windows import Window

# A map holds the pattern of its result, which holds maps in turn. One pattern and all that follow
# from it keep this many; a U-Net has two or three for each level.
MOST_MAPS = 64


class Neighbours:
    """From the sites of a window's input to those of its output, `coarse`.

    `coarse` is `None` if they are the input's own, so that no pattern refers to itself.
    """

    __slots__ = ("__weakref__", "_by_target", "arrays", "coarse", "host")

    def __init__(self, host: Host, arrays: Arrays, coarse: Pattern | None) -> None:
        self.host, self.arrays, self.coarse = host, arrays, coarse
        self._by_target: Arrays = ()

    def towards(self, is_back: bool) -> Arrays:
        """The offsets, sources and targets, and then offsets that make one row of the results."""
        offsets, fine, coarse, all_fine, all_coarse = self.arrays
        return (offsets, coarse, fine, all_fine) if is_back else (offsets, fine, coarse, all_coarse)

    def by_target(self, count: int) -> Arrays:
        """Offsets for each of the `count` outputs, and its sources."""
        if self._by_target:
            return self._by_target
        run, (_, sources, targets, _) = runner(self.host), self.towards(False)
        order, offsets = UNKEPT.groups(run, targets, count)
        made = offsets, *run(Take(), sources, order)
        self._by_target = run.cacheable(*made)
        return self._by_target or made


class Kept(NamedTuple):
    """A pattern's `maps`."""

    own: dict[tuple[Window, str], Neighbours]
    family: WeakSet[Neighbours]  # those of all the patterns that hold each other


def _closed_up(fine: Integers, coarse: Integers, span: int) -> tuple[Integers, Integers, int]:
    """Places along an axis, and its size, once no gap is wider than a window's `span`."""
    places, ranks = np.unique(np.concatenate([fine, coarse]), return_inverse=True)
    moved = np.append(0, np.minimum(np.diff(places), span).cumsum())
    return moved[ranks[: len(fine)]], moved[ranks[len(fine) :]], int(moved[-1]) + span


def _keys(fine: Pattern, coarse: Pattern, window: Window) -> tuple[Integers, Integers, Integers]:
    """The inputs' and outputs' places in one padded grid, and what each tap adds to a place."""
    grid, strides = (fine.sizes[0], *window.padded(fine.sizes[1:])), (1, *window.stride)
    inputs, before = fine.vectors(), (0, *window.before)
    outputs = inputs
    if coarse is not fine or max(strides) > 1:
        outputs = [vector * np.int64(n) for vector, n in zip(coarse.vectors(), strides)]
    if math.prod(grid) > MAX_INDEX:
        inputs = [vector + np.int64(n) for vector, n in zip(inputs, before)]
        closed = list(map(_closed_up, inputs, outputs, (1, *window.spans)))
        inputs, outputs = [axis[0] for axis in closed], [axis[1] for axis in closed]
        grid, before = tuple(axis[2] for axis in closed), (0,) * len(grid)
        if math.prod(grid) > MAX_INDEX:
            found = f"but spread over {grid} even without the empty planes"
            raise ValueError(f"the sites of x must lie in a grid of under 2**63 cells, {found}")
    shifts = np.zeros((), np.int64)
    for size, kernel, dilation, pad in zip(grid[1:], window.kernel, window.dilation, before[1:]):
        shifts = shifts[..., None] * size + (np.arange(kernel) * dilation - pad)
    sources = entries.flat_positions(inputs, grid)
    targets = sources if outputs is inputs else entries.flat_positions(outputs, grid)
    return sources, targets, shifts.ravel()


def _no_pairs(host: Host, window: Window) -> Arrays:
    none = host.adopt(np.empty(0, np.int32))
    return host.adopt(np.zeros(math.prod(window.kernel) + 1, np.int64)), none, none


def _between(fine: Pattern, coarse: Pattern, window: Window) -> Arrays:
    """The map to given sites."""
    coarse.require_data()
    if not (fine.nnz and coarse.nnz):
        return _no_pairs(fine.host, window)
    host, memory = fine.host, entries.builders_memory(fine.host)
    offsets, *pairs = host.patterns.matching_pairs(memory, *_keys(fine, coarse, window))
    return host.adopt(offsets), *(sent(host, view.owner) for view in pairs)


def _by_stride(places: Integers, window: Window) -> Integers:
    """The quotients of `[dims, n]`, above the remainders."""
    quotients = [along // np.int64(stride) for along, stride in zip(places, window.stride)]
    return np.vstack([*quotients, places - np.array(window.stride)[:, None] * quotients])


def _outward(fine: Pattern, window: Window) -> tuple[Arrays, Pattern]:
    """The map to all the sites that are reached, and those."""
    host, sizes = fine.host, (fine.sizes[0], *window.output(fine.sizes[1:]))
    (samples, *space), before = fine.vectors(), np.array(window.before)[:, None]
    if not fine.nnz:
        return _no_pairs(host, window), fine.of_sorted([samples, *space], sizes)
    taps = np.indices(window.kernel).reshape(len(space), -1) * np.array(window.dilation)[:, None]
    divided = _by_stride(space + before, window), _by_stride(taps, window).T
    offsets, sources, outputs = host.patterns.reaching_pairs(
        entries.builders_memory(host), *divided, np.array(sizes[1:])
    )
    sorting = entries.sort_entries([samples.take(sources.as_numpy()), *outputs], sizes)
    targets = host.adopt(sorting.inverse().astype(sorting.firsts.dtype))
    pairs = host.adopt(offsets), sent(host, sources.owner), targets
    return pairs, fine.of_sorted(sorting.vectors, sizes)


def neighbours(fine: Pattern, window: Window, coarse: Pattern | None) -> tuple[Neighbours, Pattern]:
    """The map to the sites `coarse`, or else to all that the window reaches; and those sites."""
    fine.require_data()
    kept = fine.maps = fine.maps or Kept({}, WeakSet())
    key = window, "reached" if coarse is None else "same" if coarse is fine else "given"
    for known in (kept.own.get(key), kept.own.get((window, "reached"))):
        if known and (key[1] == "reached" or (known.coarse or fine) is coarse):
            return known, known.coarse or fine

    if max(window.padded(fine.sizes[1:])) > MAX_INDEX:
        found = f"is {window.padded(fine.sizes[1:])}"
        raise ValueError(f"each axis must be below 2**63 with its padding, but the space {found}")
    require_room([((math.prod(window.kernel), 4 * len(window.kernel)), INT64)])
    host = fine.host
    if coarse:
        pairs = _between(fine, coarse, window)
    else:
        pairs, coarse = _outward(fine, window)
        coarse.structure = tuple(host.cacheable(*coarse.structure) or coarse.structure)
    arrays = *pairs, *(host.adopt(np.array([0, pattern.nnz])) for pattern in (fine, coarse))
    lasting = host.cacheable(*arrays)
    made = Neighbours(host, lasting or arrays, None if coarse is fine else coarse)
    if lasting and len(kept.family) < MOST_MAPS:
        kept.own[key] = made
        kept.family.add(made)
        coarse.maps = coarse.maps or Kept({}, kept.family)
    return made, coarse
