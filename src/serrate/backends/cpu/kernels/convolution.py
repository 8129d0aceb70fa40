"""Gathers, multiplies and adds in one pass. `primitives/convolution.py` describes the arrays.

A thread takes a block of targets through all the taps, so the block and its sources stay in cache
and no other thread writes there.
"""

from __future__ import annotations

import functools
from typing import Any

from serrate.backends.cpu.compiler.intrinsics import Address, Numbers, bounded, unrolled, zero_bytes
from serrate.backends.cpu.compiler.lanes import load_lanes, store_lanes
from serrate.backends.cpu.kernels.costs import STEP_COST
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
from serrate.backends.cpu.runtime.launch import kernel
from serrate.backends.views import require_length, require_shape
from serrate.base.dtypes import DType
from serrate.base.view import View, Views
from serrate.primitives.convolution import Convolve, Correlate

BLOCK_BYTES = 128 << 10
FEWEST_TARGETS, MOST_TARGETS = 64, 1024  # of a block
MOST_STRIPES = 32
FLOPS_PER_BYTE = 8  # the multiplications that take as long as copying a byte


def _pairs_in(offsets: Numbers, targets: Numbers, tap: int, low: int, high: int) -> tuple[int, int]:
    """A tap's pairs whose targets are `low:high`."""
    start, stop = span(offsets, tap, len(targets))
    start = first_above(targets, start, stop, low - 1)
    return start, first_above(targets, start, min(stop, start + high - low), high - 1)


def _add_to(at: Tiling, address: Address, count: Any, vector: Any) -> None:
    before = load_lanes(at.dtype, at.dtype, at.lanes, address, 0, count)
    store_lanes(at.dtype, at.dtype, address, 0, count, before + vector)


@kernel
def _convolve(
    begin: int, end: int, at: Tiling, masked: bool, x: Address, limit: int, weights: Address,
    offsets: Numbers, sources: Numbers, targets: Numbers, groups: int, depth: int, width: int,
    bias: Address, out: Address, count: int, block: int,
) -> int:  # fmt: skip
    """The blocks `begin:end`. `weights` has a panel for each tap, group and vector of its width."""
    size = at.dtype.size
    x_pitch, pitch = groups * depth * size, groups * width * size
    for number in range(begin, end):
        low, high = number * block, min((number + 1) * block, count)
        rows, panel = out + low * pitch, weights
        if bias:
            for row in range(high - low):
                for column in range(0, groups * width, at.lanes):
                    left = groups * width - column if masked else None
                    shift = load_lanes(at.dtype, at.dtype, at.lanes, bias, column, left)
                    store_lanes(at.dtype, at.dtype, rows + row * pitch, column, left, shift)
        else:
            zero_bytes(rows, (high - low) * pitch)
        for tap in range(len(offsets) - 1):
            start, stop = _pairs_in(offsets, targets, tap, low, high)
            for group in range(groups):
                features = x + group * depth * size
                for first in range(0, width, at.lanes):
                    corner = rows + (group * width + first) * size
                    used = width - first if masked else None
                    for pair in range(start, stop, at.rows):
                        lefts = tuple(
                            features
                            + bounded(sources[min(pair + i, stop - 1)], limit - 1) * x_pitch
                            for i in unrolled(at.rows)
                        )
                        tile = multiplied(at, zero_tile(at), lefts, size, panel, depth)
                        for i in unrolled(at.rows):
                            if pair + i >= stop:
                                break
                            target = bounded(targets[pair + i] - low, high - low - 1)
                            _add_to(at, corner + target * pitch, used, tile[i])
                    panel += depth * at.pitch
    return 0


