"""PyTorch's tensors on CUDA and other devices."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from serrate.backends.backend import Backend
from serrate.base.checks import MAX_INDEX
from serrate.base.dtypes import DType
from serrate.base.view import Array, DeviceView, Shape, View
from serrate.hosts.devices import DeviceHost
from serrate.hosts.host import Host
from serrate.hosts.torch import THEIRS, TORCH, Torch, unusual_view


class TorchDevice(DeviceHost, Torch):
    # Our own CUDA kernels have yet to pass the suite on a real GPU.
    default_backend = "portable"

    def __init__(self, device: Any) -> None:
        super().__init__()
        self.place, self.device = device, str(device)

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
        except torch.OutOfMemoryError as error:
            raise MemoryError from error

    @functools.cache  # noqa: B019 (there is one host for each device, for good)
    def largest_array(self) -> int:
        if self.place.type != "cuda":
            return MAX_INDEX
        return int(torch.cuda.get_device_properties(self.place).total_memory)

    def from_numpy(self, array: NDArray[Any]) -> Array:
        # CUDA has read pageable memory by the time that such a copy returns, so it need not wait.
        return TORCH.from_numpy(np.array(array)).to(
            self.place, non_blocking=self.place.type == "cuda"
        )

    def adopt(self, indices: NDArray[Any]) -> Array:
        return self.from_numpy(indices)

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
    try:
        return TORCH.at(torch.empty(0, device=device))
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(
            f"device must be one that torch can use, but is {device!r}: {reason}"
        ) from None
