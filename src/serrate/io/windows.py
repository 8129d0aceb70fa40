"""Padding and packing one window of rows at a time, and writing the results."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from serrate.containers.offsets import first_true
from serrate.containers.ragged import Ragged
from serrate.io import aligned
from serrate.io.atomic import writing
from serrate.io.costs import to_write_parquet
from serrate.io.drafts import Draft
from serrate.io.work import require_memory
from serrate.io.writers import Batch, write_table
from serrate.ragged.packing import pack
from serrate.ragged.padding import pad

# Each window leaves about half a bin empty, which is under 1% if a bin holds up to 300 rows.
WINDOW = 16384


class Totals(NamedTuple):
    """What became of the rows. The last three count elements."""

    rows: int = 0
    bins: int = 0  # the rows that were written
    kept: int = 0
    cut: int = 0
    filled: int = 0


Job: TypeAlias = Callable[..., tuple[Batch, Totals]]  # of its first row's number, and its columns


def added(totals: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*totals)))


def require_one_level(x: Ragged) -> None:
    if isinstance(x.values, Ragged):
        raise ValueError("the rows must have one ragged level, but are lists of lists")


def require_short(x: Ragged, first: int, limit: int, overlong: str) -> None:
    """Refuse an overlong row by its number in the whole input, and not in its window."""
    if overlong == "error" and x.max_length > limit:
        row = first_true(x.lengths > limit) or 0
        found = f"row {first + row} has {x.lengths[row]} elements, more than {limit}"
        raise ValueError(f"{found}; set overlong to say what becomes of such rows")


def _totals(x: Ragged, result: Any, kept: int) -> Totals:
    cells = math.prod(result.shape[:2])
    return Totals(len(x), len(result), kept, len(x.values) - kept, cells - kept)


def _kept(x: Ragged, limit: int) -> NDArray[Any]:
    return np.asarray(np.minimum(x.lengths, min(limit, x.max_length)))


def _require_room(
    columns: Sequence[Ragged], rows: int, length: int, indices: int, format: str, what: str
) -> None:
    """Check memory to make and write `rows` of `length` elements, each with `indices` int64."""
    cells = [(math.prod(x.values.shape[1:]), x.values.itemsize) for x in columns]
    nbytes = rows * length * (sum(map(math.prod, cells)) + 8 * indices)
    if format == "parquet" and rows:  # it encodes one column at a time
        nbytes += max(to_write_parquet(rows * length * n, length * n, 1, size) for n, size in cells)
    require_memory(nbytes, what)


def pack_window(
    first: int,
    *given: Ragged,
    layout: aligned.Layout,
    capacity: int,
    overlong: str,
    format: str = "parquet",
) -> tuple[Batch, Totals]:
    columns, (fill, *fills) = aligned.checked(layout, first, given), layout.fills.values()
    require_one_level(x := columns[0])
    require_short(x, first, capacity, overlong)
    kept = len(x.values) if overlong == "split" else int(_kept(x, capacity).sum())
    what = f"packing {len(x)} rows into bins of capacity {capacity}"
    _require_room(columns, -(-kept // capacity), capacity, 3, format, what)  # or more bins
    packed = pack(x, capacity, fill=fill, overlong=overlong)
    others = (packed.apply(other, fill=fill) for other, fill in zip(columns[1:], fills))
    batch = dict(zip(layout.fills, [packed.values, *others]))
    batch[layout.positions] = packed.positions
    batch |= {"segments": packed.segments, "row_ids": packed.row_ids}
    np.add(batch["row_ids"], first, out=batch["row_ids"], where=batch["row_ids"] >= 0)
    return batch, _totals(x, packed.values, len(x.values) - packed.dropped)


def pad_window(
    first: int, x: Ragged, *, length: int, overlong: str, format: str, **options: Any
) -> tuple[Batch, Totals]:
    require_short(x, first, length, overlong)
    _require_room([x], len(x), length, 0, format, f"padding to length {length}")
    values, lengths = pad(x, length, overlong=overlong, **options), _kept(x, length)
    return {"values": values, "lengths": lengths}, _totals(x, values, int(lengths.sum()))


def write_file(path: str, format: str, rows: int, batches: Iterable[Batch]) -> None:
    """There must be a batch. `.npy` holds only the values, and must know their `rows` ahead."""
    with writing(path) as file:
        if format != "npy":
            write_table(file, format, batches)
            return
        for array in map(operator.itemgetter("values"), batches):
            if not file.tell():
                shape = rows, *array.shape[1:]
                header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(array.reshape(-1).view(np.uint8).data)
            rows -= len(array)
            del array  # before the next is made
        if rows:
            raise ValueError("the input changed while it was being read")


def write_part(job: Job, draft: Draft, window: int, first: int, *columns: Ragged) -> Totals:
    """Write one window's file. It is idempotent, as Dask repeats the tasks of a dead worker."""
    batch, totals = job(first, *columns)
    with draft.part(first // window) as path:
        write_file(path, "parquet", totals.bins, [batch])
    return totals
