"""Trains a sparse U-Net to tell level, upright and other surfaces apart in a point cloud.

Usage: python examples/points.py [CLOUD.npy] [--picture FILE]. The cloud is `[n, 3]`, in metres,
with z up. The labels come from its geometry, and the third with the greatest x is held out.
"""

from __future__ import annotations

import argparse
import copy
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from measuring import peak_megabytes
from points_data import CLASSES, VOXEL, draw, labels_of, made_room
from points_peer import dense_level, plain_level
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

import serrate as sr
from serrate.nn import OnValues, SparseConv, SparseConvTranspose

WIDTHS = [16, 32, 64]
CROP = 16  # voxels along each axis


def block(channels: int, width: int, kernel: int, **options: int) -> nn.Sequential:
    layer = SparseConv(channels, width, kernel, bias=False, **options)
    return nn.Sequential(layer, OnValues(nn.Sequential(nn.BatchNorm1d(width), nn.ReLU())))


class Level(nn.Module):
    """One resolution of a U-Net, with the coarser ones inside it."""

    def __init__(self, channels: int, width: int, *deeper: int) -> None:
        super().__init__()
        self.before = block(channels, width, 3, submanifold=True)
        self.inner = Level(deeper[0], *deeper) if deeper else None
        if deeper:  # the padding keeps the last plane of an odd size
            self.down = block(width, deeper[0], 2, stride=2, padding=1)
            self.up = SparseConvTranspose(deeper[0], width, 2, stride=2, padding=1, bias=False)
        self.after = block(width, width, 3, submanifold=True)

    def forward(self, x: sr.Coo) -> sr.Coo:
        x = self.before(x)
        if self.inner:
            x = x + self.up(self.inner(self.down(x)), like=x)
        return self.after(x)


def by_serrate(model: nn.Sequential, x: sr.Coo) -> Tensor:
    return model(x).values


def by_plain_torch(model: nn.Sequential, x: sr.Coo) -> Tensor:
    return model[1].module(plain_level(model[0], x.values, x.indices, list(x.shape[1:-1])))


def by_dense_torch(model: nn.Sequential, x: sr.Coo) -> Tensor:
    mask = torch.zeros(x.shape[:-1], dtype=torch.bool)
    mask[tuple(x.indices)] = True
    cells = dense_level(model[0], x.to_dense().movedim(-1, 1), mask)
    return model[1].module(cells.movedim(1, -1)[mask])


def voxels_of(points: Tensor, labels: Tensor) -> tuple[sr.Coo, Tensor, Tensor]:
    """The network's input, each voxel's share of each class, and each point's voxel.

    The input is 1, and where the points lie within the voxel.
    """
    given = [torch.ones(len(points), 1), points / VOXEL % 1 - 0.5, one_hot(labels, len(CLASSES))]
    voxels, inverse, _ = sr.sparse.voxelize(points, VOXEL, torch.cat(given, 1))
    return voxels.with_values(voxels.values[:, :4]), voxels.values[:, 4:], inverse


def turned(points: Tensor) -> Tensor:
    """About the vertical, and shifted. So each step sees new voxels, and builds its maps anew."""
    angle = 2 * math.pi * float(torch.rand(()))
    c, s = math.cos(angle), math.sin(angle)
    return points @ torch.tensor([[c, s, 0], [-s, c, 0], [0, 0, 1]]) + torch.rand(3)


def check(model: nn.Sequential, points: Tensor, labels: Tensor) -> None:
    """On a crop around one point, in float64."""
    inside = ((points - points[len(points) // 2]).abs() < CROP * VOXEL / 2).all(1)
    x, shares, _ = voxels_of(points[inside], labels[inside])
    x, model = x.with_values(x.values.double().requires_grad_()), copy.deepcopy(model).double()
    found = []
    for run in (by_serrate, by_dense_torch, by_plain_torch):
        loss = cross_entropy(scores := run(model, x), shares.double())
        found.append([scores, *torch.autograd.grad(loss, [x.values, *model.parameters()])])
        torch.testing.assert_close(found[0], found[-1])
    print(f"On a crop of {x.nnz} voxels, outputs and gradients equal the dense masked network's")


def loss_of(
    run: Callable[..., Tensor], model: nn.Sequential, *cloud: Tensor
) -> Callable[[], float]:
    """Forward and backward on voxels that have no neighbour maps yet."""
    x, shares, _ = voxels_of(*cloud)

    def step() -> float:
        (loss := cross_entropy(run(model, sr.Coo(x.indices, x.values, x.shape)), shares)).backward()
        return loss.item()

    return step


def compare(model: nn.Sequential, points: Tensor, labels: Tensor) -> None:
    runs = {"serrate": by_serrate, "Plain torch": by_plain_torch}
    steps = {name: loss_of(run, copy.deepcopy(model), points, labels) for name, run in runs.items()}
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(7):  # in turns, so that the machine's noise is the same
        for name, step in steps.items():
            began = time.perf_counter()
            step()
            seconds[name].append(time.perf_counter() - began)
    for name, step in steps.items():
        milliseconds = statistics.median(seconds[name]) * 1e3
        print(f"{name}: {milliseconds:.1f} ms a step, peak {peak_megabytes(step):.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cloud", nargs="?", type=Path, help="a .npy file; by default, a made room")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--picture", type=Path, default=Path("points.png"))
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    torch.manual_seed(0)
    try:
        points = (
            torch.tensor(np.load(options.cloud)).float() if options.cloud else made_room(16_000)
        )
        if points.shape[1:] != (3,) or len(points) < 1000:
            raise ValueError(
                f"it must be [n, 3] with n of 1000 or more, but is {list(points.shape)}"
            )
        labels = labels_of(points)
    except (OSError, ValueError, TypeError, EOFError) as error:
        parser.error(f"cannot use {options.cloud}: {error}")
    order = points[:, 0].argsort().tensor_split([2 * len(points) // 3])
    train, held_out = ((points[part], labels[part]) for part in order)

    model = nn.Sequential(Level(4, *WIDTHS), OnValues(nn.Linear(WIDTHS[0], len(CLASSES))))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    schedule, losses = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps), []
    for _ in range(options.steps):
        losses.append(loss_of(by_serrate, model, turned(train[0]), train[1])())
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    print(f"{len(points)} points, and {voxels_of(*train)[0].nnz} voxels to train on")
    print(f"The loss went from {losses[0]:.3f} to {losses[-1]:.3f}")
    check(model, *train)
    compare(model, *train)

    x, shares, inverse = voxels_of(*held_out)
    with torch.no_grad():
        found = by_serrate(model.eval(), x).argmax(1)
    right = shares.gather(1, found[:, None]).mean()
    print(
        f"Held out: {right:.1%} of voxels right; the commonest class is {shares.mean(0).max():.1%}"
    )
    panels = {"From the geometry": held_out[1], "From the network": found[inverse]}
    draw(held_out[0], panels, options.picture)
    print(f"Drawn in {options.picture}")


if __name__ == "__main__":
    main()
