"""Paddle as a host: dense tensors in main memory, autograd, and the values of static graphs."""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from serrate.backends import portable
from serrate.backends.backend import Backend
from serrate.backends.portable.operators import Operators
from serrate.base import dtypes, memory
from serrate.base.checks import MAX_INDEX
from serrate.base.dtypes import BFLOAT16, BY_NAME, INT64, DType
from serrate.base.tracing import NeedsData
from serrate.base.view import Array, Arrays, Shape, TracedView, View, Views
from serrate.hosts.host import Host, Runner
from serrate.hosts.like_numpy import numpy_dtype
from serrate.hosts.numpy.host import NUMPY
from serrate.hosts.paddle.operators import PaddleOperators
from serrate.hosts.paddle.sizes import assumptions, shape_of
from serrate.hosts.paddle.types import (
    THEIRS,
    common_type,
    constant,
    dtype_of,
    in_graph,
    in_wide_types,
)
from serrate.hosts.ufuncs import through_numpy
from serrate.primitives.primitive import Primitive

_CPU = paddle.CPUPlace()
_is_eager = paddle.in_dynamic_mode


def note_results(ctx: Any, *results: Array) -> None:
    """For `with_zeros`. Paddle 3.3.0 crashes in `paddle.grad` if it makes those zeros itself."""
    ctx.set_materialize_grads(False)
    ctx.results = [(y.shape, y.dtype) for y in results]


def with_zeros(ctx: Any, *gradients: Array) -> list[Array]:
    """The gradients of a node's results, with zeros for those that nothing has used."""
    return [
        paddle._C_ops.full(shape, 0, dtype, _CPU) if gradient is None else gradient
        for gradient, (shape, dtype) in zip(gradients, ctx.results)
    ]


class _Token:
    """Lives as long as a node's context."""


def through(node: Any, *arguments: Any) -> Any:
    """`node.apply`, whose `forward` takes a token first, and keeps it in its context.

    Paddle drops the context in `backward()`, even with `retain_graph`, and crashes in a second one.
    """
    results, alive = node.apply(token := _Token(), *arguments), weakref.ref(token)

    def require_context(gradient: Array) -> None:
        if alive() is None:
            remedy = "add the losses up first, or use paddle.grad"
            raise RuntimeError(f"backward() can pass a serrate operator only once; {remedy}")

    for y in results if isinstance(results, list | tuple) else [results]:
        if not y.stop_gradient:
            y._register_grad_hook(require_context)
    return results


class _Tie(paddle.autograd.PyLayer):
    """A zero that depends on a tensor."""

    @staticmethod
    def forward(ctx: Any, array: Array) -> Any:
        note_results(ctx)
        return paddle.zeros([], "float32")

    @staticmethod
    def backward(ctx: Any, gradient: Array) -> Any:
        return None


class _Recorded(paddle.autograd.PyLayer):
    """Any primitive, as a node of Paddle's graph.

    `paddle.grad` fails if a node gives a gradient that was not asked for, and does not say which
    were. It looks only at the first of a list. So the inputs that want one come in a list, and if
    they are several, it starts with a zero that depends on them all.
    """

    @staticmethod
    def forward(ctx: Any, token: Any, call: Any, wanting: list[Array]) -> Any:
        ctx.token = token
        ctx.primitive, views, backend, ctx.wanted = call()
        ctx.run, ctx.shapes = Runner(PADDLE, backend), [view.shape for view in views]
        results = PADDLE.evaluate(ctx.primitive, views, backend)
        arrays = [view.owner for view in views]
        kept = list(ctx.primitive.kept(arrays))
        ctx.ends = len(kept), len(kept) + len(results)
        if ctx.primitive.keeps_results:  # with their graph, they and this node would never be freed
            kept += [*(y.detach() for y in results), *arrays]
        ctx.versions = [None if array is None else array.inplace_version for array in kept]
        ctx.save_for_backward(*(array for array in kept if array is not None))
        ctx.mark_non_differentiable(*(y for y in results if not dtype_of(y, "x").has_gradient))
        note_results(ctx, *results)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Array) -> Any:
        saved = iter(ctx.saved_tensor())
        kept = [None if version is None else next(saved) for version in ctx.versions]
        first, last = ctx.ends
        is_recorded = ctx.primitive.keeps_results and paddle.is_grad_enabled()
        used = zip(kept if is_recorded else kept[:last], ctx.versions)
        if any(x is not None and x.inplace_version != n for x, n in used):
            raise RuntimeError("a tensor that serrate kept for a gradient was changed in place")
        kept[first:] = ctx.run(ctx.primitive, *kept[last:]) if is_recorded else kept[first:last]
        dense = [g if g.is_dense() else g.to_dense() for g in with_zeros(ctx, *gradients)]
        shares = ctx.primitive.backward(ctx.run, ctx.shapes, kept, dense, ctx.wanted)
        shares = list(itertools.compress(shares, ctx.wanted))
        return ([paddle.zeros([], "float32")] * (len(shares) > 1) + shares,)


