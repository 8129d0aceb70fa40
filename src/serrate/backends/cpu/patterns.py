"""Launches the work on sparse indices, whose results have sizes that depend on the data."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate.backends.cpu.blocks import JUMP_COST
from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch
from serrate.backends.cpu.layout import launch_by_rows
from serrate.backends.cpu.strided import STEP_COST, numbers, view_of, words
from serrate.base.dtypes import DType
from serrate.base.view import View, address_of

Integers = NDArray[Any]


def fill_offsets(rows: View, offsets: View) -> None:
    (total,), count = rows.shape, offsets.shape[0] - 1
    block = words(total + 1, rows.address, total, offsets.address, count)
    job = kernel("patterns.compress", rows.dtype, offsets.dtype)
    launch(job, block, total + 1, 8 * (total + count))


def compress(rows: Integers, count: int, dtype: DType) -> Integers:
    """The offsets of `count` rows, from each entry's row, which does not decrease."""
    offsets = numbers(count + 1, dtype)
    fill_offsets(view_of(rows), view_of(offsets))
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
