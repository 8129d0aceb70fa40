"""One value for each row, and the dot products that are a weighted sum's gradient.

With ids as the last input, element `e` is `values[ids[e]]`, looked up in the same pass.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from serrate.base.dtypes import DType, accumulator
from serrate.base.memory import Specs
from serrate.base.view import Array, Arrays, Shape, Shapes, View, Views, beside
from serrate.expressions.expr import Expr, where
from serrate.primitives.blocks import Take
from serrate.primitives.elementwise import converted, mapped
from serrate.primitives.ordering import UNKEPT, Transposition
from serrate.primitives.primitive import Linear, Primitive, Run, Wanted, product_rule

T = TypeVar("T")


def cell_per_row(values: View, offsets: View, dtype: DType) -> Specs:
    return ((((offsets.shape[0] or 1) - 1, *values.shape[1:]), dtype),)


class Broadcast(Linear):
    """`(per_row, offsets)` to `total` elements, each its row's value, or 0 if it is in none."""

    total: int
    dtype: DType
    indices = 1

    def results(self, inputs: Views) -> Specs:
        return (((self.total, *inputs[0].shape[1:]), inputs[0].dtype),)

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        wide = accumulator(self.dtype)
        (sums,) = run(Sum(self.dtype, wide), *gradients, *kept)
        return converted(run, sums, wide, self.dtype), None


def at_elements(run: Run, per_row: Array, offsets: Array, elements: Array) -> Array:
    """At each of `elements`, its row's value."""
    total = run.view(elements).shape[0]
    return run(Broadcast(total, run.view(per_row).dtype), per_row, offsets)[0]


class ExactSum(Linear):
    """`(values, offsets)` to each row's sum in the same dtype, for adding duplicates.

    Floats, which are not half types, are compensated. Booleans are or-ed. An integer sum that
    does not fit raises `UnfitValue`.
    """

    dtype: DType
    indices = 1

    def results(self, inputs: Views) -> Specs:
        return cell_per_row(inputs[0], inputs[1], inputs[0].dtype)

    def transposed(self, shapes: Shapes) -> Linear:
        return Broadcast(shapes[0][0], self.dtype)


class Terms(NamedTuple, Generic[T]):
    """A `Sum`'s inputs by name."""

    values: T
    weights: T | None
    offsets: T
    ids: T | None
    gate: Sequence[T]


def plain(values: T, offsets: T, ids: T | None = None) -> Terms[T]:
    return Terms(values, None, offsets, ids, ())


def _id_or_none(id_: Expr, end: Expr) -> Expr:
    return where(end > 0, id_, -1)


def _ids_in_rows(run: Run, ids: Array, offsets: Array) -> Array:
    """`ids`, with -1 at the elements that are in no row. Any other's row ends above 0."""
    return mapped(run, _id_or_none, ids, at_elements(run, offsets[1:], offsets, ids))


