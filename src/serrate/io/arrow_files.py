"""Columns of an Arrow IPC file or stream. Importing it needs PyArrow."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

import pyarrow
import pyarrow.ipc

from serrate.io.arrow_errors import reading
from serrate.io.columns import Column, columns_of, to_rows
from serrate.io.formats import location_of, opened, size_of
from serrate.io.urls import Url
from serrate.io.work import runs

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_REQUEST_BYTES = 1 << 20


class ArrowFile:
    """Its rows keep a local file memory-mapped."""

    def __init__(self, path: str, is_ragged: bool) -> None:
        self.path, self._location = path, location_of(path)
        with reading(path), self._opened(checks_end=True) as (schema, _):
            self.columns = columns_of(schema, is_ragged)

    @contextlib.contextmanager
    def _source(self) -> Iterator[Any]:
        if isinstance(self._location, Url):
            with opened(self._location, _REQUEST_BYTES) as file:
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
        with reading(self.path), self._opened() as (_, batches):
            return sum(map(len, batches))

    def _arrays(self, columns: list[Column]) -> Iterator[list[Any]]:
        with reading(self.path), self._opened() as (_, batches):
            for batch in batches:
                yield [batch.column(column.field) for column in columns]

    def read(self, names: tuple[str, ...], empty: bool, join_bytes: int) -> Iterator[list[Any]]:
        """Neighbouring batches are joined until they have `join_bytes`."""
        first, columns = 0, [self.columns[name] for name in names]
        for run in runs(self._arrays(columns), _nbytes, join_bytes):
            batch = []
            for name, column, arrays in zip(names, columns, zip(*run)):
                with reading(f"{self.path}, column {name!r}"):
                    for array in arrays:
                        array.validate(full=True)  # or PyArrow would follow damaged offsets
                    array = arrays[0] if len(run) == 1 else pyarrow.concat_arrays(arrays)
                    batch.append(to_rows(array, column, empty, first))
            yield batch
            first += len(array)


def _nbytes(arrays: list[Any]) -> int:
    return sum(array.get_total_buffer_size() for array in arrays)
