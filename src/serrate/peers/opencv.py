"""OpenCV's `UMat`, as an array of NumPy or PyOpenCL.

Its axes are those of `umat.get()`: the dimensions, then the channels if there are several.
"""

from __future__ import annotations

import importlib.util
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from serrate.base.view import Array, Shape

# OpenCV's names for its depths, and NumPy's types for what `get` gives.
_DTYPES = {
    **{"8U": "u1", "8S": "i1", "16U": "u2", "16S": "i2", "32U": "u4", "32S": "i4"},
    **{"64U": "u8", "64S": "i8", "16F": "f2", "16BF": "f4", "32F": "f4", "64F": "f8", "Bool": "?"},
}
_FACTS = re.compile(r"total\(-1\)=(\d+) dims\(-1\)=(\d+) size\(-1\)=(.+) type\(-1\)=CV_(\w+)C(\d+)")


class Layout(NamedTuple):
    sizes: Shape
    depth: str
    channels: int

    @property
    def shape(self) -> Shape:
        return self.shape_of(self)

    @property
    def code(self) -> int:
        return int(cv2.CV_MAKETYPE(getattr(cv2, f"CV_{self.depth}"), self.channels))

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(_DTYPES[self.depth])

    def shape_of(self, piece: Layout) -> Shape:
        """A piece keeps the axis of channels, also if it has only one."""
        return (*piece.sizes, *[piece.channels] * (max(self.channels, piece.channels) > 1))

    def of_piece(self, shape: Shape) -> Layout:
        if self.channels == 1:
            return self._replace(sizes=shape)
        if not shape[-1]:
            raise ValueError(f"a UMat must have a channel, but a result would have shape {shape}")
        return Layout(shape[:-1], self.depth, shape[-1])


def layout_of(umat: Any, argument: str) -> Layout:
    """Only this text tells Python a UMat's shape without fetching its data."""
    found = _FACTS.search(cv2.utils.dumpInputArray(umat))
    if not found or found.group(1, 2) == ("0", "0"):
        raise ValueError(f"{argument} must have a shape and a type, but is an empty UMat()")
    _, dims, text, depth, channels = found.groups()
    sizes = tuple(map(int, re.findall(r"\d+", text)))
    sizes = sizes if int(dims) > 2 else sizes[: int(dims)][::-1]  # width x height
    return Layout(sizes, depth, int(channels))


def new(layout: Layout) -> Any:
    """Uninitialised. Python has a constructor only for two dimensions."""
    if len(layout.sizes) != 2:
        return sent(np.zeros(layout.shape, layout.dtype), layout)
    return cv2.UMat(*layout.sizes, layout.code)


def fetched(umat: Any, layout: Layout) -> NDArray[Any]:
    return np.empty(layout.shape, layout.dtype) if 0 in layout.sizes else np.asarray(umat.get())


def sent(array: NDArray[Any], layout: Layout, out: Any = None) -> Any:
    """A UMat of `layout`, or `out`, with the elements of `array`."""
    source = cv2.Mat(array.reshape(layout.shape), wrap_channels=layout.channels > 1)
    # NumPy has no bfloat16, and cv2 takes int64 as int32 wherever that fits. Arithmetic gives
    # the type back, but would lose the shape of an empty array.
    may_differ = array.size and layout.depth in ("16BF", "64S")
    if may_differ and layout_of(narrow := cv2.UMat(source), "x") != layout:
        if not layout.sizes:
            raise ValueError(f"cv2 cannot make a UMat of CV_{layout.depth} with no dimensions")
        if layout.shape == (1,):  # it would count as a scalar, and give four numbers
            twice = sent(np.repeat(array, 2), layout._replace(sizes=(2,)))
            return cv2.copyTo(cv2.UMat(twice, ranges=[(0, 1)]), None, out)
        zeros = cv2.Mat(np.zeros_like(source), wrap_channels=layout.channels > 1)
        return cv2.subtract(narrow, zeros, out, dtype=layout.code)
    return cv2.UMat(source) if out is None else cv2.copyTo(source, None, out)


def copied(
    umat: Any, layout: Layout, regions: Sequence[Sequence[range]], outputs: Sequence[Any]
) -> list[Any]:
    """OpenCV's own copies of regions in main memory, or none if it cannot make them all."""
    ndim, channels = len(layout.sizes), [range(layout.channels)] * (layout.channels > 1)
    are_boxes = all(
        all(len(r) and r.step == 1 for r in region) and list(region[ndim:]) == channels
        for region in regions
    )
    if not (ndim and are_boxes) or any(x.handle(cv2.ACCESS_READ) for x in (umat, *outputs)):
        return []
    if outputs and any(x.isSubmatrix() for x in (umat, *outputs)):  # they might overlap
        return []
    boxes = ([(r.start, r.stop) for r in region[:ndim]] for region in regions)
    pairs = zip(boxes, outputs or [None] * len(regions))
    return [cv2.copyTo(cv2.UMat(umat, ranges=box), None, out) for box, out in pairs]


def are_on_device(*umats: Any) -> bool:
    """Whether they lie in OpenCL buffers, and PyOpenCL is there to run our kernels on those."""
    return (
        cv2.ocl.useOpenCL()
        and all(umat.handle(cv2.ACCESS_READ) for umat in umats)
        and ("pyopencl" in sys.modules or importlib.util.find_spec("pyopencl") is not None)
    )


def on_device(umat: Any, layout: Layout, shape: Shape, written: bool = False) -> Array:
    """PyOpenCL's array over the same buffer. It is on OpenCV's queue, so neither has to wait."""
    import pyopencl as cl
    import pyopencl.array

    item = np.dtype("u2" if layout.depth == "16BF" else f"u{layout.dtype.itemsize}")
    strides = None
    if not umat.isContinuous():  # a region, whose steps show in the offsets of its own regions
        ndim = len(layout.sizes)
        seconds = (
            [(int(i == axis and size > 1), size) for i, size in enumerate(layout.sizes)]
            for axis in range(ndim)
        )
        steps = [cv2.UMat(umat, ranges=ranges).offset - umat.offset for ranges in seconds]
        strides = (*steps, item.itemsize)[: len(shape)]
    queue = cl.CommandQueue.from_int_ptr(cv2.UMat.queue())
    buffer = cl.Buffer.from_int_ptr(umat.handle(cv2.ACCESS_RW if written else cv2.ACCESS_READ))
    return pyopencl.array.Array(
        queue, shape, item, data=buffer, offset=umat.offset, strides=strides
    )
