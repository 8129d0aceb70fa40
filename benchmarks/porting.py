"""One Paddle network on `paddle.sparse` and on `serrate.paddle.sparse`, on a scanned room."""

from __future__ import annotations

import argparse
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import paddle

import serrate as sr
from benchmarks.report import milliseconds, table
from benchmarks.timing import Call, medians
from serrate.paddle import sparse

ROOT = Path(__file__).resolve().parents[1]
TITLE = "A Paddle network, timed"
VOXEL = 0.045
# Paddle's time grows with the square of the sites, so it gets only the first two.
CROPS = {"A small crop": 2000, "A larger crop": 8000, "The whole room": None}


def _network(nn: Any) -> Any:
    def block(inputs: int, outputs: int, key: str) -> list[Any]:
        return [nn.SubmConv3D(inputs, outputs, 3, key=key), nn.BatchNorm(outputs), nn.ReLU()]

    fine = block(3, 32, "fine") + block(32, 32, "fine")
    return paddle.nn.Sequential(*fine, nn.MaxPool3D(2), *block(32, 64, "coarse"))


def _call(module: Any, model: Any, cloud: sr.Coo, trains: bool) -> Call:
    """Each call gets a new tensor, and so builds its neighbour maps."""
    optimizer = paddle.optimizer.SGD(0.0, parameters=model.parameters())

    def call() -> Any:
        # Paddle's convolution crashes in the backward pass unless its input wants a gradient.
        x = module.sparse_coo_tensor(cloud.indices, cloud.values, cloud.shape, stop_gradient=False)
        with paddle.set_grad_enabled(trains):
            values = model(x).values()
        if trains:
            values.square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
        return values

    return call


def _row(cloud: sr.Coo, trains: bool, with_paddle: bool, rounds: int) -> list[str]:
    modules = {"ours": sparse} | ({"Paddle": paddle.sparse} if with_paddle else {})
    models = {name: _network(module.nn) for name, module in modules.items()}
    for model in models.values():
        model.set_state_dict(models["ours"].state_dict())
        model.train() if trains else model.eval()
    sides = {name: _call(modules[name], model, cloud, trains) for name, model in models.items()}
    if with_paddle:
        np.testing.assert_allclose(*(call().numpy() for call in sides.values()), 1e-3, 1e-3)
    times = medians(sides, rounds, peers=list(sides))
    ratio = f"{times['Paddle'] / times['ours']:.0f}" if with_paddle else ""
    return [milliseconds(times["ours"]), milliseconds(times.get("Paddle")), ratio]


def sections(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    warnings.filterwarnings("ignore", "When training")
    folder = Path(os.environ.get("SERRATE_DATA", ROOT.parent / "shared" / "data"))
    if not (path := folder / "points" / "room.npy").exists():
        yield TITLE, "Not found: set SERRATE_DATA."
        return
    room, rows = sr.sparse.voxelize(np.load(path), VOXEL).voxels, []
    for name, sites in CROPS.items():
        cloud = sr.Coo(room.indices[:, :sites], room.values[:sites], room.shape)
        for trains in (False, True) if re.search(options.only, name) else ():
            times = _row(cloud, trains, sites is not None, options.rounds)
            rows.append([name, f"{cloud.nnz:,}", "training" if trains else "inference", *times])
    header = ["Cloud", "Voxels", "Step", "Ours, ms", "`paddle.sparse`, ms", "Ratio"]
    yield TITLE, table(header, rows)
