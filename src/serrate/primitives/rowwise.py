"""One value for each element, from the others in its row. No input here is a half type."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.base.dtypes import DType
from serrate.base.elementwise import table
from serrate.base.memory import Spec
from serrate.base.view import Array, Shape, View
from serrate.primitives.elementwise import formula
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
    keeps_results = True

    def __init__(self, dtype: DType, log: bool = False) -> None:
        self.dtype = dtype
        self.log = log

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return ((inputs[0].shape, inputs[0].dtype),)

    def takes(self) -> Sequence[DType | None]:
        return (self.dtype,)

    def kept(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return inputs[1:]

    def backward(
        self,
        run: Run,
        shapes: Sequence[Shape],
        kept: Sequence[Array],
        gradients: Sequence[Array],
        wanted: Sequence[bool],
    ) -> Sequence[Array]:
        (offsets, y), (g,) = kept, gradients
        if not self.log:
            return *run(SoftmaxSlope(self.dtype), y, g, offsets), None
        (shares,) = run(formula(table.EXP, self.dtype), y)
        return g - shares * _row_sums(run, self.dtype, g, offsets), None

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        (offsets, y), tangent = kept, tangents[0]
        if not self.log:
            return run(SoftmaxSlope(self.dtype), y, tangent, offsets)
        (shares,) = run(formula(table.EXP, self.dtype), y)
        return (tangent - _row_sums(run, self.dtype, tangent * shares, offsets),)


class SoftmaxSlope(Primitive):
    """`(y, g, offsets)` to `y * (g - sum(y * g))` within each row, for a softmax `y`."""

    __slots__ = ("dtype",)
    cellwise = slice(2)

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return ((inputs[0].shape, inputs[0].dtype),)

    def kept(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return inputs

    def backward(
        self,
        run: Run,
        shapes: Sequence[Shape],
        kept: Sequence[Array],
        gradients: Sequence[Array],
        wanted: Sequence[bool],
    ) -> Sequence[Array]:
        (y, g, offsets), (h,) = kept, gradients
        shares: list[Array] = [None, run(self, y, h, offsets)[0] if wanted[1] else None, None]
        if wanted[0]:
            of_g, of_h = (_row_sums(run, self.dtype, y * z, offsets) for z in (g, h))
            shares[0] = h * (g - of_g) - g * of_h
        return shares

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        (y, g, offsets), (moved, turned, _) = kept, tangents
        terms = [] if turned is None else list(run(self, y, turned, offsets))
        if moved is not None:
            of_y, of_moved = (_row_sums(run, self.dtype, g * z, offsets) for z in (y, moved))
            terms.append(moved * (g - of_y) - y * of_moved)
        return (sum(terms[1:], terms[0]),)


def _row_sums(run: Run, dtype: DType, x: Array, offsets: Array) -> Array:
    """At each element, the sum of its row."""
    (sums,) = run(Sum(dtype, dtype), x, offsets)
    return run(Broadcast(x.shape[0], dtype), sums, offsets)[0]
