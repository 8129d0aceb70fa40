"""Which sites a window joins: neighbour maps, and their place among a pattern's caches."""

from __future__ import annotations

import math
from typing import NamedTuple
from weakref import WeakSet

import numpy as np

from serrate.base.checks import MAX_INDEX
from serrate.base.dtypes import INT64
from serrate.base.memory import require_room
from serrate.base.view import Arrays, Integers, Shape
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


def _reached(vectors: list[Integers], sizes: Shape, window: Window) -> list[Integers]:
    """The outputs that some input reaches. A window is a box, so one axis is taken at a time."""
    wanted, now = (sizes[0], *window.output(sizes[1:])), list(sizes)
    for axis, (kernel, stride, dilation, before, _) in enumerate(zip(*window), 1):
        require_room([((len(sizes) + 3, kernel, len(vectors[0])), INT64)])
        places = vectors[axis] + (before - np.arange(kernel)[:, None] * dilation)
        outputs = places // stride
        taps, sites = np.nonzero(
            (places >= 0) & (outputs < wanted[axis]) & (outputs * stride == places)
        )
        vectors = [outputs[taps, sites] if i == axis else v[sites] for i, v in enumerate(vectors)]
        now[axis] = wanted[axis]
        vectors = entries.sort_entries(vectors, tuple(now)).vectors
    return vectors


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


def _built(fine: Pattern, coarse: Pattern, window: Window) -> Arrays:
    host, taps = fine.host, math.prod(window.kernel)
    require_room([((taps, 4), INT64)])
    if fine.nnz and coarse.nnz:
        memory = entries.builders_memory(host)
        offsets, *views = host.patterns.neighbour_map(memory, *_keys(fine, coarse, window))
        pairs = [sent(host, view.owner) for view in views]
    else:
        offsets, pairs = np.zeros(taps + 1, np.int64), [host.adopt(np.empty(0, np.int32))] * 2
    wholes = (host.adopt(np.array([0, pattern.nnz])) for pattern in (fine, coarse))
    return host.adopt(offsets), *pairs, *wholes


def _output_pattern(fine: Pattern, window: Window) -> Pattern:
    sizes = (fine.sizes[0], *window.output(fine.sizes[1:]))
    vectors = _reached(fine.vectors(), fine.sizes, window) if fine.nnz else fine.vectors()
    made = fine.of_sorted(vectors, sizes)
    return Pattern(fine.host, tuple(fine.host.cacheable(*made.structure)) or made.structure, sizes)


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
    coarse = coarse or _output_pattern(fine, window)
    coarse.require_data()
    arrays = _built(fine, coarse, window)
    lasting = fine.host.cacheable(*arrays)
    made = Neighbours(fine.host, lasting or arrays, None if coarse is fine else coarse)
    if lasting and len(kept.family) < MOST_MAPS:
        kept.own[key] = made
        kept.family.add(made)
        coarse.maps = coarse.maps or Kept({}, kept.family)
    return made, coarse
