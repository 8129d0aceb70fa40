"""Sources whose schemas give the kind: Parquet and Arrow. Importing it needs PyArrow."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from serrate.containers.ragged import Ragged
from serrate.io.arrow_errors import reading
from serrate.io.arrow_files import ArrowFile
from serrate.io.cells import held_in
from serrate.io.json_cells import json_rows, texts_of
from serrate.io.parts import (
    Kind,
    Levels,
    as_kind,
    by_size,
    common_kind,
    joined_as,
    joined_levels,
    kind_of,
    nbytes_of,
    put_together,
    regrouped,
    taken_apart,
)
from serrate.io.request import Held, Request
from serrate.io.sources import Source
from serrate.io.tables import Footers, Group, ParquetFile, batch_rows, kept_footers
from serrate.io.urls import REQUESTS, Url
from serrate.io.work import gathered, in_order, require_memory

_JOIN_BYTES = 255 << 20  # so that even bits cannot outgrow a list's int32 offsets
_JSON_ROWS = 1024  # at a time, as the footer does not say how long they are


class _Tables(Source):
    """The first file settles which columns are read."""

    def __init__(self, files: list[str], format: str, request: Request) -> None:
        self.files, self.format, self._request = files, format, request
        self.null_rows_are_empty = request.null_rows_are_empty
        self._kinds: dict[str, tuple[Kind, str]] = {}  # each with a file that has it

    def _opened(self, reader: Callable[..., Any]) -> Iterator[Any]:
        open_file = functools.partial(reader, is_ragged=self._request.is_ragged)
        if isinstance(self.files[0], Url):
            return in_order(open_file, self.files, REQUESTS)
        return map(open_file, self.files)

    def _choose(self, path: str, held: Mapping[str, Held]) -> None:
        self.names = self._request.chosen(path, held)
        self._request = self._request._replace(names=self.names)

    def _widen(self, name: str, kind: Kind, path: str) -> None:
        known, other = self._kinds.get(name, (kind, path))
        if not (wide := known.widened(kind)):
            found = f"{other} has {known} and {path} has {kind}"
            raise ValueError(f"column {name!r} must have one type, but {found}")
        self._kinds[name] = wide, other if wide == known else path

    @property
    def kinds(self) -> list[Kind]:
        return [self._kinds[name][0] for name in self.names]


class Arrows(_Tables):
    def __init__(self, files: list[str], request: Request) -> None:
        super().__init__(files, "arrow", request)
        self._files = []
        for file in self._opened(ArrowFile):
            self._choose(file.path, {name: each.held for name, each in file.columns.items()})
            for name in self.names:
                self._widen(name, file.columns[name].kind, file.path)
            self._files.append(file)

    @functools.cached_property
    def rows(self) -> int:
        return sum(file.rows for file in self._files)

    def _batches(self, join_bytes: int) -> Iterator[list[Any]]:
        for file in self._files:
            yield from file.read(self.names, self.null_rows_are_empty, join_bytes)

    def batches(self) -> Iterator[list[Any]]:
        """They are cut up, as one may be the whole file and the caller may copy a part."""
        for batch in self._batches(0):
            for rows in by_size(*batch):
                yield [as_kind(x[rows], kind) for x, kind in zip(batch, self.kinds)]

    def read(self) -> list[Any]:
        every = self._batches(_JOIN_BYTES)
        batches = gathered(every, lambda batch: sum(map(nbytes_of, batch)), self.files[0])
        return [joined_as([b[i] for b in batches], kind) for i, kind in enumerate(self.kinds)]


class Parquets(_Tables):
    """`groups` has each column's row groups."""

    def __init__(self, files: list[str], request: Request) -> None:
        super().__init__(files, "parquet", request)
        self._footers = kept_footers()
        self.groups: dict[str, list[Group]] = {}
        for file in self._opened(ParquetFile):
            self._choose(file.path, {name: self._held(file, name) for name in file.columns})
            for name in self.names:
                groups, kind = file.groups(name), file.columns[name].kind
                if file.columns[name].is_json:
                    groups, kind = self._surveyed(groups)
                self._widen(name, kind, file.path)
                self.groups.setdefault(name, []).extend(groups)
        self.pieces, self.kind = self.groups[self.names[0]], self.kinds[0]

    def _held(self, file: ParquetFile, name: str) -> Held:
        column, wanted = file.columns[name], self._request.names
        if not column.is_json or (wanted and name not in wanted):
            return column.held
        held = Held("null")
        for group in file.groups(name)[:1]:
            arrays = group.arrays(self._footers, _JSON_ROWS)
            with reading(group.place), contextlib.closing(arrays):
                held = held_in(cell for a in itertools.islice(arrays, 1) for cell in texts_of(a))
        levels = 1 if wanted and held.words == "null" else held.levels or None
        return Held(f"JSON {held.words}", levels, is_second=True)

    def _surveyed(self, groups: list[Group]) -> tuple[list[Group], Kind]:
        """Only reading a column of JSON shows its kind, and how many numbers it may have."""
        kinds, slots = [], []
        for group in groups:
            first, count = group.first, group.rows
            with reading(group.place):
                for array in group.arrays(self._footers, _JSON_ROWS):
                    x = json_rows(array, group.column, self.null_rows_are_empty, first)
                    kinds.append(x if isinstance(x, Kind) else kind_of(x))
                    count += sum(map(len, texts_of(array))) // 2
                    first += len(array)
            slots.append(count)
        kind = common_kind(kinds)
        return [
            group._replace(column=group.column._replace(kind=kind), slots=count)
            for group, count in zip(groups, slots)
        ], kind

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.pieces)

    def batches(self) -> Iterator[list[Any]]:
        for groups in zip(*self.groups.values()):
            rows, empty = batch_rows(groups), self.null_rows_are_empty
            columns = (regrouped(g.read(empty, self._footers, rows), rows) for g in groups)
            for batch in zip(*columns, strict=True):
                yield list(map(as_kind, batch, self.kinds))

    def read(self) -> list[Any]:
        return [
            read_groups(groups, kind, self.null_rows_are_empty, self._footers)
            for groups, kind in zip(self.groups.values(), self.kinds)
        ]


