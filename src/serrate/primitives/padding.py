"""Ragged rows to a padded array, and back."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.base.memory import Spec
from serrate.base.view import Array, Shape, View
from serrate.primitives.primitive import Linear, Run


class Pad(Linear):
    """`(values, offsets)` to `[rows, length, ...]`. `fill` is one element's bytes; none is 0."""

    __slots__ = ("fill", "fill_first", "keep_last", "length")
    indices = 1

    def __init__(
        self, length: int, fill_first: bool = False, keep_last: bool = False, fill: bytes = b""
    ) -> None:
        self.length = length
        self.fill_first = fill_first
        self.keep_last = keep_last
        self.fill = fill

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        values, offsets = inputs
        shape = (offsets.shape[0] or 1) - 1, self.length  # the back end refuses empty offsets
        return ((shape + values.shape[1:], values.dtype),)

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return Unpad(shapes[0][0], self.fill_first, self.keep_last)

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        return run(Pad(self.length, self.fill_first, self.keep_last), tangents[0], *kept)


class Unpad(Linear):
    """`(padded, offsets)` to `total` values. Those that `Pad` leaves out become zero."""

    __slots__ = ("fill_first", "keep_last", "total")
    indices = 1

    def __init__(self, total: int, fill_first: bool = False, keep_last: bool = False) -> None:
        self.total = total
        self.fill_first = fill_first
        self.keep_last = keep_last

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return (((self.total, *inputs[0].shape[2:]), inputs[0].dtype),)

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return Pad(shapes[0][1], self.fill_first, self.keep_last)
