"""The running maximum, and the running sum that follows it, of `logcumsumexp`."""

from __future__ import annotations

import math

from serrate.backends.cpu.compiler.intrinsics import Address, Numbers
from serrate.backends.cpu.compiler.lanes import (
    computed,
    lanes_of,
    load_lanes,
    mask_bits,
    store_lanes,
)
from serrate.backends.cpu.kernels.checks import clear_unless_covered
from serrate.backends.cpu.kernels.costs import STEP_COST, by_rows
from serrate.backends.cpu.kernels.layout import Layout, layout_for
from serrate.backends.cpu.kernels.memory import rows_in, span
from serrate.backends.cpu.kernels.strided import contiguous, index_vector
from serrate.backends.cpu.runtime.launch import kernel
from serrate.base.dtypes import FLOAT64
from serrate.base.view import Views
from serrate.primitives.log_scans import DecayedSum, RunningMax, decay, greater


@kernel
def _running_max(
    begin: int, end: int, at: Layout, offsets: Numbers, total: int, out: Address, values: Address,
    width: int,
) -> int:  # fmt: skip
    pitch = 1 if at.lanes == 1 else width
    first, last = rows_in(begin, end, offsets)
    for row in range(first, last):
        start, stop = span(offsets, row, total)
        for column in range(0, pitch, at.lanes):
            count = pitch - column if at.masked else None
            peak = lanes_of(at.wide, at.lanes, -math.inf)
            for e in range(start, stop):
                x = load_lanes(at.source, at.wide, at.lanes, values, e * pitch + column, count)
                peak = computed(greater, at.wide, peak, x)
                store_lanes(at.source, at.wide, out, e * pitch + column, count, peak)
    return 0


def running_max(primitive: RunningMax, inputs: Views, outputs: Views) -> None:
    values, offsets, (out,) = contiguous(inputs[0]), index_vector(inputs[1], 1), outputs
    if width := math.prod(values.shape[1:]):
        clear_unless_covered(out, offsets)
        _running_max(
            *by_rows(offsets, values.shape[0], STEP_COST * width), offsets=offsets, out=out,
            at=layout_for(values.dtype, values.dtype, width, False), total=values.shape[0],
            values=values, width=width,
        )  # fmt: skip


@kernel
def _decayed_sum(
    begin: int, end: int, backward: bool, at: Layout, offsets: Numbers, total: int, out: Address,
    terms: Address, peaks: Address, width: int,
) -> int:  # fmt: skip
    """In most rows the peak seldom changes, and only then is there an exponential to take."""
    pitch = 1 if at.lanes == 1 else width
    first, last = rows_in(begin, end, offsets)
    for row in range(first, last):
        start, stop = span(offsets, row, total)
        for column in range(0, pitch, at.lanes):
            count = pitch - column if at.masked else None
            running, before = lanes_of(at.wide, at.lanes, 0), lanes_of(at.wide, at.lanes, 0)
            for done in range(stop - start):
                i = (stop - 1 - done if backward else start + done) * pitch + column
                peak = load_lanes(at.source, at.wide, at.lanes, peaks, i, count)
                if done > 0 and mask_bits(peak != before):
                    running *= computed(decay, at.wide, peak, before)
                running += load_lanes(at.source, at.wide, at.lanes, terms, i, count)
                store_lanes(at.source, at.wide, out, i, count, running)
                before = peak
    return 0


def decayed_sum(primitive: DecayedSum, inputs: Views, outputs: Views) -> None:
    (terms, peaks), offsets = map(contiguous, inputs[:2]), index_vector(inputs[2], 1)
    if width := math.prod(terms.shape[1:]):
        clear_unless_covered(outputs[0], offsets)
        _decayed_sum(
            *by_rows(offsets, terms.shape[0], STEP_COST * width), backward=primitive.from_end,
            at=layout_for(terms.dtype, FLOAT64, width, False), offsets=offsets, out=outputs[0],
            total=terms.shape[0], terms=terms, peaks=peaks, width=width,
        )  # fmt: skip
