"""Launches `Pad` and `Unpad`."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch
from serrate.backends.cpu.strided import contiguous, copy, index_vector, temporary
from serrate.backends.cpu.tuning import LINE
from serrate.backends.views import cell_bytes, merged, require_length
from serrate.base.view import View
from serrate.primitives.padding import Pad, Unpad

# What starting a row costs, in bytes of a plain copy: mostly two mispredicted branches.
ROW_COST = 128

_pack_pad = struct.Struct(f"12q{LINE}s").pack
_pack_unpad = struct.Struct("14q").pack


def _runs(view: View, leading: int, cell: int) -> tuple[View, int, int]:
    """Describes each cell as runs of some bytes, some gap apart, copying only if it cannot."""
    item = view.dtype.size
    axes = merged(zip(view.shape[leading:], view.steps()[leading:]))
    run = axes.pop()[0] * item if axes and axes[-1][1] == item else item
    if len(axes) > 1:
        return contiguous(view), cell, 0
    return view, run, axes[0][1] if axes else 0


def pad(primitive: Pad, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    values, offsets = inputs
    (out,) = outputs
    if out.strides is not None:
        packed = temporary(out.shape, out.dtype)
        pad(primitive, inputs, (packed,))
        copy(out, packed)
        return
    offsets = index_vector(offsets, 1)
    rows, length = out.shape[0], out.shape[1]
    cell = step = run = values.dtype.size if len(values.shape) == 1 else cell_bytes(values)
    size, gap, strided = rows * length, 0, values.strides is not None
    if not size or not cell:
        return
    if strided:
        values, run, gap = _runs(values, 1, cell)
        step = values.steps()[0]
    fill = primitive.fill  # packing turns an empty one into zeros
    block = _pack_pad(
        size, out.address, values.address, offsets.address, values.shape[0], length,
        primitive.fill_first, primitive.keep_last, cell, step, run, gap,
        fill and fill * (LINE // len(fill)),
    )  # fmt: skip
    job = kernel("padding.pad", offsets.dtype, strided)
    launch(job, block, size, size * cell + rows * ROW_COST)


def unpad(primitive: Unpad, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    padded, offsets = inputs
    rows, length = padded.shape[:2]
    offsets = index_vector(offsets, 1)
    require_length(offsets, rows + 1)
    cell = step = run = cell_bytes(padded, 2)
    size, row_step, gap = primitive.total, length * cell, 0
    if not size * cell:
        return
    if padded.strides is not None:
        padded, run, gap = _runs(padded, 2, cell)
        row_step, step = padded.steps()[:2]
    block = _pack_unpad(
        size, outputs[0].address, padded.address, offsets.address, size, length,
        primitive.fill_first, primitive.keep_last, cell, step, run, gap, rows, row_step,
    )  # fmt: skip
    job = kernel("padding.unpad", offsets.dtype, step != cell or run != cell)
    launch(job, block, size, size * cell + rows * ROW_COST)
