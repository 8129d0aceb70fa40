"""Builds a convolution's neighbour map. A unit of work is one tap in one stripe of the sites."""

from __future__ import annotations

from typing import Any

import numpy as np

from serrate.backends.cpu.compiler.intrinsics import (
    Fixed,
    Numbers,
    count_ones,
    trailing_zeros,
    unrolled,
)
from serrate.backends.cpu.compiler.lanes import among_first, load_lanes, mask_bits
from serrate.backends.cpu.kernels.costs import STEP_COST
from serrate.backends.cpu.kernels.patterns import first_above
from serrate.backends.cpu.kernels.strided import temporary, view_of
from serrate.backends.cpu.runtime.launch import kernel
from serrate.base.dtypes import INT64, index_type
from serrate.base.memory import Memory
from serrate.base.view import Integers, View

STRIPE = 4096  # sites. They and their neighbours stay in cache for all the taps.
LANES = 8


def _lanes(numbers: Numbers, first: int, count: Any) -> Any:
    return load_lanes(numbers.dtype, INT64, LANES, numbers.address, first, count)


@kernel
def _match(
    begin: int, end: int, sources: Numbers, targets: Numbers, shifts: Numbers, found: Numbers,
    counts: Numbers,
) -> int:  # fmt: skip
    """Merge the two lists of keys, and write each unit's pairs at the start of its room."""
    taps, room = len(shifts), min(STRIPE, len(targets))
    for unit in range(begin, end):
        shift, first = shifts[unit % taps], unit // taps * STRIPE
        stop, place, target = min(first + STRIPE, len(targets)), unit * room, first
        source = first_above(sources, 0, len(sources), targets[target] + shift - 1)
        # Each step waits for the one before, so it compares a whole vector with another.
        while (source + LANES <= len(sources)) & (target + LANES <= stop):
            have, wanted = _lanes(sources, source, None), _lanes(targets, target, None) + shift
            for i in unrolled(LANES):
                equal = mask_bits(have == targets[target + i] + shift)
                found[2 * place], found[2 * place + 1] = source + trailing_zeros(equal), target + i
                place += equal != 0
            last_had, last_wanted = sources[source + LANES - 1], targets[target + LANES - 1] + shift
            source += count_ones(mask_bits(have <= last_wanted))
            target += count_ones(mask_bits(wanted <= last_had))
            place = min(place, unit * room + target - first)  # in case the keys do not rise
        while (source < len(sources)) & (target < stop):
            had, want = sources[source], targets[target] + shift
            found[2 * place], found[2 * place + 1] = source, target
            place += had == want
            source += had <= want
            target += had >= want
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


@kernel
def _reach(
    begin: int, end: int, dims: Fixed, sites: Numbers, count: int, taps: Numbers, sizes: Numbers,
    places: Numbers, sources: Numbers, outputs: Numbers,
) -> int:  # fmt: skip
    """Count each unit's pairs into `places`; or from there on, write `sources` and `outputs`."""
    for unit in range(begin, end):
        first, place = unit // len(taps) * STRIPE, places[unit]
        tap = tuple(taps[unit % len(taps) * 2 * dims + i] for i in unrolled(2 * dims))
        for site in range(first, min(first + STRIPE, count), LANES):
            fits = among_first(LANES, count - site)
            for axis in unrolled(dims):
                output = _lanes(sites, axis * count + site, count - site) - tap[axis]
                phase = _lanes(sites, (dims + axis) * count + site, count - site)
                fits &= (phase == tap[dims + axis]) & (output >= 0) & (output < sizes[axis])
            bits = mask_bits(fits)
            if not sources:
                place += count_ones(bits)
                continue
            while bits:
                sources[place] = source = site + trailing_zeros(bits)
                for i in unrolled(dims):
                    outputs[i * len(sources) + place] = sites[i * count + source] - tap[i]
                place, bits = place + 1, bits & bits - 1
        places[unit] = place
    return 0


def _laid_out(counts: Integers) -> tuple[Integers, Integers]:
    """From the pairs of `[stripes, taps]`: each tap's offset, and where each unit starts."""
    ends = counts.T.cumsum().reshape(counts.T.shape)
    return np.append(0, ends[:, -1]), ends.T - counts


def matching_pairs(
    memory: Memory, sources: Integers, targets: Integers, shifts: Integers
) -> tuple[Integers, View, View]:
    """The map between two lists of rising keys: tap `t` reads a target's key plus `shifts[t]`."""
    dtype = index_type(len(sources), len(targets))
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

    offsets, starts = _laid_out(np.hstack([counts, counts[:, : taps - sought][:, ::-1]]))
    first, second = memory.allocate([((int(offsets[-1]),), dtype)] * 2)
    job = counts.size, int(counts.sum()) * STEP_COST
    given = {"found": found, "room": room, "counts": view_of(counts)}
    _gather_pairs(*job, starts=view_of(starts[:, :sought]), sources=first, targets=second, **given)
    if sought < taps:
        mirrors = np.full_like(counts, -1)
        mirrors[:, : taps - sought] = starts[:, sought:][:, ::-1]
        _gather_pairs(*job, starts=view_of(mirrors), sources=second, targets=first, **given)
    return offsets, first, second


def reaching_pairs(
    memory: Memory, sites: Integers, taps: Integers, sizes: Integers
) -> tuple[Integers, View, Integers]:
    """The offsets and sources of a map, and the indices of each pair's output, within `sizes`.

    `sites` is `[2 * dims, n]` and `taps` is `[taps, 2 * dims]`: places that are divided by the
    stride, and then their remainders. A site reaches an output where it has a tap's remainders.
    """
    count, dims = sites.shape[1], len(sizes)
    counts = np.zeros((-(-count // STRIPE), len(taps)), np.int64)
    given = {"sites": view_of(sites), "taps": view_of(taps), "sizes": view_of(sizes)}
    job = counts.size, count * len(taps) * STEP_COST
    _reach(
        *job, dims=dims, count=count, places=view_of(counts), sources=None, outputs=None, **given
    )
    offsets, starts = _laid_out(counts)
    outputs = temporary((dims, int(offsets[-1])), index_type(*sizes.tolist()))
    (sources,) = memory.allocate([(outputs.shape[1:], index_type(count))])
    _reach(
        *job, dims=dims, count=count, places=view_of(starts), sources=sources, outputs=outputs,
        **given,
    )  # fmt: skip
    return offsets, sources, outputs.owner
