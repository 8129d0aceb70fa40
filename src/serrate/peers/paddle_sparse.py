"""Paddle's sparse tensors, COO and CSR.

Going through a CSR tensor's `values()` loses the gradient without a word, so `_Values` and `_Build`
take the whole tensor, and are each other's gradient.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

from serrate.base.view import Array, Shape
from serrate.hosts.host import Runner
from serrate.hosts.paddle.host import PADDLE, note_results, through, with_zeros
from serrate.peers.peer import SparsePeer, Stored
from serrate.primitives.reductions import LookUp


def _wide(indices: Array) -> Array:
    return indices if indices.itemsize >= 4 else indices.astype("int32")


def _unpack(tensor: Array) -> Stored:
    PADDLE.require_sparse()
    with paddle.no_grad():
        shape, values = tuple(tensor.shape), tensor.values().detach()
        if tensor.is_sparse_coo():
            return Stored((_wide(tensor.indices()),), values, shape)
        offsets = _wide(tensor.crows())
    if not values.shape[0]:  # Paddle may then leave the offsets unwritten
        offsets = paddle.zeros([math.prod(shape[:-1]) + 1], offsets.dtype)
    elif len(shape) > 2:  # each matrix's offsets start again at 0
        own = PADDLE.to_numpy(offsets).reshape(math.prod(shape[:-2]), shape[-2] + 1)
        if own[:, 0].any():
            raise ValueError("each matrix's offsets must start at 0")
        offsets = PADDLE.from_numpy(np.append(0, np.diff(own).cumsum()))
    return Stored((offsets, _wide(tensor.cols())), values, shape)


def _pack(stored: Stored, values: Array) -> Array:
    """Paddle's public constructors check the indices again, which takes longer than our call."""
    shape, values = list(stored.shape), values.contiguous()
    structure = [indices.contiguous() for indices in stored.structure]
    if len(structure) == 1:
        return paddle.base.core.eager.sparse_coo_tensor(structure[0], values, shape, True)
    offsets, columns = structure
    if values.ndim > 1 or len(shape) > 3:
        rule = "2 or 3 axes and one number at each entry"
        raise ValueError(
            f"Paddle's CSR has {rule}, but shape is {stored.shape}; call to_coo() first"
        )
    if len(shape) > 2:
        rows = np.arange(shape[0])[:, None] * shape[1] + np.arange(shape[1] + 1)
        own = PADDLE.to_numpy(offsets)[rows]
        offsets = PADDLE.from_numpy((own - own[:, :1]).ravel())
    if offsets.dtype != columns.dtype:
        offsets, columns = offsets.astype("int64"), columns.astype("int64")
    return paddle.base.core.eager.sparse_csr_tensor(offsets, columns, values, shape, True)


def _cells(stored: Stored) -> NDArray[Any]:
    """Each entry's place in row-major order."""
    *offsets, indices = map(PADDLE.to_numpy, stored.structure)
    if not offsets:
        return np.asarray(np.ravel_multi_index(tuple(indices), stored.shape[: len(indices)]))
    lengths = np.diff(offsets[0])
    return np.asarray(np.arange(len(lengths)).repeat(lengths) * stored.shape[-1] + indices)


def _have_one_pattern(x: Stored, y: Stored) -> bool:
    if len(x.structure) != len(y.structure):
        return np.array_equal(_cells(x), _cells(y))
    pairs = (map(PADDLE.to_numpy, pair) for pair in zip(x.structure, y.structure))
    return all(np.array_equal(a, b) for a, b in pairs)


