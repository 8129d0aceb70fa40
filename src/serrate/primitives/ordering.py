"""Stable sorts. Their results are integers, so they have no gradient."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.base.dtypes import INT64
from serrate.base.memory import Spec
from serrate.base.view import View
from serrate.primitives.primitive import Discrete


class SortRows(Discrete):
    """`(values, offsets)` to each row's order, for each column of the trailing axes.

    That is positions within the row, or with `flat` indices into the flattened values.
    """

    __slots__ = ("descending", "flat")

    def __init__(self, descending: bool, flat: bool) -> None:
        self.descending = descending
        self.flat = flat

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return ((inputs[0].shape, INT64),)


class Bucket(Discrete):
    """Ids to `(order, offsets)`: the elements with id `i` are `order[offsets[i]:offsets[i + 1]]`.

    Those with an id outside `0:count` come after the last offset.
    """

    __slots__ = ("count",)

    def __init__(self, count: int) -> None:
        self.count = count

    def results(self, inputs: Sequence[View]) -> Sequence[Spec]:
        return (inputs[0].shape, INT64), ((self.count + 1,), INT64)
