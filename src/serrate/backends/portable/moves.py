"""The primitives that only move data."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from serrate.backends.portable.operators import Operators, beside, held_as
from serrate.base.dtypes import decode
from serrate.base.view import Array, View
from serrate.primitives.blocks import Concat, Put, Slice, Split, Take, Unslice
from serrate.primitives.counting import CountRanges
from serrate.primitives.padding import Pad, Unpad
from serrate.primitives.ranges import CopyRanges
from serrate.primitives.reductions import Broadcast

Views = Sequence[View]


def _gather(
    xp: Operators, out: View, x: Array, ids: Array, valid: Array, fill: bytes = b""
) -> list[Array]:
    dtype = held_as(out.dtype)
    filler = xp.full((), decode(fill, dtype) if fill else 0, dtype)
    if not len(x):
        return [filler]
    valid = beside(valid & (ids >= 0) & (ids < len(x)), len(out.shape))
    return [xp.module.where(valid, xp.bounded(x, ids), filler)]


def _cells(xp: Operators, how: Pad | Unpad, offsets: Array, total: int, length: int) -> Array:
    """Each element's cell in the flattened padded array, or -1. There is a row."""
    counts, rows = (
        xp.module.clip(offsets[1:] - offsets[:-1], 0, length),
        xp.rows_of(offsets, 0, total),
    )
    places = xp.arange(0, total) - (offsets[1:] - counts if how.keep_last else offsets[:-1])[rows]
    starts = xp.arange(0, len(counts)) * length + (length - counts if how.fill_first else 0)
    return xp.module.where((places >= 0) & (places < counts[rows]), starts[rows] + places, -1)


def _scatter(
    xp: Operators, out: View, count: int, x: Array, ids: Array, fill: bytes = b""
) -> list[Array]:
    """`count` cells of fill, with `x` at `ids`. One more cell takes what has no place."""
    dtype = held_as(out.dtype)
    result = xp.full((count + 1, *x.shape[1:]), decode(fill, dtype) if fill else 0, dtype)
    result[xp.module.where((ids >= 0) & (ids < count), ids, count)] = x
    return [result[:count].reshape(out.shape)]


def pad(xp: Operators, primitive: Pad, inputs: Views, outputs: Views) -> list[Array]:
    x, (rows, length) = xp.read(inputs[0]), outputs[0].shape[:2]
    cells = _cells(xp, primitive, xp.indices(inputs[1]), len(x), length)
    return _scatter(xp, outputs[0], rows * length, x, cells, primitive.fill)


def unpad(xp: Operators, primitive: Unpad, inputs: Views, outputs: Views) -> list[Array]:
    rows, length, *cell = inputs[0].shape
    if not rows:
        return [0]
    cells = _cells(xp, primitive, xp.indices(inputs[1]), primitive.total, length)
    return _gather(xp, outputs[0], xp.read(inputs[0]).reshape(rows * length, *cell), cells, True)


def split(xp: Operators, primitive: Split, inputs: Views, outputs: Views) -> list[Array]:
    x, before = xp.read(inputs[0]), [slice(None)] * primitive.axis
    cuts = itertools.pairwise([0, *itertools.accumulate(primitive.sizes)])
    return [x[(*before, slice(*ends))] for ends in cuts]


def concat(xp: Operators, primitive: Concat, inputs: Views, outputs: Views) -> list[Array]:
    return [xp.module.concatenate(list(map(xp.read, inputs)), primitive.axis)]


def _key(xp: Operators, ranges: Sequence[range]) -> tuple[Array, ...]:
    """Slices; or index arrays if one goes backward, which torch's slices cannot."""
    ranges = [r if len(r) > 1 else range(r.start, r.start + len(r)) for r in ranges]
    if all(r.step > 0 for r in ranges):
        return tuple(slice(r.start, r.stop, r.step) for r in ranges)
    vectors = (xp.arange(0, len(r)) * r.step + r.start for r in ranges)
    return tuple(beside(vector, len(ranges) - i) for i, vector in enumerate(vectors))


def slice_(xp: Operators, primitive: Slice, inputs: Views, outputs: Views) -> list[Array]:
    return [xp.read(inputs[0])[_key(xp, primitive.ranges)]]


def unslice(xp: Operators, primitive: Unslice, inputs: Views, outputs: Views) -> list[Array]:
    result = xp.full(primitive.shape, 0, held_as(inputs[0].dtype))
    if inputs[0].nbytes:
        result[_key(xp, primitive.ranges)] = xp.read(inputs[0])
    return [result]


def take(xp: Operators, primitive: Take, inputs: Views, outputs: Views) -> list[Array]:
    return _gather(xp, outputs[0], xp.read(inputs[0]), xp.indices(inputs[1]), True)


def put(xp: Operators, primitive: Put, inputs: Views, outputs: Views) -> list[Array]:
    return _scatter(xp, outputs[0], primitive.count, xp.read(inputs[0]), xp.indices(inputs[1]))


def broadcast(xp: Operators, primitive: Broadcast, inputs: Views, outputs: Views) -> list[Array]:
    rows = xp.rows_of(xp.indices(inputs[1]), 0, primitive.total)
    return [xp.bounded(xp.read(inputs[0]), rows)]


def _counted(xp: Operators, total: int, step: int, inputs: Views) -> tuple[Array, Array]:
    """The numbers of `CountRanges`, and where they are not fill."""
    offsets = xp.indices(inputs[0])
    rows = xp.rows_of(offsets, 0, total)
    starts = xp.indices(inputs[1])[rows] if len(inputs) > 1 else rows
    return starts + (xp.arange(0, total) - offsets[rows]) * step, starts >= 0


def copy_ranges(xp: Operators, primitive: CopyRanges, inputs: Views, outputs: Views) -> list[Array]:
    ids, valid = _counted(xp, primitive.total, 1, inputs[1:])
    return _gather(xp, outputs[0], xp.read(inputs[0]), ids, valid, primitive.fill)


def count_ranges(
    xp: Operators, primitive: CountRanges, inputs: Views, outputs: Views
) -> list[Array]:
    numbers, valid = _counted(xp, primitive.total, primitive.step, inputs)
    return [xp.module.where(valid, numbers, primitive.fill)]
