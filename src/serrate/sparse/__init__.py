"""Operators on sparse arrays: `Coo`, `Csr`, and SciPy's and torch's own."""

from serrate.base.stored_names import fix_names as _fix_names
from serrate.elementwise.fusion import fuse
from serrate.elementwise.tracing import replay as _replay
from serrate.elementwise.unary import (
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
from serrate.sparse.arithmetic import add, divide, multiply, subtract
from serrate.sparse.convolution import conv, conv_transpose, max_pool
from serrate.sparse.diagonals import diagonal, tril, triu
from serrate.sparse.greatest import topk
from serrate.sparse.masked_products import edge_dot, masked_matmul
from serrate.sparse.norms import normalize
from serrate.sparse.products import matmul
from serrate.sparse.reductions import max, mean, min, softmax, sum, var
from serrate.sparse.sampling import broadcast, mask_as
from serrate.sparse.structure import block_diag, eye, prune, reshape, transpose
from serrate.sparse.voxels import voxelize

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
    "conv",
    "conv_transpose",
    "deg2rad",
    "diagonal",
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
    "max_pool",
    "mean",
    "min",
    "multiply",
    "neg",
    "normalize",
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
    "topk",
    "transpose",
    "tril",
    "triu",
    "var",
    "voxelize",
]

_fix_names(__name__, _replay)