def read_groups(
    groups: list[Group], kind: Kind, null_rows_are_empty: bool, footers: Footers | None = None
) -> Ragged:
    """Threads decode row groups into the result. Gaps for empty lists are closed after."""
    starts = [0, *itertools.accumulate(group.slots for group in groups)]
    if rows := sum(group.rows for group in groups):
        what = f"{groups[0].path}: by the footers, reading {rows} rows with {starts[-1]} values"
        nbytes = starts[-1] * np.dtype(kind.dtype).itemsize + 16 * rows
        require_memory(nbytes, what, "; iter_ragged reads in batches")
    numbers, count, levels = np.empty(starts[-1], kind.dtype), 0, []
    footers = footers or kept_footers()
    threads = REQUESTS if groups and isinstance(groups[0].location, Url) else 1

    def decode(number: int) -> tuple[int, int, list[Levels]]:
        start = stop = starts[number]
        structures = []
        for part in groups[number].read(null_rows_are_empty, footers):
            values, structure = taken_apart(as_kind(part, kind))
            numbers[stop : stop + values.size] = values.reshape(-1)
            stop += values.size
            structures.append(structure)
        return start, stop, structures

    for start, stop, structures in in_order(decode, range(len(groups)), threads):
        if start > count:
            numbers[count : count + stop - start] = numbers[start:stop]
        count += stop - start
        levels += structures
    if not levels:
        return as_kind(None, kind)
    rows_read: Ragged = put_together(
        numbers[:count].reshape(-1, *kind.trailing), joined_levels(levels)
    )
    return rows_read
