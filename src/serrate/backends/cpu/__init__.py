"""The back end for arrays in host memory: compiled vector kernels on all cores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from serrate.backends.cpu import blocks, elementwise, padding, segments
from serrate.backends.cpu.checks import compressed_verdict, coordinates_verdict, longest_row
from serrate.base.view import View
from serrate.primitives.blocks import Concat, Put, Slice, Split, Take, Unslice
from serrate.primitives.elementwise import Map
from serrate.primitives.padding import Pad, Unpad
from serrate.primitives.segments import SegmentBroadcast, SegmentSum

__all__ = ["RUN", "compressed_verdict", "coordinates_verdict", "longest_row"]

# `RUN[type(primitive)](primitive, inputs, outputs)` fills the outputs. Those of `Pad`, `Split`,
# `Concat` and `Slice`, which may be a caller's `out=`, can be strided.
RUN: dict[type, Callable[[Any, Sequence[View], Sequence[View]], None]] = {
    Pad: padding.pad,
    Unpad: padding.unpad,
    Split: blocks.split,
    Concat: blocks.concat,
    Slice: blocks.slice_,
    Unslice: blocks.unslice,
    Take: blocks.take,
    Put: blocks.put,
    SegmentSum: segments.segment_sum,
    SegmentBroadcast: segments.segment_broadcast,
    Map: elementwise.map_,
}
