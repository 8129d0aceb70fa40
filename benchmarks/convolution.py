"""Sparse convolution on a scanned room, beside plain torch, spconv and Paddle."""

from __future__ import annotations

import argparse
import importlib.util
import os
import re
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import serrate as sr
from benchmarks.report import against, milliseconds, table
from benchmarks.timing import Call, medians
from examples import points_peer
from serrate.base.memory_pool import idle_bytes

ROOT = Path(__file__).resolve().parents[1]
VOXEL = 0.045


class Workload(NamedTuple):
    is_new: bool  # whether each call builds its neighbour map
    gradients: bool = False
    target: float | None = None
    channels: int = 32
    stride: int = 1
    rooms: int = 1


WORKLOADS = {
    "A new cloud": Workload(True, target=5),
    "The map kept": Workload(False, target=3),
    "The map kept, both gradients": Workload(False, True, 2.5),
    "4 channels, a new cloud": Workload(True, channels=4),
    "4 channels, both gradients": Workload(False, True, channels=4),
    "128 channels, a new cloud": Workload(True, channels=128),
    "128 channels, both gradients": Workload(False, True, channels=128),
    "Stride 2, a new cloud": Workload(True, stride=2),
    "Stride 2, both gradients": Workload(False, True, stride=2),
    "Ten rooms, a new cloud": Workload(True, rooms=10),
    "Ten rooms, both gradients": Workload(False, True, rooms=10),
}


def _anew(x: sr.Coo) -> sr.Coo:
    return sr.Coo(x.indices, x.values, x.shape)


def _ours(x: sr.Coo, weight: torch.Tensor, work: Workload) -> sr.Coo:
    given = _anew(x) if work.is_new else x
    return sr.sparse.conv(given, weight, stride=work.stride, padding=1, submanifold=work.stride < 2)


def _plain(x: sr.Coo, weight: torch.Tensor, work: Workload) -> Call:
    def built() -> tuple[Any, torch.Tensor]:
        if work.stride == 1:
            return points_peer.same_sites(x.indices), x.indices
        return points_peer.halved_sites(x.indices, 3, 1, x.shape[1:-1])

    kept = None if work.is_new else built()

    def call() -> torch.Tensor:
        pairs, sites = kept or built()
        return points_peer.conv(x.values, weight, pairs, sites.shape[1])

    return call


def _spconv(x: sr.Coo, weight: torch.Tensor, work: Workload, threads: int) -> Call:
    """It returns the indices too, as they come in an order of its own."""
    import spconv.pytorch as spconv

    kind = spconv.SubMConv3d if work.stride == 1 else spconv.SparseConv3d
    layer = kind(*weight.shape[-2:], 3, work.stride, 1, bias=False, indice_key="map").eval()
    layer.weight.data = weight.permute(4, 0, 1, 2, 3).contiguous()
    given = x.values, x.indices.T.int().contiguous(), x.shape[1:-1], 1
    maps: dict[str, Any] = {}

    @torch.no_grad()
    def call() -> tuple[torch.Tensor, torch.Tensor]:
        torch.set_num_threads(threads)
        y = layer(spconv.SparseConvTensor(*given, indice_dict=dict(maps)))
        torch.set_num_threads(sr.get_num_threads())
        maps.update({} if work.is_new else y.indice_dict)
        return y.indices.T, y.features

    return call


def _paddle(x: sr.Coo, weight: torch.Tensor, work: Workload, expected: sr.Coo) -> float:
    """One call, since it takes seconds."""
    import paddle

    functions = paddle.sparse.nn.functional
    convolve = functions.subm_conv3d if work.stride == 1 else functions.conv3d
    given = x.to("paddle").to_native(), paddle.to_tensor(weight.numpy())
    began = time.perf_counter()
    y = convolve(*given, stride=work.stride, padding=1)
    seconds = time.perf_counter() - began
    assert _agrees(sr.assparse(y).to("torch").values, expected.values), "Paddle"
    return seconds


def _agrees(found: torch.Tensor, expected: torch.Tensor) -> bool:
    return found.shape == expected.shape and (found - expected).norm() <= 1e-5 * expected.norm()


def _measured(name: str, room: np.ndarray, rounds: int) -> list[str]:
    work = WORKLOADS[name]
    torch.manual_seed(0)
    beside = np.float32([0, np.ptp(room[:, 1]) + 1, 0])
    points = torch.tensor(np.vstack([room + i * beside for i in range(work.rooms)]))
    x = sr.sparse.voxelize(points, VOXEL).voxels
    x = x.with_values(torch.randn(x.nnz, work.channels, requires_grad=work.gradients))
    weight = torch.randn(3, 3, 3, work.channels, work.channels, requires_grad=work.gradients)
    expected = _ours(x, weight, work)
    gradient = torch.randn_like(expected.values)

    def step(y: torch.Tensor) -> list[torch.Tensor]:
        return [y, *torch.autograd.grad(y, [x.values, weight], gradient)] if work.gradients else [y]

    plain = _plain(x, weight, work)
    sides = {"ours": lambda: step(_ours(x, weight, work).values), "torch": lambda: step(plain())}
    assert all(map(_agrees, sides["ours"](), sides["torch"]())), name
    if not work.gradients and importlib.util.find_spec("spconv"):
        for threads in {sr.get_num_threads(), 1}:  # its sums can be wrong on several
            call = _spconv(x, weight, work, threads)
            if all(_agrees(sr.Coo(*call(), expected.shape).values, expected.values) for _ in "ab"):
                sides[f"spconv{' on one thread' * (threads < sr.get_num_threads())}"] = call
    peers = medians(sides, rounds, peers=list(sides)[1:])
    ours = peers.pop("ours")
    if work.is_new and work.rooms == 1:
        peers["Paddle"] = _paddle(x, weight, work, expected)

    cold = {"first": lambda: step(_ours(x, weight, work._replace(is_new=True)).values)}
    first = medians(cold, min(rounds, 7), sr.empty_cache)["first"]
    _ours(source := _anew(x), weight, work._replace(is_new=False))
    (found,) = source._pattern.maps.own.values()
    kept = sum(array.nbytes for array in found.arrays) + (work.stride > 1) * expected.indices.nbytes
    memory = f"{kept / 1e6:.1f}; {idle_bytes() / 1e6:.0f}"
    return [name, *against(ours, peers, work.target), milliseconds(first), memory]


def sections(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    path = Path(os.environ.get("SERRATE_DATA", ROOT.parent / "shared" / "data"), "points/room.npy")
    if not path.exists():
        yield "Speed of convolution", "Not found: set SERRATE_DATA."
        return
    torch.set_num_threads(sr.get_num_threads())
    torch.empty(16 << 20, dtype=torch.uint8)  # so that `malloc` reuses memory, as in a long run
    room, chosen = np.load(path), [name for name in WORKLOADS if re.search(options.only, name)]
    header = ["Workload", "Ours, ms", "Peers, ms", "Ratio", "Target", "First call, ms"]
    rows = [_measured(name, room, options.rounds) for name in chosen]
    names = ["torch", "paddlepaddle", *["spconv"] * bool(importlib.util.find_spec("spconv"))]
    versions = ", ".join(f"{name} {version(name)}" for name in names)
    sizes = f"{sr.sparse.voxelize(room, VOXEL).voxels.nnz:,} voxels, {sr.get_num_threads()} threads"
    yield (
        "Speed of convolution",
        f"{table([*header, 'Map; pool, MB'], rows)}\n\n{sizes}. With {versions}.",
    )
