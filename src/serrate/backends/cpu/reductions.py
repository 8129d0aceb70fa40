"""Launches the reductions over rows, which with weights and ids are the sparse products."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from serrate.backends.cpu.blocks import clear, permute
from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch, recorder
from serrate.backends.cpu.layout import (
    ACROSS_BYTES,
    Reading,
    launch_by_elements,
    launch_by_rows,
    layout_for,
)
from serrate.backends.cpu.strided import (
    STEP_COST,
    contiguous,
    index_vector,
    temporary,
    view_of,
    words,
)
from serrate.backends.views import heads_of, lanes_in, require_gate, require_shape
from serrate.base import machine
from serrate.base.checks import MAX_INDEX
from serrate.base.dtypes import INT64, DType, accumulator, real_part
from serrate.base.view import View
from serrate.primitives.extremes import Extreme, GreatestProduct, PositionOfExtreme
from serrate.primitives.reductions import Dots, Sum, Terms, plain

# A row that costs more than this is cut into pieces of that cost, for threads to share. The cuts
# depend on nothing else, so sums repeat.
PIECE_COST = 2 << 20
# A band fills this much of the second-level cache. From 0.6 to 1 were within 5% of each other.
BAND_SHARE = 0.9
# Each band costs a pass over the result, which this many entries in each row pay for.
ENTRIES_PER_BAND = 5


def longest_whole_row(cost: int) -> int:
    """In elements of this cost. A piece has enough of them to outweigh its own cell.

    Python makes the pieces, so a recording leaves every row whole.
    """
    return MAX_INDEX if recorder() else max(PIECE_COST // cost, 256)


def _wide(dtype: DType) -> DType:
    return accumulator(real_part(dtype)) if dtype.has_gradient else INT64


class _Plan:
    """What the kernels need to know about their terms."""

    __slots__ = ("addresses", "alive", "at", "cost", "how", "offsets", "sizes", "total")

    def __init__(self, terms: Terms[View], wide: DType, heads: int, gate: str, along: bool) -> None:
        values, offsets = contiguous(terms.values), index_vector(terms.offsets, 1)
        ids, weights = terms.ids and index_vector(terms.ids), terms.weights
        (dtype, width), limit = lanes_in(values), values.shape[0]
        total, depth = ids.shape[0] if ids else limit, width // heads
        # Narrow heads lie side by side in one vector. Others get a pass each.
        packed = heads > 1 and depth & (depth - 1) == 0 and depth * wide.size < ACROSS_BYTES
        span = width if packed else depth
        at = self.at = layout_for(offsets, dtype, wide, span, along and width == 1)
        far = bool(ids) and limit * width * dtype.size > machine.cache()
        shared, whole = depth if packed else at.lanes, span == width <= at.lanes
        self.how = Reading(ids.dtype if ids else None, bool(weights), shared, far, whole, gate)
        require_gate(terms, wide, heads)
        gates = [*map(contiguous, terms.gate), None, None, None][:3]
        self.alive = values, weights and contiguous(weights), ids, *gates
        self.addresses = [view.address if view else 0 for view in self.alive]
        self.offsets, self.total, self.sizes = offsets, total, (limit, width, heads, span)
        self.cost = width * wide.size + STEP_COST * bool(ids)

    def band(self) -> int:
        """How many values to look up at a time if the ids rise within each row; 0 for all."""
        how, (limit, width, _, _) = self.how, self.sizes
        if not how.far or not how.whole or not how.weighted or how.gate:
            return 0
        bands = int(limit * width * self.at.source.size / (machine.cache() * BAND_SHARE)) + 1
        pays = self.total >= ENTRIES_PER_BAND * bands * max(self.offsets.shape[0], limit)
        return limit // bands + 1 if pays and bands > 2 else 0


def reduce(op: str, out: View, terms: Terms[View], gate: str = "", rising: bool = False) -> None:
    if not out.nbytes or not terms.values.shape[0]:
        clear(out)
        return
    result = real_part(out.dtype)
    plan = _Plan(terms, _wide(result), heads_of(terms, out), gate, along=not terms.ids)
    at, how, addresses, longest = (
        plan.at,
        plan.how,
        plan.addresses,
        longest_whole_row(plan.cost),
    )
    job = plan.offsets, plan.total, plan.cost, out.address
    if rising and (band := plan.band()):
        cursors = temporary((out.shape[0], 2), INT64)
        arguments = *addresses[:3], *plan.sizes[:3], longest, cursors.address, band
        constants = at, how, how.id_type
        status = launch_by_rows("bands.weighted_sums", constants, *job, *arguments, few_chunks=True)
    else:
        arguments = *addresses, *plan.sizes, longest, 0
        status = launch_by_rows("reductions.reduce", (op, at, how, result), *job, *arguments)
    if status:
        _reduce_long_rows(op, out, plan, longest)


def _reduce_long_rows(op: str, out: View, plan: _Plan, longest: int) -> None:
    """Reduce each piece of the rows that the kernel left out, and then each row's pieces."""
    offsets = plan.offsets.as_numpy().clip(0, plan.total).astype(np.int64)
    rows = np.flatnonzero(np.diff(offsets) > longest)
    counts = -((offsets[rows] - offsets[rows + 1]) // longest)
    firsts, owners = np.append(0, counts.cumsum()), rows.repeat(counts)
    starts = offsets[owners] + (np.arange(len(owners)) - firsts[:-1].repeat(counts)) * longest
    pieces = view_of(
        np.stack([owners, starts, np.minimum(starts + longest, offsets[owners + 1])], 1)
    )
    parts, wholes = (temporary((len(x), *out.shape[1:]), out.dtype) for x in (owners, rows))
    job = kernel("reductions.reduce", op, plan.at, plan.how, real_part(out.dtype))
    size = len(owners)
    block = words(
        size, 0, 0, plan.total, parts.address, *plan.addresses, *plan.sizes, longest, pieces.address
    )
    launch(job, block, size, size * PIECE_COST)
    reduce(op, wholes, plain(parts, view_of(firsts)))
    permute(wholes, out, view_of(rows), put=True)


def sum_(primitive: Sum, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    rising = primitive.transposition is not None
    reduce("sum", outputs[0], primitive.named(inputs), primitive.gate, rising)


def extreme(primitive: Extreme, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    reduce(primitive.op, outputs[0], plain(*inputs))


def greatest_product(
    primitive: GreatestProduct, inputs: Sequence[View], outputs: Sequence[View]
) -> None:
    reduce("max", outputs[0], primitive.gated.named(inputs))


def position_of_extreme(
    primitive: PositionOfExtreme, inputs: Sequence[View], outputs: Sequence[View]
) -> None:
    values, offsets = contiguous(inputs[0]), index_vector(inputs[1], 1)
    dtype, width = lanes_in(values)
    if width:
        at = layout_for(offsets, dtype, _wide(dtype), width, may_lie_along=False)
        arguments = values.shape[0], 16 * width, outputs[0].address, values.address, width
        launch_by_rows("reductions.position_of_extreme", (primitive.op, at), offsets, *arguments)


def dots(primitive: Dots, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    terms, (out,), source = primitive.sum.named(inputs), outputs, primitive.sum
    if not out.nbytes or not terms.values.nbytes:
        clear(out)
        return
    per_row, heads = contiguous(inputs[1]), math.prod(primitive.heads)
    plan = _Plan(terms._replace(weights=None), out.dtype, heads, source.gate, along=False)
    width = lanes_in(terms.values)[1]
    require_shape(per_row, (plan.offsets.shape[0] - 1, width), out.dtype)
    constants = plan.at, plan.how, width // heads <= plan.at.lanes
    arguments = plan.total, out.address, per_row.address, *plan.addresses, *plan.sizes
    cost = plan.cost + STEP_COST
    launch_by_elements("dots.dots", constants, plan.offsets, plan.total, cost, *arguments)
