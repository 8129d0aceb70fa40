"""Elements to one value per row, and back. The offsets cover all elements."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.base.memory import Spec
from serrate.base.view import Shape, View
from serrate.primitives.primitive import Linear


class SegmentSum(Linear):
    """`(values, offsets)` to each row's sum, in the same dtype, which is not a half type.

    Booleans are or-ed. An integer sum that does not fit raises `UnfitValue`.
    """

    __slots__ = ()
    indices = 1

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        values, offsets = inputs
        return (((offsets.shape[0] - 1, *values.shape[1:]), values.dtype),)

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return SegmentBroadcast(shapes[0][0])


class SegmentBroadcast(Linear):
    """`(per_row, offsets)` to `total` elements, each its row's value."""

    __slots__ = ("total",)
    indices = 1

    def __init__(self, total: int) -> None:
        self.total = total

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return (((self.total, *inputs[0].shape[1:]), inputs[0].dtype),)

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return SegmentSum()
