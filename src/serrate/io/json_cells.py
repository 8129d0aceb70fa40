"""Parquet columns of JSON text, which is how fastparquet writes lists. They need PyArrow."""

from __future__ import annotations

from typing import Any

import pyarrow

from serrate.io.cells import parse_cells
from serrate.io.columns import Column
from serrate.io.text import Fault


def texts_of(array: Any) -> list[str]:
    array = array.storage if isinstance(array, pyarrow.ExtensionArray) else array
    return [cell or "" for cell in array.cast(pyarrow.large_string()).to_pylist()]


def json_rows(array: Any, column: Column, null_rows_are_empty: bool, first: int) -> Any:
    """As `to_rows`. Where the column has no kind yet, it may give one in place of the rows."""
    try:
        return parse_cells(texts_of(array), 1, column.kind, null_rows_are_empty)
    except Fault as fault:
        raise ValueError(f"row {first + fault.position}: {fault.cause}") from None
