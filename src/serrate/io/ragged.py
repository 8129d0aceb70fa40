"""`read_ragged`, `iter_ragged` and `write_ragged`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from serrate.base import checks
from serrate.base.errors import named
from serrate.containers.foreign import asragged
from serrate.containers.ragged import Ragged
from serrate.io.formats import RAGGED, Options, Path, as_path, format_of, named_format, require
from serrate.io.listing import files_of
from serrate.io.parts import regrouped
from serrate.io.sources import Source, Texts
from serrate.io.writers import write_rows


def open_rows(path: Any, column: str | None, nulls: str, format: str | None) -> Source:
    """Finds the files and their format, and checks the column."""
    path = as_path(path)
    if column is not None and not isinstance(column, str):
        raise TypeError(f"column must be a name, but is {checks.describe(column)}")
    empty = checks.choice(nulls, "nulls", ("error", "empty")) == "empty"
    files = files_of(path, format and checks.choice(format, "format", RAGGED))
    default = None if files == [path] else "parquet"
    found = {
        format_of(f, format or (None if named_format(f) else default), RAGGED): f for f in files
    }
    if len(found) > 1:
        examples = " and ".join(found.values())
        raise ValueError(f"the files must have one format, but {examples} differ")
    (format,) = found
    if format not in ("parquet", "arrow"):
        return Texts(files, format, column, empty)
    require("pyarrow", f"reading {format.title()}")
    from serrate.io.table_sources import Arrows, Parquets

    return (Arrows if format == "arrow" else Parquets)(files, format, column, empty)


@named("read_ragged")
def read_ragged(
    path: Path,
    column: str | None = None,
    *,
    nulls: str = "error",
    format: str | None = None,
    storage_options: Options = None,
) -> Ragged:
    """The rows of a Parquet, Arrow, JSON Lines or text file, or of a folder or glob of them.

    `column` may be left out if only one holds lists of numbers. A null element is an error. So is
    a null row, unless `nulls` is `"empty"`.
    """
    return open_rows(as_path(path, storage_options), column, nulls, format).read()


@named("iter_ragged")
def iter_ragged(
    path: Path,
    column: str | None = None,
    *,
    nulls: str = "error",
    rows: int = 65536,
    format: str | None = None,
    storage_options: Options = None,
) -> Iterator[Ragged]:
    """What `read_ragged` reads, `rows` at a time and then the rest, in bounded memory.

    Text and JSON Lines are read once beforehand, so that all batches have one dtype.
    """
    rows = checks.count(rows, "rows", 1)
    return regrouped(open_rows(as_path(path, storage_options), column, nulls, format).parts(), rows)


@named("write_ragged")
def write_ragged(
    path: Path,
    x: Any,
    column: str = "values",
    *,
    format: str | None = None,
    storage_options: Options = None,
) -> None:
    """Write rows as Parquet, Arrow, JSON Lines or text, atomically and exactly."""
    path = as_path(path, storage_options)
    if not isinstance(column, str):
        raise TypeError(f"column must be a name, but is {checks.describe(column)}")
    write_rows(path, format_of(path, format, RAGGED), column, [asragged(x).to("numpy")])
