"""A matrix product for each row, in tiles. A task is a block of the results."""

from __future__ import annotations

from typing import NamedTuple

from serrate.backends.cpu.compiler.intrinsics import (
    Address,
    Numbers,
    scratch,
    unrolled,
    will_read,
    zero_bytes,
)
from serrate.backends.cpu.compiler.lanes import lanes_of, load_lanes, store_lanes
from serrate.backends.cpu.compiler.tuning import LINE
from serrate.backends.cpu.kernels.costs import PRODUCTS_PER_BYTE
from serrate.backends.cpu.kernels.memory import clamp, rows_across, span, span_within
from serrate.backends.cpu.kernels.strided import clear, contiguous, index_vector
from serrate.backends.cpu.kernels.tiles import (
    Tiling,
    multiplied,
    pack,
    tile_rows,
    tiling_for,
    transpose,
    vector_at,
    with_term,
    zero_tile,
)
from serrate.backends.cpu.runtime.launch import kernel
from serrate.backends.views import require_shape
from serrate.base.view import View, Views
from serrate.primitives.grouped import OuterSums, RowProducts

DEPTH = 192  # of a panel, which then fills half of the first cache
COLUMNS = 128  # of a task
MOST_ROWS = 240  # of a task: enough to repay packing a panel, and few enough for the second cache
OUTER_ROWS = 64  # of a task of `OuterSums`, whose matrices are often few and small


class Matrix(NamedTuple):
    """Its steps are in bytes."""

    address: int
    pitch: int
    step: int


def _from(x: Matrix, row: int, column: int) -> Matrix:
    return Matrix(x.address + row * x.pitch + column * x.step, x.pitch, x.step)


class Ahead(NamedTuple):
    """A walk through a block in the order of memory, which fetches it faster than panels would."""

    line: int
    done: int  # of the line's `nbytes`
    nbytes: int
    pitch: int


def _ahead(at: Tiling, x: Matrix, rows: int, columns: int) -> Ahead:
    if x.step == at.dtype.size:
        return Ahead(x.address, 0, columns * x.step, x.pitch)
    return Ahead(x.address, 0, rows * x.pitch, x.step)


def _fetched(at: Tiling, walk: Ahead) -> Ahead:
    """After as many bytes as a vector has."""
    for offset in unrolled(0, at.pitch, LINE):
        will_read(walk.line + walk.done + offset)
    if walk.done + at.pitch < walk.nbytes:
        return Ahead(walk.line, walk.done + at.pitch, walk.nbytes, walk.pitch)
    return Ahead(walk.line + walk.pitch, 0, walk.nbytes, walk.pitch)


def _product(
    at: Tiling, out: Matrix, left: Matrix, right: Matrix, after: Address, bias: Address, rows: int,
    depth: int, columns: int,
) -> None:  # fmt: skip
    """One of the steps of `right` is a number's size, and so is the `step` of `out`.

    Each block of `right` is fetched during the one before. The next product's is at `after`.
    """
    memory = scratch(DEPTH * at.pitch + LINE)
    panel, dtype = memory + (-memory & LINE - 1), at.dtype
    for low in range(0, max(depth, 1), DEPTH):
        deep = min(DEPTH, depth - low)
        soon = _from(right, low + deep, 0).address if low + deep < depth else after
        walk = _ahead(at, Matrix(soon, right.pitch, right.step), deep, columns)
        for column in range(0, columns, at.lanes):
            count, corner = min(at.lanes, columns - column), _from(right, low, column).address
            if right.step == dtype.size:
                pack(at, panel, corner, right.pitch, deep, count)
            else:
                if count < at.lanes:  # an unused lane must not hold a slow, subnormal number
                    zero_bytes(panel, deep * at.pitch)
                transpose(at, panel, at.pitch, corner, right.step, count, deep)
            start = lanes_of(dtype, at.lanes, 0)
            if bias:
                start = load_lanes(dtype, dtype, at.lanes, bias, column, count)
            for top in range(0, rows, at.rows):
                lefts = tile_rows(at, _from(left, top, low).address, left.pitch, rows - top)
                tile = zero_tile(at)
                if top:
                    tile = multiplied(at, tile, lefts, left.step, panel, deep)
                else:
                    for i in range(deep):
                        tile = with_term(at, tile, lefts, i * left.step, vector_at(at, panel, i))
                        walk = _fetched(at, walk)
                for row in unrolled(at.rows):
                    if top + row >= rows:
                        break
                    line = _from(out, top + row, column).address
                    before = load_lanes(dtype, dtype, at.lanes, line, 0, count) if low else start
                    store_lanes(dtype, dtype, line, 0, count, before + tile[row])


