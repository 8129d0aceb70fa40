"""Launches the copies between dense arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence

from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch
from serrate.backends.cpu.strided import (
    STEP_COST,
    contiguous,
    copy,
    index_vector,
    small_cell,
    words,
)
from serrate.backends.views import cell_bytes, require_length, sliced
from serrate.base.view import View
from serrate.primitives.blocks import Concat, Put, Slice, Split, Take, Unslice
from serrate.primitives.reductions import LookUp

# A random access, in bytes of a plain copy.
JUMP_COST = 64


def split(primitive: Split, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    _pieces(inputs[0], outputs, primitive.axis, join=False)


def concat(primitive: Concat, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    _pieces(outputs[0], inputs, primitive.axis, join=True)


def _pieces(whole: View, pieces: Sequence[View], axis: int, join: bool) -> None:
    inner, rows = cell_bytes(whole, axis + 1), math.prod(whole.shape[:axis])
    offsets, addresses, strided = [0], [], whole.strides is not None
    for piece in pieces:
        offsets.append(offsets[-1] + piece.shape[axis] * inner)
        addresses.append(piece.address)
        strided = strided or piece.strides is not None
    nbytes = rows * offsets[-1]
    if not nbytes:
        return
    if not strided:
        block = words(nbytes, whole.address, len(pieces), *offsets, *addresses)
        launch(
            kernel("blocks.pieces", join), block, nbytes, nbytes + rows * len(pieces) * STEP_COST
        )
        return
    steps = whole.steps()
    for offset, piece in zip(offsets, pieces):
        address = whole.address + offset // inner * steps[axis]
        part = View(address, piece.shape, steps, whole.dtype, whole.owner)
        copy(*((part, piece) if join else (piece, part)))


def slice_(primitive: Slice, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    copy(outputs[0], sliced(inputs[0], primitive.ranges))


def unslice(primitive: Unslice, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    clear(outputs[0])
    copy(sliced(outputs[0], primitive.ranges), inputs[0])


def clear(view: View) -> None:
    nbytes = view.nbytes
    launch(kernel("blocks.clear"), words(nbytes, view.address), nbytes, nbytes)


def take(primitive: Take | LookUp, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    permute(outputs[0], contiguous(inputs[0]), inputs[1], put=False)


def put(primitive: Put, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    clear(outputs[0])
    permute(contiguous(inputs[0]), outputs[0], inputs[1], put=True)


def permute(listed: View, indexed: View, indices: View, put: bool) -> None:
    indices = index_vector(indices)
    size, limit, cell = listed.shape[0], indexed.shape[0], cell_bytes(listed)
    require_length(indices, size)
    if size and cell:
        job = kernel("blocks.permute", indices.dtype, put, small_cell(cell))
        block = words(size, listed.address, indexed.address, indices.address, limit, cell)
        launch(job, block, size, size * (cell + JUMP_COST))
