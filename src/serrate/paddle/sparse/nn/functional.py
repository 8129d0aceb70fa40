"""`paddle.sparse.nn.functional`."""

from serrate.base.stored_names import fix_names as _fix_names
from serrate.paddle.sparse.convolution import (
    conv2d,
    conv3d,
    max_pool3d,
    subm_conv2d,
    subm_conv2d_igemm,
    subm_conv3d,
    subm_conv3d_igemm,
)
from serrate.paddle.sparse.products import attention
from serrate.paddle.sparse.structure import softmax
from serrate.paddle.sparse.unary import leaky_relu, relu, relu6

__all__ = [
    "attention",
    "conv2d",
    "conv3d",
    "leaky_relu",
    "max_pool3d",
    "relu",
    "relu6",
    "softmax",
    "subm_conv2d",
    "subm_conv2d_igemm",
    "subm_conv3d",
    "subm_conv3d_igemm",
]

_fix_names(__name__)
