"""Sparse convolution over a neighbour map, and the gradient of its weights.

A neighbour map is `(offsets, sources, targets)`. Row `t` of the offsets holds the pairs of sites
that tap `t` of the kernel joins. Within a tap both the sources and the targets rise, so that to
swap them gives the map of the opposite direction. Weights are `[taps, in / groups, out]`. All
numbers are of one dtype: float32, float64 or int64.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence

from serrate.base.dtypes import DType
from serrate.base.memory import Specs
from serrate.base.view import Array, Arrays, Shapes, Views
from serrate.primitives.blocks import Concat, Split
from serrate.primitives.elementwise import mapped
from serrate.primitives.grouped import OuterSums, RowProducts
from serrate.primitives.primitive import Primitive, Run, Wanted, product_rule
from serrate.primitives.reductions import Broadcast, LookUp, Sum
from serrate.primitives.scatter import Scatter


def _by_group(run: Run, product: Primitive, groups: int, *inputs: Array) -> Array:
    """A product of two arrays and offsets, for each group of their last axes."""
    if groups == 1:
        return run(product, *inputs)[0]
    shapes = [run.view(x).shape for x in inputs[:2]]
    parts = (run(Split(len(n) - 1, [n[-1] // groups] * groups), x) for n, x in zip(shapes, inputs))
    results = [run(product, *pair, inputs[2])[0] for pair in zip(*parts)]
    return run(Concat(results[0].ndim - 1), *results)[0]


class Convolve(Primitive):
    """`(x, weight, *map)` to `count` sites: each pair adds `x[source] @ weight[tap]` to its target.

    With `transposed`, each group's matrix is. A bias of `[1, out]` may follow, and the offsets
    `[0, count]` with it.
    """

    dtype: DType
    count: int
    groups: int
    transposed: bool = False
    cellwise = slice(0)

    def takes(self) -> Sequence[DType | None]:
        return self.dtype, self.dtype, None, None, None, self.dtype

    def results(self, inputs: Views) -> Specs:
        _, depth, width = inputs[1].shape
        return (((self.count, depth * self.groups if self.transposed else width), inputs[0].dtype),)

    def decomposition(self, run: Run, *inputs: Array) -> Arrays:
        x, weight, offsets, sources, targets, *bias = inputs
        gathered, product = (
            run(LookUp(self.dtype), x, sources),
            RowProducts(self.dtype, self.transposed),
        )
        terms = _by_group(run, product, self.groups, *gathered, weight, offsets)
        sums = run(Scatter(self.count, self.dtype, self.dtype), terms, targets)
        if not bias:
            return sums
        return (mapped(run, operator.add, *sums, *run(Broadcast(self.count, self.dtype), *bias)),)

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        (x, weight, offsets, sources, targets, *bias), (g,) = kept, gradients
        shares: list[Array] = [None] * len(kept)
        if wanted[0]:
            back = Convolve(self.dtype, shapes[0][0], self.groups, not self.transposed)
            (shares[0],) = run(back, g, weight, offsets, targets, sources)
        if wanted[1]:
            forth = x, g, offsets, sources, targets
            inputs = (g, x, offsets, targets, sources) if self.transposed else forth
            (shares[1],) = run(Correlate(self.dtype, self.groups), *inputs)
        if bias and wanted[5]:
            (shares[5],) = run(Sum(self.dtype, self.dtype), g, bias[1])
        return shares

    def forward(self, run: Run, kept: Arrays, tangents: Arrays) -> Arrays:
        (moved,) = product_rule(run, self, kept[:5], tangents[:2])
        if len(kept) == 5 or tangents[5] is None:
            return (moved,)
        (shift,) = run(Broadcast(self.count, self.dtype), tangents[5], kept[6])
        return (shift if moved is None else moved + shift,)


class Correlate(Primitive):
    """`(x, y, *map)` to weights: for each tap, the sum of `outer(x[source], y[target])`."""

    dtype: DType
    groups: int
    cellwise = slice(0)

    def takes(self) -> Sequence[DType | None]:
        return self.dtype, self.dtype

    def results(self, inputs: Views) -> Specs:
        x, y, offsets = inputs[:3]
        return (((offsets.shape[0] - 1, x.shape[1] // self.groups, y.shape[1]), x.dtype),)

    def decomposition(self, run: Run, *inputs: Array) -> Arrays:
        x, y, offsets, sources, targets = inputs
        gathered = *run(LookUp(self.dtype), x, sources), *run(LookUp(self.dtype), y, targets)
        return (_by_group(run, OuterSums(self.dtype), self.groups, *gathered, offsets),)

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        (x, y, offsets, sources, targets), (weight,) = kept, gradients
        shares: list[Array] = [None] * len(kept)
        if wanted[0]:
            back = Convolve(self.dtype, shapes[0][0], self.groups, True)
            (shares[0],) = run(back, y, weight, offsets, targets, sources)
        if wanted[1]:
            forth = Convolve(self.dtype, shapes[1][0], self.groups)
            (shares[1],) = run(forth, x, weight, offsets, sources, targets)
        return shares

    def forward(self, run: Run, kept: Arrays, tangents: Arrays) -> Arrays:
        return product_rule(run, self, kept, tangents[:2])
