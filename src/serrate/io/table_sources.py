"""Sources whose schemas give the kind: Parquet and Arrow. Importing it needs PyArrow."""

from __future__ import annotations

import abc
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from serrate.containers.ragged import Ragged, nested
from serrate.io.columns import Column
from serrate.io.parts import (
    Kind,
    Levels,
    as_kind,
    by_size,
    joined_as,
    joined_levels,
    nbytes_of,
    taken_apart,
)
from serrate.io.sources import Source, chosen_column
from serrate.io.tables import ArrowFile, Footers, Group, kept_footers, row_groups
from serrate.io.urls import REQUESTS, Url
from serrate.io.work import gathered, in_order, require_memory

_JOIN_BYTES = 255 << 20  # so that even bits cannot outgrow a list's int32 offsets


class _Tables(Source):
    """`pieces` are the chosen column of each Arrow file, or of each Parquet row group."""

    def __init__(self, files: list[str], format: str, column: str | None, nulls: bool) -> None:
        self.files, self.format, self.column = files, format, column
        self.null_rows_are_empty = nulls
        self._kinds: dict[Kind, str] = {}  # each with the first file that has it
        self.pieces = [piece for path in files for piece in self._pieces_of(path)]
        self.kind = max(self._kinds, key=lambda kind: (kind.dtype is not None, kind.levels))
        for kind, path in self._kinds.items():
            if not self.kind.admits(kind):
                found = f"{self._kinds[self.kind]} has {self.kind} and {path} has {kind}"
                raise ValueError(f"column {self.column!r} must have one type, but {found}")

    @abc.abstractmethod
    def _pieces_of(self, path: str) -> Sequence[Any]: ...

    def _choose(self, path: str, columns: dict[str, Column]) -> str:
        others = {name: None if c.kind else str(c.type) for name, c in columns.items()}
        self.column = chosen_column(path, self.column, others)
        self._kinds.setdefault(columns[self.column].kind or Kind(1, (), None), path)
        return self.column

    @functools.cached_property
    def survey(self) -> tuple[int, Kind]:
        return sum(piece.rows for piece in self.pieces), self.kind


class Arrows(_Tables):
    def _pieces_of(self, path: str) -> list[ArrowFile]:
        return [ArrowFile(path, self._choose)]

    def _batches(self, join_bytes: int) -> Iterator[Ragged]:
        for piece in self.pieces:
            yield from piece.read(self.null_rows_are_empty, join_bytes)

    def parts(self) -> Iterator[Ragged]:
        """Batches are cut up, as one may be the whole file and the caller may copy a part."""
        return (as_kind(x[rows], self.kind) for x in self._batches(0) for rows in by_size(x))

    def read(self) -> Ragged:
        return joined_as(gathered(self._batches(_JOIN_BYTES), nbytes_of, self.files[0]), self.kind)


class Parquets(_Tables):
    def _pieces_of(self, path: str) -> list[Group]:
        return row_groups(path, self._choose)

    def parts(self) -> Iterator[Ragged]:
        footers = kept_footers()
        for group in self.pieces:
            for part in group.read(self.null_rows_are_empty, footers):
                yield as_kind(part, self.kind)

    def read(self) -> Ragged:
        return read_groups(self.pieces, self.kind, self.null_rows_are_empty)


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
    return nested(numbers[:count].reshape(-1, *kind.trailing), joined_levels(levels))
