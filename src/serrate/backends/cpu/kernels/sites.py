"""Builds a convolution's neighbour map from its sites' keys, which are their places in a grid.

Keys rise, and a tap adds one number to a key. So a tap's pairs are a merge of two sorted lists.
"""

from __future__ import annotations

import numpy as np

from serrate.backends.cpu.compiler.intrinsics import Numbers
from serrate.backends.cpu.kernels.costs import STEP_COST
from serrate.backends.cpu.kernels.patterns import first_above
from serrate.backends.cpu.kernels.strided import temporary, view_of
from serrate.backends.cpu.runtime.launch import kernel
from serrate.base.dtypes import INT32, INT64
from serrate.base.memory import Memory
from serrate.base.view import Integers, View

STRIPE = 4096  # targets. Their keys, and those of their sources, stay in cache for all the taps.


@kernel
def _match(
    begin: int, end: int, sources: Numbers, targets: Numbers, shifts: Numbers, found: Numbers,
    counts: Numbers,
) -> int:  # fmt: skip
    """For each stripe and tap, write the pairs at the start of its room in `found`."""
    taps, room = len(shifts), min(STRIPE, len(targets))
    for unit in range(begin, end):
        shift, target = shifts[unit % taps], unit // taps * STRIPE
        stop, place = min(target + STRIPE, len(targets)), unit * room
        source = first_above(sources, 0, len(sources), targets[target] + shift - 1)
        while (source < len(sources)) & (target < stop):
            have, want = sources[source], targets[target] + shift
            found[2 * place], found[2 * place + 1] = source, target
            place += have == want
            source += have <= want
            target += have >= want
        counts[unit] = place - unit * room
    return 0


@kernel
def _gather_pairs(
    begin: int, end: int, found: Numbers, room: int, counts: Numbers, starts: Numbers,
    sources: Numbers, targets: Numbers,
) -> int:  # fmt: skip
    """Move each unit's pairs to its start, unless that is negative."""
    for unit in range(begin, end):
        start, first = starts[unit], unit * room
        for i in range(counts[unit] if start >= 0 else 0):
            sources[start + i] = found[2 * (first + i)]
            targets[start + i] = found[2 * (first + i) + 1]
    return 0


def neighbour_map(
    memory: Memory, sources: Integers, targets: Integers, shifts: Integers
) -> tuple[Integers, View, View]:
    """Tap `t` joins a source to a target if its key is the target's plus `shifts[t]`."""
    dtype = INT32 if max(len(sources), len(targets)) < 2**31 else INT64
    stripes, room, taps = -(-len(targets) // STRIPE), min(STRIPE, len(targets)), len(shifts)
    # Among the same sites, opposite taps have the same pairs the other way round.
    is_mirrored = sources is targets and np.array_equal(shifts, -shifts[::-1])
    sought = (taps + 1) // 2 if is_mirrored else taps
    found, counts = temporary((stripes, sought, room, 2), dtype), np.zeros((stripes, sought), "i8")
    _match(
        counts.size, sought * (len(sources) + len(targets)) * STEP_COST, sources=view_of(sources),
        targets=view_of(targets), shifts=view_of(shifts[:sought]), found=found,
        counts=view_of(counts),
    )  # fmt: skip

    by_tap = np.concatenate([counts.T, counts.T[: taps - sought][::-1]])
    starts = by_tap.cumsum().reshape(by_tap.shape) - by_tap
    offsets = np.append(0, by_tap.sum(1).cumsum())
    first, second = memory.allocate([((int(offsets[-1]),), dtype)] * 2)
    job = counts.size, int(counts.sum()) * STEP_COST
    given = {"found": found, "room": room, "counts": view_of(counts)}
    _gather_pairs(*job, starts=view_of(starts[:sought].T), sources=first, targets=second, **given)
    if sought < taps:
        mirrors = np.full_like(counts, -1)
        mirrors[:, : taps - sought] = starts[sought:][::-1].T
        _gather_pairs(*job, starts=view_of(mirrors), sources=second, targets=first, **given)
    return offsets, first, second
