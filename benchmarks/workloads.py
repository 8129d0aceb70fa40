"""The workloads and their targets. Each peer is used in the fastest way that we found."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import fbgemm_gpu  # noqa: F401 (registers torch.ops.fbgemm)
import numpy as np
import polars as pl
import scipy.sparse
import torch

import serrate as sr
from benchmarks import inputs
from benchmarks.timing import Call


@dataclass(frozen=True)
class Variant:
    """A change to the inputs, made on every side."""

    dtype: Any = np.float32
    skewed: bool = False
    on_torch: bool = False


@dataclass
class Sides:
    ours: Call
    peers: dict[str, Call]
    limit: Call | None = None  # a threaded copy or fill of the same bytes, with no allocation
    into: Callable[[Any], Any] | None = None  # ours, with `out=`
    tolerance: tuple[float, float] | None = None  # relative and absolute


@dataclass(frozen=True)
class Workload:
    name: str
    target: float | None
    build: Callable[[Variant], Sides] = field(repr=False)
    varied: bool = False  # whether it is also measured under the other conditions


def copy_limit(*arrays: Any) -> Call:
    """Into memory that is kept, as the pool's is. NumPy asks for huge pages."""
    pairs = [(torch.from_numpy(np.empty(x.shape, x.dtype)), torch.from_numpy(x)) for x in arrays]
    return lambda: [target.copy_(source) for target, source in pairs]


def runnable(peers: dict[str, Call], dtype: Any) -> dict[str, Call]:
    """fbgemm has no kernels for float64, and Polars cannot give up threads once it is imported."""
    barred = {"fbgemm": dtype == np.float64, "Polars": pl.thread_pool_size() > sr.get_num_threads()}
    return {name: call for name, call in peers.items() if not barred.get(name.split()[0])}


def hosted(variant: Variant, array: Any) -> Any:
    return torch.from_numpy(array) if variant.on_torch else array


def windows(values: Any, length: int) -> Any:
    """A view of every span of `length`. `sliding_window_view` is slower to make."""
    return np.ndarray(
        (len(values) - length + 1, length), values.dtype, values, 0, values.strides * 2
    )


def _numpy_windows(values: Any, offsets: Any, length: int) -> Any:
    out = windows(np.concatenate([values, np.zeros(length, values.dtype)]), length)[offsets[:-1]]
    out *= np.arange(length) < np.diff(offsets)[:, None]
    return out


def _numpy_loop(values: Any, offsets: Any, length: int) -> Any:
    starts, stops = offsets[:-1], np.minimum(offsets[1:], offsets[:-1] + length)
    out = np.zeros((len(starts), length, *values.shape[1:]), values.dtype)
    for row, start, stop in zip(out, starts.tolist(), stops.tolist()):
        row[: stop - start] = values[start:stop]
    return out


def _numpy_mask(values: Any, offsets: Any, length: int) -> Any:
    lengths = np.diff(offsets)
    out = np.zeros((len(lengths), length, *values.shape[1:]), values.dtype)
    if lengths.max() > length:
        kept = np.minimum(lengths, length)
        runs = np.stack([kept, lengths - kept], axis=1).ravel()
        values = values[np.repeat(np.tile([True, False], len(kept)), runs)]
    out[np.arange(length) < lengths[:, None]] = values
    return out


def padding_sides(values: Any, offsets: Any, length: int, variant: Variant) -> Sides:
    cells, starts = torch.from_numpy(values.reshape(len(values), -1)), torch.from_numpy(offsets)
    shape = (len(offsets) - 1, length, *values.shape[1:])
    jagged = torch.ops.fbgemm.jagged_to_padded_dense
    peers = {
        "NumPy mask": lambda: _numpy_mask(values, offsets, length),
        "fbgemm": lambda: jagged(cells, [starts], [length], 0.0),
        "NumPy loop": lambda: _numpy_loop(values, offsets, length),
    }
    data, lod = hosted(variant, values), hosted(variant, offsets)
    if values.ndim == 1:
        peers["NumPy windows"] = lambda: _numpy_windows(values, offsets, length)
        ours = functools.partial(sr.unzip, data, lod, length)
    else:
        ours = functools.partial(sr.ragged.pad, sr.Ragged(data, lod), length, overlong="keep_first")

    fill = functools.partial(torch.from_numpy(np.empty(shape, values.dtype)).fill_, 1)
    return Sides(ours, runnable(peers, values.dtype), fill, lambda out: ours(out=out))


def _padding(rows: int, median: int, length: int, width: int | None, variant: Variant) -> Sides:
    offsets = inputs.offsets(rows, median, variant.skewed)
    shape, dtype = ((offsets[-1], width), variant.dtype) if width else ((offsets[-1],), np.int64)
    return padding_sides(inputs.values(shape, dtype), offsets, length, variant)


_ON_SCIPY = {
    "tanh": lambda m: m.tanh(),
    "sin": lambda m: m.sin(),
    "relu": lambda m: m.maximum(0),
    "fuse": lambda m: m.maximum(0).sqrt().tanh().sin(),
}
_ON_TORCH = {
    "tanh": torch.tanh,
    "sin": torch.sin,
    "relu": torch.relu,
    "fuse": lambda t: t.relu().sqrt().tanh().sin(),
}


