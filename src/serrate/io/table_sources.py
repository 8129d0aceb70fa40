"""Sources whose schemas give the kind: Parquet and Arrow. Importing it needs PyArrow."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from serrate.containers.ragged import Ragged
from serrate.io.arrow_errors import reading
from serrate.io.arrow_files import ArrowFile
from serrate.io.cells import held_in
from serrate.io.json_cells import json_rows, texts_of
from serrate.io.parts import (
    Kind,
    as_kind,
    by_size,
    common_kind,
    joined_as,
    kind_of,
    nbytes_of,
    regrouped,
)
from serrate.io.request import Held, Request
from serrate.io.row_groups import decoded
from serrate.io.sources import Source
from serrate.io.tables import Footers, Group, ParquetFile, batch_rows, kept_footers
from serrate.io.urls import REQUESTS, Url
from serrate.io.work import gathered, in_order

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
            for name, groups in zip(self.names, file.groups(self.names)):
                kind = file.columns[name].kind
                if file.columns[name].is_json:
                    groups, kind = self._surveyed(groups)
                self._widen(name, kind, file.path)
                self.groups.setdefault(name, []).extend(groups)

    def _held(self, file: ParquetFile, name: str) -> Held:
        column, wanted = file.columns[name], self._request.names
        if not column.is_json or (wanted and name not in wanted):
            return column.held
        held = Held("null")
        for group in file.groups([name])[0][:1]:
            with group.opened(self._footers) as opened, reading(group.place):
                arrays = itertools.islice(group.arrays(opened, _JSON_ROWS), 1)
                held = held_in(cell for array in arrays for cell in texts_of(array))
        levels = 1 if wanted and held.words == "null" else held.levels or None
        return Held(f"JSON {held.words}", levels, is_second=True)

    def _surveyed(self, groups: list[Group]) -> tuple[list[Group], Kind]:
        """Only reading a column of JSON shows its kind, and how many numbers it may have."""
        kinds, slots = [], []
        for group in groups:
            first, count = group.first, group.rows
            with group.opened(self._footers) as file, reading(group.place):
                for array in group.arrays(file, _JSON_ROWS):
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
        return sum(group.rows for group in self.groups[self.names[0]])

    def batches(self) -> Iterator[list[Any]]:
        for groups in zip(*self.groups.values()):
            rows, empty = batch_rows(groups), self.null_rows_are_empty
            with groups[0].opened(self._footers) as file:
                columns = (regrouped(group.read(file, empty, rows), rows) for group in groups)
                for batch in zip(*columns, strict=True):
                    yield list(map(as_kind, batch, self.kinds))

    def read(self) -> list[Any]:
        columns = list(self.groups.values())
        return decoded(columns, self.kinds, self.null_rows_are_empty, self._footers)


def read_groups(
    groups: list[Group], kind: Kind, null_rows_are_empty: bool, footers: Footers | None = None
) -> Ragged:
    rows: Ragged = decoded([groups], [kind], null_rows_are_empty, footers or kept_footers())[0]
    return rows
