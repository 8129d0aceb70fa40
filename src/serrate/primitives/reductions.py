"""One value for each row, and the dot products that are a weighted sum's gradient.

With ids as the last input, element `e` is `values[ids[e]]`, looked up in the same pass.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from serrate.base.dtypes import BOOL, INT64, DType, accumulator
from serrate.base.elementwise.expr import Expr, where
from serrate.base.memory import Spec
from serrate.base.view import Array, Shape, View
from serrate.primitives.blocks import Take
from serrate.primitives.counting import CountRanges
from serrate.primitives.elementwise import converted, formula
from serrate.primitives.ordering import Bucket
from serrate.primitives.primitive import Discrete, Linear, Primitive, Run

T = TypeVar("T")


def _per_row(values: View, offsets: View, dtype: DType) -> Sequence[Spec]:
    return ((((offsets.shape[0] or 1) - 1, *values.shape[1:]), dtype),)


class Broadcast(Linear):
    """`(per_row, offsets)` to `total` elements, each its row's value."""

    __slots__ = ("dtype", "total")
    indices = 1

    def __init__(self, total: int, dtype: DType) -> None:
        self.total = total
        self.dtype = dtype

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return (((self.total, *inputs[0].shape[1:]), inputs[0].dtype),)

    def backward(
        self,
        run: Run,
        shapes: Sequence[Shape],
        kept: Sequence[Array],
        gradients: Sequence[Array],
        wanted: Sequence[bool],
    ) -> Sequence[Array]:
        wide = accumulator(self.dtype)
        (sums,) = run(Sum(self.dtype, wide), *gradients, *kept)
        return converted(run, sums, wide, self.dtype), None


class ExactSum(Linear):
    """`(values, offsets)` to each row's sum in the same dtype, for adding duplicates.

    Floats, which are not half types, are compensated. Booleans are or-ed. An integer sum that
    does not fit raises `UnfitValue`.
    """

    __slots__ = ("dtype",)
    indices = 1

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return _per_row(inputs[0], inputs[1], inputs[0].dtype)

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        return Broadcast(shapes[0][0], self.dtype)


