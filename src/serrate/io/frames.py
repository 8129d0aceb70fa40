"""`read_columns` and `write_columns`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.errors import named
from serrate.containers.foreign import to_ragged
from serrate.containers.ragged import Ragged
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of
from serrate.io.formats import RAGGED, Options, Path, as_path, format_of
from serrate.io.ragged import open_columns
from serrate.io.writers import write_batches
from serrate.peers.columns import is_column


@named("read_columns")
def read_columns(
    path: Path,
    columns: Iterable[str] | None = None,
    *,
    nulls: str = "error",
    format: str | None = None,
    header: bool | None = None,
    storage_options: Options = None,
) -> dict[str, Any]:
    """Columns with the same rows: a `Ragged` for lists, and an array for numbers and times.

    Without `columns`, it reads all of those, and so leaves out text.
    """
    source = open_columns(as_path(path, storage_options), columns, nulls, format, header)
    return {name: x for name, x in zip(source.names, source.read()) if source.has_names or len(x)}


def _column(given: Any, argument: str) -> Any:
    """A `Ragged` or an array, on NumPy. Lists of lists are ragged, even if equally long."""
    try:
        return to_ragged(given, argument).to("numpy")
    except (TypeError, ValueError):
        if not hasattr(given, "__len__") or isinstance(given, str | Mapping):
            raise
        array = given if host_of(given) else _as_vector(given)
        if isinstance(array, np.ndarray) and array.dtype.kind in "mM":
            return array
        if array is None or (isinstance(array, np.ndarray) and array.dtype.kind not in "biufc"):
            raise
    if is_column(given):  # on their way to NumPy, its nulls became NaNs
        array = arguments.array(given, argument)[1].owner
    return Ragged(array, [0, len(array)]).to("numpy").values


def _as_vector(given: Any) -> Any:
    if not isinstance(given, list | tuple):
        return np.asarray(given)
    return given if all(isinstance(item, int | float | np.number) for item in given) else None


@named("write_columns")
def write_columns(
    path: Path,
    columns: Mapping[str, Any],
    *,
    format: str | None = None,
    storage_options: Options = None,
) -> None:
    """Write ragged columns and arrays that have equally many rows, atomically and exactly."""
    path = as_path(path, storage_options)
    format = format_of(path, format, RAGGED)
    if not isinstance(columns, Mapping) or not all(isinstance(name, str) for name in columns):
        raise TypeError(f"columns must be a dict by names, but is {checks.describe(columns)}")
    batch = {name: _column(given, f"columns[{name!r}]") for name, given in columns.items()}
    counts = {len(column): name for name, column in reversed(batch.items())}
    if len(counts) != 1:
        found = " and ".join(f"{name!r} has {rows}" for rows, name in reversed(counts.items()))
        raise ValueError(f"columns must have equally many rows, but {found or 'there are none'}")
    write_batches(path, format, [batch])
