"""Joins a Python sequence of rows into values and offsets."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate.base import checks
from serrate.base.dtypes import DType
from serrate.base.view import Array
from serrate.containers.casting import cast
from serrate.containers.plans import running_sums
from serrate.dispatch import arguments
from serrate.dispatch.arguments import SEQUENCES
from serrate.dispatch.lookup import host_of
from serrate.hosts.numpy.host import NUMPY
from serrate.peers.columns import is_column


def join_rows(
    rows: Sequence[Any], dtype: DType | None, argument: str, null_rows_are_empty: bool
) -> tuple[Array, list[NDArray[np.int64]]]:
    """The values, and each level's offsets, outermost first.

    Every depth of lists is a level, even if its lengths happen to be equal: the result's
    structure must not depend on the batch. Arrays bring the trailing axes.
    """
    levels: list[NDArray[np.int64]] = []
    while True:
        kinds = set(map(type, rows))
        if NoneType in kinds:
            if not null_rows_are_empty:
                raise null_error(item_name(argument, levels, _first_none(rows)), is_row=True)
            rows, kinds = [() if row is None else row for row in rows], kinds - {NoneType} | {tuple}
        if not all(issubclass(kind, SEQUENCES) for kind in kinds):
            joined = _join_alike(rows, dtype) if len(kinds) == 1 else None
            if not joined and any(map(_needs_opening, rows)):
                rows = [_opened(row, argument, levels, i) for i, row in enumerate(rows)]
                continue
            values, lengths = joined or _join_arrays(rows, dtype, argument, levels)
            return values, [*levels, running_sums(lengths)]
        levels.append(running_sums(np.fromiter(map(len, rows), np.int64, len(rows))))
        rows = list(itertools.chain.from_iterable(rows))
        if not is_row(next((row for row in rows if row is not None), None)):
            return _join_scalars(rows, dtype, argument, levels), levels


def holds_objects(obj: Any) -> bool:
    return isinstance(obj, np.ndarray) and obj.dtype == object and obj.ndim > 0


def _needs_opening(row: Any) -> bool:
    return holds_objects(row) or (host_of(row) is None and is_column(row))


def _opened(row: Any, argument: str, levels: Sequence[NDArray[np.int64]], i: int) -> Any:
    """pandas keeps inner lists as arrays of objects, and each group of a data frame is a column."""
    if holds_objects(row):
        return row.tolist()
    return arguments.array(row, item_name(argument, levels, i))[1].owner if is_column(row) else row


def _first_none(items: Sequence[Any]) -> int:
    return next((i for i, item in enumerate(items) if item is None), -1)


def null_error(name: str, is_row: bool) -> ValueError:
    remedy = (
        "sr.asragged(x, nulls='empty') takes null rows as empty"
        if is_row
        else "fill or drop it first"
    )
    return ValueError(
        f"{'rows' if is_row else 'elements'} must not be null, but {name} is; {remedy}"
    )


def _join_alike(rows: Sequence[Any], dtype: DType | None) -> tuple[Array, list[int]] | None:
    """The usual batch of one host and dtype, with no view made of each row. Else `None`."""
    host = host_of(rows[0])
    if host is None or len({row.dtype for row in rows}) > 1:
        return None
    try:
        if host.view(rows[0], "rows").dtype is not dtype and dtype is not None:
            return None
        # A tensor's `len` is slower than its shape, and an array's is faster.
        lengths = map(len, rows) if host is NUMPY else (row.shape[0] for row in rows)
        return host.join(rows), list(lengths)
    except (TypeError, ValueError, IndexError, RuntimeError):
        return None  # the careful way says which row is at fault


def is_row(item: Any) -> bool:
    if isinstance(item, SEQUENCES):
        return True
    return is_column(item) if host_of(item) is None else bool(item.ndim)


def item_name(argument: str, levels: Sequence[NDArray[np.int64]], i: int) -> str:
    """How the caller would index the `i`-th item below `levels`."""
    path = ""
    for offsets in reversed(levels):
        row = int(np.searchsorted(offsets, i, side="right")) - 1
        path, i = f"[{i - offsets[row]}]{path}", row
    return f"{argument}[{i}]{path}"


def _join_scalars(
    items: Sequence[Any], dtype: DType | None, argument: str, levels: Sequence[NDArray[np.int64]]
) -> Array:
    try:
        host, view = arguments.array(items, argument)
    except (TypeError, ValueError):
        if (i := _first_none(items)) >= 0:
            raise null_error(item_name(argument, levels, i), is_row=False) from None
        for i, item in enumerate(items):
            if is_row(item):
                found = f"{item_name(argument, levels, i)} is a list, and follows a number"
                rule = f"{argument} must not mix numbers and lists at one depth"
                raise ValueError(f"{rule}, but {found}") from None
            if not arguments.is_number(item) and host_of(item) is None:
                found = f"{item_name(argument, levels, i)} is {checks.describe(item)}"
                raise TypeError(f"{argument} must hold numbers, but {found}") from None
        raise
    if dtype is None or dtype is view.dtype:
        return view.owner
    return cast(host, view, dtype, "values", whole=True)


def _join_arrays(
    rows: Sequence[Any], dtype: DType | None, argument: str, levels: Sequence[NDArray[np.int64]]
) -> tuple[Array, list[int]]:
    for i, row in enumerate(rows):
        if not is_row(row):
            found = f"is {checks.describe(row)}" if host_of(row) is None else "has no axes"
            raise TypeError(
                f"{item_name(argument, levels, i)} must be a list or an array, but {found}"
            )
    # An empty row has no say in the dtype or the trailing axes: `[]` is a float vector.
    filled = [i for i, row in enumerate(rows) if len(row)]
    voters = filled or [next(i for i, row in enumerate(rows) if host_of(row))]
    first_name = item_name(argument, levels, voters[0])
    host, first = arguments.array(rows[voters[0]], first_name)
    arrays = []
    for i in voters:
        name = item_name(argument, levels, i)
        view = arguments.same_host(host, rows[i], name, first_name)
        if view.shape[1:] != first.shape[1:]:
            found = f"{name} has shape {view.shape} and {first_name} has {first.shape}"
            if view.shape[0] == first.shape[0] == 1:  # as a tokenizer gives for each text
                found += "; drop the leading axis of size 1 first, as row[0] does"
            raise ValueError(f"rows may differ only in their first axis, but {found}")
        if dtype is not None:
            host.require_dtype(dtype)
        if dtype is None:
            arguments.require_same_dtype(view, first, name, first_name)
        elif dtype is not view.dtype:
            view = host.view(cast(host, view, dtype, name, whole=True), name)
        arrays.append(view.owner)
    return host.join(arrays), [len(row) for row in rows]
