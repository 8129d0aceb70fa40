"""Gathers, multiplies and adds in one pass. `primitives/convolution.py` describes the arrays.

A thread takes a block of targets through all the taps, so the block and its sources stay in cache
and no other thread writes there. Each of `groups` takes `depth` channels to `width`.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from serrate.backends.cpu.compiler.intrinsics import (
    Address,
    Numbers,
    bounded,
    unrolled,
    will_read,
    zero_bytes,
)
from serrate.backends.cpu.compiler.lanes import lanes_of, load_lanes, multiply_add, store_lanes
from serrate.backends.cpu.compiler.tuning import LINE
from serrate.backends.cpu.kernels.costs import PRODUCTS_PER_BYTE, STEP_COST
from serrate.backends.cpu.kernels.memory import clamp, span
from serrate.backends.cpu.kernels.patterns import first_above, threads_for
from serrate.backends.cpu.kernels.strided import clear, contiguous, copy, index_vector, temporary
from serrate.backends.cpu.kernels.tiles import (
    Tiling,
    multiplied,
    tile_rows,
    tiling_for,
    with_term,
    zero_tile,
)
from serrate.backends.cpu.runtime.launch import CHUNKS_PER_THREAD, kernel
from serrate.backends.views import require_length, require_shape
from serrate.base.dtypes import DType
from serrate.base.view import View, Views
from serrate.primitives.convolution import Convolve, Correlate

# A block stays in the second-level cache beside its sources. Below the fewest targets, most tiles
# would be partly empty, and each tap's weights would be fetched for little use.
BLOCK_BYTES = 256 << 10
FEWEST_TARGETS = 64
# The weights' gradient adds up this many pairs in registers. From 32 to 128 were within 10%.
RUN = 64
# Fetching rows this many pairs ahead saved a fifth at 32 channels. Narrower tiles lost by it.
AHEAD = 16
MOST_STRIPES = 32


class Form(NamedTuple):
    """A kernel's constant. The lanes lie within a group, or across the groups if `depthwise`."""

    at: Tiling
    masked: bool
    depthwise: bool


class Side(NamedTuple):
    """The rows that one side of the pairs names. Any outside `low:low + rows` is the last."""

    first: Address
    pitch: int
    low: int
    rows: int
    sites: Numbers


def _row(side: Side, pair: int) -> Address:
    row: int = bounded(side.sites[pair] - side.low, side.rows - 1)
    return side.first + row * side.pitch


def _fetch(side: Side, pair: int, skipped: int, nbytes: int) -> None:
    """A part of the row of a pair that is still to come."""
    later = _row(side, min(pair + AHEAD, len(side.sites) - 1)) + skipped
    for line in range(0, nbytes, LINE):
        will_read(later + line)


def _pairs_in(offsets: Numbers, targets: Numbers, tap: int, low: int, high: int) -> tuple[int, int]:
    """A tap's pairs whose targets are `low:high`."""
    start, stop = span(offsets, tap, len(targets))
    start = first_above(targets, start, stop, low - 1)
    return start, first_above(targets, start, min(stop, start + high - low), high - 1)


def _vector(form: Form, row: Address, column: int, used: int) -> Any:
    at = form.at
    return load_lanes(at.dtype, at.dtype, at.lanes, row, column, used if form.masked else None)


def _put(form: Form, row: Address, column: int, used: int, vector: Any) -> None:
    store_lanes(form.at.dtype, form.at.dtype, row, column, used if form.masked else None, vector)


def _add(form: Form, row: Address, column: int, used: int, vector: Any) -> None:
    _put(form, row, column, used, _vector(form, row, column, used) + vector)


def _add_products(
    form: Form, x: Side, out: Side, start: int, stop: int, groups: int, depth: int, width: int,
    panel: Address,
) -> None:  # fmt: skip
    """One tap's part of a block. There is a panel for each group and vector of its width."""
    at, size = form.at, form.at.dtype.size
    for group in range(groups):
        skipped = group * depth * size
        for first in range(0, width, at.lanes):
            for pair in range(start, stop, at.rows):
                if at.lanes > at.square and first == 0:
                    for row in unrolled(at.rows):
                        _fetch(x, pair + row, skipped, depth * size)
                lefts = tuple(_row(x, min(pair + i, stop - 1)) + skipped for i in unrolled(at.rows))
                tile = multiplied(at, zero_tile(at), lefts, size, panel, depth)
                for i in unrolled(at.rows):
                    if pair + i >= stop:
                        break
                    _add(form, _row(out, pair + i), group * width + first, width - first, tile[i])
            panel += depth * at.pitch


def _add_scaled(
    form: Form, x: Side, out: Side, start: int, stop: int, channels: int, weights: Address
) -> None:
    """The same, where each channel has one weight."""
    for first in range(0, channels, form.at.lanes):
        used = channels - first
        scales = _vector(form, weights, first, used)
        for pair in range(start, stop):
            term = _vector(form, _row(x, pair), first, used) * scales
            _add(form, _row(out, pair), first, used, term)


