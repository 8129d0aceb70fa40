"""Reads the terms of a reduction. Element `e` is `values[e]`, or with ids `values[ids[e]]`.

`given` is the tuple `(values, weights, ids, total, limit, width, heads)`. There are `total`
elements, and `limit` values, at least one, of `width` numbers each. `gate` is the tuple of a
gate's three addresses.
"""

from __future__ import annotations

import math
from typing import Any

from serrate.backends.cpu.kernels.intrinsics import bounded, load, will_read
from serrate.backends.cpu.kernels.lanes import (
    halves,
    lane_count,
    load_lanes,
    repeated,
)
from serrate.backends.cpu.layout import Layout, Reading
from serrate.backends.cpu.tuning import LINE, PREFETCH_BYTES
from serrate.base.dtypes import DType

# A float32 accumulator takes this many terms, and then goes into a float64 one.
BLOCK = 128
# How many elements ahead to fetch a looked-up one. From 12 to 24 were the same, and 6 slower.
LOOK_AHEAD = 16
# A pure read gains another 2% from looking further ahead than a copy does.
READ_AHEAD_BYTES = 4 * PREFETCH_BYTES
SIGN_BIT = -(2**63)


def identity(op: str, wide: DType) -> Any:
    if op == "sum":
        return 0
    if wide.kind == "float":
        return -math.inf if op == "max" else math.inf
    return SIGN_BIT if op == "max" else -1 - SIGN_BIT


def combine(op: str, a: Any, b: Any) -> Any:
    if op == "sum":
        return a + b
    better = a if (a > b if op == "max" else a < b) else b  # one instruction; it keeps a NaN in b
    return a if a != a else better


def fold(op: str, vector: Any) -> Any:
    """All lanes into one."""
    if lane_count(vector) == 1:
        return vector
    low, high = halves(vector)
    return fold(op, combine(op, low, high))


def source_of(how: Reading, given: Any, e: int) -> Any:
    """Which of the values element `e` is."""
    _, _, ids, _, limit, _, _ = given
    return bounded(load(how.id_type, ids, e), limit - 1) if how.id_type else e


def element(at: Layout, how: Reading, given: Any, e: int, column: int, count: Any) -> Any:
    """An element's lanes from `column` on. A later element's are fetched meanwhile."""
    values, _, ids, total, _, width, _ = given
    size = at.source.size
    if how.far:
        later = (
            values
            + (load(how.id_type, ids, min(e + LOOK_AHEAD, total - 1)) * width + column) * size
        )
        for line in range(0, at.lanes * size, LINE):
            will_read(later + line)
        if at.lanes > 1:
            will_read(later + at.lanes * size - 1)  # NumPy's rows need not start on a line
    elif not how.id_type:
        for line in range(0, at.lanes * size, LINE):
            will_read(values + (e * width + column) * size + READ_AHEAD_BYTES + line)
    first = source_of(how, given, e) * width + column
    return load_lanes(at.source, at.wide, at.lanes, values, first, count)


def weight(at: Layout, how: Reading, weights: int, index: int, count: Any) -> Any:
    """The weights from `index` on, each in the lanes that share it."""
    several = how.shared < at.lanes
    left = count // how.shared if several and at.masked else None
    some = load_lanes(at.wide, at.wide, at.lanes // how.shared, weights, index, left)
    return repeated(some, how.shared)


def gated(
    at: Layout, how: Reading, given: Any, gate: Any,
    row: int, e: int, head: int, column: int, count: Any, term: Any,
) -> Any:  # fmt: skip
    """`term` in the lanes that pass the gate, and 0 in the others."""
    scales, looked_up, per_row = gate
    _, _, _, _, _, width, heads = given
    first = source_of(how, given, e) * width + column
    far = load_lanes(at.wide, at.wide, at.lanes, looked_up, first, count)
    near = load_lanes(at.wide, at.wide, at.lanes, per_row, row * width + column, count)
    factor, best = (far, near) if how.gate == "looked_up" else (near, far)
    product = weight(at, how, scales, e * heads + head, count) * factor
    return term if (product == best) | (product != product) else 0


def fetch_indices(at: Layout, how: Reading, given: Any, e: int) -> None:
    """Fetch the ids and weights from element `e` on."""
    _, weights, ids, _, _, _, heads = given
    for line in range(0, 2 * LINE, LINE):
        will_read(ids + e * how.id_type.size + line)  # type: ignore[union-attr]
        if how.weighted:
            will_read(weights + e * heads * at.wide.size + line)


def next_block(
    at: Layout, how: Reading, head: int, column: int, edge: int, depth: int
) -> tuple[int, int, int]:
    """The first head and column of the next vector of a cell, and where its pass ends."""
    if how.shared < at.lanes:
        return head + at.lanes // how.shared, column + at.lanes, edge
    if column + at.lanes < edge:
        return head, column + at.lanes, edge
    return head + 1, edge, edge + depth
