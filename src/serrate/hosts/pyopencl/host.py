"""PyOpenCL as a host."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array
from numpy.typing import NDArray

from serrate.backends.backend import Backend
from serrate.backends.gpu import Kernels, strided
from serrate.backends.gpu.opencl import OpenCL, reporting_memory
from serrate.base.dtypes import FLOAT32, FLOAT64, DType, real_part
from serrate.base.view import Array, Arrays, DeviceView, Shape, View
from serrate.hosts.devices import DeviceHost
from serrate.hosts.host import Host
from serrate.hosts.like_numpy import LikeNumPy, dtype_of, numpy_dtype
from serrate.hosts.pyopencl import arithmetic
from serrate.hosts.ufuncs import through_numpy
from serrate.primitives.blocks import Concat, Slice


class _Array(pyopencl.array.Array):
    """PyOpenCL's array, with the parts of NumPy's interface that it lacks or limits.

    Its own slices have the wrong length when they are empty, and its `reshape` cannot copy.
    """

    def _layout(self) -> NDArray[Any]:
        """A NumPy array of these strides over no real memory, never to be read."""
        return np.lib.stride_tricks.as_strided(
            _NOWHERE.view(self.dtype)[:1], self.shape, self.strides
        )

    def _laid_out(self, layout: NDArray[Any]) -> Array:
        moved = layout.ctypes.data - _NOWHERE.ctypes.data if layout.size else 0
        return _over(self, layout.shape, layout.dtype, layout.strides, moved)

    def __getitem__(self, key: Any) -> Array:
        if isinstance(key, pyopencl.array.Array):
            return super().__getitem__(key)
        key = key if isinstance(key, tuple) else (key,)
        for item in key:
            if not isinstance(item, _BASIC_INDICES) or isinstance(item, bool):
                rule = "an int, a slice, None or ..."
                raise IndexError(f"an index must be {rule}, but is {item!r:.40}")
        return self._laid_out(self._layout()[key if ... in key else (*key, ...)])

    def reshape(self, *shape: Any, order: str = "C") -> Array:
        if order != "C":
            return super().reshape(*shape, order=order)
        packed = self if self._layout().flags.c_contiguous else on_queue(self.queue).packed(self)
        return packed._laid_out(packed._layout().reshape(*shape))

    def swapaxes(self, first: int, second: int) -> Array:
        return self._laid_out(self._layout().swapaxes(first, second))

    @property
    def itemsize(self) -> int:
        return int(self.dtype.itemsize)

    def tolist(self) -> Any:
        return on_queue(self.queue).to_numpy(self).tolist()

    def item(self) -> Any:
        return on_queue(self.queue).to_numpy(self).item()


_BASIC_INDICES = slice, int, np.integer, type(None), type(...)
_NOWHERE = np.zeros(16, np.uint8)


def _over(array: Array, shape: Shape, dtype: Any, strides: Shape, moved: int = 0) -> Array:
    """Another array over the same buffer, which shares its events."""
    new: Any = object.__new__(_Array)  # the constructor takes as long as a small kernel
    size = math.prod(shape)
    new.__dict__.update(vars(array), shape=shape, dtype=dtype, strides=strides, _flags=None)
    new.__dict__.update(offset=array.offset + moved, size=size, nbytes=size * dtype.itemsize)
    return new


def _origin(buffer: Any) -> tuple[int, int]:
    """The memory that a buffer is a part of, and where it starts in that."""
    if not isinstance(buffer, cl.MemoryObjectHolder):
        return 0, getattr(buffer, "svm_ptr", 0)
    parent = buffer.associated_memobject
    return (buffer.int_ptr, 0) if parent is None else (parent.int_ptr, buffer.offset)


class _View(DeviceView):
    """Its address counts from the start of its owner's buffer."""

    __slots__ = ()

    def place(self) -> tuple[int, int]:
        return _origin(self.owner.base_data)


