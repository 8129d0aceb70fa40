"""`paddle.sparse.nn`: Paddle's own layers, with their state, computed by serrate."""

from serrate.base.stored_names import fix_names as _fix_names
from serrate.paddle.sparse.nn import functional as functional
from serrate.paddle.sparse.nn.layers import (
    Conv2D,
    Conv3D,
    LeakyReLU,
    MaxPool3D,
    ReLU,
    ReLU6,
    Softmax,
    SubmConv2D,
    SubmConv3D,
)
from serrate.paddle.sparse.nn.norms import BatchNorm, SyncBatchNorm

__all__ = [
    "BatchNorm",
    "Conv2D",
    "Conv3D",
    "LeakyReLU",
    "MaxPool3D",
    "ReLU",
    "ReLU6",
    "Softmax",
    "SubmConv2D",
    "SubmConv3D",
    "SyncBatchNorm",
]

_fix_names(__name__)
