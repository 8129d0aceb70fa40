"""What the hosts of arrays on a device share, and the back ends that reach one from main memory."""

from __future__ import annotations

import functools
import os
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from serrate.backends import cpu
from serrate.backends.backend import Backend
from serrate.backends.cpu.strided import copy
from serrate.base import memory
from serrate.base.memory import Spec
from serrate.base.tracing import is_symbol
from serrate.base.view import View, address_of
from serrate.hosts.host import Host
from serrate.hosts.numpy import require
from serrate.primitives.primitive import Primitive


class DeviceHost(Host):
    """One library on one device. Its views are `DeviceView`s."""

    default_backend: str

    @functools.cached_property
    def backend(self) -> Backend:  # type: ignore[override]
        return self.backend_named(self.default_backend)

    @abstractmethod
    def largest_array(self) -> int:
        """In bytes. Below that, the allocator says whether there is room."""

    def require_room(self, specs: Sequence[Spec]) -> None:
        sizes = (memory.total([spec]) for spec in specs)
        if any(not is_symbol(size) and size > self.largest_array() for size in sizes):
            limit = memory.in_words(self.largest_array())
            raise memory.too_large(specs, f"but an array on {self.device} can hold only {limit}")

    def no_room(self, specs: Sequence[Spec]) -> MemoryError:
        reason = f"but {self.device} is out of memory; free some, or use smaller batches"
        return memory.too_large(specs, reason)

    def _backend(self, name: str) -> Backend:
        remedy = "leave that use_backend block, or move the arrays"
        raise ValueError(
            f"the {name} back end cannot run {self.name}'s arrays on {self.device}; {remedy}"
        )


class Staged:
    """For arrays in main memory that `use_backend` sends to a device: copies there and back."""

    def __init__(self, device: Host | None) -> None:
        """With no `device`, it only checks indices."""
        self._device, self._process = device, os.getpid()
        self.RUN: dict[type, Any] = dict.fromkeys(cpu.RUN, self._run)
        self.longest_row = cpu.longest_row
        self.compressed_verdict = cpu.compressed_verdict
        self.coordinates_verdict = cpu.coordinates_verdict

    def _run(self, primitive: Primitive, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        if (device := self._device) is None:
            remedy = "move them to the GPU, or leave that use_backend block"
            raise ValueError(f"the cuda back end cannot run arrays in main memory; {remedy}")
        if os.getpid() != self._process:
            raise ValueError("OpenCL would hang after a fork; start this process with 'spawn'")

        def as_bytes(view: View) -> Any:
            return view.as_numpy(f"|V{view.dtype.size}")

        def uploaded(view: View) -> View:
            there = device.view(
                device.from_numpy(as_bytes(view).copy().reshape(-1).view("u1")), "x"
            )
            there.shape, there.dtype = view.shape, view.dtype
            return there

        results = device.allocate([(out.shape, out.dtype) for out in outputs])
        device.backend.RUN[type(primitive)](primitive, list(map(uploaded, inputs)), results)
        for out, result in zip(outputs, results):
            fetched = result.as_numpy().copy()
            copy(out, View(address_of(fetched), out.shape, None, out.dtype, fetched))


def from_main_memory(name: str) -> Backend:
    """The back end "cpu", "opencl" or "cuda"."""
    if name != "opencl":
        return cpu if name == "cpu" else Staged(None)
    require("pyopencl", "the opencl back end")
    from serrate.hosts.pyopencl import host_for

    return Staged(host_for(None))
