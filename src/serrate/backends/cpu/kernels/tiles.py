"""The matrix tile that attention, grouped products and convolution share.

A tile is a tuple of `rows` vectors of `lanes` numbers, which stays in registers. Its left operand
is read a number at a time, so it may lie anywhere. Its right one is read a vector at a time, from
a panel: `lanes` numbers for each step of the sum. Every step and pitch here is in bytes.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from serrate.backends.cpu.compiler.intrinsics import Address, unrolled
from serrate.backends.cpu.compiler.lanes import (
    first_lane,
    lanes_of,
    load_lanes,
    multiply_add,
    store_lanes,
)
from serrate.backends.cpu.compiler.networks import transposed_lanes
from serrate.base.dtypes import DType


class Tiling(NamedTuple):
    """A kernel's constant. `lanes` is a whole number of registers, each of `square` lanes."""

    dtype: DType
    rows: int
    lanes: int
    square: int

    @property
    def pitch(self) -> int:
        """From one vector of a panel to the next."""
        return self.lanes * self.dtype.size


@functools.cache
def tiling_for(dtype: DType) -> Tiling:
    """Two registers across, and enough rows to hide a multiplication's latency without a spill."""
    from serrate.backends.cpu.compiler.llvm import target

    count, nbytes = target().registers
    square = nbytes // dtype.size
    return Tiling(dtype, 8 if count == 32 else 6, 2 * square, square)


def vector_at(at: Tiling, panel: Address, i: int) -> Any:
    return load_lanes(at.dtype, at.dtype, at.lanes, panel, i * at.lanes, None)


def put_vector(at: Tiling, panel: Address, i: int, vector: Any) -> None:
    store_lanes(at.dtype, at.dtype, panel, i * at.lanes, None, vector)


def spread(at: Tiling, address: Address) -> Any:
    """The number at `address`, in every lane."""
    number = first_lane(load_lanes(at.dtype, at.dtype, 1, address, 0, None))
    return lanes_of(at.dtype, at.lanes, number)


def zero_tile(at: Tiling) -> Any:
    return tuple(lanes_of(at.dtype, at.lanes, 0) for _ in unrolled(at.rows))


def tile_rows(at: Tiling, first: Address, pitch: int, count: int) -> Any:
    """The address of each row of a left operand. Those past `count` repeat the last one."""
    return tuple(first + min(row, count - 1) * pitch for row in unrolled(at.rows))


def with_term(at: Tiling, tile: Any, lefts: Any, offset: int, right: Any) -> Any:
    """One step of the sum: each row gains `right` times its number at `lefts[row] + offset`."""
    return tuple(
        multiply_add(spread(at, lefts[row] + offset), right, tile[row]) for row in unrolled(at.rows)
    )


def multiplied(at: Tiling, tile: Any, lefts: Any, step: int, panel: Address, depth: int) -> Any:
    """`tile` plus a product over `depth` steps, in which the left numbers are `step` apart."""
    for i in range(depth):
        tile = with_term(at, tile, lefts, i * step, vector_at(at, panel, i))
    return tile


def pack(at: Tiling, panel: Address, source: Address, pitch: int, depth: int, count: int) -> None:
    """Fill a panel from `depth` rows of `count` numbers. The lanes past `count` are 0."""
    for i in range(depth):
        put_vector(at, panel, i, load_lanes(at.dtype, at.dtype, at.lanes, source, 0, count))
        source += pitch


def transpose(
    at: Tiling, target: Address, target_pitch: int, source: Address, pitch: int, rows: int,
    columns: int,
) -> None:  # fmt: skip
    """Write the columns of a matrix as rows, and nothing else."""
    size = at.dtype.size
    for top in range(0, rows, at.square):
        for left in range(0, columns, at.square):
            corner, height = source + top * pitch + left * size, rows - top
            found = transposed_lanes(
                tuple(
                    load_lanes(
                        at.dtype, at.dtype, at.square, corner + min(i, height - 1) * pitch, 0,
                        columns - left,
                    )
                    for i in unrolled(at.square)
                )
            )  # fmt: skip
            for i in unrolled(at.square):
                if left + i >= columns:
                    break
                line = target + (left + i) * target_pitch
                store_lanes(at.dtype, at.dtype, line, top, height, found[i])
