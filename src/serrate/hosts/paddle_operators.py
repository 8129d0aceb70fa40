"""Paddle's own operators, for static graphs. Its CPU kernels leave out most narrow dtypes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import paddle
from numpy.typing import NDArray

from serrate.backends.portable.operators import Operators, beside
from serrate.base import dtypes
from serrate.base.dtypes import BOOL, BY_NAME, FLOAT32, INT32, INT64, DType
from serrate.base.tracing import NeedsData
from serrate.base.view import Array, Shape
from serrate.hosts.numpy import numpy_dtype

THEIRS = {
    d: getattr(paddle, name) for name, d in BY_NAME.items() if d.kind != "uint" or d.size == 1
}
_OURS = {theirs: ours for ours, theirs in THEIRS.items()}
_TENSORS = (paddle.Tensor, paddle.pir.Value)
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def dtype_of(array: Array, argument: str) -> DType:
    dtype = _OURS.get(array.dtype)
    if dtype is None:
        raise TypeError(f"{argument} must hold {dtypes.SUPPORTED}, but holds {array.dtype}")
    return dtype


class Unknown:
    """The size of an axis that an `InputSpec` left open. It passes for any other such size, and
    the next primitive checks that when the graph is run."""

    def __init__(self, node: Array) -> None:
        self.node = node

    def _with(self, operation: Callable[[Any, Any], Array], other: Any) -> Unknown:
        return Unknown(operation(self.node, _size(other)))

    __add__ = __radd__ = functools.partialmethod(_with, operator.add)
    __mul__ = __rmul__ = functools.partialmethod(_with, operator.mul)
    __sub__ = functools.partialmethod(_with, operator.sub)
    __floordiv__ = functools.partialmethod(_with, operator.floordiv)

    def __mod__(self, parts: int) -> int:
        return 0  # Paddle's `split` refuses a remainder

    def _refuse(self, *_: Any) -> NoReturn:
        raise NeedsData(
            "this call needs the size of an axis that is None; give it in the InputSpec"
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Unknown):
            self._refuse()
        _ASSUMED.append((paddle.static.default_main_program(), _block(), self.node == other.node))
        return True

    def __lt__(self, other: Any) -> bool:
        return False if type(other) is int and other <= 0 else self._refuse()

    __index__ = __le__ = __gt__ = __ge__ = _refuse

    def __repr__(self) -> str:
        return "None"


_ASSUMED: list[tuple[Any, Any, Array]] = []  # each with its block, which its program keeps alive


def _block() -> Any:
    return paddle.pir.get_current_insertion_point().block()


def assumptions() -> Array:
    """Whether the sizes are equal that were taken to be since the last call; or `None`."""
    flags = [holds for _, block, holds in _ASSUMED if block == _block()]
    _ASSUMED.clear()
    return functools.reduce(operator.and_, flags) if flags else None


def _size(size: Any) -> Any:
    return size.node if isinstance(size, Unknown) else size


def sizes_for(shape: Shape) -> list[Any]:
    return list(map(_size, shape))


def shape_of(x: Array) -> Shape:
    sizes: list[Any] = [
        n if n >= 0 else Unknown(paddle.shape(x)[i].astype("int64")) for i, n in enumerate(x.shape)
    ]
    return tuple(sizes)


def _wide(dtype: DType) -> DType:
    return dtype if dtype.size >= 4 else FLOAT32 if dtype.is_half else INT32


def in_graph(x: Array) -> Array:
    """An eager tensor that a static graph meets becomes a constant. Paddle would crash on it."""
    if paddle.in_dynamic_mode() or isinstance(x, paddle.pir.Value):
        return x
    if not x.stop_gradient:
        raise NeedsData("a tensor that wants a gradient must be an argument of the static graph")
    return constant(x.numpy().view(numpy_dtype(dtype_of(x, "x"))))


def _as(x: Array, dtype: DType) -> Array:
    x = in_graph(x)
    return x if x.dtype == THEIRS[dtype] else x.astype(THEIRS[dtype])


def constant(array: NDArray[Any]) -> Array:
    """A graph stores its constants as doubles, so large integers go in two halves."""
    dtype = BY_NAME[array.dtype.name]
    if dtype.kind == "float" and (nans := array != array).any():  # and it cannot store a NaN
        infinities = constant(np.asarray(np.where(nans, np.inf, 0), _wide(dtype).name))
        others = constant(np.asarray(np.where(nans, 0, array), _wide(dtype).name))
        return _as(others - (infinities - infinities), dtype)
    if dtype is INT64 and (np.abs(array >> 52) > 1).any():
        high, low, unit = (constant(np.asarray(x)) for x in (array >> 32, array % 2**32, 2**32))
        return high * unit + low
    return _as(paddle.assign(np.array(array, _wide(dtype).name)), dtype)


def _number(number: Any, dtype: DType) -> Array:
    """Paddle's own conversions take a Python number through a double or a float."""
    if isinstance(number, (Unknown, *_TENSORS)):
        return _as(_size(number), dtype)
    exact = np.array(number, dtype.name)
    return paddle.to_tensor(exact) if paddle.in_dynamic_mode() else constant(exact)


