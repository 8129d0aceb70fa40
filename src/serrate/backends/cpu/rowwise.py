"""Launches the softmax and the running sums."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from serrate.backends.cpu.checks import longest_row
from serrate.backends.cpu.elementwise import map_
from serrate.backends.cpu.layout import launch_by_elements, launch_by_rows, layout_for
from serrate.backends.cpu.reductions import longest_whole_row, reduce
from serrate.backends.cpu.strided import contiguous, index_vector, temporary
from serrate.backends.views import lanes_in, require_shape
from serrate.base.dtypes import FLOAT64, INT64, real_part
from serrate.base.elementwise import table
from serrate.base.elementwise.expr import Expr
from serrate.base.view import View
from serrate.primitives.elementwise import formula
from serrate.primitives.reductions import Terms, plain
from serrate.primitives.rowwise import RunningSum, Softmax, SoftmaxSlope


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


def _are_short(offsets: View, total: int, cost: int) -> bool:
    """Whether one thread may take each row whole."""
    longest = longest_whole_row(cost)
    return total <= longest or longest_row(offsets, total) <= longest


def _log(total: Expr) -> Expr:
    return table.LOG1P(total - 1)  # the greatest term is 1, so nothing cancels


def softmax(primitive: Softmax, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    """Works in the output."""
    values, offsets, (out,) = contiguous(inputs[0]), index_vector(inputs[1], 1), outputs
    if not out.nbytes:
        return
    (dtype, width), total = lanes_in(values), values.shape[0]
    cost = width * dtype.size
    # Both ways give the same bits. The second shares long rows between threads.
    if not primitive.log and _are_short(offsets, total, cost):
        at = layout_for(offsets, dtype, dtype, width, may_lie_along=True)
        job = offsets, total, 2 * cost, out.address
        launch_by_rows("rowwise.normalise", ("max", at), *job, values.address, width)
        map_(formula(table.EXP, dtype), outputs, outputs)
        launch_by_rows("rowwise.normalise", ("sum", at), *job, out.address, width)
        return
    peaks, sums = (temporary((offsets.shape[0] - 1, *out.shape[1:]), out.dtype) for _ in range(2))
    reduce("max", peaks, plain(values, offsets))
    _spread(out, values, peaks, offsets, divide=False)
    map_(formula(table.EXP, out.dtype), (out,), outputs)
    reduce("sum", sums, plain(out, offsets))
    if primitive.log:
        map_(formula(_log, out.dtype), (sums,), (sums,))
        _spread(out, values, peaks, offsets, divide=False)
    _spread(out, out, sums, offsets, divide=not primitive.log)


def softmax_slope(primitive: SoftmaxSlope, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    shares, slopes, (out,) = contiguous(inputs[0]), contiguous(inputs[1]), outputs
    offsets, (dtype, width), total = index_vector(inputs[2], 1), lanes_in(out), out.shape[0]
    require_shape(slopes, out.shape, dtype)
    if not out.nbytes:
        return
    if _are_short(offsets, total, width * dtype.size):
        at = layout_for(offsets, dtype, dtype, width, may_lie_along=True)
        arguments = total, 3 * width * dtype.size, out.address, shares.address, slopes.address
        launch_by_rows("rowwise.softmax_slope", (at,), offsets, *arguments, width)
        return
    means = temporary((offsets.shape[0] - 1, *out.shape[1:]), dtype)
    reduce("sum", means, Terms(slopes, shares, offsets, None, ()))
    _spread(out, slopes, means, offsets, divide=False)
    map_(formula(operator.mul, dtype, dtype), (shares, out), outputs)
