"""Whole operators, or their plans, as one kernel each.

The operator's own steps are the decomposition. They run where a back end has no such kernel, a
host records the call, or the kernel declines. So these never enter a graph.
"""

from __future__ import annotations

from serrate.base.checks import MAX_INDEX
from serrate.base.dtypes import BOOL, INT32, INT64, DType
from serrate.base.memory import Specs
from serrate.base.view import Array, Arrays, Shape, Views
from serrate.primitives.primitive import Primitive, Run
from serrate.primitives.reductions import cell_per_row


class Declined(Exception):
    """The kernel leaves a call to the operator's own steps, which also word any error."""


class Fused(Primitive):
    def decomposition(self, run: Run, *inputs: Array) -> Arrays:
        """Nothing, which tells the operator to take its own steps."""
        return ()


class PoolRows(Fused):
    """`(values, offsets)` to each row's "sum", "mean", "max", "min", "var" or "std", as `dtype`.

    It is computed as `wide`. An empty row gives the element `fill`, or is declined if that is None.
    """

    op: str
    wide: DType
    dtype: DType
    fill: bytes | None
    correction: float = 0

    def results(self, inputs: Views) -> Specs:
        return cell_per_row(inputs[0], inputs[1], self.dtype)


class BagSums(Fused):
    """`(table, offsets, ids, [weights])` to each row's sum of `table[ids]`, in float32 or float64.

    It is declined if an id is out of range, so that a kernel may check them as it adds.
    """

    def results(self, inputs: Views) -> Specs:
        return cell_per_row(inputs[0], inputs[1], inputs[0].dtype)


class BagMeans(BagSums):
    """The same without weights, to each row's mean, or 0 if it is empty."""


class PoolById(Fused):
    """`(values, ids)` to `count` "sum", "mean", "max" or "min" of real scalars, as `dtype`."""

    op: str
    dtype: DType
    fill: bytes
    count: int

    def results(self, inputs: Views) -> Specs:
        return (((self.count,), self.dtype),)


class RowEnds(Fused):
    """`(values, offsets)` to each row's first element or its `last`; `fill` as in `PoolRows`."""

    last: bool
    fill: bytes | None

    def results(self, inputs: Views) -> Specs:
        return cell_per_row(inputs[0], inputs[1], inputs[0].dtype)


class Reverse(Fused):
    """`(values, offsets)` to each row backward."""

    def results(self, inputs: Views) -> Specs:
        return ((inputs[0].shape, inputs[0].dtype),)


class Shift(Fused):
    """`(values, offsets)` to the elements moved `by` places within their rows."""

    by: int
    fill: bytes

    def results(self, inputs: Views) -> Specs:
        return ((inputs[0].shape, inputs[0].dtype),)


class Mask(Fused):
    """`(offsets,)` to where `Pad` puts an element."""

    length: int
    fill_first: bool

    def results(self, inputs: Views) -> Specs:
        return ((((inputs[0].shape[0] or 1) - 1, self.length), BOOL),)


class Spans(Fused):
    """`(offsets,)` to the starts and the new offsets of `row[start:stop]` for each row.

    `(offsets, ids)` takes the rows `ids`, which may count from the end.
    `(offsets, starts, lengths)` takes those windows. Either is declined if it is out of range.
    """

    start: int = 0
    stop: int = MAX_INDEX

    def results(self, inputs: Views) -> Specs:
        count = inputs[1].shape[0] if len(inputs) > 1 else (inputs[0].shape[0] or 1) - 1
        return ((count,), INT64), ((count + 1,), INT64)


class Places(Fused):
    """`(offsets, indices, their offsets)` to where in the values each row's indices point.

    An index may count from its row's end. It is declined if one is out of range.
    """

    def results(self, inputs: Views) -> Specs:
        return ((inputs[1].shape, INT64),)


class SortEdges(Fused):
    """`(senders, receivers)` to the three arrays of `Edges`, and then those of their `Transpose`.

    It is declined if a node is out of range.
    """

    sizes: Shape  # how many nodes may send, and how many may receive

    def results(self, inputs: Views) -> Specs:
        each = inputs[0].shape, INT32
        return ((self.sizes[1] + 1,), INT64), each, each, each, ((self.sizes[0] + 1,), INT32), each