def _fused_by_numpy(values: Any) -> Any:
    out = np.maximum(values, 0)
    return np.sin(np.tanh(np.sqrt(out, out), out), out)


_ON_NUMPY_VALUES = {
    "tanh": np.tanh,
    "sin": np.sin,
    "relu": lambda v: np.maximum(v, 0),
    "fuse": _fused_by_numpy,
}
_ON_TORCH_VALUES = {**_ON_TORCH, "fuse": lambda v: v.relu().sqrt_().tanh_().sin_()}
_OURS = {
    "tanh": sr.sparse.tanh,
    "sin": sr.sparse.sin,
    "relu": sr.sparse.relu,
    "fuse": sr.sparse.fuse(
        lambda x: sr.sparse.sin(sr.sparse.tanh(sr.sparse.sqrt(sr.sparse.relu(x))))
    ),
}

_csr = functools.lru_cache(maxsize=1)(inputs.csr)


def unary_sides(function: str, parts: Any, variant: Variant, native: str | None = None) -> Sides:
    """The peers "on values" share the index arrays, as a `Csr` does. The others copy them."""
    offsets, columns, values, shape = parts
    matrix = scipy.sparse.csr_array((values, columns, offsets), shape=shape)
    starts, ids, stored = map(torch.from_numpy, (offsets, columns, values))
    tensor = torch.sparse_csr_tensor(starts, ids, stored, shape)
    by_numpy, by_torch = _ON_NUMPY_VALUES[function], _ON_TORCH_VALUES[function]

    def on_numpy_values() -> Any:
        result = copy.copy(matrix)  # the constructor would check the arrays again
        result.data = by_numpy(values)
        return result

    peers = {
        "SciPy": functools.partial(_ON_SCIPY[function], matrix),
        "NumPy on values": on_numpy_values,
        "torch": functools.partial(_ON_TORCH[function], tensor),
        "torch on values": lambda: torch.sparse_csr_tensor(starts, ids, by_torch(stored), shape),
    }
    if native:
        ours = functools.partial(_OURS[function], matrix if native == "SciPy" else tensor)
        own = native, "NumPy on values" if native == "SciPy" else "torch on values"
        peers = {name: peers[name] for name in own}
        return Sides(ours, peers, copy_limit(*parts[:3]), tolerance=(1e-6, 0))
    x = sr.Csr(offsets, columns, hosted(variant, values), shape)
    return Sides(
        functools.partial(_OURS[function], x), peers, copy_limit(values), tolerance=(1e-6, 0)
    )


def _unary(function: str, nnz: int, native: str | None, variant: Variant) -> Sides:
    return unary_sides(function, _csr(nnz, variant.dtype, variant.skewed), variant, native)


def _split(shape: tuple[int, ...], axis: int, sizes: list[int], variant: Variant) -> Sides:
    x = inputs.values(shape, variant.dtype)
    tensor, points = torch.from_numpy(x), np.cumsum(sizes)[:-1]
    peers = {
        "NumPy copies": lambda: [piece.copy() for piece in np.split(x, points, axis)],
        "torch": lambda: [piece.contiguous() for piece in tensor.split(sizes, axis)],
        "torch split_copy": lambda: torch.split_with_sizes_copy(tensor, sizes, axis),
    }
    ours = functools.partial(sr.split, hosted(variant, x), axis=axis, sizes=sizes)
    pieces = [piece.copy() for piece in np.split(x, points, axis)]
    return Sides(ours, peers, copy_limit(*pieces), lambda out: ours(out=out))


def workload(
    name: str, target: float | None, build: Callable[..., Sides], *given: Any, varied: bool = True
) -> Workload:
    return Workload(name, target, functools.partial(build, *given), varied and bool(target))


LARGE, SMALL = 10_000_000, 100_000

FOUNDING = [
    workload("unzip ids", 5, _padding, 200_000, 8, 32, None),
    workload("unzip tokens", 3, _padding, 8_000, 150, 512, None),
    workload("pad embeddings", 2, _padding, 2_000, 40, 200, 64),
    workload("pad one batch", 2, _padding, 256, 25, 100, 16),
    *(
        workload(f"{function} 100k", 2, _unary, function, SMALL, None)
        for function in ("tanh", "sin", "relu")
    ),
    *(
        workload(f"{function} 10M", target, _unary, function, LARGE, None)
        for function, target in {"tanh": 4, "sin": 5, "relu": 10, "fuse": 15}.items()
    ),
    *(
        workload(f"{f} 10M, {native}'s own", 1.3, _unary, f, LARGE, native, varied=f == "tanh")
        for native in ("SciPy", "torch")
        for f in ("tanh", "sin", "relu")
    ),
    workload("split channels", 1.3, _split, (32, 256, 56, 56), 1, [64] * 4),
    workload("split q, k, v", 1.1, _split, (8, 512, 2304), -1, [768] * 3),
    workload("split boxes", 2, _split, (12, 25200, 85), -1, [4, 1, 80]),
]
