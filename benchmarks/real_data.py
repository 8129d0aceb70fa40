"""Workloads from public data sets."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np
import scipy.io

import serrate as sr
from benchmarks.workloads import Sides, Variant, Workload, padding_sides, unary_sides


def _rows(rows: list[list[int]], variant: Variant) -> Sides:
    x = sr.asragged(rows)
    return padding_sides(x.values, x.offsets, x.max_length, variant)


def _tanh(path: Path, variant: Variant) -> Sides:
    matrix = scipy.io.mmread(path, spmatrix=False).tocsr()
    parts = matrix.indptr, matrix.indices, matrix.data.astype(np.float64), matrix.shape
    return unary_sides("tanh", parts, variant)


def workloads(folder: Path) -> list[Workload]:
    baskets = (folder / "baskets" / "retail_part.dat").read_text().splitlines()
    lines = (folder / "text" / "shakespeare.txt").read_bytes().splitlines()
    builders = {
        "unzip retail baskets": functools.partial(
            _rows, [list(map(int, b.split())) for b in baskets]
        ),
        "unzip Shakespeare's lines": functools.partial(_rows, list(map(list, lines))),
    }
    for name in ("west0067", "zenios", "bcsstk13", "bayer10"):
        builders[f"tanh {name}"] = functools.partial(_tanh, folder / "matrices" / f"{name}.mtx")
    return [Workload(name, None, build) for name, build in builders.items()]
