"""The back end for OpenCL and CUDA: one set of kernels in C, and a launcher for each."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from serrate.backends.gpu import checks, elementwise, moves, ordering, products, reductions, rowwise
from serrate.backends.gpu.device import Device
from serrate.primitives.blocks import Concat, Put, Slice, Split, Take, Unslice
from serrate.primitives.counting import CountRanges
from serrate.primitives.elementwise import Map
from serrate.primitives.extremes import Extreme, GreatestProduct, PositionOfExtreme
from serrate.primitives.ordering import Bucket, SortRows
from serrate.primitives.padding import Pad, Unpad
from serrate.primitives.products import SparseProduct
from serrate.primitives.ranges import CopyRanges
from serrate.primitives.reductions import Broadcast, Dots, ExactSum, LookUp, Sum
from serrate.primitives.rowwise import RunningSum, Softmax, SoftmaxSlope

_RUN: dict[type, Callable[..., None]] = {
    Pad: moves.pad,
    Unpad: moves.unpad,
    Split: moves.split,
    Concat: moves.concat,
    Slice: moves.slice_,
    Unslice: moves.unslice,
    Take: moves.take,
    LookUp: moves.take,
    Put: moves.put,
    Broadcast: moves.broadcast,
    CopyRanges: moves.copy_ranges,
    CountRanges: moves.count_ranges,
    Sum: reductions.sum_,
    Dots: reductions.dots,
    Extreme: reductions.extreme,
    GreatestProduct: reductions.greatest_product,
    PositionOfExtreme: reductions.position_of_extreme,
    SparseProduct: products.sparse_product,
    ExactSum: rowwise.exact_sum,
    RunningSum: rowwise.running_sum,
    Softmax: rowwise.softmax,
    SoftmaxSlope: rowwise.softmax_slope,
    SortRows: ordering.sort_rows,
    Bucket: ordering.bucket,
    Map: elementwise.map_,
}


class Kernels:
    """The back end on one device."""

    def __init__(self, device: Device) -> None:
        self.RUN: dict[type, Any] = {kind: functools.partial(f, device) for kind, f in _RUN.items()}
        self.longest_row = functools.partial(checks.longest_row, device)
        self.compressed_verdict = functools.partial(checks.compressed_verdict, device)
        self.coordinates_verdict = functools.partial(checks.coordinates_verdict, device)
