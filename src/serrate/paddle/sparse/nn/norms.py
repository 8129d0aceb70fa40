"""Batch normalisation over the stored sites."""

from __future__ import annotations

from typing import Any

import paddle
from paddle.sparse import nn as theirs

from serrate.containers.sparse.base import Sparse
from serrate.dispatch.entry import public
from serrate.paddle.sparse.tensors import Tensor, on_entries


class _OverProcesses(paddle.autograd.PyLayer):
    """The sum over all processes, which is its own gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        total = x.clone()
        paddle.distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _OverProcesses.apply(gradient)


def _synchronised(layer: Any, values: Tensor) -> Tensor:
    count = _OverProcesses.apply(paddle.to_tensor([values.shape[0]])).item()
    mean = _OverProcesses.apply(values.sum(0)) / max(count, 1)
    centred = values - mean
    variance = _OverProcesses.apply(centred.square().sum(0)) / max(count, 1)
    if count:
        for running, new in ((layer._mean, mean), (layer._variance, variance)):
            running.set_value(layer._momentum * running + (1 - layer._momentum) * new.detach())
    return centred * (layer.weight * paddle.rsqrt(variance + layer._epsilon)) + layer.bias


def _normalised(layer: Any, x: Sparse, is_shared: bool = False) -> Sparse:
    if x.shape[x.sparse_dim :] != (layer._num_features,):
        rule = f"{layer._num_features} channels as its only dense axis"
        raise ValueError(
            f"x must have {rule}, but has shape {x.shape} with {x.sparse_dim} sparse axes"
        )
    if is_shared:
        return x.with_values(_synchronised(layer, x.values))
    state = layer._mean, layer._variance, layer.weight, layer.bias
    settings = layer.training, layer._momentum, layer._epsilon, "NC", layer._use_global_stats
    return x.with_values(paddle.nn.functional.batch_norm(x.values, *state, *settings))


class BatchNorm(theirs.BatchNorm):
    """Normalises each channel over the stored sites."""

    @public("BatchNorm")
    def forward(self, input: Tensor) -> Tensor:
        self._check_data_format(self._data_format)
        return on_entries(lambda x: _normalised(self, x), input)


class SyncBatchNorm(theirs.SyncBatchNorm):
    """Normalises each channel over the stored sites of all processes."""

    @public("SyncBatchNorm")
    def forward(self, x: Tensor) -> Tensor:
        self._check_data_format()
        is_shared = self.training and paddle.distributed.get_world_size() > 1
        return on_entries(lambda a: _normalised(self, a, is_shared), x)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Any) -> Any:
        """`layer`, with every batch norm in it synchronised and holding the same state."""
        if isinstance(layer, cls):  # Paddle would make it a dense one
            return layer
        converted = super().convert_sync_batchnorm(layer)
        if type(converted) is theirs.SyncBatchNorm:
            converted.__class__ = cls
        return converted
