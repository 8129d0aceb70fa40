"""Joins a Python sequence of rows into values and offsets."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate.base import checks
from serrate.base.dtypes import DType
from serrate.base.view import Array
from serrate.containers.casting import cast
from serrate.containers.offsets import running_sums
from serrate.dispatch import arguments
from serrate.dispatch.arguments import SEQUENCES
from serrate.dispatch.lookup import host_of
from serrate.hosts.host import Host


def join_rows(
    rows: Sequence[Any], dtype: DType | None, argument: str
) -> tuple[Host, Array, list[NDArray[np.int64]]]:
    """The host, the values, and each level's offsets, outermost first.

    Every depth of lists is a level, even if its lengths happen to be equal: the result's
    structure must not depend on the batch. Arrays bring the trailing axes.
    """
    levels: list[NDArray[np.int64]] = []
    while all(issubclass(kind, SEQUENCES) for kind in set(map(type, rows))):
        levels.append(running_sums(np.fromiter(map(len, rows), np.int64, len(rows))))
        rows = list(itertools.chain.from_iterable(rows))
        if not rows or not _is_row(rows[0]):
            host, values = _join_scalars(rows, dtype, argument)
            return host, values, levels
    host, values, lengths = _join_arrays(rows, dtype, argument, levels)
    return host, values, [*levels, running_sums(lengths)]


def _is_row(item: Any) -> bool:
    return isinstance(item, SEQUENCES) or (host_of(item) is not None and item.ndim > 0)


def _name(argument: str, levels: Sequence[NDArray[np.int64]], i: int) -> str:
    """How the caller would index the `i`-th item below `levels`."""
    path = ""
    for offsets in reversed(levels):
        row = int(np.searchsorted(offsets, i, side="right")) - 1
        path, i = f"[{i - offsets[row]}]{path}", row
    return f"{argument}[{i}]{path}"


def _join_scalars(items: Sequence[Any], dtype: DType | None, argument: str) -> tuple[Host, Array]:
    try:
        host, view = arguments.array(items, argument)
    except ValueError:
        if any(map(_is_row, items)):
            raise ValueError(f"{argument} must not mix numbers and lists at one depth") from None
        raise
    if dtype is None or dtype is view.dtype:
        return host, view.owner
    return host, cast(host, view, dtype, "values", whole=True)


def _join_arrays(
    rows: Sequence[Any], dtype: DType | None, argument: str, levels: Sequence[NDArray[np.int64]]
) -> tuple[Host, Array, list[int]]:
    for i, row in enumerate(rows):
        if not _is_row(row):
            found = f"is {checks.describe(row)}" if host_of(row) is None else "has no axes"
            raise TypeError(f"{_name(argument, levels, i)} must be a list or an array, but {found}")
    # An empty row has no say in the dtype or the trailing axes: `[]` is a float vector.
    filled = [i for i, row in enumerate(rows) if len(row)]
    voters = filled or [next(i for i, row in enumerate(rows) if host_of(row))]
    first_name = _name(argument, levels, voters[0])
    host, first = arguments.array(rows[voters[0]], first_name)
    arrays = []
    for i in voters:
        name = _name(argument, levels, i)
        view = arguments.same_host(host, rows[i], name, first_name)
        if view.shape[1:] != first.shape[1:]:
            found = f"{name} has shape {view.shape} and {first_name} has {first.shape}"
            raise ValueError(f"rows may differ only in their first axis, but {found}")
        if dtype is None:
            arguments.require_same_dtype(view, first, name, first_name)
        elif dtype is not view.dtype:
            view = host.view(cast(host, view, dtype, name, whole=True), name)
        arrays.append(view.owner)
    return host, host.join(arrays), [len(row) for row in rows]
