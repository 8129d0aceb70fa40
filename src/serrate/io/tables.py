"""One list column of a Parquet file or of an Arrow IPC file. Importing it needs PyArrow."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow
import pyarrow.ipc
import pyarrow.parquet

from serrate.containers.ragged import Ragged
from serrate.io.columns import Column, columns_of, to_rows
from serrate.io.costs import to_read_parquet
from serrate.io.formats import opened, size_of
from serrate.io.parts import taken_apart
from serrate.io.ranges import Ranges
from serrate.io.urls import Url
from serrate.io.work import require_memory, runs

# Decoding this many numbers at a time bounds the memory, whatever the size of a row group.
BATCH_NUMBERS = 1 << 19
_STREAMING = {"pre_buffer": False, "page_checksum_verification": True}
_BUFFER_BYTES, _REQUEST_BYTES = 1 << 20, 8 << 20  # of a column, from a disk and from a store
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_KEPT_FOOTERS = 8  # threads may be at work on several files

Version: TypeAlias = tuple[Any, ...]  # changes when the file does
Footers: TypeAlias = Callable[[str, Version], Any]  # by a file's location and version
Choose: TypeAlias = Callable[[str, dict[str, Column]], str]  # names one of a file's columns


@contextlib.contextmanager
def _reading(place: str) -> Iterator[None]:
    """Adds the file's name to PyArrow's errors, and reports a damaged file as a `ValueError`."""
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


def _location(path: str) -> str:
    """The same file from any working folder, such as a worker's."""
    return path if isinstance(path, Url) else os.path.abspath(path)


class ArrowFile:
    """One column of an Arrow IPC file or stream. Its rows keep a local file memory-mapped."""

    def __init__(self, path: str, choose: Choose) -> None:
        self.path, self._location = path, _location(path)
        with _reading(path), self._opened(checks_end=True) as (schema, _):
            columns = columns_of(schema)
        self._name = choose(path, columns)
        self._column = columns[self._name]

    @contextlib.contextmanager
    def _source(self) -> Iterator[Any]:
        if isinstance(self._location, Url):
            with opened(self._location, _BUFFER_BYTES) as file:
                yield pyarrow.PythonFile(file, "r")
            return
        size_of(self._location)
        with pyarrow.memory_map(self._location) as file:
            memory = file.read_buffer()
        yield pyarrow.BufferReader(memory)

    @contextlib.contextmanager
    def _opened(self, checks_end: bool = False) -> Iterator[tuple[Any, Iterator[Any]]]:
        """The schema and the batches, with all columns: selecting some makes PyArrow copy."""
        with self._source() as source:
            size, is_file = source.size(), source.read(6) == b"ARROW1"
            source.seek(0)
            if is_file:
                reader = pyarrow.ipc.open_file(source)
                yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
                return
            if checks_end and source.read_at(8, max(size - 8, 0)) != _END_OF_STREAM:
                # The mark is optional. Without it, only reading on shows if a batch is cut off.
                source.seek(0)
                collections.deque(pyarrow.ipc.open_stream(source), 0)
            source.seek(0)
            reader = pyarrow.ipc.open_stream(source)

            def batches() -> Iterator[Any]:
                yield from reader
                if rest := size - source.tell():
                    raise pyarrow.ArrowInvalid(f"{rest} bytes follow the end of its first stream")

            yield reader.schema, batches()

    @property
    def rows(self) -> int:
        with _reading(self.path), self._opened() as (_, batches):
            return sum(map(len, batches))

    def read(self, null_rows_are_empty: bool, join_bytes: int) -> Iterator[Ragged]:
        """Neighbouring batches are joined until they have `join_bytes`."""
        column, first = self._column, 0
        with _reading(f"{self.path}, column {self._name!r}"), self._opened() as (_, batches):
            arrays = (batch.column(column.field) for batch in batches)
            for run in runs(arrays, lambda array: array.get_total_buffer_size(), join_bytes):
                for array in run:
                    array.validate(full=True)  # or PyArrow would follow damaged offsets
                array = run[0] if len(run) == 1 else pyarrow.concat_arrays(run)
                yield to_rows(array, column.path, null_rows_are_empty, first)
                first += len(array)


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
    slots: int  # one for each number, and for each list that is empty or null

    def read(self, null_rows_are_empty: bool, footers: Footers) -> Iterator[Ragged]:
        rows = slots = 0
        with _reading(f"{self.path}, column {self.name!r}"):
            for array in self._arrays(footers):
                part = to_rows(array, self.column.path, null_rows_are_empty, self.first + rows)
                values, levels = taken_apart(part)
                rows += len(part)
                slots += values.size + sum(int((o[1:] == o[:-1]).sum()) for o in levels)
                if slots > self.slots:
                    break
                yield part
            if (rows, slots) != (self.rows, self.slots):
                claim = f"{self.rows} rows with {self.slots} values in row group {self.number}"
                raise ValueError(f"the footer promises {claim}, but {rows} with {slots} were read")

    def _arrays(self, footers: Footers) -> Iterator[Any]:
        footer = footers(self.location, self.version)
        with _parquet(self.location, self.version, footer) as (file, _):
            rows = max(BATCH_NUMBERS * self.rows // max(self.slots, 1), 1)
            each, kind = self.slots // max(self.rows, 1), self.column.kind
            nbytes = to_read_parquet(each, np.dtype(kind and kind.dtype).itemsize)
            require_memory(nbytes, f"by the footer, decoding a row of {each} values")
            yield from _batches(file, self.column, rows, [self.number])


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


def _batches(file: Any, column: Column, rows: int, groups: list[int] | None) -> Iterator[Any]:
    leaf = file.schema.column(column.leaf).path
    for batch in file.iter_batches(rows, groups, [leaf], use_threads=False):
        (array,) = batch.columns
        yield array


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


def _visit(location: str, size: int, footer: Any, column: Column) -> None:
    """`group.column` aborts the process if the column's metadata is damaged.

    Reading one row with pre-buffering visits that of every row group first, and raises an error
    instead. From a store that would fetch the column twice, so there the read itself is refused.
    """

    def refuse(start: int, count: int) -> bytes:
        raise _Visited

    source = Ranges(size, refuse) if isinstance(location, Url) else pyarrow.memory_map(location)
    with contextlib.suppress(_Visited), source:
        file = pyarrow.parquet.ParquetFile(source, metadata=footer, pre_buffer=True)
        next(_batches(file, column, 1, None), None)


def row_groups(path: str, choose: Choose) -> list[Group]:
    """The chosen column's row groups. The footer's total may be too low: some writers put 0."""
    if not isinstance(location := _location(path), Url):
        size_of(path)
    with _reading(path), _parquet(location, None) as (file, version):
        footer, columns = file.metadata, columns_of(file.schema_arrow)
    column = columns[name := choose(path, columns)]
    groups, first = [], 0
    with _reading(path):
        _visit(location, version[0], footer, column)
        for number in range(footer.num_row_groups):
            group = footer.row_group(number)
            rows, slots = group.num_rows, group.column(column.leaf).num_values
            if not 0 <= rows <= slots:
                claim = f"{rows} rows in row group {number}, but only {slots} values"
                raise ValueError(f"the footer promises {claim}")
            groups.append(Group(path, location, version, number, name, column, first, rows, slots))
            first += rows
        if footer.num_rows > first:
            claim = f"{footer.num_rows} rows, but its row groups have {first}"
            raise ValueError(f"the footer promises {claim}")
    return groups
