"""Cuts OpenCV's `UMat`s: on their OpenCL device if they have one, or else in main memory."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from serrate.base import checks
from serrate.base.dtypes import BOOL
from serrate.base.view import Shape, View
from serrate.dispatch import arguments
from serrate.dispatch.lookup import HOST_BY_TYPE
from serrate.dispatch.running import run_into
from serrate.peers.columns import is_of
from serrate.primitives.blocks import Slice, Split
from serrate.primitives.primitive import Primitive


def is_umat(obj: Any) -> bool:
    return type(obj) not in HOST_BY_TYPE and is_of(obj, "cv2", "UMat")


def _regions(primitive: Split | Slice, shape: Shape) -> list[Sequence[range]]:
    """Where each result lies in the input."""
    if isinstance(primitive, Slice):
        return [primitive.ranges]
    whole, axis = list(map(range, shape)), primitive.axis
    ends = itertools.pairwise(itertools.accumulate(primitive.sizes, initial=0))
    return [[*whole[:axis], range(*pair), *whole[axis + 1 :]] for pair in ends]


class Source:
    """A UMat to be cut."""

    def __init__(self, umat: Any) -> None:
        from serrate.peers import opencv

        self._umat, self._opencv, self._layout = umat, opencv, opencv.layout_of(umat, "x")
        self.shape = self._layout.shape

    def shapes(self, outputs: Sequence[Any], names: Sequence[str]) -> list[Shape]:
        """Those of a caller's outputs."""
        shapes, depth = [], self._layout.depth
        for out, name in zip(outputs, names):
            if not is_umat(out):
                raise TypeError(f"{name} must be a UMat, as x is, but is {checks.describe(out)}")
            layout = self._opencv.layout_of(out, name)
            if layout.depth != depth and 0 not in layout.sizes:
                raise TypeError(f"{name} must be CV_{depth}, as x is, but is CV_{layout.depth}")
            if len(layout.sizes) != (dims := len(self._layout.sizes)):
                found = f"has {len(layout.sizes)}, beside its channels"
                raise ValueError(f"{name} must have {dims} dimensions, as x has, but {found}")
            shapes.append(self._layout.shape_of(layout))
        return shapes

    def _results(self, primitive: Primitive) -> list[Shape]:
        return [shape for shape, _ in primitive.results([View(0, self.shape, None, BOOL, None)])]

    def allocate(self, primitive: Primitive) -> list[Any]:
        return [self._opencv.new(self._layout.of_piece(s)) for s in self._results(primitive)]

    def cut(
        self, primitive: Split | Slice, outputs: Sequence[Any] = (), names: Sequence[str] = ()
    ) -> list[Any]:
        """The results, in `outputs` if there are any."""
        opencv, shapes = self._opencv, self._results(primitive)
        layouts = [self._layout.of_piece(shape) for shape in shapes]
        seen = {id(self._umat): "x"}
        for out, name, found, shape in zip(outputs, names, self.shapes(outputs, names), shapes):
            if found != shape:
                raise ValueError(f"{name} must have shape {shape}, but has {found}")
            if (other := seen.setdefault(id(out), name)) != name:
                raise ValueError(f"{name} must not share memory with {other}, but does")
        if opencv.are_on_device(self._umat):
            outputs = outputs or self.allocate(primitive)
            if opencv.are_on_device(*(y for y, shape in zip(outputs, shapes) if 0 not in shape)):
                self._cut_on_device(primitive, outputs, names or ["a result"] * len(outputs))
                return list(outputs)
        regions = _regions(primitive, self.shape)
        if copies := opencv.copied(self._umat, self._layout, regions, outputs):
            return list(outputs or copies)
        host, view = arguments.array(opencv.fetched(self._umat, self._layout), "x")
        pieces = host.run(primitive, (view,))
        if not outputs:
            return list(map(opencv.sent, pieces, layouts))
        for piece, layout, out in zip(pieces, layouts, outputs):
            if piece.size:
                opencv.sent(piece, layout, out)
        return list(outputs)

    def _cut_on_device(
        self, primitive: Primitive, outputs: Sequence[Any], names: Sequence[str]
    ) -> None:
        on_device, layout = self._opencv.on_device, self._layout
        host, view = arguments.array(on_device(self._umat, layout, self.shape), "x")
        targets = [
            host.target(on_device(out, layout.of_piece(shape), shape, written=True), name)
            if 0 not in shape
            else host.empty(shape, view.dtype, 0)
            for out, shape, name in zip(outputs, self._results(primitive), names)
        ]
        run_into(host, primitive, (view,), targets, names)
