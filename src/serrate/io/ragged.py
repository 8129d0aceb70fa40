"""`read_ragged`, `iter_ragged` and `write_ragged`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from serrate.base import checks
from serrate.base.errors import named
from serrate.containers.foreign import asragged
from serrate.containers.ragged import Ragged
from serrate.io.formats import RAGGED, Options, Path, as_path, format_of, named_format, require
from serrate.io.listing import files_of
from serrate.io.parts import regrouped
from serrate.io.request import Request
from serrate.io.sources import Source
from serrate.io.text_sources import Jsons, open_text
from serrate.io.writers import write_rows


def _format(files: list[str], path: str, given: str | None) -> str:
    """pandas names Parquet for the codec within it, so a compression's extension is passed over."""
    default = None if files == [path] else "parquet"
    found = {}
    for file in files:
        format = given or named_format(file) or default
        if format != "parquet":
            format = format_of(file, given, RAGGED)
        found[format] = file
    if len(found) > 1:
        examples = " and ".join(found.values())
        raise ValueError(f"the files must have one format, but {examples} differ")
    return next(iter(found))


def _open(
    path: Any,
    names: tuple[str, ...] | None,
    is_ragged: bool,
    nulls: str,
    format: str | None,
    header: bool | None,
) -> Source:
    """Finds the files and their format, and checks the columns."""
    empty = checks.choice(nulls, "nulls", ("error", "empty")) == "empty"
    header = None if header is None else checks.flag(header, "header")
    given = None if format is None else checks.choice(format, "format", RAGGED)
    request, path = Request(names, is_ragged, empty, header, given), as_path(path)
    format = _format(files := files_of(path, given), path, given)
    if format == "text":
        return open_text(files, request)
    if header is not None:
        raise ValueError(f"header= is for text, but {path} is {format}")
    if format in ("json", "jsonl"):
        return Jsons(files, format, request)
    require("pyarrow", f"reading {format.title()}")
    from serrate.io.table_sources import Arrows, Parquets

    return (Arrows if format == "arrow" else Parquets)(files, request)


def open_rows(
    path: Any, column: str | None, nulls: str, format: str | None, header: bool | None = None
) -> Source:
    """One column of lists."""
    if column is not None and not isinstance(column, str):
        raise TypeError(f"column must be a name, but is {checks.describe(column)}")
    return _open(path, None if column is None else (column,), True, nulls, format, header)


def open_columns(
    path: Any, columns: Any, nulls: str, format: str | None, header: bool | None = None
) -> Source:
    """Columns of lists or of numbers; with `None`, all of those."""
    if columns is None:
        return _open(path, None, False, nulls, format, header)
    is_listed = isinstance(columns, Iterable) and not isinstance(columns, str)
    names = list(columns) if is_listed else [columns]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"columns must be one or more names, but is {checks.describe(columns)}")
    return _open(path, tuple(dict.fromkeys(names)), False, nulls, format, header)


@named("read_ragged")
def read_ragged(
    path: Path,
    column: str | None = None,
    *,
    nulls: str = "error",
    format: str | None = None,
    header: bool | None = None,
    storage_options: Options = None,
) -> Ragged:
    """The rows of a Parquet, Arrow, JSON or text file, or of a folder or glob of them.

    `column` may be left out if only one holds lists of numbers. A null element is an error. So is
    a null row, unless `nulls` is `"empty"`. `header` says whether a text's first line is one.
    """
    source = open_rows(as_path(path, storage_options), column, nulls, format, header)
    rows: Ragged = source.read()[0]
    return rows


@named("iter_ragged")
def iter_ragged(
    path: Path,
    column: str | None = None,
    *,
    nulls: str = "error",
    rows: int = 65536,
    format: str | None = None,
    header: bool | None = None,
    storage_options: Options = None,
) -> Iterator[Ragged]:
    """What `read_ragged` reads, `rows` at a time and then the rest, in bounded memory.

    Text and JSON are read once beforehand, so that all batches have one dtype.
    """
    rows = checks.count(rows, "rows", 1)
    source = open_rows(as_path(path, storage_options), column, nulls, format, header)
    return regrouped(source.parts(), rows)


@named("write_ragged")
def write_ragged(
    path: Path,
    x: Any,
    column: str = "values",
    *,
    format: str | None = None,
    storage_options: Options = None,
) -> None:
    """Write rows as Parquet, Arrow, JSON or text, atomically and exactly."""
    path = as_path(path, storage_options)
    if not isinstance(column, str):
        raise TypeError(f"column must be a name, but is {checks.describe(column)}")
    write_rows(path, format_of(path, format, RAGGED), column, [asragged(x).to("numpy")])
