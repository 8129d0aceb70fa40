"""Stable sorts. Their results are integers, so they have no gradient."""

from __future__ import annotations

from collections.abc import Sequence

from serrate.base.dtypes import INT32, INT64
from serrate.base.memory import Spec
from serrate.base.view import Array, View
from serrate.primitives.blocks import Take
from serrate.primitives.counting import CountRanges
from serrate.primitives.elementwise import converted
from serrate.primitives.primitive import Discrete, Run


class SortRows(Discrete):
    """`(values, offsets)` to each row's order, for each column of the trailing axes.

    That is positions within the row, or with `flat` indices into the flattened values. No row
    has more than `longest` elements.
    """

    __slots__ = ("descending", "flat", "longest")

    def __init__(self, descending: bool, flat: bool, longest: int) -> None:
        self.longest = longest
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


class Transposition:
    """The elements of some rows regrouped by id: made when first needed, and then kept.

    Every call must pass the same offsets, ids and count.
    """

    __slots__ = ("_back", "_groups", "_rows")

    def __init__(self) -> None:
        self._groups: Sequence[Array] = ()
        self._rows: Sequence[Array] = ()
        self._back: Transposition | None = None

    def groups(self, run: Run, ids: Array, count: int) -> Sequence[Array]:
        """The results of `Bucket`."""
        self._groups = self._groups or run(Bucket(count), ids)
        return self._groups

    def rows(self, run: Run, offsets: Array, ids: Array, count: int) -> Array:
        """Each element's row, in the order of the groups."""
        if not self._rows:
            (rows,) = run(CountRanges(ids.shape[0], 0), offsets)
            rows = converted(run, rows, INT64, INT32 if offsets.shape[0] <= 2**31 else INT64)
            self._rows = run(Take(), rows, self.groups(run, ids, count)[0])
        return self._rows[0]

    def back(self) -> Transposition:
        """The one for the regrouped elements."""
        self._back = self._back or Transposition()
        return self._back
