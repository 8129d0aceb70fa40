"""Launches the parallel sort of entries by cell, which `kernels/cells.py` describes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serrate.backends.cpu.blocks import JUMP_COST
from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch
from serrate.backends.cpu.layout import launch_by_rows
from serrate.backends.cpu.patterns import fill_offsets
from serrate.backends.cpu.strided import STEP_COST, numbers, view_of, words
from serrate.base.dtypes import INT32, INT64
from serrate.base.view import View, address_of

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


class _Sorted(NamedTuple):
    entries: Integers
    starts: View  # of the buckets
    distinct: Integers  # after a 0, the number of keys in each bucket
    bits: tuple[int, int]  # a key's low bits, and a position's


def _sorted(major: View, minor: View | None, last_major: int, minor_bits: int) -> _Sorted | None:
    """`None` if the keys need too many bits. A major index out of range counts as the last."""
    (total,), key_bits = major.shape, last_major.bit_length() + minor_bits
    place_bits = total.bit_length()
    wanted = min(max(place_bits - BUCKET_BITS, 0), MOST_BUCKET_BITS, key_bits)
    low_bits = min(key_bits - wanted, 63 - place_bits)
    if key_bits > 62 or key_bits - low_bits > MOST_BUCKET_BITS:
        return None
    buckets, stripes = 1 << key_bits - low_bits, min(total // STRIPE + 1, MOST_STRIPES)
    counters, entries = np.zeros((stripes, buckets), np.int64), numbers(total, INT64)
    block = words(
        stripes, major.address, minor.address if minor else 0, total, total // stripes + 1,
        last_major, minor_bits, low_bits, place_bits, address_of(counters), buckets,
        address_of(entries),
    )  # fmt: skip
    types = major.dtype, minor and minor.dtype
    launch(kernel("cells.partition", *types, False), block, stripes, total * STEP_COST)
    ends = counters.T.cumsum().reshape(buckets, stripes)
    counters[...] = ends.T - counters
    launch(kernel("cells.partition", *types, True), block, stripes, total * JUMP_COST)

    starts, distinct = view_of(np.append(0, ends[:, -1])), np.zeros(buckets + 1, np.int64)
    spare = numbers(total, INT64)
    arguments = address_of(entries), address_of(spare), low_bits, place_bits, address_of(distinct)
    launch_by_rows("cells.sort_buckets", (), starts, total, JUMP_COST, *arguments)
    return _Sorted(entries, starts, distinct, (low_bits, place_bits))


def sort_cells(major: Integers, minor: Integers, majors: int, minors: int) -> Cells | None:
    """Indices are below `majors` and `minors`. `None` if they need too many bits."""
    total, minor_bits = len(major), max(minors - 1, 0).bit_length()
    given = view_of(major), view_of(minor)
    if (done := _sorted(*given, max(majors - 1, 0), minor_bits)) is None:
        return None
    before = done.distinct.cumsum()
    cells, types = int(before[-1]), (given[0].dtype, given[1].dtype)
    place_type = INT32 if total < 2**31 else INT64
    places = (numbers(size, place_type) for size in (cells, total - cells, total - cells))
    result = Cells(numbers(cells, types[0]), numbers(cells, types[1]), *places)
    arguments = (
        address_of(done.entries),
        minor_bits,
        *done.bits,
        *map(address_of, (before, *result)),
    )
    launch_by_rows("cells.unpack", (*types, place_type), done.starts, total, JUMP_COST, *arguments)
    return result


def bucket_in_parallel(ids: View, order: View, offsets: View) -> bool:
    """Fill the results of `Bucket`, and say whether the ids allowed it."""
    if done := _sorted(ids, None, offsets.shape[0] - 1, 0):
        arguments = address_of(done.entries), *done.bits, order.address
        launch_by_rows("cells.order", (), done.starts, ids.shape[0], STEP_COST, *arguments)
        fill_offsets(view_of(done.entries), offsets)
    return done is not None
