"""A sparse matrix times dense rows of one vector each, which do not all fit in cache.

It takes a band of dense rows that does, for all sparse rows, and then the next band.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from serrate.backends.cpu.compiler.intrinsics import (
    Address,
    Numbers,
    bounded,
    will_read,
    will_write,
)
from serrate.backends.cpu.compiler.lanes import lanes_of, load_lanes, multiply_add, store_lanes
from serrate.backends.cpu.compiler.tuning import LINE
from serrate.backends.cpu.kernels.costs import by_rows
from serrate.backends.cpu.kernels.layout import Layout, Reading
from serrate.backends.cpu.kernels.memory import rows_in, span
from serrate.backends.cpu.kernels.streaming import is_zen
from serrate.backends.cpu.kernels.strided import temporary
from serrate.backends.cpu.kernels.terms import BLOCK, weight
from serrate.backends.cpu.runtime.launch import kernel
from serrate.base import machine
from serrate.base.dtypes import INT64
from serrate.base.view import View

# How many rows ahead to fetch the ids, the weights and the result.
ROWS_AHEAD = 4
# A band fills this much of the second-level cache. From 0.6 to 1 were within 5% of each other.
BAND_SHARE = 0.9
# Each band costs a pass over the result, which this many entries in each row pay for.
ENTRIES_PER_BAND = 5
# AMD's third-level cache is too fast for bands to pay. On a Zen 5 they had 0.4 to 0.9 of the plain
# kernel's speed for dense rows that fit in its 32 MiB, and 1.2 times that speed for 51 MB.
ON_ZEN_FROM = 32 << 20


@kernel
def _sum_by_bands(
    begin: int, end: int, at: Layout, how: Reading, offsets: Numbers, total: int, values: Address,
    weights: Address, ids: Numbers, limit: int, width: int, heads: int, out: Address, longest: int,
    cursors: Numbers, band: int,
) -> int:  # fmt: skip
    """Rows of more than `longest` elements are left out, and then the status is 1."""
    count = width if at.masked else None
    pitch, shares = width if at.masked else at.lanes, heads if how.shared < at.lanes else 1
    first, last = rows_in(begin, end, offsets)
    status = 0
    for row in range(first, last):
        start, stop = span(offsets, row, total)
        status |= stop - start > longest
        cursors[2 * row] = start
        cursors[2 * row + 1] = start if stop - start > longest else stop
    edge = 0
    while edge < limit:
        edge += band
        for row in range(first, last):
            later = cursors[2 * min(row + ROWS_AHEAD, last - 1)]
            for line in range(0, 2 * LINE, LINE):
                will_read(ids.address + later * ids.dtype.size + line)
                will_read(weights + later * shares * at.wide.size + line)
            for line in range(0, at.lanes * at.wide.size, LINE):
                will_write(out + (row + ROWS_AHEAD) * pitch * at.wide.size + line)
            # Edited offsets could make two threads share a row, so even these are bounded.
            e = bounded(cursors[2 * row], total)
            stop = bounded(cursors[2 * row + 1], total)
            result = lanes_of(at.wide, at.lanes, 0)
            if edge > band:
                result = load_lanes(at.wide, at.wide, at.lanes, out, row * pitch, count)
            while True:
                part, pause = lanes_of(at.wide, at.lanes, 0), min(e + BLOCK, stop)
                while e < pause and bounded(ids[e], limit - 1) < edge:
                    source = bounded(ids[e], limit - 1) * pitch
                    term = load_lanes(at.source, at.wide, at.lanes, values, source, count)
                    part = multiply_add(weight(at, how, weights, e * shares, count), term, part)
                    e += 1
                result += part
                if (e < pause) | (e >= stop):
                    break
            cursors[2 * row] = e
            store_lanes(at.wide, at.wide, out, row * pitch, count, result)
    return status


def band_for(given: Mapping[str, Any]) -> int:
    """How many values to look up at a time if the ids rise within each row; 0 for all."""
    how, limit = given["how"], given["limit"]
    if not how.far or not how.whole or not how.weighted or how.gate:
        return 0
    nbytes = limit * given["width"] * given["at"].source.size
    if nbytes <= ON_ZEN_FROM and is_zen():
        return 0
    bands = int(nbytes / (machine.cache() * BAND_SHARE)) + 1
    pays = given["total"] >= ENTRIES_PER_BAND * bands * max(given["offsets"].shape[0], limit)
    return limit // bands + 1 if pays and bands > 2 else 0


def sum_by_bands(out: View, given: Mapping[str, Any], cost: int, longest: int, band: int) -> int:
    """`given` is from `term_arguments`. Each thread takes one chunk, as each reads every band."""
    unused = "scales", "looked_up", "per_row", "depth"
    return _sum_by_bands(
        *by_rows(given["offsets"], given["total"], cost), True, out=out, longest=longest,
        cursors=temporary((out.shape[0], 2), INT64), band=band,
        **{name: value for name, value in given.items() if name not in unused},
    )  # fmt: skip
