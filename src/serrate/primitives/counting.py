"""Numbers that follow from offsets alone: positions, row ids and the indices of ranges."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.base.dtypes import INT64, DType
from serrate.base.memory import Spec
from serrate.base.view import View
from serrate.primitives.primitive import Discrete


class CountRanges(Discrete):
    """`(offsets, starts)` to `total` numbers: row `r` counts by `step` from `starts[r]`.

    A row whose start is negative holds `fill`. Without `starts`, row `r` starts at `r`.
    """

    __slots__ = ("fill", "step", "total")
    cellwise = slice(0)

    def __init__(self, total: int, step: int, fill: int = -1) -> None:
        self.total = total
        self.step = step
        self.fill = fill

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return (((self.total,), INT64),)

    def takes(self) -> Sequence[DType | None]:
        return None, INT64