def _common(operands: Sequence[Any], default_float: DType) -> DType:
    """A Python number decides only the kind."""
    first, *others = (dtype_of(x, "x") for x in operands if isinstance(x, _TENSORS))
    for x in operands:
        if type(x) is complex and first.kind != "complex":
            others.append(dtypes.COMPLEX64)
        elif type(x) is float and not first.has_gradient:
            others.append(default_float)
        elif type(x) is int and first is BOOL:
            others.append(INT64)
    return functools.reduce(dtypes.floats_first, others, first)


def in_wide_types(operation: Callable[..., Array], default_float: DType, *operands: Any) -> Array:
    """One of Python's operators. Paddle's own refuse most mixed or narrow dtypes."""
    dtype = _common(operands, default_float)
    if operation is operator.truediv and not dtype.has_gradient:
        dtype = default_float
    if dtype is BOOL and operation in (operator.sub, operator.neg):
        raise TypeError("the operands must be numbers to be subtracted or negated, but are bool")
    wide = dtype if dtype is BOOL and operation is operator.invert else _wide(dtype)
    if dtype.is_half and operation in _COMPARISONS:
        operands = tuple(dtypes.round_to(x, dtype) if type(x) is float else x for x in operands)
    result = operation(*(_number(x, wide) for x in operands))
    return result if operation in _COMPARISONS else _as(result, dtype)


def _moving(function: Callable[..., Array], x: Array, *others: Array) -> Array:
    """`function` of arrays of one dtype, which it keeps."""
    dtype = dtype_of(x, "x")
    return _as(function(*(_as(array, _wide(dtype)) for array in (x, *others))), dtype)


def _where(condition: Array, a: Any, b: Any) -> Array:
    dtype = _common([a, b, condition], FLOAT32)
    return _as(paddle.where(condition, *(_number(x, _wide(dtype)) for x in (a, b))), dtype)


def _clip(x: Array, low: Any, high: Any) -> Array:
    x = paddle.maximum(x, _number(low, INT64))
    return x if high is None else paddle.minimum(x, _number(high, INT64))


_MODULE = SimpleNamespace(
    where=_where,
    clip=_clip,
    concatenate=lambda xs, axis=0: _moving(lambda *wide: paddle.concat(wide, axis), *xs),
    broadcast_to=lambda x, shape: _moving(lambda wide: wide.expand(sizes_for(shape)), x),
    **{name: getattr(paddle, name) for name in ("stack", "exp", "log", "log1p", "sqrt", "trunc")},
    **{name: getattr(paddle, name) for name in ("expm1", "sin", "tan", "sinh", "tanh")},
    **{f"arc{name}": getattr(paddle, f"a{name}") for name in ("sin", "tan", "sinh", "tanh")},
)


def _refuse_sorting() -> NoReturn:
    """It compares the bits of floats, which a static graph cannot read."""
    raise NeedsData("sorting is not for static graphs; call this outside to_static")


class PaddleOperators(Operators):
    module = _MODULE
    traces = True

    def shape(self, x: Array) -> Shape:
        return shape_of(x)

    def arange(self, start: int, stop: int) -> Array:
        return paddle.arange(_size(start), _size(stop), dtype="int64")

    def full(self, shape: Shape, number: Any, dtype: DType) -> Array:
        one = _number(number, _wide(dtype))
        return _as(one.expand(sizes_for(shape)) if shape else one, dtype)

    def astype(self, x: Array, dtype: DType) -> Array:
        return _as(x, dtype)

    def reinterpret(self, x: Array, dtype: DType) -> Array:
        old = dtype_of(x, "x")
        if old.has_gradient != dtype.has_gradient:
            _refuse_sorting()
        return _as(x, dtype)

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
        if isinstance(key, tuple):
            return _moving(lambda into, wide: paddle.static.setitem(into, key, wide), target, x)
        return _moving(lambda into, wide: paddle.scatter(into, key, wide), target, x)

    def split(self, x: Array, sizes: Sequence[int], axis: int) -> list[Array]:
        if not isinstance(sizes[0], Unknown):
            return super().split(x, sizes, axis)
        dtype = dtype_of(x, "x")
        return [_as(piece, dtype) for piece in paddle.split(_as(x, _wide(dtype)), len(sizes), axis)]

    def checked(self, x: Array, holds: Array, complaint: str) -> Array:
        """A saved graph keeps no assertion that its outputs do not need, so this is a look-up
        that is out of range unless all is well."""
        failures = _as(~holds, INT64).sum().reshape([1])
        return _moving(lambda wide: paddle.index_select(wide[None], failures)[0], x)
