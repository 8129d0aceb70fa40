"""The back end for arrays in host memory: compiled vector kernels on all cores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from serrate.backends.cpu import (
    blocks,
    elementwise,
    ordering,
    padding,
    products,
    ranges,
    reductions,
    rowwise,
    segments,
)
from serrate.backends.cpu.cells import sort_cells
from serrate.backends.cpu.checks import compressed_verdict, coordinates_verdict, longest_row
from serrate.backends.cpu.ordering import best_fit
from serrate.backends.cpu.patterns import compress, merge, narrow
from serrate.backends.cpu.products import product_pattern
from serrate.base.view import View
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

__all__ = [
    "RUN",
    "best_fit",
    "compress",
    "compressed_verdict",
    "coordinates_verdict",
    "longest_row",
    "merge",
    "narrow",
    "product_pattern",
    "sort_cells",
]

RUN: dict[type, Callable[[Any, Sequence[View], Sequence[View]], None]] = {
    Pad: padding.pad,
    Unpad: padding.unpad,
    Split: blocks.split,
    Concat: blocks.concat,
    Slice: blocks.slice_,
    Unslice: blocks.unslice,
    Take: blocks.take,
    LookUp: blocks.take,
    Put: blocks.put,
    ExactSum: segments.exact_sum,
    Broadcast: segments.broadcast,
    Sum: reductions.sum_,
    Dots: reductions.dots,
    Extreme: reductions.extreme,
    PositionOfExtreme: reductions.position_of_extreme,
    GreatestProduct: reductions.greatest_product,
    SparseProduct: products.sparse_product,
    RunningSum: rowwise.running_sum,
    Softmax: rowwise.softmax,
    SoftmaxSlope: rowwise.softmax_slope,
    CopyRanges: ranges.copy_ranges,
    CountRanges: ranges.count_ranges,
    SortRows: ordering.sort_rows,
    Bucket: ordering.bucket,
    Map: elementwise.map_,
}
