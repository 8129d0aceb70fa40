"""Launches `ExactSum` and `Broadcast`."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch
from serrate.backends.cpu.padding import ROW_COST
from serrate.backends.cpu.strided import STEP_COST, contiguous, index_vector, small_cell, words
from serrate.backends.views import cell_bytes, require_length
from serrate.base.dtypes import real_part
from serrate.base.errors import UnfitValue
from serrate.base.view import View
from serrate.primitives.reductions import Broadcast, ExactSum


def exact_sum(primitive: ExactSum, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    values, offsets = contiguous(inputs[0]), index_vector(inputs[1], 1)
    dtype = real_part(values.dtype)
    assert not dtype.is_half
    rows, total, width = offsets.shape[0] - 1, values.shape[0], cell_bytes(values) // dtype.size
    name = "segments.sum_floats" if dtype.kind == "float" else "segments.sum_integers"
    job = kernel(name, offsets.dtype, dtype)
    block = words(rows, outputs[0].address, values.address, offsets.address, total, width, rows)
    if status := launch(job, block, rows, (total + rows) * width * STEP_COST):
        raise UnfitValue(rows - status)


def broadcast(primitive: Broadcast, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    per_row, offsets = contiguous(inputs[0]), index_vector(inputs[1], 1)
    size, rows, cell = primitive.total, per_row.shape[0], cell_bytes(per_row)
    require_length(offsets, rows + 1)
    job = kernel("segments.broadcast", offsets.dtype, small_cell(cell))
    block = words(size, outputs[0].address, per_row.address, offsets.address, rows, cell)
    launch(job, block, size, size * cell + rows * ROW_COST)
