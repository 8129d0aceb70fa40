"""The two scans of `logcumsumexp`, in float32 or float64. Elements in no row are unspecified.

One shift for a whole row would not do: exp underflows at the elements far below a later peak.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from serrate.base.dtypes import INT64, DType
from serrate.base.memory import Specs
from serrate.base.tracing import is_symbol
from serrate.base.view import Array, Arrays, Shapes, Views
from serrate.expressions import table
from serrate.expressions.expr import Expr, element, fabs, scalar, where
from serrate.expressions.program import Program
from serrate.primitives.counting import CountRanges
from serrate.primitives.elementwise import Map, converted, mapped
from serrate.primitives.primitive import Discrete, Linear, Run, Wanted
from serrate.primitives.reductions import LookUp, at_elements

# A graph that cannot know its longest row allows for this many elements.
MOST_ELEMENTS = 2**31


@functools.cache
def _away(to_end: bool, or_edge: bool) -> Program:
    """The element some steps away. Beyond its row's edge that is the one at the edge, or -1."""
    place, edge, steps = element(0, INT64), element(1, INT64), scalar(0, INT64)
    there, last = (place + steps, edge - 1) if to_end else (place - steps, edge)
    is_within = there <= last if to_end else there >= last
    return Program((INT64, INT64), where(is_within & (place >= 0), there, last if or_edge else -1))


def _doubling(
    run: Run, values: Array, offsets: Array, longest: int, to_end: bool, or_edge: bool
) -> Iterator[Array]:
    """For each pass, the elements 1, 2, 4 and so on places away."""
    total = run.view(values).shape[0]
    offsets = converted(run, offsets, run.view(offsets).dtype, INT64)
    (places,) = run(CountRanges(total, 1), offsets, offsets[:-1])
    edges = at_elements(run, offsets[1:] if to_end else offsets[:-1], offsets, values)
    known = (n for n in (longest, total, MOST_ELEMENTS) if not is_symbol(n))
    for i in range(max(min(known) - 1, 1).bit_length()):
        yield run(Map(_away(to_end, or_edge), (1 << i,)), places, edges)[0]


def greater(a: Expr, b: Expr) -> Expr:
    return where(a > b, a, b)


class RunningMax(Discrete):
    """`(values, offsets)` to the greatest so far in each row, with no gradient. None is NaN."""

    dtype: DType
    longest: int

    def results(self, inputs: Views) -> Specs:
        return ((inputs[0].shape, inputs[0].dtype),)

    def takes(self) -> Sequence[DType | None]:
        return (self.dtype,)

    def decomposition(self, run: Run, *inputs: Array) -> Arrays:
        peaks, offsets = inputs
        for others in _doubling(run, peaks, offsets, self.longest, False, True):
            peaks = mapped(run, greater, peaks, *run(LookUp(self.dtype), peaks, others))
        return (peaks,)

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        return None, None


def decay(peak: Expr, other: Expr) -> Expr:
    return table.EXP(-fabs(peak - other))


def _with_decayed(own: Expr, theirs: Expr, factor: Expr) -> Expr:
    return own + theirs * factor


class DecayedSum(Linear):
    """`(terms, peaks, offsets)` to running sums from each row's start or end.

    Term `j` counts in sum `i` times `exp(-|peaks[i] - peaks[j]|)`. The peaks are finite, never
    fall within a row, and get no gradient.
    """

    dtype: DType
    longest: int
    from_end: bool = False
    indices = 2
    cellwise = slice(2)

    def results(self, inputs: Views) -> Specs:
        return ((inputs[0].shape, inputs[0].dtype),)

    def takes(self) -> Sequence[DType | None]:
        return self.dtype, self.dtype

    def transposed(self, shapes: Shapes) -> Linear:
        return DecayedSum(self.dtype, self.longest, not self.from_end)

    def decomposition(self, run: Run, *inputs: Array) -> Arrays:
        (sums, peaks, offsets), look_up = inputs, LookUp(self.dtype)
        for others in _doubling(run, sums, offsets, self.longest, self.from_end, False):
            factors = mapped(run, decay, peaks, *run(look_up, peaks, others))
            sums = mapped(run, _with_decayed, sums, *run(look_up, sums, others), factors)
        return (sums,)
