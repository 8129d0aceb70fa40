"""Launches the product of two sparse matrices: its pattern, and `SparseProduct`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate.backends.cpu.blocks import clear
from serrate.backends.cpu.elementwise import map_
from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import get_num_threads, launch
from serrate.backends.cpu.strided import (
    contiguous,
    index_vector,
    numbers,
    temporary,
    view_of,
    words,
)
from serrate.backends.views import require_product
from serrate.base.dtypes import FLOAT32, FLOAT64, INT64
from serrate.base.view import View
from serrate.primitives.elementwise import conversion
from serrate.primitives.products import RIGHT, SparseProduct

ENTRY_COST = 64  # of an entry of any of the three matrices, in bytes of a plain copy


def _launch(
    name: str, constants: Sequence[object], views: Sequence[View], width: int, room: int, *rest: int
) -> None:
    """Give each seat `room` words of zeros."""
    left_offsets, starts, stops, right_columns, offsets, columns = views
    left, right, total = starts.shape[0], right_columns.shape[0], columns.shape[0]
    cost = (left + right + total) * ENTRY_COST
    seats = max(min(get_num_threads(), 4 * cost // (8 * room)), 1)  # the zeros cost too
    room += -room % 8
    zeros = temporary((seats * room + 8,), INT64)
    clear(zeros)
    block = words(
        seats, left_offsets.address, left_offsets.shape[0] - 1, starts.address, stops.address, left,
        right_columns.address, right, width, offsets.address, columns.address, total,
        zeros.address, room, zeros.address + 8 * seats * room, *rest, seats,
    )  # fmt: skip
    launch(kernel(name, *constants), block, seats, cost)


def product_pattern(
    structure: Sequence[NDArray[Any]], width: int
) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The last two index arrays of a `SparseProduct`, from the first four."""
    views = list(map(view_of, structure))
    dtype, room = views[-1].dtype, (width >> 6) + (width >> 12) + (width >> 18) + 3
    offsets, columns = np.zeros(len(structure[0]), np.int64), numbers(0, dtype)
    for writes in (False, True):
        both = [*views, view_of(offsets), view_of(columns)]
        _launch("products.pattern", (dtype, writes), both, max(width, 1), room)
        if not writes:
            columns = numbers(int(offsets.cumsum(out=offsets)[-1]), dtype)
    return offsets, columns


def sparse_product(
    primitive: SparseProduct, inputs: Sequence[View], outputs: Sequence[View]
) -> None:
    (out,), result, width = outputs, primitive.result, max(primitive.width, 1)
    structure = list(map(index_vector, inputs[2:]))
    require_product(result, inputs)
    target = temporary(out.shape, FLOAT64) if result == RIGHT and out.dtype is FLOAT32 else out
    three = list(map(contiguous, inputs[:2]))
    three.insert(result, target)
    if result == RIGHT:
        clear(target)
    constants = result, structure[3].dtype, out.dtype
    _launch("products.values", constants, structure, width, width, *(v.address for v in three))
    if target is not out:
        map_(conversion(FLOAT64, FLOAT32), (target,), outputs)