class Sum(Primitive):
    """`(values, [weights], offsets, [ids], [gate...])` to each row's sum.

    It is accumulated and returned as `wide`, which is also the weights' dtype. Their trailing
    axes, the heads, begin those of the values. A container passes its `transposition`, which
    may say that ids rise within each row. An element that is in no row must have the id -1,
    unless `strays` is set, which costs the gradient a pass over the ids.

    A gate is `(scales, looked_up, per_row)`, shaped as the weights, the values and the result.
    A term counts only where the scale times the one that `gate` names equals the other, or is NaN.
    """

    dtype: DType
    wide: DType
    weighted: bool = False
    looks_up: bool = False
    transposition: Transposition | None = None
    gate: str = ""
    strays: bool = False

    @classmethod
    def from_stored(cls, **fields: Any) -> Primitive:
        return cls(**{"strays": True, **fields})  # the first release stored none

    @property
    def cellwise(self) -> slice:  # type: ignore[override]
        return slice(0 if self.gate else 1)

    @property
    def ids_rise(self) -> bool:
        return self.transposition is not None and self.transposition.rises

    def takes(self) -> Sequence[DType | None]:
        return self.dtype, *[self.wide] * self.weighted

    def named(self, inputs: Sequence[T]) -> Terms[T]:
        at = 1 + self.weighted
        weights, ids = inputs[1] if self.weighted else None, inputs[at + 1 : at + 2]
        return Terms(inputs[0], weights, inputs[at], ids[0] if ids else None, inputs[at + 2 :])

    def results(self, inputs: Views) -> Specs:
        return cell_per_row(inputs[0], inputs[1 + self.weighted], self.wide)

    def kept(self, inputs: Arrays) -> Arrays:
        return inputs if self.weighted else (None, *inputs[1:])

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        shares: list[Array] = [None] * len(kept)
        if wanted[0]:
            shares[0] = self.to_values(run, shapes[0][0], self.named((*gradients, *kept[1:])))
        if self.weighted and wanted[1]:
            (shares[1],) = run(Dots(self, shapes[1][1:]), kept[0], *gradients, *kept[2:])
        return shares

    def to_values(self, run: Run, count: int, terms: Terms[Array]) -> Array:
        """The transpose: for each of `count` values, the weighted cells of the rows that use it.

        `terms` holds those cells in place of the values.
        """
        per_row, weights, offsets, ids, gate = terms
        if ids is None:
            if weights is None:
                narrow = converted(run, per_row, self.wide, self.dtype)
                return run(Broadcast(count, self.dtype), narrow, offsets)[0]
            (cells,) = run(Broadcast(count, self.wide), per_row, offsets)
            result = cells * beside(weights, cells.ndim)
        else:
            known = self.transposition or UNKEPT
            ids = _ids_in_rows(run, ids, offsets) if self.strays else ids
            order, by_id = known.groups(run, ids, count)
            rows = known.rows(run, offsets, order)
            scales = () if weights is None else run(Take(), weights, order)
            gate = gate and (*run(Take(), gate[0], order), gate[2], gate[1])
            swapped = {"looked_up": "per_row", "per_row": "looked_up", "": ""}[self.gate]
            strays = self.strays or not self.transposition  # `Bucket` puts an id of -1 in no row
            transposed = Sum(
                self.wide, self.wide, bool(scales), True, known.back(), swapped, strays
            )
            (result,) = run(transposed, per_row, *scales, by_id, rows, *gate)
        return converted(run, result, self.wide, self.dtype)

    def forward(self, run: Run, kept: Arrays, tangents: Arrays) -> Arrays:
        return product_rule(run, self, kept, tangents[: 1 + self.weighted])


class Dots(Primitive):
    """`(values, per_row, offsets, [ids], [gate...])` to each element's dot product with its row's
    cell, for each of `heads`."""

    sum: Sum
    heads: Shape = ()
    cellwise = slice(0)

    def results(self, inputs: Views) -> Specs:
        return ((inputs[3 if self.sum.looks_up else 0].shape[:1] + self.heads, self.sum.wide),)

    def takes(self) -> Sequence[DType | None]:
        return self.sum.dtype, self.sum.wide

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        values, per_row, *structure = kept
        shares: list[Array] = [None] * len(kept)
        if wanted[0]:
            terms = self.sum.named((per_row, *gradients, *structure))
            shares[0] = self.sum.to_values(run, shapes[0][0], terms)
        if wanted[1]:
            (shares[1],) = run(self.sum, values, *gradients, *structure)
        return shares

    def forward(self, run: Run, kept: Arrays, tangents: Arrays) -> Arrays:
        return product_rule(run, self, kept, tangents[:2])


class LookUp(Linear):
    """`values[ids]`, where ids may repeat. A negative one gives zero."""

    dtype: DType
    transposition: Transposition | None = None
    indices = 1

    def results(self, inputs: Views) -> Specs:
        return Take().results(inputs)

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        order, offsets = (self.transposition or UNKEPT).groups(run, kept[0], shapes[0][0])
        wide = accumulator(self.dtype)
        by_id = Sum(self.dtype, wide, looks_up=True, strays=True)
        (sums,) = run(by_id, *gradients, offsets, order)
        return converted(run, sums, wide, self.dtype), None
