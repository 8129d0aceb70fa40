"""Launches the sorts, and the plan of a packing."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from serrate.backends.cpu.cells import bucket_in_parallel
from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.launcher import launch, recorder
from serrate.backends.cpu.layout import launch_by_rows
from serrate.backends.cpu.strided import STEP_COST, contiguous, index_vector, temporary, words
from serrate.backends.cpu.tuning import LINE
from serrate.backends.views import cell_bytes
from serrate.base import machine
from serrate.base.dtypes import INT64
from serrate.base.memory import require_room
from serrate.base.view import View, address_of
from serrate.primitives.ordering import Bucket, SortRows

# Runs of up to this many elements are sorted by counting, for each, the keys before it. That is
# quadratic, but it vectorises and has no branch to mispredict. Longer rows merge such runs.
RUN = 128
SORT_COST = 128  # of one element, in bytes of a plain copy

BIN_WORDS, GROUP_WORDS = 3, 2


def sort_rows(primitive: SortRows, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    values, offsets = contiguous(inputs[0]), index_vector(inputs[1], 1)
    total, width = values.shape[0], cell_bytes(values) // values.dtype.size
    room = total if primitive.longest > RUN else 0
    spare = temporary((room, 4), INT64)
    constants = offsets.dtype, values.dtype, primitive.descending, primitive.flat, width != 1
    arguments = outputs[0].address, values.address, width, spare.address, room
    launch_by_rows("ordering.sort_rows", constants, offsets, total, width * SORT_COST, *arguments)


def bucket(primitive: Bucket, inputs: Sequence[View], outputs: Sequence[View]) -> None:
    ids, (order, offsets) = index_vector(inputs[0]), outputs
    # One counting pass writes to as many places at once as there are ids.
    scatters = min(ids.shape[0], primitive.count * LINE // 8) * 8 > machine.cache()
    if scatters and not recorder() and bucket_in_parallel(ids, order, offsets):
        return
    block = words(1, ids.address, ids.shape[0], order.address, offsets.address, primitive.count)
    launch(kernel("ordering.bucket", ids.dtype), block, 1, ids.shape[0] * STEP_COST)


def best_fit(lengths: NDArray[np.int64], capacity: int) -> tuple[NDArray[np.int64], int]:
    """Each length's bin, and the number of bins. The lengths fall from `capacity` to 1."""
    count = len(lengths)
    if not count:
        return lengths, 0
    sizes = [
        (count + 1) * BIN_WORDS,
        (capacity + 1) * GROUP_WORDS,
        capacity // 64 + 1,
        capacity // 4096 + 1,
    ]
    require_room([((size,), INT64) for size in sizes])
    arrays = [
        np.ascontiguousarray(lengths),
        *(np.zeros(size, np.int64) for size in (count, *sizes)),
    ]
    given, *others = map(address_of, arrays)
    return arrays[1], kernel("packing.best_fit").call(words(1, given, count, capacity, *others))
