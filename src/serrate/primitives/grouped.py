"""A matrix for each row. The numbers are all of one dtype: float32, float64 or a 64-bit integer.

The decompositions take an element as a bag of its matrix's rows, weighted by its own numbers.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

from serrate.base.dtypes import INT64, DType
from serrate.base.memory import Specs
from serrate.base.view import Array, Arrays, Shapes, Views
from serrate.primitives.blocks import Concat
from serrate.primitives.counting import CountRanges
from serrate.primitives.elementwise import converted
from serrate.primitives.numbering import (
    in_words,
    numbered,
    shifted_within,
    words_at_elements,
)
from serrate.primitives.primitive import Primitive, Run, Wanted, product_rule
from serrate.primitives.reductions import Broadcast, Sum, Terms, at_elements


def _bags(run: Run, x: Array, offsets: Array) -> Arrays:
    """Their weights, offsets and ids. The bag of an element that is in no row is empty."""
    total, width = run.view(x).shape
    (rows,) = run(CountRanges(total, 0), offsets)
    places, one_row = numbered(run, rows)
    used = [words_at_elements(run, end, one_row, places) for end in (offsets[:1], offsets[-1:])]
    last = converted(run, offsets[-1:], run.view(offsets).dtype, INT64)
    starts = in_words(run, shifted_within, [places, *used], 0)
    ends = in_words(run, operator.mul, run(Concat(0), starts, last), width)
    (ids,) = run(CountRanges(total * width, 1), ends, in_words(run, operator.mul, [rows], width))
    return x.reshape((total * width,)), ends, ids


def _bag_sum(dtype: DType) -> Sum:
    return Sum(dtype, dtype, weighted=True, looks_up=True, strays=True)


class RowProducts(Primitive):
    """`(x, matrices, [bias], offsets)` to each element times its row's matrix, plus its bias.

    With `transposed`, the matrices are `[rows, out, in]`. An element that is in no row gives 0.
    """

    dtype: DType
    transposed: bool = False
    has_bias: bool = False
    cellwise = slice(0)

    def results(self, inputs: Views) -> Specs:
        return (((inputs[0].shape[0], inputs[1].shape[2 - self.transposed]), self.dtype),)

    def takes(self) -> Sequence[DType | None]:
        return [self.dtype] * (2 + self.has_bias)

    def decomposition(self, run: Run, *inputs: Array) -> Arrays:
        x, matrices, *bias, offsets = inputs
        if self.transposed:
            matrices = run.view(matrices).owner.swapaxes(1, 2)
        rows, width, columns = run.view(matrices).shape
        table = matrices.reshape((rows * width, columns))
        (y,) = run(_bag_sum(self.dtype), table, *_bags(run, x, offsets))
        return (y + at_elements(run, bias[0], offsets, x) if bias else y,)

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        (x, matrices, *_, offsets), (g,) = kept, gradients
        shares: list[Array] = [None] * len(kept)
        if wanted[0]:
            (shares[0],) = run(RowProducts(self.dtype, not self.transposed), g, matrices, offsets)
        if wanted[1]:
            pair = (g, x) if self.transposed else (x, g)
            (shares[1],) = run(OuterSums(self.dtype), *pair, offsets)
        if self.has_bias and wanted[2]:
            (shares[2],) = run(Sum(self.dtype, self.dtype), g, offsets)
        return shares

    def forward(self, run: Run, kept: Arrays, tangents: Arrays) -> Arrays:
        plain = RowProducts(self.dtype, self.transposed)
        (moved,) = product_rule(run, plain, (*kept[:2], kept[-1]), tangents[:2])
        if not self.has_bias or tangents[2] is None:
            return (moved,)
        (more,) = run(Broadcast(run.view(kept[0]).shape[0], self.dtype), tangents[2], kept[-1])
        return (more if moved is None else moved + more,)


class OuterSums(Primitive):
    """`(a, b, offsets)` to `a.T @ b` for each row."""

    dtype: DType
    cellwise = slice(0)

    def results(self, inputs: Views) -> Specs:
        a, b, offsets = inputs
        return ((((offsets.shape[0] or 1) - 1, a.shape[1], b.shape[1]), self.dtype),)

    def takes(self) -> Sequence[DType | None]:
        return self.dtype, self.dtype

    def decomposition(self, run: Run, *inputs: Array) -> Arrays:
        a, b, offsets = inputs
        ((shape, _),) = self.results([*map(run.view, inputs)])
        weights, ends, ids = _bags(run, a, offsets)
        terms = Terms(b, weights, ends, ids, ())
        return (_bag_sum(self.dtype).to_values(run, shape[0] * shape[1], terms).reshape(shape),)

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        (a, b, offsets), (g,) = kept, gradients
        to_a = run(RowProducts(self.dtype, True), b, g, offsets)[0] if wanted[0] else None
        to_b = run(RowProducts(self.dtype), a, g, offsets)[0] if wanted[1] else None
        return to_a, to_b, None

    def forward(self, run: Run, kept: Arrays, tangents: Arrays) -> Arrays:
        return product_rule(run, self, kept, tangents[:2])
