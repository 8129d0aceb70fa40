"""Launches the reductions over rows, and the softmax and running sums that build on them."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.backends.cpu.blocks import clear
from serrate.backends.cpu.elementwise import map_
from serrate.backends.cpu.layout import launch_by_rows, layout_for
from serrate.backends.cpu.strided import (
    cell_bytes,
    contiguous,
    index_vector,
    require_length,
    temporary,
)
from serrate.base.dtypes import FLOAT64, INT64, DType, accumulator, real_part
from serrate.base.elementwise import table
from serrate.base.elementwise.expr import Expr
from serrate.base.view import View
from serrate.primitives.elementwise import formula
from serrate.primitives.reductions import Dots, Extreme, PositionOfExtreme, Sum
from serrate.primitives.rowwise import RunningSum, Softmax


def _lanes(values: View) -> tuple[DType, int]:
    """The dtype and width of an element, with a complex number as two floats."""
    dtype = real_part(values.dtype)
    return dtype, cell_bytes(values) // dtype.size


def _wide(dtype: DType) -> DType:
    return accumulator(real_part(dtype)) if dtype.has_gradient else INT64


def _reduce(
    op: str, out: View, values: View, weights: View | None, offsets: View, ids: View | None
) -> None:
    values, offsets, ids = contiguous(values), index_vector(offsets, 1), ids and index_vector(ids)
    (dtype, width), limit = _lanes(values), values.shape[0]
    total = ids.shape[0] if ids else limit
    if not width or not limit:
        clear(out)
        return
    if weights:
        weights = contiguous(weights)
        require_length(weights, total)
    at = layout_for(offsets, dtype, _wide(out.dtype), width, may_lie_along=not ids)
    constants = op, at, real_part(out.dtype), ids and ids.dtype, bool(weights)
    addresses = (view.address if view else 0 for view in (out, values, weights, ids))
    cost = width * at.wide.size
    launch_by_rows("reductions.reduce", constants, offsets, total, cost, *addresses, limit, width)


def sum_(primitive: Sum, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    _reduce("sum", outputs[0], *primitive.named(inputs))


def extreme(primitive: Extreme, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    ids = inputs[2] if len(inputs) > 2 else None
    _reduce(primitive.op, outputs[0], inputs[0], None, inputs[1], ids)


def position_of_extreme(
    primitive: PositionOfExtreme, inputs: Sequence[View], outputs: Sequence[View]
) -> None:
    values, offsets = contiguous(inputs[0]), index_vector(inputs[1], 1)
    dtype, width = _lanes(values)
    if width:
        at = layout_for(offsets, dtype, _wide(dtype), width, may_lie_along=False)
        arguments = values.shape[0], 16 * width, outputs[0].address, values.address, width
        launch_by_rows("reductions.position_of_extreme", (primitive.op, at), offsets, *arguments)


def dots(primitive: Dots, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    values, per_row, offsets = (
        contiguous(inputs[0]),
        contiguous(inputs[1]),
        index_vector(inputs[2], 1),
    )
    ids = index_vector(inputs[3]) if len(inputs) > 3 else None
    (dtype, width), (out,) = _lanes(values), outputs
    require_length(offsets, per_row.shape[0] + 1)
    if not width or not values.shape[0]:
        clear(out)
        return
    at = layout_for(offsets, dtype, out.dtype, width, may_lie_along=False)
    addresses = (view.address if view else 0 for view in (out, values, per_row, ids))
    arguments = out.shape[0], 16 + width * out.dtype.size, *addresses, values.shape[0], width
    launch_by_rows("reductions.dots", (at, ids and ids.dtype), offsets, *arguments)


def running_sum(primitive: RunningSum, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    values, offsets, (out,) = contiguous(inputs[0]), index_vector(inputs[1], 1), outputs
    dtype, width = _lanes(values)
    if width:
        at = layout_for(offsets, dtype, FLOAT64 if out.dtype.has_gradient else INT64, width, False)
        constants = primitive.from_end, at, real_part(out.dtype)
        arguments = values.shape[0], 16 * width, out.address, values.address, width
        launch_by_rows("rowwise.scan", constants, offsets, *arguments)


def _spread(out: View, values: View, per_row: View, offsets: View, divide: bool) -> None:
    dtype, width = _lanes(values)
    at = layout_for(offsets, dtype, dtype, width, may_lie_along=True)
    arguments = (
        values.shape[0],
        width * dtype.size,
        out.address,
        values.address,
        per_row.address,
        width,
    )
    launch_by_rows("rowwise.spread", (divide, at), offsets, *arguments)


def _log(total: Expr) -> Expr:
    return table.LOG1P(total - 1)  # the greatest term is 1, so nothing cancels


def softmax(primitive: Softmax, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    """Works in the output, with two more cells for each row."""
    values, offsets, (out,) = contiguous(inputs[0]), index_vector(inputs[1], 1), outputs
    if not out.nbytes:
        return
    peaks, sums = (temporary((offsets.shape[0] - 1, *out.shape[1:]), out.dtype) for _ in range(2))
    _reduce("max", peaks, values, None, offsets, None)
    _spread(out, values, peaks, offsets, divide=False)
    map_(formula(table.EXP, out.dtype), (out,), outputs)
    _reduce("sum", sums, out, None, offsets, None)
    if primitive.log:
        map_(formula(_log, out.dtype), (sums,), (sums,))
        _spread(out, values, peaks, offsets, divide=False)
    _spread(out, out, sums, offsets, divide=not primitive.log)
