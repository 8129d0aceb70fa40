"""`serrate show`."""

from __future__ import annotations

import math
import sys
from argparse import Namespace

import numpy as np

from serrate.cli import plot
from serrate.cli.files import input_format, progress, read_matrix, require_free, rows_of
from serrate.cli.summary import Lengths, pattern
from serrate.containers.ragged import Ragged
from serrate.containers.sparse.formats import Csr
from serrate.io.formats import RAGGED

_BAR, _LINES = 40, 24


def _shades() -> str:
    """From empty to full."""
    return " ░▒▓█" if (sys.stdout.encoding or "").lower().startswith("utf") else " .:+#"


def _rows(options: Namespace) -> Lengths:
    source = rows_of(options)
    rows, kind = source.survey
    with progress(source.parts(), rows, len) as parts:
        found = Lengths.of(part.lengths for part in parts)
    column = f", column {source.column!r}" * bool(source.column)
    files = f", {len(source.files):,} files" * (len(source.files) > 1)
    print(f"{options.input}{files}{column}: {kind}")
    print(f"{rows:,} rows, {found.elements:,} {'inner lists' if kind.levels > 1 else 'elements'}")
    return found


def _matrix(options: Namespace, format: str) -> Csr:
    (x, libsvm), note = read_matrix(options, format), ""
    if libsvm:
        _, labels, qids, zero_based = libsvm
        distinct = len(np.unique(labels.values if isinstance(labels, Ragged) else labels))
        note = f"\n{distinct:,} distinct labels, indices from {1 - zero_based}"
        note += "" if qids is None else f", {len(np.unique(qids)):,} query ids"
        note += ", weighted" * (libsvm.weights is not None)
    print(f"{options.input}: a sparse matrix of {x.dtype}")
    shape, share = " x ".join(f"{size:,}" for size in x.shape), x.nnz / max(math.prod(x.shape), 1)
    print(f"{shape}, {x.nnz:,} stored entries ({100 * share:.3g}% of the cells){note}")
    return x


def _print_lengths(lengths: Lengths) -> None:
    least, median, most_of_them, most = (lengths.quantile(share) for share in (0, 0.5, 0.99, 1))
    print(f"\nRow lengths: {least:,} to {most:,}; median {median:,}, ", end="")
    print(f"mean {lengths.elements / lengths.rows:,.1f}, 99% at most {most_of_them:,}")
    bars = lengths.histogram()
    tallest = max(count for _, count in bars)
    for label, count in bars:
        print(f"{label:>15}  {_shades()[-1] * math.ceil(_BAR * count / tallest):{_BAR}} {count:,}")
    if widths := lengths.widths():
        print(f"\n{'Padded to':>15}  {'Padding':>8}  {'Rows cut':>8}  Elements cut")
    for width in widths:
        padding, rows, elements = lengths.at_width(width)
        print(f"{width:15,}  {padding:8.1%}  {rows:8.2%}  {elements:12.2%}")


def _print_pattern(x: Csr) -> None:
    shares = pattern(x, _LINES, 2 * _LINES)
    levels = np.ceil(4 * np.sqrt(shares / shares.max())).astype(int)
    edge = f"+{'-' * levels.shape[1]}+"
    lines = ("|" + "".join(_shades()[level] for level in row) + "|" for row in levels)
    print("\nPattern (darker is denser)", edge, *lines, edge, sep="\n")


def show(options: Namespace) -> None:
    """Describe a file: its shape, row lengths, padding at common widths, and sparse pattern."""
    if options.plot:
        plot.require_drawable(options.plot)
        require_free(options.plot, options)
    format = input_format(options)
    x = _matrix(options, format) if format and format not in RAGGED else None
    lengths = _rows(options) if x is None else Lengths.of([np.diff(x.offsets)])
    if lengths.rows:
        _print_lengths(lengths)
    if x is not None and x.nnz:
        _print_pattern(x)
    if options.plot:
        plot.draw(options.plot, options.input, lengths, x)
        print(f"\nWrote {options.plot}")
