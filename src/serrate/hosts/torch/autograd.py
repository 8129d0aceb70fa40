"""Any primitive as a node of torch's autograd, also under `torch.func`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch._C import _functorch
from torch.autograd import forward_ad

from serrate.backends.backend import Backend
from serrate.base.dtypes import narrowed
from serrate.base.view import Array, Arrays, TracedView, Views
from serrate.hosts.batching import Axes, in_cells
from serrate.hosts.host import Host, Runner
from serrate.hosts.torch.graph import NAMED, OPERATOR, PROXY, is_exporting_to_onnx
from serrate.hosts.torch.tensors import OURS, THEIRS
from serrate.primitives.primitive import Primitive
from serrate.primitives.text import as_text, from_text


def _safe_to_keep(tensor: Array) -> Array:
    """Indices in NumPy's memory can change without torch's noticing, so they are copied.

    So are those that were made in inference mode, which torch refuses to save.
    """
    if tensor is None or tensor.is_floating_point() or tensor.is_complex():
        return tensor
    is_own = tensor.untyped_storage().resizable()
    return tensor if is_own and not tensor.is_inference() else tensor.clone()


def backward_of(ctx: Any, gradients: Arrays, wanted: Sequence[bool]) -> Any:
    # A sparse operator downstream, such as an embedding, may hand back a sparse gradient.
    dense = [g if g.layout is torch.strided else g.to_dense() for g in gradients]
    return ctx.primitive.backward(ctx.run, ctx.shapes, ctx.saved_tensors, dense, wanted)


class Recorded(torch.autograd.Function):
    """Any primitive, as a node of torch's graph."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Host, Primitive, Views, Backend], *arrays: Array) -> Any:
        host, ctx.primitive, views, backend = call
        ctx.run = Runner(host, backend)
        ctx.shapes = [view.shape for view in views]
        kept = list(map(_safe_to_keep, ctx.primitive.kept(arrays)))
        results = tuple(host.evaluate(ctx.primitive, views, backend))
        kept += results * ctx.primitive.keeps_results
        ctx.save_for_backward(*kept)
        if forward_ad._current_level >= 0:
            ctx.save_for_forward(*kept)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Array) -> Any:
        return None, *backward_of(ctx, gradients, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Array) -> Any:
        return tuple(ctx.primitive.forward(ctx.run, ctx.saved_tensors, tangents))


def save(ctx: Any, primitive: Primitive, arrays: Arrays, results: Any) -> list[Array]:
    ctx.primitive, ctx.shapes = primitive, [(*x.shape,) for x in arrays]
    kept = [*primitive.kept(arrays), *list(results) * primitive.keeps_results]
    ctx.save_for_backward(*kept)
    return kept


def shaped(
    text: str, sizes: Sequence[int], inputs: Arrays, backend: str | None = None
) -> list[Array]:
    specs = from_text(text, sizes).results([TracedView((*x.shape,), OURS[x.dtype]) for x in inputs])
    if inputs[0].device.type == "mps":  # which has no float64
        specs = [(shape, narrowed(d) if d.has_gradient else d) for shape, d in specs]
    return [inputs[0].new_empty(shape, dtype=THEIRS[dtype]) for shape, dtype in specs]


def batched(run: Runner, primitive: Primitive, arrays: Arrays, axes: Axes) -> Any:
    if at_once := in_cells(run, torch, primitive, arrays, axes):
        return at_once
    size = next(x.shape[axis] for x, axis in zip(arrays, axes) if axis is not None)
    if not size:  # a result of the right shape comes from any one item
        ones = [
            x if a is None else x.new_zeros(x.shape[:a] + x.shape[a + 1 :])
            for x, a in zip(arrays, axes)
        ]
        results = shaped(*as_text(primitive), ones)
        return [y[None][:0] for y in results], [0] * len(results)
    each = [
        run(primitive, *(x if axis is None else x.select(axis, i) for x, axis in zip(arrays, axes)))
        for i in range(size)
    ]
    return list(map(torch.stack, zip(*each))), [0] * len(each[0])


class _Transformed(Recorded):
    """The form of node that `torch.func` takes, which costs twice the plain one."""

    @staticmethod
    def forward(call: tuple[Primitive, Runner], *arrays: Array) -> Any:  # type: ignore[override]
        primitive, run = call
        return tuple(run(primitive, *(x.detach() for x in arrays)))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Arrays) -> None:
        (primitive, ctx.run), *arrays = inputs
        ctx.save_for_forward(*save(ctx, primitive, arrays, output))
        ctx.mark_non_differentiable(*(y for y in output if not OURS[y.dtype].has_gradient))
        ctx.results = len(output)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Array) -> Any:
        # torch turns forward mode off here, so an outer `jvp` would miss the rule's own arithmetic.
        with forward_ad._set_fwd_grad_enabled(True):
            kept = [x if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]
            moved = ctx.primitive.forward(ctx.run, kept, tangents)
        return (*moved, *[None] * (ctx.results - len(moved)))

    @staticmethod
    def vmap(info: Any, axes: Any, call: tuple[Primitive, Runner], *arrays: Array) -> Any:
        results, places = batched(call[1], call[0], arrays, axes[1:])
        return tuple(results), tuple(places)


def _is_functionalized() -> bool:
    kind = _functorch.peek_interpreter_stack().key()
    return bool(kind == _functorch.TransformType.Functionalize)


def record_traced(host: Host, primitive: Primitive, views: Views, backend: Backend) -> Any:
    """The results, or `None` if ordinary autograd will do."""
    arrays, traced = [view.owner for view in views], any(host.is_traced(v.owner) for v in views)
    if torch._C._is_tracing() or (not traced and torch._C._get_dispatch_mode(PROXY) is not None):
        # They run on real data, so sizes that depend on it would become constants of the trace.
        remedy = "use torch.compile or torch.export, and for ONNX pass dynamo=True"
        raise TypeError(f"torch.jit.trace and make_fx cannot record this operator; {remedy}")
    if torch._C._are_functorch_transforms_active() and not _is_functionalized():
        return _Transformed.apply((primitive, Runner(host, backend)), *arrays)
    if traced and is_exporting_to_onnx():
        from serrate.hosts.torch.onnx import lowered

        return lowered(primitive, arrays)
    return OPERATOR(*as_text(primitive), arrays, NAMED.get()) if traced else None
