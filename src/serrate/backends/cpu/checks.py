"""Launches the tests of offsets and indices, which `backends/backend.py` describes."""

from __future__ import annotations

import struct

from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch
from serrate.backends.cpu.strided import STEP_COST, contiguous, index_vector, words
from serrate.base.view import Shape, View

_pack_offsets = struct.Struct("3q").pack


def longest_row(offsets: View, total: int) -> int:
    offsets = offsets if offsets.strides is None else contiguous(offsets)
    size, item = offsets.shape[0], offsets.dtype.size
    block = _pack_offsets(size, offsets.address, total)
    return launch(kernel("checks.longest_row", offsets.dtype), block, size, size * item)


def compressed_verdict(offsets: View, columns: View, width: int, copy: View | None = None) -> int:
    offsets, columns = index_vector(offsets, 1), index_vector(columns)
    size, rows, item = columns.shape[0], offsets.shape[0] - 1, columns.dtype.size
    job = kernel("checks.compressed", offsets.dtype, columns.dtype, copy is not None)
    block = words(size, offsets.address, columns.address, rows, width, copy.address if copy else 0)
    return launch(job, block, size, size * item + rows * STEP_COST)


def coordinates_verdict(indices: View, shape: Shape) -> int:
    size, item = indices.shape[1], indices.dtype.size
    if indices.steps()[1] != item:
        indices = contiguous(indices)
    step = indices.steps()[0]
    table = (word for i, n in enumerate(shape) for word in (indices.address + i * step, n))
    job = kernel("checks.coordinates", indices.dtype, len(shape))
    return launch(job, words(size, *table), size, indices.nbytes)
