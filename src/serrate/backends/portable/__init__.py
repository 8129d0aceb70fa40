"""The back end for any device: each primitive from a handful of the host's own operators."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from serrate.backends.portable import checks, elementwise, moves, ordering, reductions, rowwise
from serrate.backends.portable.operators import Operators
from serrate.base.view import Array, TracedView, View
from serrate.primitives.blocks import Concat, Put, Slice, Split, Take, Unslice
from serrate.primitives.counting import CountRanges
from serrate.primitives.elementwise import Map
from serrate.primitives.extremes import Extreme, GreatestProduct, PositionOfExtreme
from serrate.primitives.ordering import Bucket, SortRows
from serrate.primitives.padding import Pad, Unpad
from serrate.primitives.primitive import Primitive
from serrate.primitives.products import SparseProduct
from serrate.primitives.ranges import CopyRanges
from serrate.primitives.reductions import Broadcast, Dots, ExactSum, LookUp, Sum
from serrate.primitives.rowwise import RunningSum, Softmax, SoftmaxSlope

# `f(xp, primitive, inputs, outputs)` returns the results. It reads only the outputs' specs.
_RESULTS: dict[type, Callable[..., Sequence[Array]]] = {
    Pad: moves.pad,
    Unpad: moves.unpad,
    Split: moves.split,
    Concat: moves.concat,
    Slice: moves.slice_,
    Unslice: moves.unslice,
    Take: moves.take,
    LookUp: moves.take,
    Put: moves.put,
    Broadcast: moves.broadcast,
    CopyRanges: moves.copy_ranges,
    CountRanges: moves.count_ranges,
    Sum: reductions.sum_,
    Dots: reductions.dots,
    Extreme: reductions.extreme,
    GreatestProduct: reductions.greatest_product,
    PositionOfExtreme: reductions.position_of_extreme,
    SparseProduct: reductions.sparse_product,
    ExactSum: rowwise.exact_sum,
    RunningSum: rowwise.running_sum,
    Softmax: rowwise.softmax,
    SoftmaxSlope: rowwise.softmax_slope,
    SortRows: ordering.sort_rows,
    Bucket: ordering.bucket,
    Map: elementwise.map_,
}


def _fill(
    xp: Operators, primitive: Primitive, inputs: Sequence[View], outputs: Sequence[View]
) -> None:
    if any(out.nbytes for out in outputs):
        with xp.quietly():
            for out, result in zip(
                outputs, _RESULTS[type(primitive)](xp, primitive, inputs, outputs)
            ):
                xp.read(out)[...] = result


def results(xp: Operators, primitive: Primitive, inputs: Sequence[View]) -> list[Array]:
    """New arrays, for a host whose arrays cannot be filled."""
    outputs = [TracedView(*spec) for spec in primitive.results(inputs)]
    if not any(out.nbytes for out in outputs):
        return [xp.full(out.shape, 0, out.dtype) for out in outputs]
    made = _RESULTS[type(primitive)](xp, primitive, inputs, outputs)
    return [
        xp.reinterpret(x if x.ndim else xp.module.broadcast_to(x, out.shape), out.dtype)
        for x, out in zip(made, outputs)
    ]


def _check(xp: Operators, test: Callable[..., int], *arguments: Any) -> int:
    with xp.quietly():
        return test(xp, *arguments)


class Portable:
    def __init__(self, xp: Operators) -> None:
        self.RUN: dict[type, Any] = dict.fromkeys(_RESULTS, functools.partial(_fill, xp))
        self.longest_row = functools.partial(_check, xp, checks.longest_row)
        self.compressed_verdict = functools.partial(_check, xp, checks.compressed_verdict)
        self.coordinates_verdict = functools.partial(_check, xp, checks.coordinates_verdict)
