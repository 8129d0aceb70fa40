"""Runs of rows on NumPy: their type, and cutting and joining them.

A column of plain numbers is an array, which counts here as rows with no levels.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serrate.base.memory import CHECKED_BYTES
from serrate.containers.ragged import Ragged, nested
from serrate.dense.slicing import concat
from serrate.io.work import require_memory

Levels = Sequence[NDArray[Any]]  # offsets, outermost first
_WIDER = ("int64", "uint64", "float64")


class Kind(NamedTuple):
    """The type of some rows. With no elements, the dtype is unknown and levels may be missing."""

    levels: int
    trailing: tuple[int, ...]
    dtype: str | None

    def __str__(self) -> str:
        return "lists of " * self.levels + f"{self.dtype or 'nothing'}{list(self.trailing) or ''}"

    def admits(self, other: Kind) -> bool:
        return self == other or (other.dtype is None and other.levels <= self.levels)

    def widened(self, other: Kind) -> Kind | None:
        """The kind that holds the numbers of both exactly, if there is one."""
        if self.admits(other) or other.admits(self):
            return self if self.admits(other) else other
        if self[:2] != other[:2] or not self.dtype or not other.dtype:
            return None
        dtypes = np.dtype(self.dtype), np.dtype(other.dtype)
        if not all(dtype.kind in "iuf" for dtype in dtypes):
            return None
        wide = np.promote_types(*dtypes)
        rounds = wide.kind == "f" and any(d.kind != "f" and d.itemsize == 8 for d in dtypes)
        return None if rounds else self._replace(dtype=wide.name)


def common_kind(kinds: Iterable[Kind], least: int = 1) -> Kind:
    """For text: the first kind with elements, widened to the numbers of the others."""
    distinct = list(dict.fromkeys(kinds))
    filled = [kind for kind in distinct if kind.dtype]
    if not filled:
        return max(distinct, key=lambda kind: kind.levels, default=Kind(least, (), None))
    if filled[0].dtype == "bool":
        return filled[0]
    dtypes = [kind.dtype for kind in filled if kind.dtype in _WIDER]
    return filled[0]._replace(dtype=max(dtypes, key=_WIDER.index))


def taken_apart(x: Ragged) -> tuple[NDArray[Any], Levels]:
    levels = []
    while isinstance(x, Ragged):
        levels.append(x.offsets)
        x = x.values
    return x, levels


def put_together(values: NDArray[Any], levels: Levels) -> Any:
    return nested(values, levels) if levels else values


def kind_of(x: Ragged) -> Kind:
    values, levels = taken_apart(x)
    return Kind(len(levels), values.shape[1:], values.dtype.name if len(values) else None)


def nbytes_of(x: Ragged) -> int:
    values, levels = taken_apart(x)
    return values.nbytes + sum(offsets.nbytes for offsets in levels)


def as_kind(x: Ragged | None, kind: Kind) -> Ragged:
    """`x`, widened to `kind`, with int64 offsets. `None` stands for no rows."""
    values, levels = (np.empty(0), []) if x is None else taken_apart(x)
    is_ready = values.dtype == kind.dtype and all(level.dtype == np.int64 for level in levels)
    if x is not None and len(values) and is_ready:
        return x
    if not len(values):
        values = np.empty((0, *kind.trailing), kind.dtype)
    deeper = [np.zeros(1, np.int64)] * (kind.levels - len(levels))
    wide = [*(level.astype(np.int64, copy=False) for level in levels), *deeper]
    rows: Ragged = put_together(values.astype(kind.dtype, copy=False), wide)
    return rows


def joined_levels(structures: Sequence[Levels]) -> Levels:
    levels = []
    for runs in zip(*structures):
        bases = itertools.accumulate((int(run[-1]) for run in runs), initial=0)
        levels.append(
            np.concatenate([[0], *(run[1:] + np.int64(b) for run, b in zip(runs, bases))])
        )
    return levels


def joined(parts: Sequence[Ragged]) -> Ragged:
    join: Any = np.concatenate if isinstance(parts[0], np.ndarray) else concat
    whole: Ragged = parts[0] if len(parts) == 1 else join(list(parts))
    return whole


def joined_as(parts: Sequence[Ragged], kind: Kind) -> Ragged:
    """The parts concatenated as `kind`, which also gives the type if there are none."""
    return joined([as_kind(part, kind) for part in parts] or [as_kind(None, kind)])


def regrouped(parts: Iterable[Ragged], rows: int) -> Iterator[Ragged]:
    """The same rows, `rows` at a time and then the rest."""
    held: list[Ragged] = []
    room, nbytes, checked = rows, 0, 0
    for part in parts:
        start = 0
        while len(part) - start >= room:
            held.append(part[start : start + room])
            start, room = start + room, rows
            batch, held, nbytes, checked = joined(held), [], 0, 0
            yield batch
        if start < len(part):
            held.append(part[start:])
            room -= len(part) - start
            nbytes += nbytes_of(held[-1])
            if len(held) > 1 and nbytes > checked + CHECKED_BYTES:
                what = f"joining the first {rows - room} of {rows} rows"
                require_memory(checked := nbytes, what, "; take fewer at a time")
    if held:
        yield joined(held)


def _work(x: Ragged) -> NDArray[np.int64]:
    """The numbers and rows before each row."""
    values, levels = taken_apart(x)
    ends = levels[0] if levels else np.arange(len(x) + 1)
    for offsets in levels[1:]:
        ends = offsets[ends]
    return ends.astype(np.int64) * values[:1].size + np.arange(len(ends))


def by_size(*columns: Ragged, size: int = 1 << 18) -> Iterator[slice]:
    """Ranges that cover the rows, each with about `size` numbers and rows together."""
    work = functools.reduce(np.add, map(_work, columns))
    cuts = np.searchsorted(work, np.arange(0, work[-1], size))
    return itertools.starmap(slice, itertools.pairwise(np.union1d(cuts, len(columns[0])).tolist()))
