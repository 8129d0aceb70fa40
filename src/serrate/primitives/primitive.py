"""What a primitive tells hosts and back ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from serrate.base.memory import Spec
from serrate.base.view import Array, Shape, View

# `run(primitive, *arrays)`. It records gradients, so rules written with it hold to any order.
Run = Callable[..., Sequence[Array]]


class Primitive:
    """An operation and its settings. Its inputs are arrays that the operator has checked."""

    __slots__ = ()
    keeps_results = False  # whether they follow the kept inputs

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        """The shape and dtype of each output."""
        raise NotImplementedError

    def kept(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """The inputs that the two rules below need."""
        raise NotImplementedError

    def backward(
        self,
        run: Run,
        shapes: Sequence[Shape],
        kept: Sequence[Array],
        gradients: Sequence[Array],
        wanted: Sequence[bool],
    ) -> Sequence[Array]:
        """Each input's gradient or `None`, given the inputs' shapes and the outputs' gradients."""
        raise NotImplementedError

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        """Each output's tangent, given each input's."""
        raise NotImplementedError


class Linear(Primitive):
    """Linear in its inputs but the last `indices`, so that its gradient is another primitive."""

    __slots__ = ()
    indices = 0

    def transposed(self, shapes: Sequence[Shape]) -> Linear:
        raise NotImplementedError

    def kept(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return inputs[len(inputs) - self.indices :]

    def backward(
        self,
        run: Run,
        shapes: Sequence[Shape],
        kept: Sequence[Array],
        gradients: Sequence[Array],
        wanted: Sequence[bool],
    ) -> Sequence[Array]:
        return (*run(self.transposed(shapes), *gradients, *kept), *[None] * self.indices)

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        return run(self, *tangents[: len(tangents) - self.indices], *kept)


class Discrete(Primitive):
    """Has integer results, so that no gradient passes."""

    __slots__ = ()

    def kept(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return ()

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        return (None,)


def product_rule(
    run: Run, primitive: Primitive, kept: Sequence[Array], tangents: Sequence[Array]
) -> Sequence[Array]:
    """The tangent of a primitive that is linear in each of its leading inputs."""
    first, *others = (
        run(primitive, *kept[:i], tangent, *kept[i + 1 :])[0]
        for i, tangent in enumerate(tangents)
        if tangent is not None
    )
    return (sum(others, first),)
