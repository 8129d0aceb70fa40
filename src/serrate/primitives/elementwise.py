"""An expression at every element of arrays of one shape."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.base.elementwise.program import Program
from serrate.base.memory import Spec
from serrate.base.view import Array, Shape, View
from serrate.primitives.primitive import Primitive, Run


class Map(Primitive):
    """Runs `program`. If one of its checks fails, raises `UnfitValue` with the first position."""

    __slots__ = ("program", "scalars")

    def __init__(self, program: Program, scalars: tuple[float, ...] = ()) -> None:
        self.program = program
        self.scalars = scalars

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return ((inputs[0].shape, self.program.result.dtype),)

    def kept(self, inputs: Sequence[Array]) -> Sequence[Array]:
        return inputs  # the result is computed again: that is as fast as reading it

    def backward(
        self,
        run: Run,
        shapes: Sequence[Shape],
        kept: Sequence[Array],
        gradients: Sequence[Array],
        wanted: Sequence[bool],
    ) -> Sequence[Array]:
        return [
            run(Map(self.program.gradient(i), self.scalars), *kept, *gradients)[0] if want else None
            for i, want in enumerate(wanted)
        ]

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        if self.program.result.dtype.kind != "float":
            return (None,)
        first, *others = (
            run(Map(self.program.gradient(i, forward=True), self.scalars), *kept, tangent)[0]
            for i, tangent in enumerate(tangents)
            if self.program.inputs[i].kind == "float"
        )
        return (sum(others, first),)
