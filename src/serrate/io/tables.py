"""The columns of a Parquet file, by row groups. Importing it needs PyArrow."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow
import pyarrow.parquet

from serrate.io.arrow_errors import reading
from serrate.io.columns import Column, columns_of, to_rows
from serrate.io.costs import to_read_parquet
from serrate.io.formats import location_of, size_of
from serrate.io.json_cells import json_rows
from serrate.io.parts import taken_apart
from serrate.io.ranges import Ranges
from serrate.io.urls import Url
from serrate.io.work import require_memory

# Decoding this many numbers at a time bounds the memory, whatever the size of a row group.
BATCH_NUMBERS = 1 << 19
_STREAMING = {"pre_buffer": False, "page_checksum_verification": True}
_BUFFER_BYTES, _REQUEST_BYTES = 1 << 20, 8 << 20  # of a column, from a disk and from a store
_KEPT_FOOTERS = 8  # threads may be at work on several files

Version: TypeAlias = tuple[Any, ...]  # changes when the file does
Footers: TypeAlias = Callable[[str, Version], Any]  # by a file's location and version


class Group(NamedTuple):
    """One column of a Parquet row group."""

    path: str
    location: str  # a worker has a working folder of its own
    version: Version
    number: int
    name: str
    column: Column
    first: int  # row, in its file
    rows: int
    slots: int  # one for each number, and for each list that is empty or null; for JSON, at most

    @property
    def place(self) -> str:
        return f"{self.path}, column {self.name!r}"

    def read(self, file: Any, null_rows_are_empty: bool, batch: int = 0) -> Iterator[Any]:
        """`batch` rows at a time, or else as many as have `BATCH_NUMBERS`."""
        rows = slots = 0
        convert = json_rows if self.column.is_json else to_rows
        with reading(self.place):
            for array in self.arrays(file, batch):
                part = convert(array, self.column, null_rows_are_empty, self.first + rows)
                values, levels = taken_apart(part)
                rows += len(part)
                slots += values.size + sum(int((o[1:] == o[:-1]).sum()) for o in levels)
                if slots > self.slots:
                    break
                yield part
            is_even = slots == self.slots or (self.column.is_json and slots < self.slots)
            if rows != self.rows or not is_even:
                claim = f"{self.rows} rows with {self.slots} values in row group {self.number}"
                raise ValueError(f"the footer promises {claim}, but {rows} with {slots} were read")

    @contextlib.contextmanager
    def opened(self, footers: Footers) -> Iterator[Any]:
        """Its file. That takes time for each of the file's columns, so they share one."""
        with contextlib.ExitStack() as stack:
            with reading(self.place):
                footer = footers(self.location, self.version)
                file, _ = stack.enter_context(_parquet(self.location, self.version, footer))
            yield file

    def arrays(self, file: Any, batch: int = 0) -> Iterator[Any]:
        each, kind = self.slots // max(self.rows, 1), self.column.kind
        nbytes = to_read_parquet(each, np.dtype(kind and kind.dtype).itemsize)
        require_memory(nbytes, f"by the footer, decoding a row of {each} values")
        for table in _batches(file, [self.column], batch or batch_rows([self]), [self.number]):
            (array,) = table.columns
            yield array


def batch_rows(groups: Sequence[Group]) -> int:
    """For columns of one row group that are decoded side by side."""
    return max(BATCH_NUMBERS * groups[0].rows // max(sum(group.slots for group in groups), 1), 1)


def kept_footers() -> Footers:
    """A cache of Parquet footers. Parsing one for each of its row groups takes quadratic time."""

    @functools.lru_cache(_KEPT_FOOTERS)
    def kept(location: str, version: Version) -> tuple[threading.Lock, list[Any]]:
        return threading.Lock(), []

    def footer(location: str, version: Version) -> Any:
        lock, found = kept(location, version)
        with lock:  # the threads all start on one file
            if not found:
                with _parquet(location, version) as (file, _):
                    found.append(file.metadata)
        return found[0]

    return footer


def _version(path: str) -> Version:
    """Size and modification time, which unlike the inode are the same on every machine."""
    facts = os.stat(path)
    return facts.st_size, facts.st_mtime_ns


def _batches(
    file: Any, columns: list[Column], rows: int, groups: list[int] | None
) -> Iterator[Any]:
    leaves = [file.schema.column(column.leaf).path for column in columns]
    yield from file.iter_batches(rows, groups, leaves, use_threads=False)


@contextlib.contextmanager
def _parquet(
    path: str, version: Version | None, footer: Any = None
) -> Iterator[tuple[Any, Version]]:
    """The file and its version, which starts with its size. It must be `version`, if given."""
    with contextlib.ExitStack() as stack:
        if isinstance(path, Url):
            source: Any = stack.enter_context(path.opened())
            found, size = (source.size, *source.version), _REQUEST_BYTES
        else:
            source = stack.enter_context(pyarrow.OSFile(path))
            found, size = _version(path), _BUFFER_BYTES
        if version not in (None, found):
            raise ValueError("the file has changed since its footer was read")
        options = {"metadata": footer, "buffer_size": size, **_STREAMING}
        yield stack.enter_context(pyarrow.parquet.ParquetFile(source, **options)), found


class _Visited(Exception):
    """PyArrow has been through the metadata, and asks for the first page."""


def _visit(location: str, size: int, footer: Any, columns: list[Column]) -> None:
    """`group.column` aborts the process if the column's metadata is damaged.

    Reading one row with pre-buffering visits that of every row group first, and raises an error
    instead. From a store that would fetch the column twice, so there the read itself is refused.
    """

    def refuse(start: int, count: int) -> bytes:
        raise _Visited

    source = Ranges(size, refuse) if isinstance(location, Url) else pyarrow.memory_map(location)
    with contextlib.suppress(_Visited), source:
        file = pyarrow.parquet.ParquetFile(source, metadata=footer, pre_buffer=True)
        next(_batches(file, columns, 1, None), None)


class ParquetFile:
    """A file whose footer has been read."""

    def __init__(self, path: str, is_ragged: bool) -> None:
        self.path, self._location = path, location_of(path)
        if not isinstance(path, Url):
            size_of(path)
        with reading(path), _parquet(self._location, None) as (file, self._version):
            self.footer, self.columns = file.metadata, columns_of(file.schema_arrow, is_ragged)
            for name, column in self.columns.items():
                is_text = not column.kind and not column.path and not column.type.num_fields
                if is_text and column.leaf < len(file.schema):
                    is_json = file.schema.column(column.leaf).logical_type.type == "JSON"
                    self.columns[name] = column._replace(is_json=is_json)

    def groups(self, names: Sequence[str]) -> list[list[Group]]:
        """Each column's row groups."""
        with reading(self.path):
            _visit(self._location, self._version[0], self.footer, [self.columns[n] for n in names])
            return list(map(self._groups, names))

    def _groups(self, name: str) -> list[Group]:
        """The footer's total may be too low: some writers put 0."""
        footer, column, groups, first = self.footer, self.columns[name], [], 0
        where = self.path, self._location, self._version
        for number in range(footer.num_row_groups):
            group = footer.row_group(number)
            rows, slots = group.num_rows, group.column(column.leaf).num_values
            if not 0 <= rows <= slots:
                claim = f"{rows} rows in row group {number}, but only {slots} values"
                raise ValueError(f"the footer promises {claim}")
            groups.append(Group(*where, number, name, column, first, rows, slots))
            first += rows
        if footer.num_rows > first:
            claim = f"{footer.num_rows} rows, but its row groups have {first}"
            raise ValueError(f"the footer promises {claim}")
        return groups
