"""Rows that each come from a range. `starts` is int64, and a negative one makes a row of fill."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.base.dtypes import INT64, DType
from serrate.base.memory import Spec
from serrate.base.view import Array, Shape, View
from serrate.primitives.blocks import Put
from serrate.primitives.counting import CountRanges
from serrate.primitives.primitive import Linear, Run
from serrate.primitives.reductions import LookUp


class CopyRanges(Linear):
    """`(values, offsets, starts)` to `total` elements: row `r` is `values[starts[r]:]`, cut to fit.

    `fill` is one element's bytes; none is 0. `overlapping` says that ranges may overlap.
    """

    __slots__ = ("dtype", "fill", "overlapping", "total")
    indices = 2

    def __init__(self, total: int, dtype: DType, overlapping: bool, fill: bytes = b"") -> None:
        self.total = total
        self.dtype = dtype
        self.overlapping = overlapping
        self.fill = fill

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return (((self.total, *inputs[0].shape[1:]), inputs[0].dtype),)

    def takes(self) -> Sequence[DType | None]:
        return None, None, INT64

    def backward(
        self,
        run: Run,
        shapes: Sequence[Shape],
        kept: Sequence[Array],
        gradients: Sequence[Array],
        wanted: Sequence[bool],
    ) -> Sequence[Array]:
        (sources,), count = run(CountRanges(self.total, 1, -1), *kept), shapes[0][0]
        if not self.overlapping:
            return *run(Put(count), *gradients, sources), None, None
        return *LookUp(self.dtype).backward(run, shapes, (sources,), gradients, wanted), None

    def forward(
        self, run: Run, kept: Sequence[Array], tangents: Sequence[Array]
    ) -> Sequence[Array]:
        return run(CopyRanges(self.total, self.dtype, self.overlapping), tangents[0], *kept)