def _read_at(run: Runner, gradient: Array, stored: Stored, cell: Shape) -> Array:
    """A gradient's values at the entries of `stored`. Paddle hands back any layout and pattern."""
    look_up = LookUp(PADDLE.view(stored.values, "x").dtype)
    if not gradient.is_dense() and (theirs := _unpack(gradient)).values.ndim == len(cell) + 1:
        values = through(_Values, gradient, lambda: theirs)
        if _have_one_pattern(theirs, stored):
            return values
        (found, inverse), wanted = np.unique(_cells(theirs), return_inverse=True), _cells(stored)
        kept = [PADDLE.from_numpy(inverse)]  # their entries may repeat, and are added up
        sums = look_up.backward(run, [(len(found), *cell)], kept, [values], [True])[0]
        places = np.searchsorted(found, wanted)
        places[np.append(found, -1)[places] != wanted] = -1
        return run(look_up, sums, PADDLE.from_numpy(places))[0]
    dense = gradient if gradient.is_dense() else gradient.to_dense()
    flat = dense.reshape((math.prod(stored.shape[: len(stored.shape) - len(cell)]), *cell))
    return run(look_up, flat, PADDLE.from_numpy(_cells(stored)))[0]


def _pattern(stored: Stored) -> Stored:
    """With none of its values, so that a graph does not keep them."""
    view = PADDLE.view(stored.values, "x")
    return stored._replace(values=PADDLE.empty((0, *view.shape[1:]), view.dtype, 0).owner)


def _built(values: Array, stored: Stored) -> Array:
    if values.stop_gradient or not paddle.is_grad_enabled():
        return _pack(stored, values.detach())
    tensor = through(_Build, values, lambda: stored)
    tensor._is_serrates = True  # `grad_fn` would tell, but reading it leaks the whole graph
    return tensor


def _as_coo(stored: Stored) -> Stored:
    indices = np.stack(np.unravel_index(_cells(stored), stored.shape))
    return stored._replace(structure=(PADDLE.from_numpy(indices),))


class _Values(paddle.autograd.PyLayer):
    """A sparse tensor's values, which `stored()` already holds.

    Paddle crashes when it adds two CSR gradients. So only its own operators, which take no other
    layout, get one.
    """

    @staticmethod
    def forward(ctx: Any, token: Any, tensor: Array, stored: Any) -> Any:
        ctx.token, ctx.pattern = token, _pattern(stored())
        is_ours = tensor.is_leaf or hasattr(tensor, "_is_serrates")
        ctx.to_coo = tensor.is_sparse_csr() and is_ours
        note_results(ctx, stored().values)
        return stored().values.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Array) -> Any:
        (gradient,) = with_zeros(ctx, gradient)
        return _built(gradient.clone(), _as_coo(ctx.pattern) if ctx.to_coo else ctx.pattern)


class _Build(paddle.autograd.PyLayer):
    """A sparse tensor of `values` in the pattern of `stored()`."""

    @staticmethod
    def forward(ctx: Any, token: Any, values: Array, stored: Any) -> Any:
        ctx.token = token
        ctx.pattern, ctx.run = _pattern(stored()), Runner(PADDLE, PADDLE.chosen_backend())
        note_results(ctx, values)  # an unused tensor's gradient goes straight to its values
        return _pack(stored(), values.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Array) -> Any:
        if gradient is None:
            return with_zeros(ctx, gradient)[0]
        return _read_at(ctx.run, gradient, ctx.pattern, tuple(ctx.pattern.values.shape[1:]))


class PaddleSparse(SparsePeer):
    edits_indices = False
    shares_indices = True

    def holds_compressed(self, sizes: Shape, cell: Shape, are_even: Any) -> bool:
        return len(sizes) <= 3 and not cell

    def unpack(self, obj: Any) -> Stored:
        """With a gradient, in the order of `obj`: Paddle's operators pair entries by position."""
        stored = _unpack(obj)
        if obj.stop_gradient or not paddle.is_grad_enabled():
            return stored
        return stored._replace(values=through(_Values, obj, lambda: stored))

    def pack(self, stored: Stored, like: Any = None) -> Any:
        return _built(stored.values, stored)

    def layout(self, like: Any) -> tuple[bool, bool, Shape]:
        return bool(like.is_sparse_csr()), False, ()


PADDLE_SPARSE = PaddleSparse()
