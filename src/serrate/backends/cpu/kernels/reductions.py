"""Reductions with weights or ids. With both, that is a sparse array times a dense one."""

from __future__ import annotations

import functools

from serrate.backends.cpu.compiler.intrinsics import (
    Address,
    Numbers,
)
from serrate.backends.cpu.compiler.lanes import (
    store_lanes,
)
from serrate.backends.cpu.kernels.accumulation import reduced
from serrate.backends.cpu.kernels.bands import band_for, sum_by_bands
from serrate.backends.cpu.kernels.checks import coordinates_verdict
from serrate.backends.cpu.kernels.costs import by_rows
from serrate.backends.cpu.kernels.gathers import gathering
from serrate.backends.cpu.kernels.layout import Layout, Reading
from serrate.backends.cpu.kernels.long_rows import longest_whole_row, pieces_of, unit, units_in
from serrate.backends.cpu.kernels.pooling import join_pieces, pool_rows
from serrate.backends.cpu.kernels.strided import clear, contiguous, index_vector
from serrate.backends.cpu.kernels.terms import (
    Given,
    Place,
    fetch_indices,
    next_block,
    term_arguments,
)
from serrate.backends.cpu.runtime.launch import kernel
from serrate.backends.views import heads_of
from serrate.base.dtypes import (
    DType,
    lane_type,
    real_part,
)
from serrate.base.view import View, Views
from serrate.primitives.extremes import Extreme, GreatestProduct
from serrate.primitives.fused import BagSums, Declined
from serrate.primitives.reductions import Sum, Terms, plain
from serrate.primitives.verdicts import OUT_OF_RANGE

# How many elements ahead to fetch ids and weights. It made short rows of scalars 25% faster.
INDICES_AHEAD = 256


@kernel
def _reduce_rows(
    begin: int, end: int, op: str, result_type: DType, at: Layout, how: Reading, offsets: Numbers,
    total: int, values: Address, weights: Address, ids: Numbers, scales: Address,
    looked_up: Address, per_row: Address, limit: int, width: int, heads: int, depth: int,
    out: Address, longest: int, pieces: Address,
) -> int:  # fmt: skip
    """Each row's "sum", "max" or "min", `depth` numbers at a time.

    Rows of more than `longest` elements are left out, and then the status is 1. With `pieces`,
    the units are those, each a row, a start and a stop, and the result has a cell for each.
    """
    pitch = 1 if at.along else at.lanes if how.whole and not at.masked else width
    shares = 1 if how.whole and how.shared == at.lanes else heads
    given = Given(values, total, limit, pitch, weights, shares, ids, (scales, looked_up, per_row))
    (first, last), status = units_in(begin, end, offsets, pieces), 0
    for i in range(first, last):
        row, start, stop = unit(offsets, pieces, i, total)
        if stop - start > longest:
            status, stop = 1, start
        if ids:
            fetch_indices(at, how, given, start + INDICES_AHEAD)
        head = column = 0
        edge = depth
        while column < pitch:
            count = edge - column if at.masked else None
            result = reduced(op, at, how, given, Place(row, head, column, count), start, stop)
            store_lanes(result_type, at.wide, out, i * pitch + column, count, result)
            if how.whole:
                break
            head, column, edge = next_block(at, how, head, column, edge, depth)
    return status


def reduce(op: str, out: View, terms: Terms[View], gate: str = "", rising: bool = False) -> None:
    if 0 in out.shape or not terms.values.shape[0]:
        return clear(out)
    result, ids = real_part(out.dtype), terms.ids
    given, cost = term_arguments(terms, lane_type(result), heads_of(terms, out), gate, not ids)
    offsets, total, longest = given["offsets"], given["total"], longest_whole_row(cost)
    if ids and given["width"] == 1 and op == "sum" and not gate:
        job = gathering(given, longest)
    else:
        job = functools.partial(_reduce_rows, op=op, result_type=result, longest=longest, **given)
    if rising and given["width"] > 1 and (band := band_for(given)):
        status = sum_by_bands(out, given, cost, longest, band)
    else:
        status = job(*by_rows(offsets, total, cost), out=out, pieces=None)
    if status:
        pieces = pieces_of(offsets, total, longest)
        job(*pieces.job, out=(parts := pieces.cells(given["width"], result)), pieces=pieces.listed)
        join_pieces(op, out, parts, pieces)


def sum_(primitive: Sum, inputs: Views, outputs: Views) -> None:
    if len(inputs) == 2:
        return pool_rows("sum", outputs[0], contiguous(inputs[0]), index_vector(inputs[1], 1))
    reduce("sum", outputs[0], primitive.named(inputs), primitive.gate, primitive.ids_rise)


def bag_sums(primitive: BagSums, inputs: Views, outputs: Views) -> None:
    table, offsets, ids, *weights = inputs
    as_coordinates = ids.moved(0, (1, *ids.shape), (0, *ids.steps()))
    if coordinates_verdict(as_coordinates, table.shape[:1]) == OUT_OF_RANGE:
        raise Declined
    reduce("sum", outputs[0], Terms(table, weights[0] if weights else None, offsets, ids, ()))


def extreme(primitive: Extreme, inputs: Views, outputs: Views) -> None:
    if len(inputs) == 2:
        return pool_rows(
            primitive.op, outputs[0], contiguous(inputs[0]), index_vector(inputs[1], 1)
        )
    reduce(primitive.op, outputs[0], plain(*inputs))


def greatest_product(primitive: GreatestProduct, inputs: Views, outputs: Views) -> None:
    reduce("max", outputs[0], primitive.gated.named(inputs))