@kernel
def _convolve(
    begin: int, end: int, form: Form, x: Address, limit: int, offsets: Numbers, sources: Numbers,
    targets: Numbers, groups: int, depth: int, width: int, weights: Address, tap_bytes: int,
    bias: Address, out: Address, count: int, block: int,
) -> int:  # fmt: skip
    """Each unit is a block."""
    size, channels = form.at.dtype.size, groups * width
    features = Side(x, groups * depth * size, 0, limit, sources)
    for unit in range(begin, end):
        low, high = unit * block, min((unit + 1) * block, count)
        sums = Side(out + low * channels * size, channels * size, low, high - low, targets)
        if bias:
            for first in range(0, channels, form.at.lanes):
                shift = _vector(form, bias, first, channels - first)
                for row in range(sums.rows):
                    _put(form, sums.first + row * sums.pitch, first, channels - first, shift)
        else:
            zero_bytes(sums.first, sums.rows * sums.pitch)
        for tap in range(len(offsets) - 1):
            start, stop = _pairs_in(offsets, targets, tap, low, high)
            own = weights + tap * tap_bytes
            if form.depthwise:
                _add_scaled(form, features, sums, start, stop, groups, own)
            else:
                _add_products(form, features, sums, start, stop, groups, depth, width, own)
    return 0


def _add_outer_products(
    form: Form, x: Side, y: Side, start: int, stop: int, groups: int, depth: int, width: int,
    sums: Address,
) -> None:  # fmt: skip
    """Some pairs' part of a tap's gradient. A tile has no more rows than `depth`."""
    at, size = form.at, form.at.dtype.size
    for group in range(groups):
        for first in range(0, width, at.lanes):
            column, used = group * width + first, width - first
            for fresh in range(0, depth, at.rows):
                top = min(fresh, depth - at.rows)  # the last tile may overlap the one before
                lefts = tile_rows(at, (group * depth + top) * size, size, at.rows)
                tile = zero_tile(at)
                for pair in range(start, stop):
                    if at.lanes > at.square and fresh == 0:
                        _fetch(x, pair, group * depth * size, at.pitch)
                        _fetch(y, pair, column * size, at.pitch)
                    right = _vector(form, _row(y, pair), column, used)
                    tile = with_term(at, tile, lefts, _row(x, pair), right)
                for i in unrolled(at.rows):
                    if top + i >= fresh:
                        _add(form, sums + (top + i) * y.pitch, column, used, tile[i])


def _add_dots(
    form: Form, x: Side, y: Side, start: int, stop: int, channels: int, sums: Address
) -> None:
    """The same, where each channel has one weight."""
    for first in range(0, channels, form.at.lanes):
        used, total = channels - first, lanes_of(form.at.dtype, form.at.lanes, 0)
        for pair in range(start, stop):
            left = _vector(form, _row(x, pair), first, used)
            total = multiply_add(left, _vector(form, _row(y, pair), first, used), total)
        _add(form, sums, first, used, total)


