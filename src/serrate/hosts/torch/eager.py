"""PyTorch's operators for tensors that hold data, where the portable back end may fuse steps."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from serrate.backends.portable import Portable, bags
from serrate.backends.portable.bags import BagOperators
from serrate.backends.portable.scatter import scatter
from serrate.base.dtypes import INT64, DType
from serrate.base.memory import Memory
from serrate.base.view import Array, Arrays, View, Views, beside
from serrate.hosts.torch import fused, layers, moves, sums, unary
from serrate.hosts.torch.operators import TorchOperators
from serrate.primitives.blocks import Split
from serrate.primitives.elementwise import Map
from serrate.primitives.extremes import Extreme
from serrate.primitives.grouped import OuterSums, RowProducts
from serrate.primitives.padding import Pad, Unpad
from serrate.primitives.primitive import Primitive
from serrate.primitives.reductions import Dots, Sum
from serrate.primitives.rowwise import Softmax, SoftmaxSlope
from serrate.primitives.scatter import Scatter

# Each primitive's own way, and the kernels that the device must have for it.
_OWN: dict[type, tuple[Any, ...]] = {
    Map: (unary.map_,),
    Pad: (moves.pad,),
    Unpad: (moves.unpad,),
    Split: (moves.split,),
    Scatter: (scatter,),
    RowProducts: (layers.row_products,),
    OuterSums: (layers.outer_sums,),
    Sum: (bags.sum_, "_embedding_bag"),
    Dots: (fused.dots, "_embedding_bag_per_sample_weights_backward"),
    Extreme: (fused.extreme, "segment_reduce"),
    Softmax: (fused.softmax, "_embedding_bag", "segment_reduce"),
    SoftmaxSlope: (fused.softmax_slope, "_embedding_bag"),
}
_is_alias = torch._C._is_alias_of


class EagerOperators(TorchOperators, BagOperators):
    bags = staticmethod(fused.bags)

    def __init__(self, device: Any, has_float64: bool, is_near: bool) -> None:
        super().__init__(device, has_float64)
        self.is_near = is_near
        self.own = {
            kind: function
            for kind, (function, *kernels) in _OWN.items()
            if all(fused.has_kernel(name, device.type) for name in kernels)
        }

    def as_result(self, x: Array, out: View, inputs: Views) -> Array | None:
        dtype = self._dtypes[out.dtype]
        if out.dtype.kind == "uint" and x.dtype.itemsize == out.dtype.size:
            x = x.view(dtype)
        is_plain = type(x) is torch.Tensor and x.dtype is dtype and x.shape == out.shape
        if not is_plain or not x.is_contiguous() or x.storage_offset():
            return None
        for view in inputs:
            if _is_alias(x, view.owner):
                return None
        # Autograd would not let the caller change a view in place.
        return x if x._base is None else x.detach()

    def packed(self, x: Array, dtype: DType) -> Array:
        return x.to(self._dtypes[dtype], memory_format=torch.contiguous_format).contiguous()

    def least_and_most(self, x: Array) -> Arrays:
        return tuple(x.aminmax())

    def bounded(self, x: Array, ids: Array) -> Array:
        inside = ids.clamp(0, len(x) - 1)
        return x.index_select(0, inside) if ids.ndim == 1 else x[inside]

    def taken(self, x: Array, ids: Array, filler: Array) -> Array:
        """The filler joins the source or the result, whichever is smaller."""
        count = len(x)
        if count < len(ids):
            spare = filler.expand(1, *x.shape[1:])
            return torch.cat([spare, x, spare]).index_select(0, ids.clamp(-1, count).add_(1))
        inside = ids.clamp(0, count - 1)
        result = x.index_select(0, inside)
        return torch.where(beside(inside == ids, x.ndim), result, filler, out=result)

    def rows_of(self, offsets: Array, start: int, stop: int) -> Array:
        """A running sum of marks where rows start, which costs less than a search for each."""
        if start:
            return super().rows_of(offsets, start, stop)
        count, marks = len(offsets) - 1, self.full((stop + 1,), 0, INT64)
        steps = self.full((count + 1,), 1, INT64)
        marks[:1], steps[:1] = count, -count
        return marks.index_add_(0, self.in_order(offsets, stop), steps)[:-1].cumsum_(0)


class TorchPortable(Portable):
    """With short ways for plain calls, where the general steps would rival the operator's time."""

    def __init__(self, xp: EagerOperators) -> None:
        super().__init__(xp)
        self._short_ways: dict[type, Any] = {Map: unary.at_once}
        if Sum in xp.own:
            self._short_ways |= {kind: partial(way, xp) for kind, way in sums.WAYS.items()}

    def make(self, memory: Memory, primitive: Primitive, inputs: Views) -> Arrays:
        way = self._short_ways.get(type(primitive))
        return (way and way(primitive, inputs)) or super().make(memory, primitive, inputs)
