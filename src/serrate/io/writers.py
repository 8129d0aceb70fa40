"""Writes batches of rows to one file. Each batch is a column's name and rows, or several."""

from __future__ import annotations

import csv
import io
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import numpy as np

from serrate.containers.ragged import Ragged
from serrate.io import costs
from serrate.io.atomic import writing
from serrate.io.formats import extensions, require
from serrate.io.parts import by_size, put_together, taken_apart
from serrate.io.work import require_memory

Batch = Mapping[str, Any]  # each column is a Ragged, or an array with an item for each row

# The numbers in a row group: enough to compress well, and few enough for a Dask partition.
GROUP_NUMBERS = 1 << 22
_ENCODE = json.JSONEncoder(separators=(",", ":")).encode


def write_table(file: IO[bytes], format: str, batches: Iterable[Batch]) -> None:
    """As Parquet or Arrow. There must be a batch, if only an empty one, to give the types."""
    pyarrow = require("pyarrow", f"writing {format.title()}")
    from serrate.io.columns import to_arrow

    def column(rows: Any) -> Any:
        if isinstance(rows, Ragged):  # more tools read lists than large lists from Parquet
            return to_arrow(rows, np.int32 if format == "parquet" else np.int64)
        if rows.dtype.kind in "mM":
            return pyarrow.array(rows)
        return to_arrow(Ragged(rows, [0, len(rows)]), np.int64).values

    def table_of(batch: Batch) -> Any:
        table = pyarrow.table({name: column(x) for name, x in batch.items()})
        if format == "parquet":  # it encodes one column at a time
            nbytes = max(map(costs.to_write_column, batch.values()))
            require_memory(nbytes, "encoding rows this long as Parquet", "; write Arrow")
        return table

    tables = map(table_of, batches)  # a generator would keep each batch while the next is made
    table = next(tables)
    if format == "arrow":
        writer = require("pyarrow.ipc", "Arrow").new_file(file, table.schema)
    else:
        parquet = require("pyarrow.parquet", "Parquet")
        writer = parquet.ParquetWriter(file, table.schema, write_page_checksum=True)
    with writer:
        while table is not None:
            if len(table):
                writer.write_table(table)
            del table  # before the next is made
            table = next(tables, None)


def _separator(path: str, otherwise: str) -> str:
    return {".csv": ",", ".tsv": "\t"}.get(extensions(path)[0], otherwise)


def _numbers(batch: Batch, path: str) -> Iterable[str]:
    """A line of numbers for each row of the one column."""
    (x,), separator = batch.values(), _separator(path, " ")
    x = x.with_values(x.values.astype(np.uint8)) if x.dtype == bool else x
    return (separator.join(map(repr, row)) for row in x.tolist())


def _records(batch: Batch) -> Iterable[str]:
    return (_ENCODE(dict(zip(batch, row))) for row in zip(*(x.tolist() for x in batch.values())))


def _table(rows: Iterable[Iterable[str]], path: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=_separator(path, "\t"), lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _writable(x: Any, format: str) -> Any:
    values, levels = taken_apart(x)
    if values.dtype.kind == "c":
        raise TypeError(f"{format} cannot hold {values.dtype}; write the two parts as real numbers")
    if values.dtype.kind in "mM" and format not in ("parquet", "arrow"):
        raise TypeError(f"{format} cannot hold {values.dtype}; write Parquet or Arrow, or integers")
    if values.dtype.name != "bfloat16":
        return x
    require_memory(4 * values.size, f"widening {values.size} numbers to float32")
    return put_together(values.astype(np.float32), levels)


def _cut(batches: Iterable[Batch], format: str) -> Iterator[Batch]:
    size = GROUP_NUMBERS if format == "parquet" else GROUP_NUMBERS >> 4
    for given in batches:
        batch = {name: _writable(x, format) for name, x in given.items()}
        if format == "arrow" or not any(map(len, batch.values())):  # one batch can be mapped
            yield batch
        else:
            for rows in by_size(*batch.values(), size=size):
                yield {name: x[rows] for name, x in batch.items()}


def _write_lines(
    file: IO[bytes], path: str, format: str, batches: Iterable[Batch], is_bare: bool
) -> None:
    has_rows = False
    for number, batch in enumerate(batches):
        longest = max(x.max_length if isinstance(x, Ragged) else 1 for x in batch.values())
        nbytes = sum(costs.to_write_lines(x, format) for x in batch.values())
        require_memory(nbytes, f"writing a row of length {longest} as {format}", "; write Arrow")
        if format == "json":
            if text := ",\n".join(_records(batch)):
                file.write(((",\n" if has_rows else "[\n") + text).encode())
                has_rows = True
        elif format == "jsonl" or is_bare:
            lines = _records(batch) if format == "jsonl" else _numbers(batch, path)
            file.write("\n".join(itertools.chain(lines, [""])).encode())
        else:
            cells = zip(*(map(_ENCODE, x.tolist()) for x in batch.values()))
            file.write(_table(cells if number else itertools.chain([batch], cells), path))
    if format == "json":
        file.write(b"\n]\n" if has_rows else b"[]\n")


def write_batches(path: str, format: str, batches: Iterable[Batch], is_bare: bool = False) -> None:
    """Text is a table with a header, or if `is_bare` the numbers of one column."""
    with writing(path) as file:
        if format in ("parquet", "arrow"):
            write_table(file, format, _cut(batches, format))
        else:
            _write_lines(file, path, format, _cut(batches, format), is_bare)


def write_rows(path: str, format: str, column: str, parts: Iterable[Ragged]) -> None:
    """Write one column. There must be a part, if only an empty one, to give the type."""

    def batch_of(x: Ragged) -> Batch:
        if format == "text" and (isinstance(x.values, Ragged) or x.values.ndim > 1):
            rule = "text holds one level of plain numbers"
            raise ValueError(f"{rule}; write Parquet, Arrow or JSON Lines")
        return {column: x}

    write_batches(path, format, map(batch_of, parts), is_bare=True)
