"""Operators on sparse arrays: `Coo`, `Csr`, and SciPy's and torch's own."""

from serrate.sparse.fusion import fuse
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
    "asin",
    "asinh",
    "atan",
    "atanh",
    "cast",
    "deg2rad",
    "expm1",
    "fuse",
    "isnan",
    "leaky_relu",
    "log1p",
    "neg",
    "pow",
    "rad2deg",
    "relu",
    "relu6",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
]

# Pickles name a function by its module, so they must name the one that never moves.
for _name in __all__:
    globals()[_name].__module__ = __name__
