"""How a kernel lays rows of values across vector lanes."""

from __future__ import annotations

from typing import NamedTuple

from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch
from serrate.backends.cpu.padding import ROW_COST
from serrate.backends.cpu.strided import words
from serrate.base.dtypes import DType
from serrate.base.view import View

# Four AVX-512 registers or eight of AVX2 stay in registers as accumulators, and hide latency.
ACROSS_BYTES = 256
# Rows of scalars are short, so a wider vector would be mostly masked.
ALONG_BYTES = 128


class Layout(NamedTuple):
    """Values of type `source` are computed as `wide`.

    Lanes lie `along` a row of scalars, or else across an element's trailing axes, where they
    are `masked` unless they divide the width.
    """

    offset_type: DType
    source: DType
    wide: DType
    lanes: int
    along: bool
    masked: bool


class Reading(NamedTuple):
    """How a reduction reads its terms.

    `shared` lanes have one weight. Looked-up elements are fetched ahead if they are `far`. A
    `whole` element is one vector.
    """

    id_type: DType | None
    weighted: bool
    shared: int
    far: bool
    whole: bool
    gate: str


def layout_for(
    offsets: View, source: DType, wide: DType, width: int, may_lie_along: bool
) -> Layout:
    if width == 1 and may_lie_along:
        return Layout(offsets.dtype, source, wide, ALONG_BYTES // wide.size, True, False)
    lanes = min(1 << (width - 1).bit_length(), ACROSS_BYTES // wide.size)
    return Layout(offsets.dtype, source, wide, lanes, False, width % lanes != 0)


def launch_by_elements(
    name: str, constants: tuple[object, ...], offsets: View, total: int, cost: int, *arguments: int
) -> int:
    """Run `kernel(begin, end, *constants, offsets, rows, *arguments)` on ranges of elements."""
    rows = offsets.shape[0] - 1
    block = words(total, offsets.address, rows, *arguments)
    job = kernel(name, *constants)
    return launch(job, block, total, total * cost + rows * ROW_COST)


def launch_by_rows(
    name: str, constants: tuple[object, ...], offsets: View, total: int, cost: int, *arguments: int,
    few_chunks: bool = False,
) -> int:  # fmt: skip
    """Run `kernel(begin, end, *constants, offsets, rows, total, *arguments)` on whole rows.

    Threads share the job by elements, each of which costs `cost`.
    """
    rows = offsets.shape[0] - 1
    block = words(total + rows, offsets.address, rows, total, *arguments)
    job = kernel(name, *constants)
    return launch(job, block, total + rows, total * cost + rows * ROW_COST, few_chunks)
