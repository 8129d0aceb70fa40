"""torch's dtypes, and the memory of tensors that are not plain."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import torch

from serrate.base.dtypes import BY_NAME, SUPPORTED
from serrate.base.view import Array, TracedView, View
from serrate.hosts.torch.graph import is_stand_in, with_data

THEIRS = {dtype: getattr(torch, name) for name, dtype in BY_NAME.items()}


OURS = {theirs: ours for ours, theirs in THEIRS.items()}


NO_WRAPPERS = "subclasses that wrap other tensors are not supported"


def unusual_view(tensor: Array, argument: str, make: Callable[..., View]) -> View:
    """`make(address, shape, strides, dtype, owner)`, or the reason why there is no such view."""
    if type(tensor).__module__.startswith("torch_geometric."):  # an `Index` or an `EdgeIndex`
        tensor = tensor.as_tensor()
    if tensor.is_nested:
        remedy = "sr.asragged takes it"
        raise TypeError(f"{argument} must be a dense tensor, but is nested; {remedy}")
    if tensor.layout is not torch.strided:
        raise TypeError(f"{argument} must be a dense tensor, but has layout {tensor.layout}")
    if tensor.dtype not in OURS:
        raise TypeError(f"{argument} must hold {SUPPORTED}, but holds {tensor.dtype}")
    shape, dtype = (*tensor.shape,), OURS[tensor.dtype]
    if tensor.is_meta or is_stand_in(tensor):
        return TracedView(shape, dtype, tensor)
    is_zero = with_data(tensor)._is_zerotensor()
    tensor = tensor.clone() if is_zero else tensor.resolve_conj().resolve_neg()
    plain = with_data(tensor)
    strides = None if plain.is_contiguous() else tuple(dtype.size * n for n in plain.stride())
    with contextlib.suppress(RuntimeError, AssertionError):
        # A wrapper's pointer is null plus its offset.
        if plain.numel() == 0 or plain.data_ptr() != plain.storage_offset() * dtype.size:
            return make(plain.data_ptr(), shape, strides, dtype, tensor)
    raise TypeError(
        f"{argument} is a {type(tensor).__name__} with no memory of its own: {NO_WRAPPERS}"
    )


def is_out_of_memory(error: BaseException) -> bool:
    """The allocators of the CPU and of Apple's GPUs say so only in a plain error's message."""
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError)
        and any(words in str(error) for words in ("out of memory", "DefaultCPUAllocator"))
    )


def ordinary(tensor: Array) -> Array:
    """Over the same memory, but not an inference tensor, which autograd would refuse later."""
    if not tensor.is_inference():
        return tensor
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    with torch.inference_mode(False):
        return tensor.new_empty(0).set_(tensor.untyped_storage(), *layout)
