"""One value for each element, from the others in its row. No input here is a half type."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.base.dtypes import DType
from serrate.base.memory import Spec
from serrate.base.view import Array, Shape, View
from serrate.primitives.primitive import Linear, Primitive, Run
from serrate.primitives.reductions import Broadcast, Sum


class RunningSum(Linear):
    """`(values, offsets)` to running sums from each row's start or end, as `dtype`."""

    __slots__ = ("dtype", "from_end")
    indices = 1

    def __init__(self, dtype: DType, from_end: bool = False) -> None:
        self.dtype = dtype
        self.from_end = from_end

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return ((inputs[0].shape, self.dtype),)

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return RunningSum(self.dtype, not self.from_end)


class Softmax(Primitive):
    """`(values, offsets)` to the softmax within each row, or its logarithm."""

    __slots__ = ("dtype", "log")

    def __init__(self, dtype: DType, log: bool = False) -> None:
        self.dtype = dtype
        self.log = log

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return ((inputs[0].shape, inputs[0].dtype),)

    def kept(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return inputs

    def _row_sums(self, run: Run, x: Array, offsets: Array) -> Array:
        """At each element, the sum of its row."""
        (sums,) = run(Sum(self.dtype, self.dtype), x, offsets)
        return run(Broadcast(len(x), self.dtype), sums, offsets)[0]

    def backward(
        self,
        run: Run,
        shapes: Sequence[Shape],
        kept: Sequence[Array],
        gradients: Sequence[Array],
        wanted: Sequence[bool],
    ) -> Sequence[Array]:
        (y,), (g,) = run(Softmax(self.dtype), *kept), gradients
        if self.log:
            return g - y * self._row_sums(run, g, kept[1]), None
        return y * (g - self._row_sums(run, g * y, kept[1])), None

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        (y,) = run(Softmax(self.dtype), *kept)
        centred = tangents[0] - self._row_sums(run, tangents[0] * y, kept[1])
        return (centred if self.log else y * centred,)
