"""Decodes Parquet's row groups into whole columns, on threads. Importing it needs PyArrow."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from serrate.io.parts import Kind, Levels, as_kind, joined_levels, put_together, taken_apart
from serrate.io.tables import Footers, Group
from serrate.io.urls import REQUESTS, Url
from serrate.io.work import in_order, require_memory


class _Filling:
    """A column that threads decode row groups into. Gaps for empty lists are closed after."""

    def __init__(self, groups: list[Group], kind: Kind) -> None:
        self._groups, self._kind = groups, kind
        self._starts = [0, *itertools.accumulate(group.slots for group in groups)]
        self._numbers, self._count = np.empty(self._starts[-1], kind.dtype), 0
        self._levels: list[Levels] = []

    def decode(self, number: int, file: Any, empty: bool) -> tuple[int, int, list[Levels]]:
        start = stop = self._starts[number]
        structures = []
        for part in self._groups[number].read(file, empty):
            values, structure = taken_apart(as_kind(part, self._kind))
            self._numbers[stop : stop + values.size] = values.reshape(-1)
            stop += values.size
            structures.append(structure)
        return start, stop, structures

    def append(self, start: int, stop: int, structures: list[Levels]) -> None:
        if start > self._count:
            self._numbers[self._count : self._count + stop - start] = self._numbers[start:stop]
        self._count += stop - start
        self._levels += structures

    def whole(self) -> Any:
        if not self._levels:
            return as_kind(None, self._kind)
        values = self._numbers[: self._count].reshape(-1, *self._kind.trailing)
        return put_together(values, joined_levels(self._levels))


def decoded(
    columns: list[list[Group]], kinds: list[Kind], empty: bool, footers: Footers
) -> list[Any]:
    first = columns[0]
    if rows := sum(group.rows for group in first):
        slots = [sum(group.slots for group in groups) for groups in columns]
        what = f"{first[0].path}: by the footers, reading {rows} rows with {sum(slots)} values"
        nbytes = sum(
            count * np.dtype(kind.dtype).itemsize + 16 * rows * bool(kind.levels)
            for count, kind in zip(slots, kinds)
        )
        require_memory(nbytes, what, "; iter_ragged reads in batches")
    fillings = list(map(_Filling, columns, kinds))

    def decode(number: int) -> list[Any]:
        with first[number].opened(footers) as file:
            return [filling.decode(number, file, empty) for filling in fillings]

    threads = REQUESTS if first and isinstance(first[0].location, Url) else 1
    for results in in_order(decode, range(len(first)), threads):
        for filling, each in zip(fillings, results):
            filling.append(*each)
    return [filling.whole() for filling in fillings]
