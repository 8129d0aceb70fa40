"""A room as a point cloud, labels from its geometry, and a drawing of them."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor

from serrate import sparse

CLASSES = {"level": "#2a7f9e", "upright": "#e0a526", "neither": "#c8552d"}
VOXEL = 0.045


def made_room(count: int) -> Tensor:
    """About `count` noisy points on a floor, two walls, shelves, and a row of balls and ramps."""
    u, v = torch.rand(2, count // 8)
    ones, along = torch.ones_like(u), u * 4
    steps, ball = along.mul(2).floor() / 2, torch.randn(3, len(u))
    surfaces = [
        (along, v * 0.6, 0 * ones),
        (along, 0.6 + v * 0.6, 0 * ones),
        (along, 0 * ones, v),
        (along, 1.2 * ones, v),
        (steps, 0.8 + v * 0.4, along * 2 % 1),
        (along, v * 0.4, 0.7 * ones),
        (along, 0.2 + v * 0.3, 0.35 - v * 0.3),
        tuple(torch.stack([steps + 0.25, 0.65 * ones, 0.5 * ones]) + 0.1 * ball / ball.norm(dim=0)),
    ]
    points = torch.cat([torch.stack(surface, 1) for surface in surfaces])
    return points + 0.003 * torch.randn_like(points)


def labels_of(points: Tensor) -> Tensor:
    """Each point's class, from the plane that best fits the voxels within three of its own."""
    voxels, inverse, _ = sparse.voxelize(points.double(), VOXEL)
    centres = voxels.values - voxels.values.mean(0)
    padded = torch.nn.functional.pad(centres, (0, 1), value=1)
    moments = voxels.with_values((padded[:, :, None] * padded[:, None]).flatten(1))
    box = torch.ones(7, 7, 7, 1, 16, dtype=torch.float64)
    sums = sparse.conv(moments, box, groups=16, submanifold=True).values.view(-1, 4, 4)
    means = sums / sums[:, 3:, 3:]
    spreads, axes = torch.linalg.eigh(means[:, :3, :3] - means[:, :3, 3:] * means[:, 3:, :3])
    is_flat = (spreads[:, 0] < 0.2 * spreads[:, 1]) & (spreads[:, 1] > 0.1 * spreads[:, 2])
    rise = axes[:, 2, 0].abs()
    return torch.where(is_flat & (rise > 0.9), 0, torch.where(is_flat & (rise < 0.3), 1, 2))[
        inverse
    ]


def draw(points: Tensor, panels: dict[str, Tensor], path: Path) -> None:
    """The points from one side and above, coloured by each panel's classes."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    view = points @ torch.tensor([[0.87, 0.25, -0.43], [-0.5, 0.43, -0.75], [0, 0.87, 0.5]])
    order, colours = view[:, 2].argsort(), list(CLASSES.values())
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, (title, classes) in zip(figure.subplots(1, len(panels)), panels.items()):
        axes.scatter(
            *view[order, :2].T, s=1.5, lw=0, c=[colours[i] for i in classes[order].tolist()]
        )
        axes.set(title=title, aspect="equal")
        axes.set_axis_off()
    patches = [Patch(color=colour, label=name) for name, colour in CLASSES.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)
