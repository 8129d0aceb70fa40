"""One list column of a Parquet file or of an Arrow IPC file. Importing it needs PyArrow."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.ipc
import pyarrow.parquet

from serrate.containers.ragged import Ragged
from serrate.io.columns import Column, columns_of, to_rows
from serrate.io.formats import size_of
from serrate.io.parts import taken_apart

# Decoding this many numbers at a time bounds the memory, whatever the size of a row group.
BATCH_NUMBERS = 1 << 18
_BUFFER_BYTES = 1 << 20
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


@contextlib.contextmanager
def _reading(place: str) -> Iterator[None]:
    """PyArrow's errors name no file, and call damage an `OSError`."""
    try:
        yield
    except MemoryError as error:
        raise MemoryError(f"{place}: {error}") from None
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):
            raise
        cause = " ".join(str(error).split())
        raise ValueError(
            f"{place}: the file is cut off, damaged or of another format: {cause}"
        ) from None
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


class Group(NamedTuple):
    """Rows that can be read on their own: a Parquet row group, or a whole Arrow file."""

    path: str
    number: int | None  # `None` for Arrow
    name: str
    column: Column
    first: int  # row, in its file
    rows: int
    slots: int  # Parquet has one for each number, and for each list that is empty or null

    def read(self, null_rows_are_empty: bool, opened: dict[str, Any]) -> Iterator[Ragged]:
        """`opened` keeps the last footer, which takes long to parse if there are many groups."""
        rows = slots = 0
        with _reading(f"{self.path}, column {self.name!r}"):
            for array in self._arrays(opened):
                part = to_rows(array, self.column.path, null_rows_are_empty, self.first + rows)
                rows += len(part)
                if self.number is not None:
                    values, levels = taken_apart(part)
                    slots += values.size + sum(int((o[1:] == o[:-1]).sum()) for o in levels)
                yield part
            if (rows, slots) != (self.rows, self.slots):
                claim = f"{self.rows} rows with {self.slots} values in row group {self.number}"
                raise ValueError(f"the footer promises {claim}, but {rows} with {slots} were read")

    def _arrays(self, opened: dict[str, Any]) -> Iterator[Any]:
        if self.number is None:
            for batch in _batches(self.path, [self.column.field]):
                batch.validate(full=True)  # or PyArrow would follow damaged offsets
                yield batch.column(0)
            return
        with _parquet(self.path, opened.get(self.path)) as file:
            if self.path not in opened:
                opened.clear()
                opened[self.path] = file.metadata
            rows = max(BATCH_NUMBERS * self.rows // max(self.slots, 1), 1)
            leaf = file.schema.column(self.column.leaf).path
            for batch in file.iter_batches(rows, [self.number], [leaf], use_threads=False):
                (array,) = batch.columns
                yield array


def _parquet(path: str, footer: Any = None) -> Any:
    return pyarrow.parquet.ParquetFile(
        path,
        metadata=footer,
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
    )


def _ipc(path: str, fields: list[int] | None = None) -> Any:
    """A reader of the file form or the stream form. What it reads keeps the memory mapped."""
    with pyarrow.memory_map(path) as file:
        memory = file.read_buffer()
    options = pyarrow.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    if memory[:6].to_pybytes() == b"ARROW1":
        return pyarrow.ipc.open_file(memory, options=options)
    if memory[-8:].to_pybytes() != _END_OF_STREAM:
        raise pyarrow.ArrowInvalid("it has no mark for the end of an Arrow stream")
    return pyarrow.ipc.open_stream(memory, options=options)


def _batches(path: str, fields: list[int]) -> Iterator[Any]:
    reader = _ipc(path, fields)
    if isinstance(reader, pyarrow.ipc.RecordBatchFileReader):
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from reader


class Table:
    """A file's columns."""

    def __init__(self, path: str, format: str) -> None:
        self.path, self._footer = path, None
        size_of(path)
        with _reading(path):
            if format == "arrow":
                self.columns = columns_of(_ipc(path).schema)
                return
            with _parquet(path) as file:
                self.columns, self._footer = columns_of(file.schema_arrow), file.metadata

    def groups(self, name: str) -> list[Group]:
        """The footer's own count of rows is ignored: some writers leave it at 0."""
        column, groups, first = self.columns[name], [], 0
        with _reading(self.path):
            if self._footer is None:
                rows = sum(map(len, _batches(self.path, [column.field])))
                return [Group(self.path, None, name, column, 0, rows, 0)]
            for number in range(self._footer.num_row_groups):
                group = self._footer.row_group(number)
                rows, slots = group.num_rows, group.column(column.leaf).num_values
                if not 0 <= rows <= slots:
                    claim = f"{rows} rows in row group {number}, but only {slots} values"
                    raise ValueError(f"the footer promises {claim}")
                groups.append(Group(self.path, number, name, column, first, rows, slots))
                first += rows
        return groups
