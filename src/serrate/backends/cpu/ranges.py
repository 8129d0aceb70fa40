"""Launches `CopyRanges` and `CountRanges`."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch
from serrate.backends.cpu.padding import ROW_COST
from serrate.backends.cpu.strided import contiguous, index_vector, words
from serrate.backends.cpu.tuning import LINE
from serrate.backends.views import cell_bytes, require_length
from serrate.base.view import View
from serrate.primitives.counting import CountRanges
from serrate.primitives.ranges import CopyRanges

_pack_copy = struct.Struct(f"8q{LINE}s").pack


def copy_ranges(primitive: CopyRanges, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    values, offsets, starts = (
        contiguous(inputs[0]),
        index_vector(inputs[1], 1),
        index_vector(inputs[2]),
    )
    size, rows, cell, fill = primitive.total, starts.shape[0], cell_bytes(values), primitive.fill
    require_length(offsets, rows + 1)
    block = _pack_copy(
        size, offsets.address, rows, starts.address, outputs[0].address, values.address,
        values.shape[0], cell, fill and fill * (LINE // len(fill)),
    )  # fmt: skip
    launch(kernel("ranges.copy_ranges", offsets.dtype), block, size, size * cell + rows * ROW_COST)


def count_ranges(primitive: CountRanges, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    offsets = index_vector(inputs[0], 1)
    size, rows = primitive.total, offsets.shape[0] - 1
    starts = index_vector(inputs[1]) if len(inputs) > 1 else None
    if starts:
        require_length(starts, rows)
    addresses = starts.address if starts else 0, outputs[0].address
    block = words(size, offsets.address, rows, *addresses, primitive.step, primitive.fill)
    job = kernel("ranges.count_ranges", offsets.dtype, bool(starts))
    launch(job, block, size, 8 * size + rows * ROW_COST)
