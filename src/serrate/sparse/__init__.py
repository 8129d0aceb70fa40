"""Operators on sparse arrays: `Coo`, `Csr`, and SciPy's and torch's own."""

from serrate.sparse.arithmetic import add, divide, multiply, subtract
from serrate.sparse.fusion import fuse
from serrate.sparse.products import edge_dot, masked_matmul, matmul
from serrate.sparse.reductions import max, mean, softmax, sum
from serrate.sparse.sampling import broadcast, mask_as
from serrate.sparse.structure import block_diag, eye, prune, reshape, transpose
from serrate.sparse.unary import (
    abs,
    asin,
    asinh,
    atan,
    atanh,
    cast,
    deg2rad,
    expm1,
    isnan,
    leaky_relu,
    log1p,
    neg,
    pow,
    rad2deg,
    relu,
    relu6,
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
    "asin",
    "asinh",
    "atan",
    "atanh",
    "block_diag",
    "broadcast",
    "cast",
    "deg2rad",
    "divide",
    "edge_dot",
    "expm1",
    "eye",
    "fuse",
    "isnan",
    "leaky_relu",
    "log1p",
    "mask_as",
    "masked_matmul",
    "matmul",
    "max",
    "mean",
    "multiply",
    "neg",
    "pow",
    "prune",
    "rad2deg",
    "relu",
    "relu6",
    "reshape",
    "sin",
    "sinh",
    "softmax",
    "sqrt",
    "square",
    "subtract",
    "sum",
    "tan",
    "tanh",
    "transpose",
]

# Pickles name a function by its module, so they must name the one that never moves.
for _name in __all__:
    globals()[_name].__module__ = __name__
