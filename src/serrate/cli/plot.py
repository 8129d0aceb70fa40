"""The picture of `serrate show --plot`."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from serrate.cli.summary import Lengths, pattern
from serrate.containers.sparse.formats import Csr
from serrate.io.atomic import writing
from serrate.io.formats import extensions, require

_COLOUR, _SECOND = "#2a7f9e", "#c8553d"
_TILES = 256


def require_drawable(path: str) -> None:
    if extensions(path) not in ((".png", ""), (".svg", ""), (".pdf", "")):
        raise ValueError(f"--plot must end in .png, .svg or .pdf, but is {path}")
    require("matplotlib.figure", "--plot")


def _draw_pattern(axes: Any, x: Csr) -> None:
    shares, (rows, columns) = pattern(x, _TILES, _TILES), x.shape[:2]
    # A tile with one entry must still show beside a full one.
    shades = np.where(shares > 0, 0.4 + 0.6 * np.sqrt(shares / (shares.max() or 1)), np.nan)
    extent = -0.5, columns - 0.5, rows - 0.5, -0.5
    aspect = "equal" if rows == columns else "auto"
    axes.imshow(shades, "Blues", vmin=0, vmax=1, extent=extent, aspect=aspect, interpolation="none")
    axes.set(title="Stored entries", xlabel="Column", ylabel="Row")


def _draw_padding(axes: Any, lengths: Lengths) -> None:
    widths = lengths.widths()
    padding, _, cut = 100 * np.array([lengths.at_width(width) for width in widths]).T
    labels = [f"{width:,}" for width in widths]
    axes.plot(labels, padding, "o-", color=_COLOUR, label="Padding, of the result", clip_on=False)
    axes.plot(labels, cut, "s-", color=_SECOND, label="Elements cut", clip_on=False)
    axes.set(title="Padding to a width", xlabel="Width", ylabel="Percent", ylim=(0, 100))
    axes.legend(frameon=False)


def draw(path: str, source: str, lengths: Lengths, matrix: Csr | None) -> None:
    if not lengths.elements:
        raise ValueError(f"{source} has no elements to draw")
    figure = require("matplotlib.figure", "--plot").Figure((11, 4.8), 120, layout="constrained")
    figure.suptitle(os.path.basename(os.path.normpath(source)), parse_math=False)
    left, right = figure.subplots(1, 2)
    left.bar(*zip(*lengths.histogram()), color=_COLOUR)
    left.set(title="Row lengths", xlabel="Length", ylabel="Rows")
    left.tick_params("x", labelrotation=45)
    if matrix is None:
        _draw_padding(right, lengths)
    else:
        _draw_pattern(right, matrix)
    with writing(path) as file:
        figure.savefig(file, format=extensions(path)[0][1:])
