"""torch's operators that have a standard ONNX one, for any sizes, 0 included."""

from __future__ import annotations

from typing import Any

import torch

from serrate.backends.backend import launchers_in
from serrate.base.dtypes import FLOAT32, INT64, DType
from serrate.base.tracing import is_symbol
from serrate.base.view import Array, Shape, beside
from serrate.hosts.torch.onnx import functions, rows
from serrate.hosts.torch.operators import TorchOperators
from serrate.hosts.torch.tensors import THEIRS


class OnnxOperators(TorchOperators):
    module: Any = functions.MODULE
    traces = True
    own = launchers_in(rows)

    def full(self, shape: Shape, number: Any, dtype: DType) -> Array:
        one = functions.tensor(number, THEIRS[dtype], self._device)
        if dtype.is_half:  # ONNX Runtime cannot expand bfloat16
            return one.float().expand(shape).to(one.dtype)
        return one.expand(shape)

    def reinterpret(self, x: Array, dtype: DType) -> Array:
        """Only between integers, where a cast keeps the bits."""
        return self.astype(x, dtype)

    def _rounded_to_odd(self, x: Array) -> Array:
        """That needs a float's bits, so float64 is rounded twice on its way to a half type."""
        return self.astype(x, FLOAT32)

    def argsort(self, x: Array) -> Array:
        """ONNX's `TopK` is stable. Its `k` must not be 0, so one more item goes last."""
        last = torch.inf if x.is_floating_point() else torch.iinfo(x.dtype).max
        spare = functions.tensor(last, x.dtype, x.device).expand(1, *x.shape[1:])
        return torch.cat([x, spare]).sort(0).indices[:-1]

    def count_along(self, ordered: Array, start: int, stop: int) -> Array:
        """ONNX has no search."""
        marks = self.full((stop - start + 1,), 0, INT64)
        places = self.module.clip(ordered - start, 0, stop - start)
        return self.scatter("sum", marks, places, torch.ones_like(places)).cumsum(0)[:-1]

    def scatter(self, op: str, target: Array, ids: Array, x: Array) -> Array:
        """Not by `ScatterND`, which ONNX Runtime shares among threads even where ids repeat."""
        places = beside(ids, x.ndim).expand_as(x)
        return target.scatter_reduce(0, places, x, op if op == "sum" else f"a{op}")

    def put(self, target: Array, key: Any, x: Array) -> Array:
        return target.index_put((key,), x)

    def shifted_right(self, x: Array, bits: Array) -> Array:
        return torch.bitwise_right_shift(x, bits)  # the exporter does not know `>>`

    def bounded(self, x: Array, ids: Array) -> Array:
        if is_symbol(x.shape[0]):  # it may be 0
            x = torch.cat([x, x.new_zeros((1, *x.shape[1:]))])
        return x.index_select(0, self.module.clip(ids, 0, x.shape[0] - 1))

    def checked(self, x: Array, holds: Array, complaint: str) -> Array:
        """ONNX has no assertion, so this is a look-up that is out of range unless all is well."""
        failures = self.astype(~holds, INT64).sum()
        passed = self.full((1,), 0, INT64).index_select(0, failures[None])
        return self.module.where(passed[0] == 0, x, 0)
