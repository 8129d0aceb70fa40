"""PyTorch's nested tensors, jagged and strided."""

from __future__ import annotations

from typing import Any

import torch

from serrate.base.view import Array
from serrate.peers.peer import Lists, RaggedPeer


def _ragged_axis(obj: Any) -> int:
    """The strided layout names none, and a guess from its sizes would depend on the batch."""
    if obj.layout is not torch.jagged:
        return 1
    return next(axis for axis, size in enumerate(obj.shape) if not isinstance(size, int))


def _swapped(obj: Any, axis: int) -> Any:
    return obj.transpose(1, axis) if 1 < axis < obj.dim() else obj


class TorchNested(RaggedPeer):
    def unpack(self, obj: Any, null_rows_are_empty: bool) -> Lists | list[Array]:
        obj = _swapped(obj, _ragged_axis(obj))
        if obj.layout is not torch.jagged or obj.lengths() is not None:
            return list(obj.unbind())
        return Lists(obj.values(), [obj.offsets()])

    def unpacked_axis(self, obj: Any, axis: int) -> int:
        ragged = _ragged_axis(obj)
        return {1: ragged, ragged: 1}.get(axis, axis)

    def pack(self, lists: Lists, longest: int | None, like: Any = None) -> Any:
        values, (offsets, *inner) = lists
        if inner:
            raise ValueError(f"a nested tensor has one ragged level, but x has {1 + len(inner)}")
        if like is not None and like.layout is not torch.jagged:
            packed = torch.nested.as_nested_tensor(list(values.split(offsets.diff().tolist())))
        else:  # without `max_seqlen`, torch pads to the number of elements
            packed = torch.nested.nested_tensor_from_jagged(values, offsets, max_seqlen=longest)
        return packed if like is None else _swapped(packed, _ragged_axis(like))


TORCH_NESTED = TorchNested()
