"""Strided views: simplifying their axes, and copying between any two."""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch, recorder
from serrate.backends.views import merged, require_indices
from serrate.base.dtypes import INT32, INT64, DType
from serrate.base.memory import require_room
from serrate.base.view import Shape, View, address_of

# What one step of a scalar loop costs, in bytes of a plain copy.
STEP_COST = 16
# A contiguous run up to this long is copied as one item.
SHORT_RUN_BYTES = 1024


def words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


def copy(target: View, source: View) -> None:
    """Copy between views of one shape and item size that do not overlap."""
    nbytes, item = target.nbytes, target.dtype.size
    if not nbytes:
        return
    in_written_order = sorted(
        zip(target.shape, target.steps(), source.steps()), key=lambda axis: -abs(axis[1])
    )
    axes = merged(in_written_order)[::-1]
    runs = nbytes // item
    if axes and axes[0][1:] == (item, item):
        runs //= axes[0][0]
        if axes[0][0] * item <= SHORT_RUN_BYTES:
            item *= axes.pop(0)[0]
    axes += [(1, 0, 0)] * (2 - len(axes))
    size = nbytes // item
    table = (number for axis in axes for number in axis)
    block = words(size, target.address, source.address, item, len(axes), *table)
    launch(kernel("blocks.copy"), block, size, nbytes + runs * STEP_COST)


def temporary(shape: Shape, dtype: DType) -> View:
    """Uninitialised contiguous memory."""
    if taker := recorder():
        return View(taker.reserve(math.prod(shape) * dtype.size), shape, None, dtype, None)
    require_room([(shape, dtype)])
    memory = np.empty(math.prod(shape) * dtype.size, np.uint8)
    return View(address_of(memory), shape, None, dtype, memory)


def numbers(count: int, dtype: DType) -> NDArray[Any]:
    """An uninitialised vector of indices."""
    require_room([((count,), dtype)])
    return np.empty(count, dtype.name)


def view_of(indices: NDArray[Any]) -> View:
    """A contiguous view of NumPy's int32 or int64, or else of a copy as int64."""
    dtype = INT32 if indices.dtype == np.int32 else INT64
    indices = np.ascontiguousarray(indices, dtype.name)
    return View(address_of(indices), indices.shape, None, dtype, indices)


def contiguous(view: View) -> View:
    """`view`, or a copy where a kernel cannot follow its strides."""
    if view.strides is None:
        return view
    packed = temporary(view.shape, view.dtype)
    copy(packed, view)
    return packed


def index_vector(view: View, least: int = 0) -> View:
    require_indices(view, least)
    return view if view.strides is None else contiguous(view)


def small_cell(cell: int) -> int:
    """`cell` if it is worth a kernel of its own, else 0."""
    return cell if cell in (1, 2, 4, 8, 16) else 0