@kernel
def _correlate(
    begin: int, end: int, form: Form, x: Address, limit: int, offsets: Numbers, sources: Numbers,
    targets: Numbers, groups: int, depth: int, width: int, y: Address, count: int, sums: Address,
    stripe: int, block: int,
) -> int:  # fmt: skip
    """Each unit is one tap in one stripe of the targets, and has a matrix of `sums` to itself."""
    size, taps = form.at.dtype.size, len(offsets) - 1
    left = Side(x, groups * depth * size, 0, limit, sources)
    right = Side(y, groups * width * size, 0, count, targets)
    zero_bytes(sums + begin * depth * right.pitch, (end - begin) * depth * right.pitch)
    for number in range(begin // taps, (end - 1) // taps + 1):
        low, last = number * stripe, min((number + 1) * stripe, count)
        while low < last:
            high = min(low + block, last)
            for unit in range(max(begin, number * taps), min(end, (number + 1) * taps)):
                first, after = _pairs_in(offsets, targets, unit - number * taps, low, high)
                own = sums + unit * depth * right.pitch
                for start in range(first, after, RUN):
                    stop = min(start + RUN, after)
                    if form.depthwise:
                        _add_dots(form, left, right, start, stop, groups, own)
                    else:
                        _add_outer_products(
                            form, left, right, start, stop, groups, depth, width, own
                        )
            low = high
    return 0


@kernel
def _add_stripes(begin: int, end: int, sums: Numbers, out: Numbers, cells: int) -> int:
    for cell in range(begin, end):
        total = sums[cell]
        for stripe in range(1, len(sums)):
            total += sums[stripe * cells + cell]
        out[cell] = total
    return 0


@kernel
def _fill_panels(
    begin: int, end: int, weight: Numbers, out: Numbers, lanes: int, groups: int, depth: int,
    width: int, transposed: int,
) -> int:  # fmt: skip
    """Each unit is one tap and group. Spare lanes repeat the last column."""
    panels = (width + lanes - 1) // lanes
    down, across = (1, groups * depth) if transposed else (groups * width, 1)
    for unit in range(begin, end):
        corner = unit // groups * groups * depth * width
        corner += unit % groups * (depth if transposed else width)
        for panel in range(panels):
            for i in range(depth):
                line = ((unit * panels + panel) * depth + i) * lanes
                for lane in range(lanes):
                    column = min(panel * lanes + lane, width - 1)
                    out[line + lane] = weight[corner + i * down + column * across]
    return 0


@functools.lru_cache(maxsize=256)
def _form(dtype: DType, groups: int, width: int, depthwise: bool, rows: int) -> Form:
    """With a tile of at most `rows`, and no wider than the channels need."""
    at, channels = tiling_for(dtype), groups if depthwise else width
    lanes = clamp(1 << (channels - 1).bit_length(), 4, at.lanes)
    return Form(at._replace(rows=min(rows, at.rows), lanes=lanes), channels % lanes != 0, depthwise)


def _shared(
    dtype: DType, x: View, pairs: Views, groups: int, width: int, rows: int
) -> tuple[dict[str, Any], int]:
    """The arguments of both kernels, and their cost."""
    offsets, sources, targets = index_vector(pairs[0], 1), *map(index_vector, pairs[1:])
    require_length(targets, sources.shape[0])
    depth = x.shape[1] // groups
    require_shape(x, (x.shape[0], groups * depth), dtype)
    arguments = {
        "form": _form(dtype, groups, width, groups > depth == width == 1, rows),
        "x": contiguous(x), "limit": x.shape[0], "offsets": offsets, "sources": sources,
        "targets": targets, "groups": groups, "depth": depth, "width": width,
    }  # fmt: skip
    return arguments, sources.shape[0] * (STEP_COST + groups * depth * width // PRODUCTS_PER_BYTE)


def _longest_block(x: View, y: View) -> int:
    return max(BLOCK_BYTES // (max(x.shape[1], y.shape[1]) * x.dtype.size), 4 * FEWEST_TARGETS)


def _panels(
    weight: View, transposed: bool, lanes: int, groups: int, depth: int, width: int
) -> View:
    """They start on a line, so that no vector lies in two."""
    shape = weight.shape[0], groups * -(-width // lanes) * depth * lanes
    room = temporary((shape[0] * shape[1] + LINE,), weight.dtype)
    panels = View(room.address + -room.address % LINE, shape, None, room.dtype, room.owner)
    _fill_panels(
        shape[0] * groups, 4 * panels.nbytes, weight=weight, out=panels, lanes=lanes,
        groups=groups, depth=depth, width=width, transposed=transposed,
    )  # fmt: skip
    return panels


def convolve(primitive: Convolve, inputs: Views, outputs: Views) -> None:
    (x, weight, *pairs), (out,) = inputs[:5], outputs
    dtype, groups, count = primitive.dtype, primitive.groups, primitive.count
    bias = contiguous(inputs[5]) if len(inputs) > 5 else None
    if bias:
        require_shape(bias, (1, out.shape[1]), dtype)
    if not (x.nbytes and out.nbytes):
        return copy(out, bias.moved(0, out.shape, (0, dtype.size))) if bias else clear(out)
    depth, width = x.shape[1] // groups, out.shape[1] // groups
    given, cost = _shared(dtype, x, pairs, groups, width, tiling_for(dtype).rows)
    form, taps, weights = given["form"], given["offsets"].shape[0] - 1, contiguous(weight)
    require_shape(weight, (taps, groups, depth, width), dtype)
    if not form.depthwise:
        weights = _panels(weights, primitive.transposed, form.at.lanes, groups, depth, width)
    share = count // (CHUNKS_PER_THREAD * threads_for(cost := cost + out.nbytes)) + 1
    block = clamp(share, FEWEST_TARGETS, _longest_block(x, out))
    _convolve(
        -(-count // block), cost, weights=weights, tap_bytes=weights.nbytes // max(taps, 1),
        bias=bias, out=out, count=count, block=block, **given,
    )  # fmt: skip


def correlate(primitive: Correlate, inputs: Views, outputs: Views) -> None:
    (x, y, *pairs), (out,), dtype, groups = inputs, outputs, primitive.dtype, primitive.groups
    if not (out.nbytes and x.nbytes and y.nbytes):
        return clear(out)
    count, width = y.shape[0], y.shape[1] // groups
    require_shape(y, (count, groups * width), dtype)
    given, cost = _shared(dtype, x, pairs, groups, width, rows=out.shape[1])
    # Sizes alone decide the order of the sums. The stripes take far less memory than the inputs.
    block = _longest_block(x, y)
    stripes = clamp(min(count // block, (x.nbytes + y.nbytes) // (4 * out.nbytes)), 1, MOST_STRIPES)
    sums = temporary((stripes, *out.shape), dtype) if stripes > 1 else out
    _correlate(
        stripes * out.shape[0], cost, y=contiguous(y), count=count, sums=sums,
        stripe=-(-count // stripes), block=block, **given,
    )  # fmt: skip
    if stripes > 1:
        cells = out.nbytes // dtype.size
        _add_stripes(cells, sums.nbytes, sums=sums, out=out, cells=cells)
