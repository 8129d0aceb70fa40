"""Writes libsvm. scikit-learn's writer keeps 16 digits, and a float64 may need 17."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate.base import checks
from serrate.base.errors import named
from serrate.containers.foreign import asragged
from serrate.containers.ragged import Ragged
from serrate.io.atomic import writing
from serrate.io.costs import NUMBER_BYTES
from serrate.io.formats import Options, Path, as_path
from serrate.io.parts import by_size
from serrate.io.sparse import as_matrix
from serrate.io.tokens import EXACT
from serrate.io.work import require_memory

_ENTRY_BYTES, _ROW_BYTES = 17, 64  # at the peak, beside the text of a part


def _by_row(given: Any, argument: str, rows: int) -> Ragged:
    """Ragged rows of numbers, or else a vector's items, each as a row."""
    try:
        x = asragged(given)
    except (TypeError, ValueError):
        try:
            vector = np.asarray(given) if hasattr(given, "to_numpy") else given
            x = Ragged(vector, np.arange(len(given) + 1))
        except (TypeError, ValueError) as error:
            raise TypeError(f"{argument} must be a vector of numbers or ragged: {error}") from None
    x = x.to("numpy")
    if isinstance(x.values, Ragged) or x.values.ndim > 1:
        raise ValueError(f"{argument} must be a vector or have one ragged level, but has more axes")
    if len(x) != rows:
        raise ValueError(f"{argument} must have {rows} rows, as features has, but has {len(x)}")
    return x


def _as_read(x: Ragged, argument: str) -> Ragged:
    """The rows in float64, as libsvm is read. An integer that this would round is an error."""
    if x.dtype.kind == "c":
        raise TypeError(f"{argument} must be real numbers, but are {x.dtype}")
    reals = x.values.astype(np.float64, copy=False)
    for value in x.values[np.abs(reals) >= EXACT].tolist():
        if value != float(value):
            raise ValueError(f"{argument} are read as float64, which cannot hold {value}")
    return x.with_values(reals)


def _words(reals: NDArray[np.float64]) -> Iterator[str]:
    """The shortest exact digits, without `.0`: some readers want class labels as integers."""
    return (word.removesuffix(".0") for word in map(repr, reals.tolist()))


def _joined(words: Iterator[str], rows: Ragged, separator: str) -> Iterable[str]:
    return (separator.join(itertools.islice(words, length)) for length in rows.lengths.tolist())


@named("write_libsvm")
def write_libsvm(
    path: Path,
    features: Any,
    labels: Any,
    *,
    qids: Any = None,
    zero_based: bool = False,
    weights: Any = None,
    storage_options: Options = None,
) -> None:
    """Write a sparse matrix and its rows' labels, atomically and exactly.

    `labels` is a vector, or ragged for a multilabel file. `weights` are written as `label:weight`.
    """
    path, base = as_path(path, storage_options), 1 - checks.flag(zero_based, "zero_based")
    x = as_matrix(features, "features")
    rows, columns = x.shape[0], Ragged(x.columns, x.offsets)
    require_memory(
        _ENTRY_BYTES * x.nnz + _ROW_BYTES * rows, f"writing {rows} rows with {x.nnz} entries"
    )
    values = _as_read(Ragged(x.values, x.offsets), "features")
    labels = _as_read(_by_row(labels, "labels", rows), "labels")
    ids = Ragged.from_lengths([], np.zeros(rows, int))
    if qids is not None and rows:
        ids = _by_row(qids, "qids", rows)
        if ids.dtype.kind not in "iu" or (ids.lengths != 1).any() or ids.values.max() >= 2**63:
            raise ValueError(f"qids must have one int64 for each row, but is {ids}")
    scales = Ragged.from_lengths([], np.zeros(rows, int))
    if weights is not None:
        scales = _as_read(_by_row(weights, "weights", rows), "weights")
        if (scales.lengths != 1).any() or (labels.lengths != 1).any():
            raise ValueError("with weights, each row must have one label and one weight")
    with writing(path) as file:
        for part in by_size(values):
            count = len(values[part].values) + len(labels[part].values)
            require_memory(NUMBER_BYTES["libsvm"] * count, f"writing {count} numbers of long rows")
            indices = (columns[part].values.astype(np.int64) + base).tolist()
            fields = zip(
                _joined(_words(labels[part].values), labels[part], ","),
                _joined(map(":{}".format, _words(scales[part].values)), scales[part], ""),
                _joined(map(" qid:{}".format, ids[part].values.tolist()), ids[part], ""),
                _joined(
                    map(" {}:{}".format, indices, _words(values[part].values)), values[part], ""
                ),
            )
            # Other readers would skip a blank line, so a row with nothing gets a stored zero.
            lines = ("".join(line) or f" {base}:0" for line in fields)
            file.write("\n".join([*lines, ""]).encode())
