"""Puts sparse entries in canonical order. Indices are NumPy arrays here; values keep their host."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from serrate.base.dtypes import FLOAT64, INT64
from serrate.base.errors import UnfitValue
from serrate.base.memory import require_room
from serrate.base.view import Array, Shape
from serrate.containers.offsets import first_true, running_sums
from serrate.dispatch.running import run_on
from serrate.hosts.host import Host
from serrate.primitives.blocks import Take
from serrate.primitives.elementwise import conversion
from serrate.primitives.reductions import ExactSum

Indices = Sequence[NDArray[Any]]  # one vector for each sparse axis


def check_range(indices: NDArray[Any], size: int, argument: str) -> None:
    if len(indices) and not 0 <= int(indices.min()) <= int(indices.max()) < size:
        i = first_true((indices < 0) | (indices >= size))
        rule = f"it must be from 0 to {size - 1}" if size else "that axis is empty"
        raise IndexError(f"{argument}[{i}] = {indices[i]} is out of range: {rule}")


def refuse_out_of_range(indices: Indices, shape: Shape, names: Sequence[str]) -> NoReturn:
    """Name the index that a back end's check has found."""
    for vector, size, name in zip(indices, shape, names):
        check_range(vector, size, name)
    raise ValueError(f"{names[0]} changed while it was being checked")


def flat_positions(indices: Indices, shape: Shape) -> NDArray[np.int64]:
    """Each entry's place in row-major order. The cells must number fewer than 2**63."""
    keys = indices[0].astype(np.int64)
    for vector, size in zip(indices[1:], shape[1:]):
        keys *= size
        keys += vector
    return keys


def require_rows(count: int) -> None:
    """Offsets are the one array that grows with a dimension and not with the entries."""
    require_room([((count + 1,), INT64)] * 2)


def row_offsets(rows: NDArray[Any], count: int, like: NDArray[Any]) -> NDArray[Any]:
    """Offsets from sorted row numbers, in the dtype of `like` if that can count the entries."""
    offsets = running_sums(np.bincount(rows, minlength=count))
    return offsets.astype(like.dtype, copy=False) if len(rows) < 2**31 else offsets


class Sorting(NamedTuple):
    order: NDArray[np.int64]  # the entries in row-major order, duplicates as they were given
    fresh: NDArray[np.bool_]  # in that order: whether an entry is the first in its cell

    @property
    def firsts(self) -> NDArray[np.int64]:
        """The first entry given for each cell."""
        return self.order if self.fresh.all() else self.order[self.fresh]


def sort_entries(indices: Indices, shape: Shape) -> Sorting:
    nnz, cells = len(indices[0]), math.prod(shape)
    spare = nnz.bit_length()
    if cells << spare < 2**63:
        # With the position in its low bits, a plain vectorised sort is a stable argsort.
        keys = flat_positions(indices, shape)
        keys <<= spare
        keys |= np.arange(nnz)
        keys.sort()
        order = keys & (1 << spare) - 1
        keys >>= spare
        vectors = [keys]
    else:
        order = np.lexsort(tuple(indices)[::-1])
        vectors = [vector[order] for vector in indices]
    fresh = np.zeros(nnz, bool)
    fresh[:1] = True
    for vector in vectors:
        fresh[1:] |= vector[1:] != vector[:-1]
    return Sorting(order, fresh)


def compress(indices: Indices, sorting: Sorting, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The offsets and columns of `count` rows, from each entry's row and column."""
    rows, columns = indices
    firsts = sorting.firsts
    return row_offsets(rows[firsts], count, columns), columns[firsts]


def add_duplicates(host: Host, values: Array, sorting: Sorting, indices: Indices) -> Array:
    """The values in order, one for each cell, with a gradient."""
    values = run_on(host, Take(), values, host.from_numpy(sorting.order))
    if sorting.fresh.all():
        return values
    offsets = host.from_numpy(np.append(np.flatnonzero(sorting.fresh), len(sorting.fresh)))
    dtype = host.view(values, "values").dtype
    if dtype.is_half:
        wide = run_on(host, conversion(dtype, FLOAT64), values)
        return run_on(
            host, conversion(FLOAT64, dtype), run_on(host, ExactSum(FLOAT64), wide, offsets)
        )
    try:
        return run_on(host, ExactSum(dtype), values, offsets)
    except UnfitValue as error:
        cell = tuple(int(vector[sorting.firsts[error.position]]) for vector in indices)
        raise ValueError(
            f"the values stored at {cell} add up to more than {dtype} holds; use a wider dtype"
        ) from None
