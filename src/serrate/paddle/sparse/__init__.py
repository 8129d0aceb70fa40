"""`paddle.sparse`, in Paddle's own spelling, arguments and result types."""

from serrate.base.stored_names import fix_names as _fix_names
from serrate.paddle.sparse import nn as nn
from serrate.paddle.sparse.arithmetic import add, divide, is_same_shape, mask_as, multiply, subtract
from serrate.paddle.sparse.creation import sparse_coo_tensor, sparse_csr_tensor
from serrate.paddle.sparse.products import addmm, masked_matmul, matmul, mv, pca_lowrank
from serrate.paddle.sparse.structure import coalesce, reshape, slice, sum, transpose
from serrate.paddle.sparse.unary import (
    abs,
    asin,
    asinh,
    atan,
    atanh,
    cast,
    deg2rad,
    expm1,
    isnan,
    log1p,
    neg,
    pow,
    rad2deg,
    sin,
    sinh,
    sqrt,
    square,
    tan,
    tanh,
)

__all__ = [
    "abs",
    "add",
    "addmm",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cast",
    "coalesce",
    "deg2rad",
    "divide",
    "expm1",
    "is_same_shape",
    "isnan",
    "log1p",
    "mask_as",
    "masked_matmul",
    "matmul",
    "multiply",
    "mv",
    "neg",
    "pca_lowrank",
    "pow",
    "rad2deg",
    "reshape",
    "sin",
    "sinh",
    "slice",
    "sparse_coo_tensor",
    "sparse_csr_tensor",
    "sqrt",
    "square",
    "subtract",
    "sum",
    "tan",
    "tanh",
    "transpose",
]

_fix_names(__name__)
