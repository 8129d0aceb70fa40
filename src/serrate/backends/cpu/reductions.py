"""Launches the reductions over rows, which with weights and ids are the sparse products."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from serrate.backends.cpu.blocks import clear, permute
from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch
from serrate.backends.cpu.layout import (
    ACROSS_BYTES,
    Layout,
    Reading,
    lanes_in,
    launch_by_elements,
    launch_by_rows,
    layout_for,
)
from serrate.backends.cpu.strided import (
    STEP_COST,
    aligned,
    contiguous,
    index_vector,
    require_length,
    require_shape,
    temporary,
    view_of,
    words,
)
from serrate.base import machine
from serrate.base.dtypes import INT64, DType, accumulator, real_part
from serrate.base.view import View
from serrate.primitives.extremes import Extreme, GreatestProduct, PositionOfExtreme
from serrate.primitives.reductions import Dots, Sum, Terms

# A row that costs more than this is cut into pieces of that cost, for threads to share. The cuts
# depend on nothing else, so sums repeat.
PIECE_COST = 2 << 20
# A band fills this much of the second-level cache. From 0.6 to 1 were within 5% of each other.
BAND_SHARE = 0.8
# Each band costs a pass over the result, which this many entries in each row pay for.
ENTRIES_PER_BAND = 5


def _wide(dtype: DType) -> DType:
    return accumulator(real_part(dtype)) if dtype.has_gradient else INT64


class _Plan:
    """What the kernels `reduce` and `dots` need to know about their terms."""

    __slots__ = ("alive", "arguments", "at", "cost", "how", "offsets", "total")

    def __init__(
        self, terms: Terms[View], wide: DType, heads: int, gate: str, rising: bool, along: bool
    ) -> None:
        values, offsets = contiguous(terms.values), index_vector(terms.offsets, 1)
        ids, weights = terms.ids and index_vector(terms.ids), terms.weights
        (dtype, width), limit, rows = lanes_in(values), values.shape[0], offsets.shape[0] - 1
        total, cell, cache = ids.shape[0] if ids else limit, width * dtype.size, machine.cache()
        band = int(cache * BAND_SHARE) // cell + 1
        bands = -(-limit // band)
        banded = rising and bands > 2 and total >= ENTRIES_PER_BAND * bands * max(rows, limit)
        values = aligned(values) if banded else values
        # Narrow heads lie side by side in one vector. Others get a pass each.
        depth = width // heads
        packed = heads > 1 and depth & (depth - 1) == 0 and depth * wide.size < ACROSS_BYTES
        self.at: Layout = layout_for(offsets, dtype, wide, width if packed else depth, along)
        far = bool(ids) and not banded and limit * cell > 2 * cache
        shared = depth if packed else self.at.lanes
        self.how = Reading(ids.dtype if ids else None, bool(weights), shared, far, banded, gate)
        if weights:
            weights = contiguous(weights)
            require_length(weights, total)
        gates: Sequence[View | None] = (None, None, None)
        if gate:
            gates = list(map(contiguous, terms.gate))
            for view, shape in zip(terms.gate, ((total, heads), (limit, width), (rows, width))):
                require_shape(view, shape, wide)
        self.alive = values, weights, ids, *gates, temporary((rows,), INT64) if banded else None
        addresses = [view.address if view else 0 for view in self.alive]
        self.arguments = *addresses, band, limit, width, heads, width if packed else depth
        self.offsets, self.total = offsets, total
        self.cost = width * wide.size + STEP_COST * bool(ids)


def reduce(op: str, out: View, terms: Terms[View], gate: str = "", rising: bool = False) -> None:
    if not out.nbytes or not terms.values.shape[0]:
        clear(out)
        return
    heads, wide = 1, _wide(out.dtype)
    if terms.weights:
        count, *trailing = terms.weights.shape
        heads = math.prod(out.shape[1 : 1 + len(trailing)])
        require_shape(terms.weights, (count, heads), real_part(out.dtype))
    plan = _Plan(terms, wide, heads, gate, rising and op == "sum", along=not terms.ids)
    constants = op, plan.at, plan.how, real_part(out.dtype)
    longest = max(PIECE_COST // plan.cost, 256)
    arguments = out.address, *plan.arguments, longest, 0
    if launch_by_rows(
        "reductions.reduce", constants, plan.offsets, plan.total, plan.cost, *arguments,
        few_chunks=plan.how.banded,
    ):  # fmt: skip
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
    how = plan.how._replace(banded=False, far=plan.how.far or plan.how.banded)
    job = kernel("reductions.reduce", op, plan.at, how, real_part(out.dtype))
    size = len(owners)
    block = words(size, 0, 0, plan.total, parts.address, *plan.arguments, longest, pieces.address)
    launch(job, block, size, size * PIECE_COST)
    reduce(op, wholes, Terms(parts, None, view_of(firsts), None, ()))
    permute(wholes, out, view_of(rows), put=True)


def sum_(primitive: Sum, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    rising = primitive.transposition is not None
    reduce("sum", outputs[0], primitive.named(inputs), primitive.gate, rising)


def extreme(primitive: Extreme, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    ids = inputs[2] if len(inputs) > 2 else None
    reduce(primitive.op, outputs[0], Terms(inputs[0], None, inputs[1], ids, ()))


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
    rising = source.transposition is not None
    plan = _Plan(terms._replace(weights=None), out.dtype, heads, source.gate, rising, along=False)
    width = lanes_in(terms.values)[1]
    require_shape(per_row, (plan.offsets.shape[0] - 1, width), out.dtype)
    constants = plan.at, plan.how, width // heads <= plan.at.lanes
    arguments = plan.total, out.address, per_row.address, *plan.arguments
    launch_by_elements(
        "dots.dots", constants, plan.offsets, plan.total, plan.cost + STEP_COST, *arguments,
        few_chunks=plan.how.banded,
    )  # fmt: skip