@kernel
def _row_products(
    begin: int, end: int, at: Tiling, offsets: Numbers, total: int, height: int, x: Address,
    x_pitch: int, x_step: int, matrices: Address, stride: int, pitch: int, step: int,
    bias: Address, out: Address, depth: int, columns: int,
) -> int:  # fmt: skip
    """A task has `height` elements, of any rows."""
    size, across = at.dtype.size, (columns + COLUMNS - 1) // COLUMNS
    left, results = Matrix(x, x_pitch, x_step), Matrix(out, columns * size, size)
    for task in range(begin, end):
        low, column = task // across * height, task % across * COLUMNS
        high, count = min(low + height, total), min(COLUMNS, columns - column)
        for unused in (
            (low, clamp(offsets[0], low, high)),
            (clamp(offsets[len(offsets) - 1], low, high), high),
        ):
            for element in range(unused[0], unused[1]):
                zero_bytes(_from(results, element, column).address, count * size)
        first, last = rows_across(low, high, offsets)
        for row in range(first, last):
            start, stop = span_within(offsets, row, low, high)
            if start < stop:
                right = _from(Matrix(matrices + row * stride, pitch, step), 0, column)
                own = bias + (row * columns + column) * size if bias else 0
                to = _from(results, start, column)
                after, length = right.address + stride, stop - start
                _product(at, to, _from(left, start, 0), right, after, own, length, depth, count)
    return 0


@kernel
def _outer_sums(
    begin: int, end: int, at: Tiling, offsets: Numbers, total: int, a: Address, b: Address,
    out: Address, height: int, columns: int,
) -> int:  # fmt: skip
    size = at.dtype.size
    down, across = (height + OUTER_ROWS - 1) // OUTER_ROWS, (columns + COLUMNS - 1) // COLUMNS
    left, right = Matrix(a, size, height * size), Matrix(b, columns * size, size)
    for task in range(begin, end):
        row, top = task // across // down, task // across % down * OUTER_ROWS
        column = task % across * COLUMNS
        start, stop = span(offsets, row, total)
        to = _from(Matrix(out, columns * size, size), row * height + top, column)
        _product(
            at, to, _from(left, top, start), _from(right, start, column),
            _from(right, stop, column).address, 0, min(OUTER_ROWS, height - top), stop - start,
            min(COLUMNS, columns - column),
        )  # fmt: skip
    return 0


def _cost(total: int, matrices: View) -> int:
    """The multiplications, and each matrix is read or written."""
    return total * matrices.shape[1] * matrices.shape[2] // PRODUCTS_PER_BYTE + matrices.nbytes


def row_products(primitive: RowProducts, inputs: Views, outputs: Views) -> None:
    (x, matrices, *bias, offsets), (out,), dtype = inputs, outputs, primitive.dtype
    offsets, (total, columns) = index_vector(offsets, 1), out.shape
    rows, depth = offsets.shape[0] - 1, x.shape[1]
    require_shape(x, (total, depth), dtype)
    require_shape(matrices, (rows, depth, columns), dtype)
    if bias:
        require_shape(bias[0], (rows, columns), dtype)
    if not (rows and out.nbytes):
        return clear(out)
    if dtype.size not in matrices.steps()[1:]:
        matrices = contiguous(matrices)
    stride, *steps = matrices.steps()
    pitch, step = steps[::-1] if primitive.transposed else steps
    height = min(16 * max(total // rows, 1), MOST_ROWS)
    _row_products(
        -(-total // height) * -(-columns // COLUMNS), _cost(total, matrices) + out.nbytes,
        at=tiling_for(dtype), offsets=offsets, total=total, height=height, x=x,
        x_pitch=x.steps()[0], x_step=x.steps()[1], matrices=matrices, stride=stride, pitch=pitch,
        step=step, bias=contiguous(bias[0]) if bias else None, out=out, depth=depth,
        columns=columns,
    )  # fmt: skip


def outer_sums(primitive: OuterSums, inputs: Views, outputs: Views) -> None:
    (a, b, offsets), (out,), dtype = inputs, outputs, primitive.dtype
    total, (rows, height, columns) = a.shape[0], out.shape
    require_shape(a, (total, height), dtype)
    require_shape(b, (total, columns), dtype)
    _outer_sums(
        rows * -(-height // OUTER_ROWS) * -(-columns // COLUMNS), _cost(total, out),
        at=tiling_for(dtype), offsets=index_vector(offsets, 1), total=total, a=contiguous(a),
        b=contiguous(b), out=out, height=height, columns=columns,
    )  # fmt: skip
