"""The workloads and their targets. Each peer is used in the fastest way that we found."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import awkward as ak
import fbgemm_gpu  # noqa: F401 (registers torch.ops.fbgemm)
import numpy as np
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
    limit: Call | None = None  # a threaded copy or fill of the same bytes, into fresh memory
    into: Callable[[Any], Any] | None = None  # ours, with `out=`
    tolerance: tuple[float, float] | None = None  # relative and absolute


@dataclass(frozen=True)
class Workload:
    name: str
    target: float | None
    build: Callable[[Variant], Sides] = field(repr=False)


def _fresh(like: Any) -> Any:
    return torch.from_numpy(np.empty(like.shape, like.dtype))  # NumPy asks for huge pages


def copy_limit(*arrays: Any) -> Call:
    sources = [torch.from_numpy(array) for array in arrays]
    return lambda: [_fresh(array).copy_(source) for array, source in zip(arrays, sources)]


def hosted(variant: Variant, array: Any) -> Any:
    return torch.from_numpy(array) if variant.on_torch else array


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
    nested = torch.nested.nested_tensor_from_jagged(torch.from_numpy(values), starts)
    peers = {
        "NumPy mask": lambda: _numpy_mask(values, offsets, length),
        "fbgemm": lambda: jagged(cells, [starts], [length], 0.0),
        "torch.nested": lambda: nested.to_padded_tensor(0, shape),
    }
    if values.dtype == np.float64:
        del peers["fbgemm"]  # it has no kernel for that
    data, lod = hosted(variant, values), hosted(variant, offsets)
    if values.ndim == 1:
        lists = ak.unflatten(values, np.diff(offsets))
        peers["Awkward"] = lambda: ak.fill_none(ak.pad_none(lists, length, clip=True), 0).to_numpy()
        ours = functools.partial(sr.unzip, data, lod, length)
    else:
        ours = functools.partial(sr.ragged.pad, sr.Ragged(data, lod), length, overlong="keep_first")

    def fill() -> Any:
        return torch.from_numpy(np.empty(shape, values.dtype)).fill_(1)

    return Sides(ours, peers, fill, lambda out: ours(out=out))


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
    offsets, columns, values, shape = parts
    matrix = scipy.sparse.csr_array((values, columns, offsets), shape=shape)
    tensor = torch.sparse_csr_tensor(*map(torch.from_numpy, (offsets, columns, values)), shape)
    peers = {
        "SciPy": functools.partial(_ON_SCIPY[function], matrix),
        "torch": functools.partial(_ON_TORCH[function], tensor),
    }
    if native:
        ours = functools.partial(_OURS[function], matrix if native == "SciPy" else tensor)
        return Sides(ours, {native: peers[native]}, copy_limit(*parts[:3]), tolerance=(1e-6, 0))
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
    name: str, target: float | None, build: Callable[..., Sides], *arguments: Any
) -> Workload:
    return Workload(name, target, functools.partial(build, *arguments))


LARGE, SMALL = 10_000_000, 100_000

FOUNDING = [
    workload("unzip ids", 2.5, _padding, 200_000, 8, 32, None),
    workload("unzip tokens", 2, _padding, 8_000, 150, 512, None),
    workload("pad embeddings", 1.2, _padding, 2_000, 40, 200, 64),
    workload("pad one batch", 1.5, _padding, 256, 25, 100, 16),
    *(
        workload(f"{function} 100k", target, _unary, function, SMALL, None)
        for function, target in {"tanh": 2, "sin": 2, "relu": 1.5}.items()
    ),
    *(
        workload(f"{function} 10M", target, _unary, function, LARGE, None)
        for function, target in {"tanh": 2.5, "sin": 3.5, "relu": 8, "fuse": 15}.items()
    ),
    *(
        workload(f"{function} 10M, {native}'s own", 1.3, _unary, function, LARGE, native)
        for native in ("SciPy", "torch")
        for function in ("tanh", "sin", "relu")
    ),
    workload("split channels", 0.95, _split, (32, 256, 56, 56), 1, [64] * 4),
    workload("split q, k, v", 1, _split, (8, 512, 2304), -1, [768] * 3),
    workload("split boxes", 1.5, _split, (12, 25200, 85), -1, [4, 1, 80]),
]
