"""Only `forward` is ours, so arguments, initial weights and saved state are Paddle's own."""

from __future__ import annotations

from typing import Any

from paddle.sparse import nn as theirs

from serrate.dispatch.entry import public
from serrate.paddle.sparse import convolution, structure, unary
from serrate.paddle.sparse.tensors import Tensor


class ReLU(theirs.ReLU):
    """`max(x, 0)` of each stored value."""

    def forward(self, x: Tensor) -> Tensor:
        return unary.relu(x, self._name)


class ReLU6(theirs.ReLU6):
    """Each stored value, clipped to the range from 0 to 6."""

    def forward(self, x: Tensor) -> Tensor:
        return unary.relu6(x, self._name)


class LeakyReLU(theirs.LeakyReLU):
    """`x` where it is positive, and `negative_slope * x` elsewhere."""

    def forward(self, x: Tensor) -> Tensor:
        return unary.leaky_relu(x, self._negative_slope, self._name)


class Softmax(theirs.Softmax):
    """The softmax over the stored entries along `axis`."""

    def forward(self, x: Tensor) -> Tensor:
        return structure.softmax(x, self._axis, self._name)


def _forward(name: str, dims: int) -> Any:
    def forward(self: Any, x: Tensor) -> Tensor:
        window = self._stride, self._padding, self._dilation
        return convolution.convolve(
            x, self.weight, self.bias, *window, self._groups, self._data_format, dims, self._subm
        )

    return public(name)(forward)


class Conv2D(theirs.Conv2D):
    """The dense convolution, at each site that a stored one reaches."""

    forward = _forward("Conv2D", 2)


class Conv3D(theirs.Conv3D):
    """The dense convolution, at each site that a stored one reaches."""

    forward = _forward("Conv3D", 3)


class SubmConv2D(theirs.SubmConv2D):
    """The centred convolution, at the stored sites."""

    forward = _forward("SubmConv2D", 2)


class SubmConv3D(theirs.SubmConv3D):
    """The centred convolution, at the stored sites."""

    forward = _forward("SubmConv3D", 3)


class MaxPool3D(theirs.MaxPool3D):
    """Each channel's maximum over the stored sites in each window."""

    def forward(self, x: Tensor) -> Tensor:
        window = self.ksize, self.stride, self.padding, self.ceil_mode
        return convolution.max_pool3d(x, *window, self.data_format, self.name)
