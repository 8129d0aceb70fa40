"""The columns of data frames and data sets. Most come through Arrow's PyCapsule interface."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from serrate.base.errors import require
from serrate.base.trees import TREES

_PROTOCOLS = ("__arrow_c_array__", "__arrow_c_stream__", "__arrow_array__")
_TAKEN_FROM = 16  # a selection of one row in this many is worth a copy of the whole column


def is_of(obj: Any, module: str, name: str) -> bool:
    """`isinstance`, for a library that may not be imported."""
    return isinstance(obj, getattr(sys.modules.get(module), name, ()))


def _is_from_pandas(obj: Any) -> bool:
    return is_of(obj, "pandas", "Series") or is_of(obj, "pandas", "Index")


def is_column(obj: Any) -> bool:
    if any(hasattr(type(obj), name) for name in _PROTOCOLS):
        return not any(isinstance(obj, tree.kind) for tree in TREES)
    return _is_from_pandas(obj) or is_of(obj, "datasets", "Column")


def iterates_as_lists(column: Any) -> bool:
    """As opposed to columns of its own, or Arrow's scalars."""
    kinds = ("pandas.api.extensions", "ExtensionArray"), ("datasets", "Column")
    return _is_from_pandas(column) or any(is_of(column, *kind) for kind in kinds)


def opened(column: Any) -> Any:
    """By position: an Arrow array, NumPy's numbers, or a list of Python's objects."""
    if _is_from_pandas(column) and isinstance(column.dtype, np.dtype):
        # On their way to Arrow, NaNs would become nulls.
        is_objects = column.dtype == object
        return column.to_numpy(na_value=None).tolist() if is_objects else column.to_numpy()
    if is_of(column, "datasets", "Column"):
        return _of_dataset(column)
    arrow = require("pyarrow", "a data frame's column")
    if isinstance(column, arrow.Array | arrow.ChunkedArray):
        return column
    try:
        is_stream = hasattr(column, "__arrow_c_stream__")
        return arrow.chunked_array(column) if is_stream else arrow.array(column)
    except arrow.ArrowException as error:
        raise TypeError(f"Arrow cannot take this {type(column).__name__}: {error}") from None


def _of_dataset(column: Any) -> Any:
    """A Hugging Face `Column` offers no capsule, and its table may be in another order."""
    source, path = column.source, [column.column_name]
    while is_of(source, "datasets", "Column"):
        source, path = source.source, [source.column_name, *path]
    if source.format["type"] is not None:  # it may transform the rows, or make tensors of them
        return list(column[:])
    table, order = source.data[path[0]], getattr(source, "_indices", None)
    # The data set gathers row by row. Arrow's `take` is far faster, but first joins all chunks.
    if order is not None and len(table) <= _TAKEN_FROM * len(order) and table.nbytes < 2**31:
        with contextlib.suppress(ValueError):  # rows that repeat may overflow its int32 offsets
            return _fields(table.take(order.column(0)), path[1:])
    return _fields(source.with_format("arrow")[path[0]], path[1:])


def _fields(table: Any, path: list[str]) -> Any:
    for field in path:
        table = table.flatten()[table.type.get_field_index(field)]
    return table


@contextlib.contextmanager
def naming(column: Any) -> Iterator[None]:
    """Errors about its contents start with its name, if it has one."""
    try:
        yield
    except (TypeError, ValueError) as error:
        name = getattr(column, "column_name" if is_of(column, "datasets", "Column") else "name", "")
        if not isinstance(name, str | int) or name == "":
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"column {name!r}: {error}") from None
