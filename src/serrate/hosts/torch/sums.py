"""The short way for plain sums and means of short rows: one call of `embedding_bag`.

Each function gives the result, or `()` for the general steps, which also word any error.
"""

from __future__ import annotations

from collections.abc import Callable

import torch

from serrate.backends.portable.bags import MOST, BagOperators, short_rows
from serrate.base.dtypes import FLOAT32, FLOAT64, INT32, INT64
from serrate.base.memory import CHECKED_BYTES
from serrate.base.view import Array, Arrays, View, Views
from serrate.hosts.torch.fused import embedding_bag
from serrate.hosts.torch.tensors import is_out_of_memory
from serrate.primitives.fused import BagMeans, BagSums, PoolRows
from serrate.primitives.reductions import Sum

_PLAIN = torch.Tensor, torch.nn.Parameter  # any other subclass would pass its type to the result


def _is_vector(view: View, length: int) -> bool:
    return view.shape == (length,) and view.strides is None and type(view.owner) in _PLAIN


def _detached(view: View) -> Array:
    return view.owner.detach() if view.owner.requires_grad else view.owner


def _added(
    xp: BagOperators, op: str, table: View, offsets: View, ids: View | None = None,
    weights: View | None = None, checks_ids: bool = False,
) -> Arrays:  # fmt: skip
    dtype, shape = table.dtype, table.shape
    if len(shape) != 2 or table.strides or type(table.owner) not in _PLAIN:
        return ()
    (count, width), rows, total = shape, offsets.shape[0] - 1, (ids or table).shape[0]
    is_plain = (
        (dtype is FLOAT32 or dtype is FLOAT64)
        and width > 1
        and type(offsets.owner) in _PLAIN
        and 0 < count < MOST
        and 0 < total < MOST
        # A larger result needs a check that there is room.
        and 0 < rows * width * dtype.size < CHECKED_BYTES
        and (not ids or ((ids.dtype is INT64 or ids.dtype is INT32) and _is_vector(ids, total)))
        and (not weights or (weights.dtype is dtype and _is_vector(weights, total)))
    )
    try:
        if not is_plain or (ends := short_rows(xp, offsets, total)) is None:
            return ()
        if not ids:
            picks = torch.arange(total, dtype=ends.dtype, device=ends.device)
        elif xp.is_near:  # the CPU's kernel checks each id
            picks = ids.owner
        elif checks_ids:
            least, most = torch.stack([*xp.least_and_most(picks := ids.owner)]).tolist()
            if least < 0 or most >= count:
                return ()
        else:
            picks = ids.owner.clamp(0, count - 1)
        return (embedding_bag(op, _detached(table), picks, weights and _detached(weights), ends),)
    except (IndexError, RuntimeError) as error:
        if (ids and xp.is_near) or is_out_of_memory(error):
            return ()
        raise


def _sum(xp: BagOperators, primitive: Sum, inputs: Views) -> Arrays:
    values, weights, offsets, ids, gate = primitive.named(inputs)
    is_plain = values.dtype is primitive.wide and not gate
    return _added(xp, "sum", values, offsets, ids, weights) if is_plain else ()


def _pool_rows(xp: BagOperators, primitive: PoolRows, inputs: Views) -> Arrays:
    is_mean = primitive.op == "mean" and primitive.fill == b""
    return _added(xp, "mean", inputs[0], inputs[1]) if is_mean else ()


def _bags(xp: BagOperators, primitive: BagSums, inputs: Views) -> Arrays:
    (table, offsets, ids, *weights), op = inputs, "sum" if type(primitive) is BagSums else "mean"
    return _added(xp, op, table, offsets, ids, weights[0] if weights else None, checks_ids=True)


WAYS: dict[type, Callable[..., Arrays]] = {
    Sum: _sum,
    PoolRows: _pool_rows,
    BagSums: _bags,
    BagMeans: _bags,
}