class Paddle(Host):
    name = "paddle"
    has_checkpoints = True

    @functools.cached_property
    def operators(self) -> Operators:
        return PaddleOperators()

    def _backend(self, name: str) -> Backend:
        if name == "portable":
            raise ValueError(
                "the portable back end runs Paddle's static graphs, and not its tensors"
            )
        return NUMPY.backend_named(name)

    def is_traced(self, array: Array) -> bool:
        return not _is_eager()

    def view(self, array: Array, argument: str) -> View:
        dtype = dtype_of(array, argument)
        if not self.is_dense(array):
            raise TypeError(f"{argument} must be a dense tensor, but is sparse")
        if not _is_eager():
            return TracedView(shape_of(array), dtype, in_graph(array))
        shape = (*array.shape,)
        if 0 in shape:
            return View(0, shape, None, dtype, array)
        if not array.place.is_cpu_place() or not (address := array.data_ptr()):
            found = f"is on {array.place}" if array._is_initialized() else "holds no data yet"
            raise ValueError(f"{argument} must be in main memory, but {found}")
        strides = None if array.is_contiguous() else tuple(dtype.size * n for n in array.strides)
        return View(address, shape, strides, dtype, array)

    target = view

    def empty(self, shape: Shape, dtype: DType, nbytes: int) -> View:
        self.require_dtype(dtype)
        if max(shape, default=0) > MAX_INDEX:
            raise MemoryError
        array = paddle._C_ops.empty(shape, THEIRS[dtype], _CPU)
        address = array.data_ptr() if nbytes else 0
        if nbytes >= memory.HUGE_PAGES_FROM:
            memory.ask_for_huge_pages(address, nbytes)
        return View(address, shape, None, dtype, array)

    def pooled(self, shape: Shape, dtype: DType, nbytes: int) -> View | None:
        is_shared = dtype in THEIRS and dtype is not BFLOAT16  # which NumPy's DLPack lacks
        if view := is_shared and NUMPY.pooled(shape, dtype, nbytes):
            view.owner = paddle.from_dlpack(view.owner)
        return view or None

    def require_sparse(self) -> None:
        if not _is_eager():
            raise NeedsData("sparse arrays are not for static graphs; call this outside to_static")

    def require_dtype(self, dtype: DType) -> None:
        if dtype not in THEIRS:
            raise TypeError(f"Paddle has no tensors of {dtype}; cast to a signed type first")

    def default_float(self) -> DType:
        return BY_NAME[paddle.get_default_dtype()]

    def integer_sum(self, dtype: DType) -> DType:
        return INT64

    def promote(self, a: DType, b: DType) -> DType | None:
        return dtypes.floats_first(a, b)

    def compute(self, operation: Callable[..., Array], *operands: Any) -> Array:
        is_risky = operation in (operator.floordiv, operator.mod, operator.pow) and _is_eager()
        if is_risky and not common_type(operands, self.default_float()).has_gradient:
            # Paddle's own crash on the least integer over -1, and take powers in floats.
            return super().compute(through_numpy, self, operation, *operands)
        return super().compute(in_wide_types, operation, self.default_float(), *operands)

    def from_numpy(self, array: NDArray[Any]) -> Array:
        """A copy, since Paddle would not notice a change before the gradient."""
        dtype = NUMPY.view(array, "x").dtype
        self.require_dtype(dtype)
        if not _is_eager():
            return constant(array)
        (copy,) = self.allocate([(array.shape, dtype)])
        copy.as_numpy(f"|V{dtype.size}", writable=True)[...] = array.view(f"|V{dtype.size}")
        return copy.owner

    def receive(self, array: Array, origin: Host) -> Array:
        given = origin.to_numpy(array)
        flags, dtype = given.flags, NUMPY.view(given, "x").dtype
        is_plain = flags.c_contiguous and flags.writeable and flags.aligned and given.size
        if is_plain and _is_eager() and dtype in THEIRS and dtype is not BFLOAT16:
            return paddle.from_dlpack(given)
        return self.from_numpy(given)

    def to_numpy(self, array: Array) -> NDArray[Any]:
        view = self.view(array.detach() if _is_eager() else array, "x")
        items = view.as_numpy(f"|V{view.dtype.size}", writable=True)
        return np.asarray(items.view(numpy_dtype(view.dtype)))

    def to_list(self, array: Array) -> Any:
        return self.to_numpy(array).tolist()  # its own gives the bits of bfloat16

    def join(self, arrays: Arrays) -> Array:
        return paddle.concat(list(arrays))

    def random_seed(self) -> int:
        high, low = paddle.randint(0, 2**31 - 1, [2]).tolist()  # its bounds are 32-bit
        return int(high << 31 | low)

    def as_real(self, array: Array) -> Array:
        return paddle.as_real(array.contiguous())

    def as_complex(self, array: Array) -> Array:
        return paddle.as_complex(array)

    def is_dense(self, array: Array) -> bool:
        is_eager = isinstance(array, paddle.Tensor) and not isinstance(array, paddle.pir.Value)
        return bool(array.is_dense() if is_eager else array.is_dense_tensor_type())

    def reshaped(self, array: Array, shape: Shape) -> Array:
        return array.reshape(shape) if _is_eager() else self.operators.reshape(array, shape)

    def detached(self, array: Array) -> Array:
        return array.detach()

    def records(self, views: Views) -> bool:
        if not _is_eager():
            return True
        for view in views:
            if view.dtype.has_gradient and not view.owner.stop_gradient:
                return bool(paddle.is_grad_enabled())
        return False

    def record(self, primitive: Primitive, views: Views, backend: Backend) -> Arrays:
        if not _is_eager():  # the graph must run without Python, and Paddle differentiates it
            xp, holds = self.operators, assumptions()
            made = portable.results(xp, primitive, views)
            return made if holds is None else [xp.checked(y, holds, "sizes differ") for y in made]
        wanted = [view.dtype.has_gradient and not view.owner.stop_gradient for view in views]
        wanting = [view.owner for view in itertools.compress(views, wanted)]
        if len(wanting) > 1:
            wanting.insert(0, paddle.add_n(list(map(_Tie.apply, wanting))))
        # `apply` would look for tensors in a tuple.
        results: Arrays = through(_Recorded, lambda: (primitive, views, backend, wanted), wanting)
        return results

    def require_sparse_gradient(self, table: View) -> None:
        if table.owner.stop_gradient or not paddle.is_grad_enabled():
            return
        if not _is_eager():
            raise NeedsData("sparse=True is not for static graphs; call this outside to_static")
        if len(table.shape) != 2 or table.dtype.is_half:
            rule = "2-D float32 or float64 for Paddle's sparse gradients"
            raise ValueError(f"table must be {rule}, but is {table.dtype} of shape {table.shape}")

    def sparse_gradient(self, ids: Array, cells: Array, count: int) -> Array:
        """Paddle's optimisers take `SelectedRows`, which only its own `embedding` makes."""
        if not cells.stop_gradient:
            raise ValueError("Paddle's sparse gradients have no derivative; pass sparse=False")
        if not ids.shape[0]:  # its SGD divides by the number of rows, which would end the process
            ids, cells = paddle.zeros([1], "int64"), paddle.zeros([1, cells.shape[1]], cells.dtype)
        with paddle.enable_grad():
            table = paddle.empty([count, cells.shape[1]], cells.dtype)  # its pages stay unwritten
            table.stop_gradient = False
            looked_up = paddle.nn.functional.embedding(ids, table, sparse=True)
            return paddle.grad(looked_up, table, cells)[0]

    def mark_written(self, array: Array) -> None:
        array._bump_inplace_version()

    def profiled(self, name: str) -> Any:
        return paddle.profiler.RecordEvent(name)


PADDLE = Paddle()


def host_for(device: Any) -> Host:
    if device is not None and "cpu" not in str(device):
        raise ValueError(f"device must be None or 'cpu' for Paddle, but is {device!r}")
    return PADDLE
