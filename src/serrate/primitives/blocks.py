"""Copies between dense arrays. Each is the gradient of its neighbour."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from serrate.base.memory import Spec
from serrate.base.tracing import Steps, length_of
from serrate.base.view import Shape, View
from serrate.primitives.primitive import Linear


class Split(Linear):
    """One array to pieces of `sizes` along `axis`."""

    __slots__ = ("axis", "sizes")

    def __init__(self, axis: int, sizes: Sequence[int]) -> None:
        self.axis = axis
        self.sizes = sizes

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        (x,) = inputs
        before, after = x.shape[: self.axis], x.shape[self.axis + 1 :]
        return [((*before, size, *after), x.dtype) for size in self.sizes]

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return Concat(self.axis)


class Concat(Linear):
    """Pieces to one array."""

    __slots__ = ("axis",)
    cellwise = slice(None)

    def __init__(self, axis: int) -> None:
        self.axis = axis

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        shape, size = inputs[0].shape, sum(piece.shape[self.axis] for piece in inputs)
        return (((*shape[: self.axis], size, *shape[self.axis + 1 :]), inputs[0].dtype),)

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return Split(self.axis, [shape[self.axis] for shape in shapes])


class Slice(Linear):
    """A copy of the positions in `ranges`, one range for each axis."""

    __slots__ = ("ranges",)
    cellwise = slice(0)

    def __init__(self, ranges: Sequence[range | Steps]) -> None:
        self.ranges: Sequence[Any] = ranges

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return ((tuple(map(length_of, self.ranges)), inputs[0].dtype),)

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return Unslice(self.ranges, shapes[0])


class Unslice(Linear):
    """Zeros of `shape`, with the input at the positions in `ranges`."""

    __slots__ = ("ranges", "shape")
    cellwise = slice(0)

    def __init__(self, ranges: Sequence[range | Steps], shape: Shape) -> None:
        self.ranges: Sequence[Any] = ranges
        self.shape = shape

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return ((self.shape, inputs[0].dtype),)

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return Slice(self.ranges)


class Take(Linear):
    """`values[indices]`, where no index occurs twice. A negative one gives zero."""

    __slots__ = ()
    indices = 1

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        values, indices = inputs
        return (((indices.shape[0], *values.shape[1:]), values.dtype),)

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return Put(shapes[0][0])


class Put(Linear):
    """`count` zeros, with `values` at `indices`, none of them twice. A negative one is skipped."""

    __slots__ = ("count",)
    indices = 1

    def __init__(self, count: int) -> None:
        self.count = count

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return (((self.count, *inputs[0].shape[1:]), inputs[0].dtype),)

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return Take()