class PyOpenCL(DeviceHost, LikeNumPy):
    """One queue. Arrays on another queue of its context are taken too, after their events."""

    name = "pyopencl"
    default_backend = "opencl"
    has_int8_masks = True

    def __init__(self, queue: Any) -> None:
        super().__init__()
        self.queue, self._context = queue, queue.context
        self.device = f"{queue.device.name.strip()} (context {self._context.int_ptr:#x})"
        self._kernels = OpenCL(self, queue, self.device)

    def reaches(self, other: Host) -> bool:
        return isinstance(other, PyOpenCL) and other._context == self._context

    def view(self, array: Array, argument: str) -> View:
        dtype = dtype_of(array, argument)
        if any(n % dtype.size for n in (array.offset, *array.strides)):
            found = f"has offset {array.offset} and strides {array.strides}"
            raise ValueError(
                f"{argument} must be aligned to its {dtype.size}-byte items, but {found}"
            )
        if type(array) is not _Array:
            array = _over(array, tuple(map(int, array.shape)), array.dtype, array.strides)
        view = _View(int(array.offset), array.shape, None, dtype, array, self.to_numpy)
        if array.size and any(
            n > 1 and a != b for n, a, b in zip(view.shape, array.strides, view.steps())
        ):
            view.strides = tuple(map(int, array.strides))
        return view

    def target(self, array: Array, argument: str) -> View:
        if (
            isinstance(array.base_data, cl.Buffer)
            and array.base_data.flags & cl.mem_flags.READ_ONLY
        ):
            raise ValueError(f"{argument} must be writable, but its buffer is read-only")
        return self.view(array, argument)

    def empty(self, shape: Shape, dtype: DType, nbytes: int) -> View:
        try:
            with reporting_memory(self.device):
                return self.view(_Array(self.queue, shape, numpy_dtype(dtype)), "a result")
        except ValueError as error:  # an axis beyond 64 bits
            raise MemoryError from error

    def largest_array(self) -> int:
        return int(self.queue.device.max_mem_alloc_size)

    def default_float(self) -> DType:
        return FLOAT64 if self._kernels.has_float64 else FLOAT32

    def from_numpy(self, array: NDArray[Any]) -> Array:
        dtype = dtype_of(array, "x")
        self.require_room([(array.shape, dtype)])
        if not array.size:
            return self.empty(array.shape, dtype, 0).owner
        # Unlike a write, this does not wait for the queue.
        given = np.ascontiguousarray(array).reshape(-1).view("u1")
        with reporting_memory(self.device):
            buffer = cl.Buffer(self._context, cl.mem_flags.COPY_HOST_PTR, hostbuf=given)
        return _Array(self.queue, array.shape, array.dtype, data=buffer)

    def packed(self, array: Array) -> Array:
        return strided.contiguous(self._kernels, self.view(array, "x")).owner

    def to_numpy(self, array: Array) -> NDArray[Any]:
        array, fetched = self.packed(array), np.empty(array.shape, array.dtype)
        if fetched.size and not isinstance(array.base_data, cl.MemoryObjectHolder):
            view = self.view(array, "x")  # shared virtual memory can be copied only whole
            array = self.evaluate(
                Slice([range(size) for size in view.shape]), [view], self.backend
            )[0]
        if fetched.size:
            target, earlier = fetched.reshape(-1).view("u1"), array.events
            cl.enqueue_copy(
                self.queue, target, array.base_data, src_offset=array.offset, wait_for=earlier
            )
        return fetched

    def receive(self, array: Array, origin: Host) -> Array:
        return (
            array.with_queue(self.queue) if self.reaches(origin) else super().receive(array, origin)
        )

    def join(self, arrays: Arrays) -> Array:
        views = [self.view(array, "rows") for array in arrays]
        if any(not view.shape or view.shape[1:] != views[0].shape[1:] for view in views):
            raise ValueError("arrays may differ only in their first axis")
        return self.evaluate(Concat(0), views, self.backend)[0]

    def as_real(self, array: Array) -> Array:
        part = numpy_dtype(real_part(dtype_of(array, "x")))
        return _over(array, (*array.shape, 2), part, (*array.strides, part.itemsize))

    def as_complex(self, array: Array) -> Array:
        whole = np.dtype(f"c{2 * array.dtype.itemsize}")
        strides = tuple(max(n, whole.itemsize) for n in array.strides[:-1])
        return _over(array, array.shape[:-1], whole, strides)

    def compute(self, operation: Callable[..., Array], *operands: Any) -> Array:
        """PyOpenCL's own operators take no strides, and do not broadcast."""
        how = through_numpy if operation in arithmetic.WITHOUT_KERNELS else arithmetic.by_kernels
        return super().compute(functools.partial(how, self, operation), *operands)

    def _backend(self, name: str) -> Backend:
        return Kernels(self._kernels) if name == "opencl" else super()._backend(name)


_HOSTS: weakref.WeakValueDictionary[int, PyOpenCL] = weakref.WeakValueDictionary()


def on_queue(queue: Any) -> PyOpenCL:
    if queue is None:
        raise ValueError("a PyOpenCL array must have a queue, but has none; call with_queue(queue)")
    return _HOSTS.get(queue.int_ptr) or _HOSTS.setdefault(queue.int_ptr, PyOpenCL(queue))


@functools.cache
def _default_queue() -> Any:
    try:
        return cl.CommandQueue(cl.create_some_context(interactive=False))
    except (cl.Error, RuntimeError) as error:
        remedy = "install your device's OpenCL driver or PoCL, and check PYOPENCL_CTX"
        raise ImportError(f"OpenCL needs a device, but found none ({error}); {remedy}") from error


def host_for(device: Any) -> Host:
    if device is not None and not isinstance(device, cl.CommandQueue):
        raise TypeError(f"device must be None or a pyopencl.CommandQueue, but is {device!r}")
    return on_queue(_default_queue() if device is None else device)
