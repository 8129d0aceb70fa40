"""Launches the work on sparse indices, whose results have sizes that depend on the data."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serrate.backends.cpu.blocks import JUMP_COST
from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch
from serrate.backends.cpu.layout import launch_by_rows
from serrate.backends.cpu.strided import STEP_COST, numbers, view_of, words
from serrate.base.dtypes import INT32, INT64, DType
from serrate.base.view import address_of

Integers = NDArray[Any]

# A bucket of about 2**13 words and its spare stay in the second-level cache. With more than 2**12
# buckets, the lines that are being written no longer do.
BUCKET_BITS, MOST_BUCKET_BITS = 13, 12
STRIPE, MOST_STRIPES = 1 << 16, 256


class Cells(NamedTuple):
    """Entries in the order of their cells."""

    major: Integers  # of each distinct cell
    minor: Integers
    firsts: Integers  # the first entry given for each
    repeats: Integers  # the other entries, by cell and then as given
    repeated_cells: Integers  # which cell each of those is


def sort_cells(major: Integers, minor: Integers, majors: int, minors: int) -> Cells | None:
    """Indices are below `majors` and `minors`. `None` if they need too many bits."""
    total, minor_bits = len(major), max(minors - 1, 0).bit_length()
    key_bits, place_bits = max(majors - 1, 0).bit_length() + minor_bits, total.bit_length()
    wanted = min(max(place_bits - BUCKET_BITS, 0), MOST_BUCKET_BITS, key_bits)
    low_bits = min(key_bits - wanted, 63 - place_bits)
    if key_bits > 62 or key_bits - low_bits > MOST_BUCKET_BITS:
        return None
    given, buckets = (view_of(major), view_of(minor)), 1 << key_bits - low_bits
    types = given[0].dtype, given[1].dtype
    stripes = min(total // STRIPE + 1, MOST_STRIPES)
    counters, entries = np.zeros((stripes, buckets), np.int64), numbers(total, INT64)
    block = words(
        stripes, given[0].address, given[1].address, total, total // stripes + 1, minor_bits,
        low_bits, place_bits, address_of(counters), buckets, address_of(entries),
    )  # fmt: skip
    launch(kernel("cells.partition", *types, False), block, stripes, total * STEP_COST)
    ends = counters.T.cumsum().reshape(buckets, stripes)
    counters[...] = ends.T - counters
    launch(kernel("cells.partition", *types, True), block, stripes, total * JUMP_COST)

    starts, distinct = view_of(np.append(0, ends[:, -1])), np.zeros(buckets + 1, np.int64)
    spare, bits = numbers(total, INT64), (low_bits, place_bits, address_of(distinct))
    arguments: tuple[int, ...] = address_of(entries), address_of(spare), *bits
    launch_by_rows("cells.sort_buckets", (), starts, total, JUMP_COST, *arguments)
    del spare

    cells, place_type = int(distinct.cumsum(out=distinct)[-1]), INT32 if total < 2**31 else INT64
    places = (numbers(size, place_type) for size in (cells, total - cells, total - cells))
    result = Cells(numbers(cells, types[0]), numbers(cells, types[1]), *places)
    arguments = address_of(entries), minor_bits, *bits, *map(address_of, result)
    launch_by_rows("cells.unpack", (*types, place_type), starts, total, JUMP_COST, *arguments)
    return result


def compress(rows: Integers, count: int, dtype: DType) -> Integers:
    """The offsets of `count` rows, from each entry's row, which does not decrease."""
    given, offsets, total = view_of(rows), numbers(count + 1, dtype), len(rows)
    block = words(total + 1, given.address, total, address_of(offsets), count)
    launch(kernel("patterns.compress", given.dtype, dtype), block, total + 1, 8 * (total + count))
    return offsets


def narrow(vector: Integers, wanted: Integers, starts: Integers, stops: Integers) -> None:
    """Shrink the int64 ranges `starts:stops` of `vector`, each sorted, to where it is `wanted`."""
    given, sought, size = view_of(vector), view_of(wanted.astype(np.int64, copy=False)), len(wanted)
    assert starts.shape == stops.shape == (size,)
    ranges = address_of(starts), address_of(stops)
    block = words(size, given.address, len(vector), sought.address, *ranges)
    launch(kernel("patterns.narrow", given.dtype), block, size, 4 * size * JUMP_COST)


def merge(
    left: tuple[Integers, Integers], right: tuple[Integers, Integers], dtype: DType, union: bool
) -> list[Integers]:
    """The union or intersection of two matrices' offsets and columns.

    Returns its offsets and columns, then each entry's number on either side, or -1.
    """
    views = [view_of(x.astype(dtype.name, copy=False)) for x in (*left, *right)]
    both = view_of(np.add(left[0], right[0], dtype=np.int64))
    sides = [
        word
        for i in (0, 2)
        for word in (views[i].address, views[i + 1].address, *views[i + 1].shape)
    ]
    total, offsets = len(left[1]) + len(right[1]), np.zeros(both.shape, dtype.name)

    def step(writes: bool, *arguments: int) -> None:
        given = *sides, address_of(offsets), *arguments
        launch_by_rows("patterns.merge", (dtype, union, writes), both, total, 2 * STEP_COST, *given)

    step(False, total, 0, 0, 0)
    count = int(offsets.cumsum(out=offsets, dtype=offsets.dtype)[-1])
    arrays = [numbers(count, dtype) for _ in range(3)]
    step(True, count, *map(address_of, arrays))
    return [offsets, *arrays]
