"""Launches the softmax and the running sums."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.backends.cpu.elementwise import map_
from serrate.backends.cpu.layout import lanes_in, launch_by_elements, launch_by_rows, layout_for
from serrate.backends.cpu.reductions import reduce
from serrate.backends.cpu.strided import contiguous, index_vector, temporary
from serrate.base.dtypes import FLOAT64, INT64, real_part
from serrate.base.elementwise import table
from serrate.base.elementwise.expr import Expr
from serrate.base.view import View
from serrate.primitives.elementwise import formula
from serrate.primitives.reductions import Terms
from serrate.primitives.rowwise import RunningSum, Softmax


def running_sum(primitive: RunningSum, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    values, offsets, (out,) = contiguous(inputs[0]), index_vector(inputs[1], 1), outputs
    dtype, width = lanes_in(values)
    if width:
        at = layout_for(offsets, dtype, FLOAT64 if out.dtype.has_gradient else INT64, width, False)
        constants = primitive.from_end, at, real_part(out.dtype)
        arguments = values.shape[0], 16 * width, out.address, values.address, width
        launch_by_rows("rowwise.scan", constants, offsets, *arguments)


def _spread(out: View, values: View, per_row: View, offsets: View, divide: bool) -> None:
    dtype, width = lanes_in(values)
    at = layout_for(offsets, dtype, dtype, width, may_lie_along=True)
    addresses = out.address, values.address, per_row.address
    size, cost = values.shape[0], width * dtype.size
    launch_by_elements("rowwise.spread", (divide, at), offsets, size, cost, *addresses, width)


def _log(total: Expr) -> Expr:
    return table.LOG1P(total - 1)  # the greatest term is 1, so nothing cancels


def softmax(primitive: Softmax, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    """Works in the output, with two more cells for each row."""
    values, offsets, (out,) = contiguous(inputs[0]), index_vector(inputs[1], 1), outputs
    if not out.nbytes:
        return
    peaks, sums = (temporary((offsets.shape[0] - 1, *out.shape[1:]), out.dtype) for _ in range(2))
    reduce("max", peaks, Terms(values, None, offsets, None, ()))
    _spread(out, values, peaks, offsets, divide=False)
    map_(formula(table.EXP, out.dtype), (out,), outputs)
    reduce("sum", sums, Terms(out, None, offsets, None, ()))
    if primitive.log:
        map_(formula(_log, out.dtype), (sums,), (sums,))
        _spread(out, values, peaks, offsets, divide=False)
    _spread(out, out, sums, offsets, divide=not primitive.log)
