"""Paddle's dtypes, constants and arithmetic. Its CPU kernels leave out most narrow dtypes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from serrate.base import dtypes
from serrate.base.dtypes import BOOL, BY_NAME, FLOAT32, INT32, INT64, DType
from serrate.base.tracing import NeedsData
from serrate.base.view import Array
from serrate.hosts.like_numpy import numpy_dtype
from serrate.hosts.paddle.sizes import Unknown, size_of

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


def wide_type(dtype: DType) -> DType:
    return dtype if dtype.size >= 4 else FLOAT32 if dtype.is_half else INT32


def in_graph(x: Array) -> Array:
    """An eager tensor that a static graph meets becomes a constant. Paddle would crash on it."""
    if paddle.in_dynamic_mode() or isinstance(x, paddle.pir.Value):
        return x
    if not x.stop_gradient:
        raise NeedsData("a tensor that wants a gradient must be an argument of the static graph")
    return constant(x.numpy().view(numpy_dtype(dtype_of(x, "x"))))


def as_type(x: Array, dtype: DType) -> Array:
    x = in_graph(x)
    return x if x.dtype == THEIRS[dtype] else x.astype(THEIRS[dtype])


def constant(array: NDArray[Any]) -> Array:
    """A graph stores its constants as doubles, so large integers go in two halves."""
    dtype = BY_NAME[array.dtype.name]
    if dtype.kind == "float" and (nans := array != array).any():  # and it cannot store a NaN
        infinities = constant(np.asarray(np.where(nans, np.inf, 0), wide_type(dtype).name))
        others = constant(np.asarray(np.where(nans, 0, array), wide_type(dtype).name))
        return as_type(others - (infinities - infinities), dtype)
    if dtype is INT64 and (np.abs(array >> 52) > 1).any():
        high, low, unit = (constant(np.asarray(x)) for x in (array >> 32, array % 2**32, 2**32))
        return high * unit + low
    return as_type(paddle.assign(np.array(array, wide_type(dtype).name)), dtype)


def operand(number: Any, dtype: DType) -> Array:
    """Paddle's own conversions take a Python number through a double or a float."""
    if isinstance(number, (Unknown, *_TENSORS)):
        return as_type(size_of(number), dtype)
    exact = np.array(number, dtype.name)
    return paddle.to_tensor(exact) if paddle.in_dynamic_mode() else constant(exact)


def common_type(operands: Sequence[Any], default_float: DType) -> DType:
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
    dtype = common_type(operands, default_float)
    if operation is operator.truediv and not dtype.has_gradient:
        dtype = default_float
    if dtype is BOOL and operation in (operator.sub, operator.neg):
        raise TypeError("the operands must be numbers to be subtracted or negated, but are bool")
    wide = dtype if dtype is BOOL and operation is operator.invert else wide_type(dtype)
    if dtype.is_half and operation in _COMPARISONS:
        operands = tuple(dtypes.round_to(x, dtype) if type(x) is float else x for x in operands)
    last = operands[-1]
    is_plain_power = operation is operator.pow and type(last) in (int, float)
    if is_plain_power and dtype.kind == "float" and dtypes.round_to(last, FLOAT32) == last:
        # Only this form has a second derivative, but it rounds the exponent to float32.
        return as_type(operand(operands[0], wide) ** last, dtype)
    result = operation(*(operand(x, wide) for x in operands))
    dtype = dtypes.real_part(dtype) if operation is operator.abs else dtype
    return result if operation in _COMPARISONS else as_type(result, dtype)
