"""Attention and grouped products on a device, by torch's own operators where they take the case."""

from __future__ import annotations

import functools
import importlib
import inspect
import itertools
import math
from typing import Any

import torch

from serrate.backends.portable.operators import Operators
from serrate.base.view import Array, Arrays, View, Views
from serrate.primitives.grouped import OuterSums, RowProducts
from serrate.primitives.pairs import Scoring

# With this many multiplications for each row, a call of BLAS outlasts the Python around it.
WORTH_A_CALL = 1 << 19
FLASH_DEPTHS = range(8, 257, 8)
FLASH_CAPABILITY = (8, 0)


@functools.cache
def _varlen_attn() -> Any:
    """torch's FlashAttention for ragged rows, if this release has it with windows and groups."""
    try:
        function = importlib.import_module("torch.nn.attention.varlen").varlen_attn
    except ImportError:
        return None
    needed = {"scale", "window_size", "enable_gqa"}
    return function if needed <= inspect.signature(function).parameters.keys() else None


def has_flash(x: Array) -> bool:
    return bool(
        x.is_cuda
        and not torch.version.hip
        and torch.backends.cuda.flash_sdp_enabled()
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(x.device) >= FLASH_CAPABILITY
    )


def flash_attention(how: Scoring, inputs: Views, longest: int) -> Array | None:
    """`Operations.own_attention`. torch gives it a first derivative only."""
    q, k, v, offsets = (view.owner for view in inputs)
    is_plain = not (how.softcap or how.has_slopes or how.dropout) and how.scale > 0
    fits = q.shape[2] == v.shape[2] and q.shape[2] in FLASH_DEPTHS and 0 < len(q) < 2**31
    if not (is_plain and fits and inputs[0].dtype.is_half and _varlen_attn() and has_flash(q)):
        return None
    bounds = offsets.to(torch.int32).contiguous()
    window = tuple(side if side < longest else -1 for side in (how.left, how.right))
    return _varlen_attn()(
        *(x if x.stride(2) == 1 else x.contiguous() for x in (q, k, v)),
        *(bounds, bounds, longest, longest),
        scale=how.scale,
        window_size=window,
        enable_gqa=q.shape[1] != k.shape[1],
    )


def _rows(xp: Operators, offsets: View, x: View, matrices: View) -> list[slice]:
    """Each row's elements, or nothing if they are too few. This waits for the device."""
    work = x.shape[0] * math.prod(matrices.shape[1:])
    if x.dtype.kind != "float" or work < WORTH_A_CALL * matrices.shape[0]:
        return []
    return [slice(*ends) for ends in itertools.pairwise(xp.read(offsets).tolist())]


def row_products(xp: Operators, primitive: RowProducts, inputs: Views, outputs: Views) -> Arrays:
    if not (rows := _rows(xp, inputs[-1], inputs[0], inputs[1])):
        return ()
    x, matrices, *bias = map(xp.read, inputs[:-1])
    out = x.new_zeros(outputs[0].shape)
    for i, row in enumerate(rows):
        torch.mm(x[row], matrices[i].T if primitive.transposed else matrices[i], out=out[row])
        if bias:
            out[row] += bias[0][i]
    return [out]


def outer_sums(xp: Operators, primitive: OuterSums, inputs: Views, outputs: Views) -> Arrays:
    if not (rows := _rows(xp, inputs[-1], inputs[0], outputs[0])):
        return ()
    a, b = map(xp.read, inputs[:-1])
    out = a.new_empty(outputs[0].shape)
    for matrix, row in zip(out, rows):
        torch.mm(a[row].T, b[row], out=matrix)
    return [out]
