"""Functions of each stored value."""

from __future__ import annotations

import numbers
from typing import Any

from serrate import sparse
from serrate.base import dtypes
from serrate.containers import casting
from serrate.dispatch.entry import public
from serrate.elementwise.unary import Unary
from serrate.hosts.paddle.host import PADDLE
from serrate.paddle.sparse.tensors import Tensor, on_entries
from serrate.peers.paddle_sparse import PADDLE_SPARSE


def _unary(function: Any) -> Unary:
    def operator(x: Tensor, name: str | None = None) -> Tensor:
        return on_entries(lambda a: function(a, name), x)

    operator.__name__ = operator.__qualname__ = function.__name__
    operator.__doc__ = function.__doc__
    return public(function.__name__)(operator)


abs = _unary(sparse.abs)
asin = _unary(sparse.asin)
asinh = _unary(sparse.asinh)
atan = _unary(sparse.atan)
atanh = _unary(sparse.atanh)
deg2rad = _unary(sparse.deg2rad)
expm1 = _unary(sparse.expm1)
isnan = _unary(sparse.isnan)
log1p = _unary(sparse.log1p)
neg = _unary(sparse.neg)
rad2deg = _unary(sparse.rad2deg)
relu = _unary(sparse.relu)
relu6 = _unary(sparse.relu6)
sin = _unary(sparse.sin)
sinh = _unary(sparse.sinh)
sqrt = _unary(sparse.sqrt)
square = _unary(sparse.square)
tan = _unary(sparse.tan)
tanh = _unary(sparse.tanh)


@public("leaky_relu")
def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    return on_entries(lambda a: sparse.leaky_relu(a, negative_slope, name), x)


@public("pow")
def pow(x: Tensor, factor: float, name: str | None = None) -> Tensor:
    """Each stored value to the power `factor`. Implicit zeros stay, whatever its sign."""
    factor = factor if isinstance(factor, numbers.Real) else float(factor)
    if factor <= 0:
        return on_entries(lambda a: a.with_values(a.values ** float(factor)), x)
    return on_entries(lambda a: sparse.pow(a, factor, name), x)


@public("cast")
def cast(
    x: Tensor, index_dtype: Any = None, value_dtype: Any = None, name: str | None = None
) -> Tensor:
    """With other types of indices and values. A number that does not fit is an error."""
    y = on_entries(lambda a: a if value_dtype is None else sparse.cast(a, value_dtype, name), x)
    if index_dtype is None:
        return y
    if not (dtype := dtypes.parse(index_dtype)).is_integer:
        raise TypeError(f"index_dtype must be an integer type, but is {dtype}")
    stored = PADDLE_SPARSE.unpack(y)
    views = (PADDLE.view(indices, "indices") for indices in stored.structure)
    structure = tuple(casting.cast(PADDLE, view, dtype, "indices") for view in views)
    return PADDLE_SPARSE.pack(stored._replace(structure=structure))
