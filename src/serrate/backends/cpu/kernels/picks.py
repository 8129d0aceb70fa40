"""The places of `take_along`."""

from __future__ import annotations

from serrate.backends.cpu.compiler.intrinsics import Numbers
from serrate.backends.cpu.kernels.checks import clear_unless_covered
from serrate.backends.cpu.kernels.costs import STEP_COST, by_elements
from serrate.backends.cpu.kernels.memory import rows_across, span_within
from serrate.backends.cpu.kernels.strided import index_vector
from serrate.backends.cpu.runtime.launch import kernel
from serrate.base.view import Views
from serrate.primitives.fused import Declined, Places


@kernel
def _places(
    begin: int, end: int, offsets: Numbers, indices: Numbers, index_offsets: Numbers, out: Numbers
) -> int:
    """The status is 1 if an index is out of range."""
    first_row, last_row = rows_across(begin, end, index_offsets)
    signs = 0  # negative once an index lies before its row or after it
    for row in range(first_row, last_row):
        start, stop = span_within(index_offsets, row, begin, end)
        origin, length = offsets[row], offsets[row + 1] - offsets[row]
        for e in range(start, stop):
            within = indices[e] + (length & indices[e] >> 63)
            signs |= within | length - 1 - within
            out[e] = origin + within
    return signs >> 63 & 1


def places(primitive: Places, inputs: Views, outputs: Views) -> None:
    offsets, indices, bounds = map(index_vector, inputs, (1, 0, 1))
    if offsets.shape != bounds.shape:
        raise Declined
    clear_unless_covered(outputs[0], bounds)
    job = by_elements(bounds, indices.shape[0], STEP_COST)
    if _places(*job, offsets=offsets, indices=indices, index_offsets=bounds, out=outputs[0]):
        raise Declined
