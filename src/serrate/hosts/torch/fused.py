"""Whole primitives of the portable back end, by torch's fused operators."""

from __future__ import annotations

import functools
import math
import warnings
from typing import Any

import torch

from serrate.backends.portable.bags import (
    BagOperators,
    Panel,
    can_fuse,
    element_count,
    has_distinct_ids,
    panels,
    reduced,
)
from serrate.backends.views import require_length
from serrate.base.view import Array, Arrays, TracedView, View, Views
from serrate.primitives.extremes import Extreme
from serrate.primitives.reductions import Dots, plain
from serrate.primitives.rowwise import Softmax, SoftmaxSlope

# The CUDA kernel for a bag's weights gives each element 32 threads, which it counts in an int32.
MOST_DOTS = 1 << 25
_MODES = {"sum": 0, "mean": 1}


def bags(op: str, table: Array, ids: Array, weights: Array, offsets: Array) -> Array:
    """`BagOperators.bags`. torch's CPU kernels check each id, which spares us a pass over them."""
    try:
        return _bags(op, table, ids, weights, offsets)
    except (IndexError, RuntimeError):
        if ids is None or not table.is_cpu:
            raise
        return _bags(op, table, ids.clamp(0, len(table) - 1), weights, offsets)


def _bags(op: str, table: Array, ids: Array, weights: Array, offsets: Array) -> Array:
    # `embedding_bag` gives a GPU's warp to each bag even for one column, and its "max" drops NaN.
    if op != "sum" or (table.shape[1] == 1 and has_kernel("segment_reduce", table.device.type)):
        terms = table if ids is None else table.index_select(0, ids)
        terms = terms if weights is None else terms * weights[:, None]
        return torch.segment_reduce(terms, op, offsets=offsets, unsafe=True)
    return embedding_bag(op, table, _every(table) if ids is None else ids, weights, offsets)


def embedding_bag(op: str, table: Array, ids: Array, weights: Array, offsets: Array) -> Array:
    """Each bag's "sum" or "mean". The offsets include the last bag's end."""
    ends = offsets if offsets.dtype is ids.dtype else offsets.to(ids.dtype)
    return torch.embedding_bag(table, ids, ends, False, _MODES[op], False, weights, True)[0]


@functools.cache
def has_kernel(name: str, device: str) -> bool:
    """Apple's GPUs have gained some of these operators since torch 2.6, and lack others."""
    key = {"cpu": "CPU", "cuda": "CUDA", "mps": "MPS", "xpu": "XPU"}.get(device)
    return bool(key and torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", key))


def _every(table: Array) -> Array:
    return torch.arange(len(table), dtype=torch.int32, device=table.device)


def extreme(xp: BagOperators, primitive: Extreme, inputs: Views, outputs: Views) -> Arrays | None:
    (out,), terms = outputs, plain(*inputs)
    if not can_fuse(terms, out.dtype):
        return None
    best = reduced(xp, primitive.op, terms, terms.values.dtype)  # a half type holds it exactly
    return [xp.astype(best, out.dtype).view(out.shape)]


def _at_elements(
    xp: BagOperators, op: str, x: Array, like: View, offsets: View, rows: Array
) -> Array:
    """At each element, the "sum" or "max" of its row."""
    values = TracedView(like.shape, like.dtype, x.contiguous())
    return reduced(xp, op, plain(values, offsets), like.dtype).index_select(0, rows).view(x.shape)


def _nearest_rows(xp: BagOperators, offsets: View, total: int) -> Array:
    """Each element's row, or some row if it is in none."""
    return xp.rows_of(xp.indices(offsets), 0, total).clamp_(max=offsets.shape[0] - 2)


def softmax(xp: BagOperators, primitive: Softmax, inputs: Views, outputs: Views) -> Arrays | None:
    (values, offsets), (out,) = inputs, outputs
    if not can_fuse(plain(values, offsets), out.dtype):
        return None
    x, rows = xp.read(values), _nearest_rows(xp, offsets, values.shape[0])
    peaks = _at_elements(xp, "max", x, out, offsets, rows)
    shifted = torch.sub(x, peaks, out=peaks)
    terms = shifted.exp() if primitive.log else shifted.exp_()
    totals = _at_elements(xp, "sum", terms, out, offsets, rows)
    return [shifted.sub_(totals.log_()) if primitive.log else terms.div_(totals)]


def softmax_slope(
    xp: BagOperators, primitive: SoftmaxSlope, inputs: Views, outputs: Views
) -> Arrays | None:
    (shares, gradient, offsets), (out,) = inputs, outputs
    if not can_fuse(plain(shares, offsets), out.dtype):
        return None
    y, g, rows = xp.read(shares), xp.read(gradient), _nearest_rows(xp, offsets, shares.shape[0])
    totals = _at_elements(xp, "sum", y * g, out, offsets, rows)
    return [torch.sub(g, totals, out=totals).mul_(y)]


@functools.cache
def _spend_the_warning() -> None:
    """torch says once that its CSR tensors are in beta, which is no concern of our callers."""
    with warnings.catch_warnings(action="ignore"):
        index = torch.zeros(1, dtype=torch.int64, device="cpu")
        parts = index, index[:0], index[:0]
        torch.sparse_csr_tensor(*parts, (0, 0), device="cpu", check_invariants=False)


def _sampled(per_row: Array, panel: Panel, offsets: Array) -> Array:
    _spend_the_warning()
    ids = _every(panel.table) if panel.ids is None else panel.ids
    parts = offsets.to(ids.dtype), ids, per_row.new_zeros(len(ids))
    shape = len(per_row), len(panel.table)
    mask = torch.sparse_csr_tensor(*parts, shape, device=ids.device, check_invariants=False)
    return torch.sparse.sampled_addmm(mask, per_row, panel.table.T, beta=0, out=mask).values()


def _as_bag_gradient(per_row: Array, panel: Panel, rows: Array) -> Array:
    ids = _every(panel.table) if panel.ids is None else panel.ids
    kernel = torch.ops.aten._embedding_bag_per_sample_weights_backward
    pairs = zip(ids.split(MOST_DOTS), rows.to(ids.dtype).split(MOST_DOTS))
    # It reads no offsets where it is given each element's row.
    found = [kernel(per_row, panel.table, some, some[:1], own, 0) for some, own in pairs]
    return torch.cat(found) if len(found) > 1 else found[0]


def dots(xp: BagOperators, primitive: Dots, inputs: Views, outputs: Views) -> Arrays | None:
    (out,), terms, heads = outputs, primitive.sum.named(inputs), math.prod(primitive.heads)
    if not can_fuse(terms, out.dtype, heads):
        return None
    require_length(inputs[1], terms.offsets.shape[0] - 1)
    total, per_row = element_count(terms), xp.read(inputs[1]).reshape(inputs[1].shape[0], -1)
    function: Any
    # cuSPARSE takes no matrix in which a row has a column twice.
    if xp.is_near or (per_row.is_cuda and has_distinct_ids(primitive.sum)):
        function, rows = _sampled, xp.in_order(xp.indices_for(terms.offsets, total), total)
        rows[:1], rows[-1:] = 0, total  # the elements that are in no row join the nearest
    else:
        function, rows = _as_bag_gradient, _nearest_rows(xp, terms.offsets, total)
    sums: dict[int, Array] = {}
    for panel in panels(xp, terms, out.dtype, heads):
        found = function(xp.packed(per_row[:, panel.columns], out.dtype), panel, rows)
        sums[panel.head] = found.add_(sums[panel.head]) if panel.head in sums else found
    return [(torch.stack([*sums.values()], 1) if heads > 1 else sums[0]).view(out.shape)]
