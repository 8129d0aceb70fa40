"""Sorting within rows. It is stable, and NaN is greatest."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from serrate.base import checks
from serrate.base.errors import named
from serrate.base.view import Array, View
from serrate.containers.foreign import in_kind_of
from serrate.containers.indexing import within_rows
from serrate.containers.ragged import check_size
from serrate.containers.spans import count_spans, take_elements
from serrate.primitives.ordering import SortRows
from serrate.ragged.rows import Rows, row_operator


class TopK(NamedTuple):
    values: Any
    indices: Any


def _order(rows: Rows, keys: View, argument: str, descending: Any, flat: bool) -> Array:
    if keys.dtype.kind == "complex":
        raise TypeError(f"{argument} must hold real numbers, but holds {keys.dtype}")
    primitive = SortRows(checks.flag(descending, "descending"), flat, rows.level.max_length)
    return rows.run_detached(primitive, keys.owner)


def _in_order(rows: Rows, order: Array) -> Array:
    """The values at flat indices, whose axes are the values' leading ones."""
    values, ndim = rows.values, order.ndim
    cells = values.owner.reshape(math.prod(values.shape[:ndim]), *values.shape[ndim:])
    taken = take_elements(rows.host, cells, order.reshape(-1))
    return taken.reshape(*order.shape, *values.shape[ndim:])


@row_operator
def sort(x: Any, *, by: Any = None, descending: bool = False) -> Any:
    """Each row in the order of its elements, or of the keys `by`.

    Without `by`, each column of the trailing axes is sorted alone.

    >>> sort([[1, 2, 3], [4]], by=[[0.5, 0.1, 0.5], [0.0]], descending=True).tolist()
    [[1, 3, 2], [4]]
    """
    rows = Rows(x)
    keys = rows.values if by is None else rows.beside_elements(by, "by")
    if keys.shape != rows.values.shape[: len(keys.shape)]:
        found = f"has {keys.shape[1:]} and x has {rows.values.shape[1:]}"
        raise ValueError(f"by may have only the first trailing axes of x, but {found}")
    order = _order(rows, keys, "x" if by is None else "by", descending, flat=True)
    return rows.per_element(_in_order(rows, order))


@row_operator
def argsort(x: Any, *, descending: bool = False) -> Any:
    """The positions within each row that would sort it."""
    rows = Rows(x)
    return rows.per_element(_order(rows, rows.values, "x", descending, flat=False))


@named("topk")
def topk(x: Any, k: int, *, size: int | None = None) -> TopK:
    """Each row's `k` greatest `values`, and their `indices` in the row. A short row stays short.

    >>> best = topk([[3, 9, 5], [4]], 2)
    >>> best.values.tolist(), best.indices.tolist()
    ([[9, 5], [4]], [[1, 2], [0]])
    """
    rows, k = Rows(x), checks.count(k, "k")
    order = rows.level.with_values(_order(rows, rows.values, "x", True, flat=False))
    kept = within_rows(order, slice(k))
    check_size(size, len(kept.values))
    host, cell, places = rows.host, rows.values.shape[1:], kept.values
    starts = count_spans(host, rows.bounds()[0], kept._bounds(), 0).reshape(
        len(places), *[1] * len(cell)
    )
    flat = host.compute(operator.add, places, starts)
    if cell:
        columns = host.from_numpy(np.arange(math.prod(cell)).reshape(cell))
        flat = host.compute(
            operator.add, host.compute(operator.mul, flat, math.prod(cell)), columns
        )
    results = _in_order(rows, flat), places
    return TopK(*(in_kind_of(x, rows.per_row(kept.with_values(v))) for v in results))
