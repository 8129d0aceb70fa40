"""The CPU's kernel for each primitive, its checks of indices and its builders of patterns."""

from __future__ import annotations

from serrate.backends.backend import launchers_in
from serrate.backends.cpu.kernels import (
    attention,
    blocks,
    convolution,
    dots,
    edges,
    elementwise,
    extremes,
    grouped,
    grouping,
    leaky,
    log_scans,
    moves,
    ordering,
    padding,
    picks,
    pooling,
    products,
    ranges,
    reductions,
    scans,
    scatter,
    segments,
    selections,
    softmax,
    transposes,
    updates,
)
from serrate.backends.cpu.kernels.cells import sort_cells
from serrate.backends.cpu.kernels.checks import compressed_verdict, coordinates_verdict, longest_row
from serrate.backends.cpu.kernels.filters import filtered
from serrate.backends.cpu.kernels.merges import Merge
from serrate.backends.cpu.kernels.neighbours import draw_neighbours
from serrate.backends.cpu.kernels.packing import best_fit
from serrate.backends.cpu.kernels.patterns import compress, coordinates, narrow, row_spans
from serrate.backends.cpu.kernels.product_entries import product_entries
from serrate.backends.cpu.kernels.selections import true_positions
from serrate.backends.cpu.kernels.sites import matching_pairs, reaching_pairs

__all__ = [
    "RUN",
    "Merge",
    "best_fit",
    "compress",
    "compressed_verdict",
    "coordinates",
    "coordinates_verdict",
    "draw_neighbours",
    "filtered",
    "longest_row",
    "matching_pairs",
    "narrow",
    "product_entries",
    "reaching_pairs",
    "row_spans",
    "sort_cells",
    "true_positions",
]

RUN = launchers_in(
    blocks, dots, elementwise, extremes, ordering, padding, pooling, products, ranges, reductions,
    moves, scans, scatter, segments, selections, softmax, transposes, edges, grouping, leaky,
    updates, attention, grouped, convolution, log_scans, picks,
)  # fmt: skip
