"""Paddle's own operators, for static graphs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import paddle

from serrate.backends.portable.operators import Operators
from serrate.base.dtypes import FLOAT32, INT64, DType
from serrate.base.tracing import NeedsData
from serrate.base.view import Array, Shape, beside
from serrate.hosts.paddle.sizes import Unknown, shape_of, size_of, sizes_for
from serrate.hosts.paddle.types import as_type, common_type, dtype_of, in_graph, operand, wide_type


def _moving(function: Callable[..., Array], x: Array, *others: Array) -> Array:
    """Runs a function that only moves data in a dtype that Paddle has kernels for."""
    dtype = dtype_of(x, "x")
    return as_type(function(*(as_type(array, wide_type(dtype)) for array in (x, *others))), dtype)


def _where(condition: Array, a: Any, b: Any) -> Array:
    dtype = common_type([a, b, condition], FLOAT32)
    return as_type(paddle.where(condition, *(operand(x, wide_type(dtype)) for x in (a, b))), dtype)


def _clip(x: Array, low: Any, high: Any) -> Array:
    x = paddle.maximum(x, operand(low, INT64))
    return x if high is None else paddle.minimum(x, operand(high, INT64))


_MODULE = SimpleNamespace(
    where=_where,
    clip=_clip,
    concatenate=lambda xs, axis=0: _moving(lambda *wide: paddle.concat(wide, axis), *xs),
    broadcast_to=lambda x, shape: _moving(lambda wide: wide.expand(sizes_for(shape)), x),
    stack=paddle.stack,
    **{name: getattr(paddle, name) for name in ("exp", "log", "log1p", "sqrt", "tanh", "trunc")},
)


def _refuse_sorting() -> NoReturn:
    """Sorting compares the bits of floats, which a static graph cannot read."""
    raise NeedsData("sorting is not for static graphs; call this outside to_static")


class PaddleOperators(Operators):
    module = _MODULE
    traces = True

    def shape(self, x: Array) -> Shape:
        return shape_of(x)

    def arange(self, start: int, stop: int) -> Array:
        return paddle.arange(size_of(start), size_of(stop), dtype="int64")

    def full(self, shape: Shape, number: Any, dtype: DType) -> Array:
        one = operand(number, wide_type(dtype))
        return as_type(one.expand(sizes_for(shape)) if shape else one, dtype)

    def astype(self, x: Array, dtype: DType) -> Array:
        return as_type(x, dtype)

    def reinterpret(self, x: Array, dtype: DType) -> Array:
        old = dtype_of(x, "x")
        if old.has_gradient != dtype.has_gradient:
            _refuse_sorting()
        return as_type(x, dtype)

    def reshape(self, x: Array, shape: Shape) -> Array:
        if any(type(size) is int and not size for size in shape):  # Paddle reads 0 as "unchanged"
            return self.full(shape, 0, dtype_of(x, "x"))
        return in_graph(x).reshape(sizes_for(shape))

    def argsort(self, x: Array) -> Array:
        return paddle.argsort(x, axis=0, stable=True)

    def take_along(self, x: Array, indices: Array) -> Array:
        _refuse_sorting()

    def count_up_to(self, ordered: Array, x: Array) -> Array:
        return paddle.searchsorted(ordered, x, right=True)

    def bounded(self, x: Array, ids: Array) -> Array:
        count, *cell = shape_of(x)
        if isinstance(count, Unknown):  # it may be 0
            x = _MODULE.concatenate([x, self.full((1, *cell), 0, dtype_of(x, "x"))])
        ids = _clip(_clip(ids, 0, count - 1), 0, None)
        return _moving(lambda wide: paddle.index_select(wide, ids), x)

    def scatter(self, op: str, target: Array, ids: Array, x: Array) -> Array:
        if op == "sum":
            return paddle.index_add(target, ids, 0, x)
        places = beside(ids, x.ndim).expand(paddle.shape(x))
        return paddle.put_along_axis(target, places, x, 0, f"a{op}", broadcast=False)

    def put(self, target: Array, key: Any, x: Array) -> Array:
        write = paddle.static.setitem if isinstance(key, tuple) else paddle.scatter
        return _moving(lambda into, wide: write(into, key, wide), target, x)

    def split(self, x: Array, sizes: Sequence[int], axis: int) -> list[Array]:
        if not isinstance(sizes[0], Unknown):
            return super().split(x, sizes, axis)
        dtype = dtype_of(x, "x")
        sections = len(sizes) if sizes[0] is sizes[-1] else sizes_for(tuple(sizes))
        pieces = paddle.split(as_type(x, wide_type(dtype)), sections, axis)
        return [as_type(piece, dtype) for piece in pieces]

    def checked(self, x: Array, holds: Array, complaint: str) -> Array:
        """A saved graph keeps no assertion that its outputs do not need, so this is a look-up
        that is out of range unless all is well."""
        failures = as_type(~holds, INT64).sum().reshape([1])
        return _moving(lambda wide: paddle.index_select(wide[None], failures)[0], x)
