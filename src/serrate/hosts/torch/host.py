"""PyTorch's tensors, in main memory and on devices."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _disable_current_modes

from serrate.backends.backend import Backend
from serrate.base.checks import MAX_INDEX
from serrate.base.dtypes import BFLOAT16, BY_NAME, INT64, UINT64, DType
from serrate.base.memory import HUGE_PAGES_FROM, ask_for_huge_pages
from serrate.base.memory_pool import borrowed
from serrate.base.tracing import NeedsData, needs_data
from serrate.base.view import Array, Arrays, DeviceView, Shape, TracedView, View, Views
from serrate.hosts.devices import DeviceHost
from serrate.hosts.host import Host
from serrate.hosts.like_numpy import dtype_of, numpy_dtype
from serrate.hosts.torch import storages
from serrate.hosts.torch.autograd import Recorded, record_traced
from serrate.hosts.torch.graph import (
    NAMED,
    TRACING,
    is_exporting_to_onnx,
    is_making_a_graph,
    is_recorded,
    is_stand_in,
)
from serrate.hosts.torch.tensors import (
    NO_WRAPPERS,
    OURS,
    THEIRS,
    is_out_of_memory,
    ordinary,
    unusual_view,
)
from serrate.primitives.pairs import Scoring
from serrate.primitives.primitive import Primitive

if TYPE_CHECKING:
    from serrate.backends.portable.operators import Operators

_REAL = {theirs: ours for theirs, ours in OURS.items() if ours.kind != "complex"}
_Tensor = torch.Tensor

# Faster than `torch.empty`, which parses a dtype and a device at each call. This module may be
# imported under a tracer, whose stand-ins must not be kept.
with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():
    _ALLOCATORS = {d: torch.empty(0, dtype=t, device="cpu").new_empty for d, t in THEIRS.items()}

# A wrapper's pointer is below this, so one above it needs no further test.
_REAL_ADDRESSES = 1 << 40


_is_tracing = torch._C._is_tracing
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_transforming = torch._C._are_functorch_transforms_active


class Torch(Host):
    name = "torch"
    has_checkpoints = True
    has_float64 = True
    place = torch.device("cpu")

    def at(self, array: Array) -> Host:
        return TORCH if array.is_cpu else on_device(array.device)

    def _backend(self, name: str) -> Backend:
        from serrate.hosts.staging import from_main_memory
        from serrate.hosts.torch.eager import EagerOperators, TorchPortable

        if name != "portable":
            return from_main_memory(name)
        return TorchPortable(EagerOperators(self.place, self.has_float64, self is TORCH))

    @property
    def operators(self) -> Operators:
        if not is_exporting_to_onnx():
            return self._operators
        from serrate.hosts.torch.onnx.operators import OnnxOperators

        return OnnxOperators(self.place)

    @functools.cached_property
    def _operators(self) -> Operators:
        from serrate.hosts.torch.operators import TorchOperators

        return TorchOperators(self.place, self.has_float64)

    def is_traced(self, array: Array) -> bool:
        if type(array) is _Tensor and not (TRACING or _dispatch_modes() or _is_transforming()):
            return False
        return is_making_a_graph() or is_stand_in(array)

    def cacheable(self, *arrays: Array) -> Arrays:
        return () if _is_transforming() else tuple(map(ordinary, super().cacheable(*arrays)))

    def allow_unused_values(self) -> None:
        if not TRACING.get(threading.get_ident(), True):
            raise NeedsData("without fullgraph, a result must have the shapes that it has eagerly")

    def detached(self, array: Array) -> Array:
        return array.detach()

    def receive(self, array: Array, origin: Host) -> Array:
        return array.to(self.place) if origin.name == self.name else super().receive(array, origin)

    def view(self, array: Array, argument: str) -> View:
        try:
            address = array.data_ptr() if type(array) is _Tensor else 0
            shape, dtype = (*array.shape,), _REAL[array.dtype]
            usual = (
                address
                and array.is_cpu
                and (address >= _REAL_ADDRESSES or address != array.storage_offset() * dtype.size)
            )
        except (RuntimeError, KeyError):
            usual = False
        if not usual or (dtype.has_gradient and array.is_neg()):  # as `z.conj().imag` is
            if not array.is_cpu:
                raise ValueError(f"{argument} must be on the CPU, but is on {array.device}")
            return unusual_view(array, argument, View)
        if array.is_contiguous():
            return View(address, shape, None, dtype, array)
        return View(address, shape, tuple(map(dtype.size.__mul__, array.stride())), dtype, array)

    def target(self, array: Array, argument: str) -> View:
        view = self.view(array, argument)
        if view.owner is not array:
            raise ValueError(f"{argument} must be writable, but is a conjugated or negated view")
        return view

    def empty(self, shape: Shape, dtype: DType, nbytes: int) -> View:
        try:
            array = _ALLOCATORS[dtype](*shape or ((),))
        except (RuntimeError, TypeError) as error:  # the second is for an axis beyond 64 bits
            raise MemoryError from error
        try:
            address = array.data_ptr() if type(array) is _Tensor else 0
        except RuntimeError:
            address = 0
        if nbytes and not address:
            raise TypeError(f"a result would have no memory of its own: {NO_WRAPPERS}")
        if nbytes >= HUGE_PAGES_FROM:
            ask_for_huge_pages(address, nbytes)
        return View(address, shape, None, dtype, array)

    def pooled(self, shape: Shape, dtype: DType, nbytes: int) -> View | None:
        is_plain = self is TORCH and not (_dispatch_modes() or _is_transforming())
        if not is_plain or not (fields := storages.fields()):
            return None
        if view := borrowed(shape, dtype, nbytes):
            fields.make_resizable(storage := torch.from_numpy(view.owner).untyped_storage())
            # Not a view of the bytes, which autograd would not let the caller change in place.
            view.owner = _ALLOCATORS[dtype](0).set_(storage, 0, shape)
        return view

    def default_float(self) -> DType:
        return OURS[torch.get_default_dtype()]

    def integer_sum(self, dtype: DType) -> DType:
        return UINT64 if dtype is UINT64 else INT64

    def promote(self, a: DType, b: DType) -> DType | None:
        try:
            return OURS.get(torch.promote_types(THEIRS[a], THEIRS[b]))
        except RuntimeError:
            return None

    def from_numpy(self, array: NDArray[Any]) -> Array:
        shareable = array.flags.writeable and array.flags.aligned
        steps, item = array.strides, array.itemsize
        if not shareable or (steps != (item,) and any(n < 0 or n % item for n in steps)):
            array = array.copy()
        if item == 2 and array.dtype.name == "bfloat16":  # the name takes microseconds
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    def adopt(self, indices: NDArray[Any]) -> Array:
        if _dispatch_modes() or _is_transforming():
            return self.from_numpy(indices)
        copy = self.allocate([(indices.shape, BY_NAME[indices.dtype.name])])[0].owner
        return copy.copy_(self.from_numpy(indices))  # once, and not in each `_safe_to_keep`

    def to_numpy(self, array: Array) -> NDArray[Any]:
        if self.is_traced(array):
            raise needs_data()
        if _is_transforming():
            return self.view(array, "x").as_numpy()
        array = array.detach().resolve_conj().resolve_neg()
        if array.dtype is torch.bfloat16:
            return np.asarray(array.view(torch.int16).numpy().view(numpy_dtype(BFLOAT16)))
        return np.asarray(array.numpy())

    def join(self, arrays: Arrays) -> Array:
        return torch.cat(list(arrays))

    def as_real(self, array: Array) -> Array:
        return torch.view_as_real(array.resolve_conj())

    def as_complex(self, array: Array) -> Array:
        return torch.view_as_complex(array)

    def random_seed(self) -> int:
        return int(torch.randint(MAX_INDEX, (), device="cpu"))  # a device's would have to wait

    def is_dense(self, array: Array) -> bool:
        return array.layout is torch.strided and not array.is_nested

    def records(self, views: Views) -> bool:
        if _is_tracing() or _is_transforming() or (_dispatch_modes() and is_recorded()):
            return True
        for view in views:
            if view.dtype.has_gradient and view.owner.requires_grad and torch.is_grad_enabled():
                return True
            if type(view) is TracedView:
                return True
        return forward_ad._current_level >= 0 and any(
            forward_ad.unpack_dual(view.owner).tangent is not None for view in views
        )

    def record(self, primitive: Primitive, views: Views, backend: Backend) -> Arrays:
        is_unusual = _is_tracing() or _is_transforming() or _dispatch_modes()
        results: Arrays = (
            (is_unusual or TracedView in map(type, views))
            and record_traced(self, primitive, views, backend)
        ) or Recorded.apply((self, primitive, views, backend), *[view.owner for view in views])
        return results

    def require_sparse_gradient(self, table: View) -> None:
        if not torch.is_grad_enabled():
            return
        is_wanted = table.owner.requires_grad  # which `vmap` hides
        if _is_transforming() and (is_wanted or is_stand_in(table.owner)):
            raise TypeError("sparse must be False under torch.func, whose gradients are dense")
        if is_wanted and NAMED.get() is not None:  # an exported program's backward pass is eager
            remedy = "compile without fullgraph=True, so that this call runs eagerly"
            raise NeedsData(f"sparse=True needs a gradient that no graph can hold; {remedy}")

    def sparse_gradient(self, ids: Array, cells: Array, count: int) -> Array:
        shape = count, *cells.shape[1:]
        return torch.sparse_coo_tensor(
            ids[None], cells, shape, is_coalesced=True, check_invariants=False
        )

    def mark_written(self, array: Array) -> None:
        torch.autograd.graph.increment_version(array)

    def profiled(self, name: str) -> AbstractContextManager[Any]:
        if is_making_a_graph():
            return contextlib.nullcontext()
        span: AbstractContextManager[Any] = torch.profiler.record_function(name)
        return span


TORCH = Torch()


class TorchDevice(DeviceHost, Torch):
    # Our own CUDA kernels have yet to pass the suite on a real GPU.
    default_backend = "portable"

    def __init__(self, device: Any) -> None:
        super().__init__()
        self.place, self.device = device, str(device)
        self.has_float64 = device.type != "mps"

    def held(self, dtype: DType) -> DType:
        return dtype if self.has_float64 else self._operators.held(dtype)

    def require_dtype(self, dtype: DType) -> None:
        if (held := self.held(dtype)) is not dtype:
            raise TypeError(f"dtype must be one that {self.device} has, but is {dtype}; use {held}")

    def view(self, array: Array, argument: str) -> View:
        if array.device != self.place:
            raise ValueError(f"{argument} must be on {self.device}, but is on {array.device}")
        return unusual_view(array, argument, functools.partial(DeviceView, fetch=self.to_numpy))

    def is_traced(self, array: Array) -> bool:
        return self.place.type == "meta" or super().is_traced(array)

    def empty(self, shape: Shape, dtype: DType, nbytes: int) -> View:
        if max(shape, default=0) > MAX_INDEX:
            raise MemoryError
        try:
            return self.view(torch.empty(shape, dtype=THEIRS[dtype], device=self.place), "a result")
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise MemoryError from error

    @functools.cache  # noqa: B019 (there is one host for each device, for good)
    def largest_array(self) -> int:
        if self.place.type != "cuda":
            return MAX_INDEX
        return int(torch.cuda.get_device_properties(self.place).total_memory)

    def from_numpy(self, array: NDArray[Any]) -> Array:
        if not self.has_float64:
            array = self._narrowed(array)
        # CUDA has read pageable memory by the time that such a copy returns, so it need not wait.
        return TORCH.from_numpy(np.array(array)).to(
            self.place, non_blocking=self.place.type == "cuda"
        )

    def _narrowed(self, array: NDArray[Any]) -> NDArray[Any]:
        """Python's floats come as float64. They may be rounded, but not to infinity."""
        with np.errstate(over="ignore"):
            narrow = array.astype(numpy_dtype(self.held(dtype_of(array, "x"))), copy=False)
        if narrow is not array and (lost := np.isinf(narrow) & ~np.isinf(array)).any():
            found = f"{array[lost][0]} does not fit in {narrow.dtype}"
            raise ValueError(f"{found}, and {self.device} has no {array.dtype}")
        return narrow

    def adopt(self, indices: NDArray[Any]) -> Array:
        return self.from_numpy(indices)

    def own_attention(self, how: Scoring, inputs: Views, longest: int) -> Array | None:
        from serrate.hosts.torch.layers import flash_attention

        is_unusual = _is_transforming() or forward_ad._current_level >= 0
        if is_unusual or TracedView in map(type, inputs):
            return None
        return flash_attention(how, inputs, longest)

    def may_put_off(self) -> bool:
        # A function compiled with `fullgraph` could not wait for the total of its argument.
        backends = getattr(sys.modules.get("torch._dynamo.eval_frame"), "cached_backends", {})
        return not _is_transforming() and not any(map(callable, backends.values()))

    @contextlib.contextmanager
    def eagerly(self) -> Iterator[None]:
        with (
            _disable_current_modes() if _dispatch_modes() else contextlib.nullcontext(),
            torch._C.DisableTorchFunction(),
            torch._C._DisableFuncTorch(),
            torch.inference_mode(False),
            torch.enable_grad(),
        ):
            yield

    def to_numpy(self, array: Array) -> NDArray[Any]:
        if self.is_traced(array):
            return super().to_numpy(array)
        return TORCH.to_numpy(array.detach().cpu())

    def receive(self, array: Array, origin: Host) -> Array:
        if origin.name == "cupy":
            return torch.from_dlpack(array).to(self.place)
        return super().receive(array, origin)

    def _backend(self, name: str) -> Backend:
        if name == "portable":
            return Torch._backend(self, name)
        if name != "cuda" or self.place.type != "cuda" or torch.version.hip:
            return super()._backend(name)
        from serrate.backends.gpu import Kernels
        from serrate.backends.gpu.cuda import Cuda

        def stream() -> int:
            return int(torch.cuda.current_stream(self.place).cuda_stream)

        return Kernels(Cuda(self, self.place.index, stream))


@functools.cache
def on_device(device: Any) -> Host:
    """For a tensor's own `device`."""
    return TorchDevice(device)


def host_for(device: Any) -> Host:
    """For a device as a caller names it, which may leave out its index."""
    if device is None:
        return TORCH
    try:
        return TORCH.at(torch.empty(0, device=device))
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(
            f"device must be one that torch can use, but is {device!r}: {reason}"
        ) from None
