"""What serrate needs from an array library."""

from __future__ import annotations

import functools
import operator
from abc import abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from serrate.backends.backend import Backend, Maker, Patterns
from serrate.backends.cpu.runtime.code import LOCK
from serrate.base.memory import Memory
from serrate.base.view import Array, Arrays, View, Views
from serrate.hosts.forcing import FORCED, pin_checkpoints
from serrate.hosts.protocols import Autograd, Operations, Tracing, Transfers, Types
from serrate.primitives.fused import Declined, Fused
from serrate.primitives.primitive import Primitive

_owner = operator.attrgetter("owner")


@functools.cache
def _cpu_backend() -> Patterns:
    with LOCK:  # only once, as another thread may hold it for a whole compilation
        from serrate.backends.cpu import backend

    return backend


class Host(Memory, Types, Transfers, Operations, Tracing, Autograd):
    """An array library on one device."""

    device = "cpu"
    default_backend = "cpu"
    has_int8_masks = False  # whether its comparisons give int8
    has_checkpoints = False  # whether its backward pass may run the user's code again

    def __init__(self) -> None:
        self._backends: dict[str, Backend] = {}
        self._default: Backend | None = None

    def at(self, array: Array) -> Host:
        """The host of this library on the device of `array`."""
        return self

    def reaches(self, other: Host) -> bool:
        """Whether its kernels can use the arrays of another host."""
        return False

    @property
    def backend(self) -> Backend:
        """The default one."""
        self._default = self.backend_named(self.default_backend)
        return self._default

    @property
    def patterns(self) -> Patterns:
        """What builds its sparse patterns. Every host leaves that to the CPU."""
        return _cpu_backend()

    def backend_named(self, name: str) -> Backend:
        """Each is imported on first use, which keeps `import serrate` quick."""
        if name not in self._backends:
            with LOCK:  # a child that is forked in the middle of an import would hang in it
                self._backends.setdefault(name, self._backend(name))
        return self._backends[name]

    def chosen_backend(self) -> Backend:
        if (name := FORCED.get()) is None:
            return self._default or self.backend
        if self.has_checkpoints:
            pin_checkpoints()
        return self._backends.get(name) or self.backend_named(name)

    @abstractmethod
    def _backend(self, name: str) -> Backend: ...

    @abstractmethod
    def view(self, array: Array, argument: str) -> View:
        """An array's memory, to be read. The view's owner is the array to differentiate."""

    @abstractmethod
    def target(self, array: Array, argument: str) -> View:
        """An array's memory, to be written."""

    def is_dense(self, array: Array) -> bool:
        """False for the sparse and ragged containers of a host that has one type for all."""
        return True

    def run(
        self,
        primitive: Primitive,
        inputs: Views,
        backend: Backend | None = None,
        may_record: bool = True,
    ) -> Arrays:
        """The one way down: the results, with a gradient if the host wants one.

        A `Fused` primitive gives `()` where its kernel cannot serve the call.
        """
        backend = backend or (FORCED.get() is None and self._default) or self.chosen_backend()
        if may_record and self.records(inputs):
            if primitive.has_rules or not (
                isinstance(primitive, Fused) or self.wants_gradient(inputs)
            ):
                return self.record(primitive, inputs, backend)
        elif isinstance(backend, Maker):
            if made := backend.make(self, primitive, inputs):
                return made
        elif kernel := backend.RUN.get(type(primitive)):
            outputs = self.allocate(primitive.results(inputs))
            try:
                kernel(primitive, inputs, outputs)
            except Declined:
                return ()
            return (outputs[0].owner,) if len(outputs) == 1 else [*map(_owner, outputs)]
        return primitive.decomposition(Runner(self, backend), *map(_owner, inputs))

    def evaluate(self, primitive: Primitive, inputs: Views, backend: Backend) -> list[Array]:
        """The results, where the host records nothing."""
        return list(self.run(primitive, inputs, backend, may_record=False))

    def profiled(self, name: str) -> AbstractContextManager[Any]:
        """A span of this name in the host's profiler."""
        return nullcontext()


class Runner:
    """The `run` that the primitives' own rules take."""

    __slots__ = ("_backend", "_host")

    def __init__(self, host: Host, backend: Backend) -> None:
        self._host = host
        self._backend = backend

    def __call__(self, primitive: Primitive, *arrays: Array) -> Arrays:
        return self._host.run(primitive, [*map(self.view, arrays)], self._backend)

    def view(self, array: Array) -> View:
        return self._host.view(array, "x")

    def cacheable(self, *arrays: Array) -> Arrays:
        return self._host.cacheable(*arrays)