class Sum(Primitive):
    """`(values, [weights], offsets, [ids])` to each row's sum.

    It is accumulated and returned as `wide`, which is also the weights' dtype.
    """

    __slots__ = ("dtype", "looks_up", "weighted", "wide")

    def __init__(
        self, dtype: DType, wide: DType, weighted: bool = False, looks_up: bool = False
    ) -> None:
        self.dtype = dtype
        self.wide = wide
        self.weighted = weighted
        self.looks_up = looks_up

    def named(self, inputs: Sequence[T]) -> tuple[T, T | None, T, T | None]:
        """The values, weights, offsets and ids."""
        weights, ids = inputs[1] if self.weighted else None, inputs[-1] if self.looks_up else None
        return inputs[0], weights, inputs[1 + self.weighted], ids

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return _per_row(inputs[0], inputs[1 + self.weighted], self.wide)

    def kept(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return inputs if self.weighted else (None, *inputs[1:])

    def backward(
        self,
        run: Run,
        shapes: Sequence[Shape],
        kept: Sequence[Array],
        gradients: Sequence[Array],
        wanted: Sequence[bool],
    ) -> Sequence[Array]:
        shares: list[Array] = [None] * len(kept)
        if wanted[0]:
            shares[0] = self.to_values(run, gradients[0], shapes[0][0], *self.named(kept)[1:])
        if self.weighted and wanted[1]:
            (shares[1],) = run(Dots(self), kept[0], *gradients, *kept[2:])
        return shares

    def to_values(
        self, run: Run, per_row: Array, count: int, weights: Array, offsets: Array, ids: Array
    ) -> Array:
        """The transpose: for each of `count` values, the weighted cells of the rows that use it."""
        if ids is None and weights is None:
            narrow = converted(run, per_row, self.wide, self.dtype)
            return run(Broadcast(count, self.dtype), narrow, offsets)[0]
        if ids is None:
            (cells,) = run(Broadcast(count, self.wide), per_row, offsets)
            result = cells * weights.reshape(count, *[1] * (cells.ndim - 1))
        else:
            order, by_id = run(Bucket(count), ids)
            (rows,) = run(Take(), *run(CountRanges(ids.shape[0], 0), offsets), order)
            scales = () if weights is None else run(Take(), weights, order)
            (result,) = run(
                Sum(self.wide, self.wide, bool(scales), True), per_row, *scales, by_id, rows
            )
        return converted(run, result, self.wide, self.dtype)

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        return _product_rule(run, self, kept, tangents[: 1 + self.weighted])


def _product_rule(
    run: Run, primitive: Primitive, kept: Sequence[Array], tangents: Sequence[Array]
) -> Sequence[Array]:
    """For a primitive that is linear in each of its leading inputs."""
    first, *others = (
        run(primitive, *kept[:i], tangent, *kept[i + 1 :])[0]
        for i, tangent in enumerate(tangents)
        if tangent is not None
    )
    return (sum(others, first),)


class Dots(Primitive):
    """`(values, per_row, offsets, [ids])` to each element's dot product with its row's cell."""

    __slots__ = ("sum",)

    def __init__(self, weighted_sum: Sum) -> None:
        self.sum = weighted_sum

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return ((inputs[-1 if self.sum.looks_up else 0].shape[:1], self.sum.wide),)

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
        values, per_row, offsets, ids = self.sum.named(kept)
        shares: list[Array] = [None] * len(kept)
        if wanted[0]:
            shares[0] = self.sum.to_values(run, per_row, shapes[0][0], gradients[0], offsets, ids)
        if wanted[1]:
            (shares[1],) = run(self.sum, values, *gradients, *kept[2:])
        return shares

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        return _product_rule(run, self, kept, tangents[:2])


def _is_tied(x: Expr, best: Expr) -> Expr:
    return x.to(best.dtype).equals(best) | ~x.equals(x)  # a row's NaNs are its extremes


def _where_tied(tied: Expr, x: Expr) -> Expr:
    return where(tied, x, 0)


def _shared(x: Expr, ties: Expr) -> Expr:
    return x / where(ties > 1, ties, 1).to(x.dtype)


class Extreme(Primitive):
    """`(values, offsets, [ids])` to each row's "max" or "min", with half types as float32.

    An empty row's is unspecified. Ties share the gradient; with ids there is none.
    """

    __slots__ = ("dtype", "op", "wide")

    def __init__(self, op: str, dtype: DType) -> None:
        self.op = op
        self.dtype = dtype
        self.wide = accumulator(dtype)

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return _per_row(inputs[0], inputs[1], self.wide)

    def kept(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return inputs

    def _ties(self, run: Run, values: Array, offsets: Array) -> tuple[Array, Array]:
        (best,) = run(Broadcast(len(values), self.wide), *run(self, values, offsets), offsets)
        (tied,) = run(formula(_is_tied, self.dtype, self.wide), values, best)
        return tied, run(Sum(BOOL, INT64), tied, offsets)[0]

    def backward(
        self,
        run: Run,
        shapes: Sequence[Shape],
        kept: Sequence[Array],
        gradients: Sequence[Array],
        wanted: Sequence[bool],
    ) -> Sequence[Array]:
        tied, ties = self._ties(run, *kept)
        (share,) = run(formula(_shared, self.wide, INT64), *gradients, ties)
        spread = Sum(self.dtype, self.wide).to_values(run, share, shapes[0][0], None, kept[1], None)
        return *run(formula(_where_tied, BOOL, self.dtype), tied, spread), None

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        tied, ties = self._ties(run, *kept)
        (moving,) = run(formula(_where_tied, BOOL, self.dtype), tied, tangents[0])
        (total,) = run(Sum(self.dtype, self.wide), moving, kept[1])
        return run(formula(_shared, self.wide, INT64), total, ties)


class PositionOfExtreme(Discrete):
    """`(values, offsets)` to where in each row its first "max" or "min" is; -1 if it is empty."""

    __slots__ = ("op",)

    def __init__(self, op: str) -> None:
        self.op = op

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return _per_row(inputs[0], inputs[1], INT64)
