"""The tests of offsets and indices, which `backends/backend.py` describes."""

from __future__ import annotations

from serrate.backends.portable.operators import Operators
from serrate.base.view import Shape, View
from serrate.primitives.verdicts import BAD_OFFSETS, CANONICAL, OUT_OF_RANGE, UNSORTED


def longest_row(xp: Operators, offsets: View, total: int) -> int:
    given = xp.indices(offsets)
    previous = xp.module.concatenate([given[:1], given[:-1]])
    bad = (previous < 0) | (given < previous) | (given > total)
    return int(xp.module.where(bad, BAD_OFFSETS, given - previous).max())


def compressed_verdict(
    xp: Operators, offsets: View, columns: View, width: int, copy: View | None = None
) -> int:
    if not columns.nbytes:
        return CANONICAL
    if copy:
        xp.read(copy)[...] = xp.read(columns)
    given, rows = xp.indices(columns), xp.rows_of(xp.indices(offsets), 0, columns.shape[0])
    if ((given < 0) | (given >= width)).any():
        return OUT_OF_RANGE
    return UNSORTED if ((given[1:] <= given[:-1]) & (rows[1:] == rows[:-1])).any() else CANONICAL


def coordinates_verdict(xp: Operators, indices: View, shape: Shape) -> int:
    vectors = xp.indices(indices)
    if any(((vector < 0) | (vector >= size)).any() for vector, size in zip(vectors, shape)):
        return OUT_OF_RANGE
    rises = vectors[-1][1:] > vectors[-1][:-1]
    for axis in reversed(range(len(shape) - 1)):
        later, earlier = vectors[axis][1:], vectors[axis][:-1]
        rises = (later > earlier) | (later == earlier) & rises
    return CANONICAL if rises.all() else UNSORTED