@kernel
def _correlate(
    begin: int, end: int, at: Tiling, masked: bool, x: Address, limit: int, y: Address, count: int,
    offsets: Numbers, sources: Numbers, targets: Numbers, groups: int, depth: int, width: int,
    sums: Address, stripe: int, block: int,
) -> int:  # fmt: skip
    """Each unit is one tap in one stripe of the targets, and has a matrix of `sums` to itself."""
    size, taps = at.dtype.size, len(offsets) - 1
    x_pitch, pitch = groups * depth * size, groups * width * size
    zero_bytes(sums + begin * depth * pitch, (end - begin) * depth * pitch)
    for number in range(begin // taps, (end - 1) // taps + 1):
        low, last = number * stripe, min((number + 1) * stripe, count)
        while low < last:
            high = min(low + block, last)
            for unit in range(max(begin, number * taps), min(end, (number + 1) * taps)):
                start, stop = _pairs_in(offsets, targets, unit - number * taps, low, high)
                for group in range(groups if start < stop else 0):
                    for first in range(0, width, at.lanes):
                        used, column = width - first if masked else None, group * width + first
                        for top in range(0, depth, at.rows):
                            lefts = tile_rows(
                                at, x + (group * depth + top) * size, size, depth - top
                            )
                            tile = zero_tile(at)
                            for pair in range(start, stop):
                                row = y + bounded(targets[pair], count - 1) * pitch
                                right = load_lanes(at.dtype, at.dtype, at.lanes, row, column, used)
                                source = bounded(sources[pair], limit - 1) * x_pitch
                                tile = with_term(at, tile, lefts, source, right)
                            corner = sums + (unit * depth + top) * pitch + column * size
                            for i in unrolled(at.rows):
                                if top + i >= depth:
                                    break
                                _add_to(at, corner + i * pitch, used, tile[i])
            low = high
    return 0


@kernel
def _add_stripes(
    begin: int, end: int, sums: Numbers, stripes: int, out: Numbers, cells: int
) -> int:  # fmt: skip
    for cell in range(begin, end):
        total = sums[cell]
        for stripe in range(1, stripes):
            total += sums[stripe * cells + cell]
        out[cell] = total
    return 0


@kernel
def _fill_panels(
    begin: int, end: int, weight: Numbers, out: Numbers, lanes: int, groups: int, depth: int,
    width: int, tap_step: int, group_step: int, depth_step: int, width_step: int,
) -> int:  # fmt: skip
    """The panels of each tap and group, from steps that are in numbers. Spare lanes repeat."""
    panels = (width + lanes - 1) // lanes
    for unit in range(begin, end):
        corner = unit // groups * tap_step + unit % groups * group_step
        for panel in range(panels):
            for i in range(depth):
                line = ((unit * panels + panel) * depth + i) * lanes
                for lane in range(lanes):
                    column = min(panel * lanes + lane, width - 1)
                    out[line + lane] = weight[corner + i * depth_step + column * width_step]
    return 0


@functools.lru_cache(maxsize=256)
def _tiling(dtype: DType, width: int) -> Tiling:
    at = tiling_for(dtype)
    return at._replace(lanes=min(at.lanes, max(1 << (width - 1).bit_length(), 4)))


def _shared(dtype: DType, x: View, pairs: Views, groups: int, width: int) -> tuple[Any, int]:
    """The arguments of both kernels, and their cost."""
    offsets, sources, targets = index_vector(pairs[0], 1), *map(index_vector, pairs[1:])
    require_length(targets, sources.shape[0])
    at, depth = _tiling(dtype, width), x.shape[1] // groups
    require_shape(x, (x.shape[0], groups * depth), dtype)
    arguments = {
        "at": at, "masked": width % at.lanes != 0, "x": contiguous(x), "limit": x.shape[0],
        "offsets": offsets, "sources": sources, "targets": targets, "groups": groups,
        "depth": depth, "width": width,
    }  # fmt: skip
    return arguments, sources.shape[0] * groups * (STEP_COST + depth * width // FLOPS_PER_BYTE)


def _block(out: View) -> int:
    return clamp(BLOCK_BYTES // (out.shape[1] * out.dtype.size), 4 * FEWEST_TARGETS, MOST_TARGETS)


def convolve(primitive: Convolve, inputs: Views, outputs: Views) -> None:
    (x, weight, *pairs), (out,) = inputs[:5], outputs
    dtype, groups, count = primitive.dtype, primitive.groups, primitive.count
    if not out.nbytes:
        return None
    bias = inputs[5] if len(inputs) > 5 else None
    if bias:
        require_shape(bias, (1, out.shape[1]), dtype)
    if not x.nbytes:
        return copy(out, bias.moved(0, out.shape, (0, bias.steps()[1]))) if bias else clear(out)
    width = out.shape[1] // groups
    given, cost = _shared(dtype, x, pairs, groups, width)
    taps, depth, lanes = given["offsets"].shape[0] - 1, given["depth"], given["at"].lanes
    require_shape(weight, (taps, groups, depth, width), dtype)

    panels = temporary((taps, groups, -(-width // lanes), depth, lanes), dtype)
    along, across = (1, groups * depth) if primitive.transposed else (groups * width, 1)
    _fill_panels(
        taps * groups, 4 * panels.nbytes, weight=contiguous(weight), out=panels, lanes=lanes,
        groups=groups, depth=depth, width=width, tap_step=groups * depth * width,
        group_step=depth if primitive.transposed else width, depth_step=along, width_step=across,
    )  # fmt: skip
    cost += out.nbytes
    block = clamp(count // (4 * threads_for(cost)), FEWEST_TARGETS, _block(out))
    _convolve(
        -(-count // block), cost, weights=panels, bias=bias and contiguous(bias), out=out,
        count=count, block=block, **given,
    )  # fmt: skip
    return None


def correlate(primitive: Correlate, inputs: Views, outputs: Views) -> None:
    (x, y, *pairs), (out,), dtype, groups = inputs, outputs, primitive.dtype, primitive.groups
    if not (out.nbytes and x.nbytes and y.nbytes):
        return clear(out)
    count, width = y.shape[0], y.shape[1] // groups
    require_shape(y, (count, groups * width), dtype)
    given, cost = _shared(dtype, x, pairs, groups, width)
    # Sizes alone decide the order of the sums. The stripes take no more memory than the inputs.
    block = _block(y)
    stripes = clamp(min(count // block, (x.nbytes + y.nbytes) // out.nbytes), 1, MOST_STRIPES)
    sums = temporary((stripes, *out.shape), dtype) if stripes > 1 else out
    _correlate(
        stripes * out.shape[0], cost, y=contiguous(y), count=count, sums=sums,
        stripe=-(-count // stripes), block=block, **given,
    )  # fmt: skip
    if stripes > 1:
        cells = out.nbytes // dtype.size
        _add_stripes(cells, sums.nbytes, sums=sums, stripes=stripes, out=out, cells=cells)
    return None
