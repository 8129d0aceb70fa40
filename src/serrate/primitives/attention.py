"""Attention within rows, its gradient and its tangent. `pairs.py` has their decompositions.

The first two have kernels that store nothing for a pair of tokens. Higher derivatives follow from
the decompositions, and from the symmetry of second derivatives.
"""

from __future__ import annotations

from collections.abc import Sequence

from serrate.base.dtypes import DType
from serrate.base.memory import Specs
from serrate.base.view import Array, Arrays, Shapes, Views
from serrate.primitives.duals import tangents_of
from serrate.primitives.numbering import zeros_like
from serrate.primitives.pairs import Pairs, Scoring
from serrate.primitives.primitive import Primitive, Run, Wanted

RESULTS = 3  # of `Attend`


def _padded(shares: Arrays, count: int) -> Arrays:
    return *shares, *[None] * (count - len(shares))


class Attend(Primitive):
    """`Operands` to the result, each query's greatest score, and that score's share.

    The last two spare the gradient's kernel a pass, and have no gradient. One logarithm in their
    place would round the share away beside a large score. Tokens that are in no row get 0.
    """

    how: Scoring
    keeps_results = True
    cellwise = slice(0)

    def results(self, inputs: Views) -> Specs:
        each, dtype = inputs[0].shape[:2], self.how.dtype
        return ((*each, inputs[2].shape[2]), dtype), (each, dtype), (each, dtype)

    def takes(self) -> Sequence[DType | None]:
        return [self.how.dtype] * self.how.floats

    def decomposition(self, run: Run, *inputs: Array) -> Arrays:
        pairs = Pairs(run, self.how, *inputs)
        return pairs.attended(), *pairs.peaks()

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        return _padded(run(AttendGradients(self.how), gradients[0], *kept), len(shapes))

    def forward(self, run: Run, kept: Arrays, tangents: Arrays) -> Arrays:
        still = [zeros_like(run, x) for x in kept[1 - RESULTS :]]  # torch needs a tangent for each
        return *_moved(run, self.how, kept, tangents), *still


def _moved(run: Run, how: Scoring, kept: Arrays, tangents: Arrays) -> Arrays:
    moving = tuple(tangent is not None for tangent in tangents[: how.floats])
    given = [tangent for tangent, is_given in zip(tangents, moving) if is_given]
    return run(AttendTangent(how, moving), *given, *kept) if given else (None,)


class AttendGradients(Primitive):
    """The result's gradient, then `Attend`'s inputs and results, to the floats' gradients."""

    how: Scoring
    cellwise = slice(0)

    def results(self, inputs: Views) -> Specs:
        return [(x.shape, self.how.dtype) for x in inputs[1 : 1 + self.how.floats]]

    def takes(self) -> Sequence[DType | None]:
        return [self.how.dtype] * (1 + self.how.floats)

    def decomposition(self, run: Run, *inputs: Array) -> Arrays:
        return Pairs(run, self.how, *inputs[1:-RESULTS]).gradients(inputs[0])

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        (to_g,) = _moved(run, self.how, kept[1:], gradients) if wanted[0] else (None,)
        others = self.forward(run, kept, (None, *gradients)) if any(wanted[1:]) else ()
        return _padded((to_g, *others), len(shapes))

    def forward(self, run: Run, kept: Arrays, tangents: Arrays) -> Arrays:
        return tangents_of(run, self.decomposition, kept, tangents[: 1 + self.how.floats])


class AttendTangent(Primitive):
    """The tangents of the floats that are `moving`, then `Attend`'s inputs and results, to the
    result's tangent. JAX gets a gradient by transposing this, which leads it to the kernel."""

    how: Scoring
    moving: tuple[bool, ...]
    cellwise = slice(0)

    def results(self, inputs: Views) -> Specs:
        return ((inputs[-RESULTS].shape, self.how.dtype),)

    def takes(self) -> Sequence[DType | None]:
        return [self.how.dtype] * (sum(self.moving) + self.how.floats)

    def _apart(self, inputs: Arrays) -> tuple[Arrays, Arrays]:
        """A tangent or `None` for each float, and the other inputs."""
        rest = iter(inputs)
        return [next(rest) if is_given else None for is_given in self.moving], [*rest]

    def decomposition(self, run: Run, *inputs: Array) -> Arrays:
        def attended(run: Run, *given: Array) -> Arrays:
            return (Pairs(run, self.how, *given).attended(),)

        tangents, kept = self._apart(inputs)
        return tangents_of(run, attended, kept[:-RESULTS], tangents)

    def backward(
        self, run: Run, shapes: Shapes, kept: Arrays, gradients: Arrays, wanted: Wanted
    ) -> Arrays:
        (tangents, rest), back = self._apart(kept), AttendGradients(self.how)
        shares = [x for x, is_given in zip(run(back, *gradients, *rest), self.moving) if is_given]
        if any(wanted[len(shares) :]):
            shares += back.forward(run, (*gradients, *rest), (None, *tangents))
        return _padded(shares, len(shapes))

    def forward(self, run: Run, kept: Arrays, tangents: Arrays) -> Arrays:
        floats = sum(self.moving) + self.how.floats
        return tangents_of(run, self.decomposition, kept, tangents[:floats])
