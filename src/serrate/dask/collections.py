"""The collections of ragged rows and of a sparse matrix's rows."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import dask
import dask.array
import numpy as np

from serrate.base import checks
from serrate.base.errors import named
from serrate.containers import ragged
from serrate.containers.sparse import formats
from serrate.dask import packing
from serrate.dask.partitioned import Partitioned, with_known_shape
from serrate.dask.rounds import computed
from serrate.dispatch import arguments
from serrate.io import aligned, windows
from serrate.io.drafts import Draft, drafting
from serrate.io.formats import Options, Path, as_path
from serrate.io.overlap import is_same, require_apart
from serrate.io.writers import write_rows
from serrate.ragged.padding import pad
from serrate.sparse.products import matmul


def _max_length(x: ragged.Ragged) -> int:
    windows.require_one_level(x)
    return x.max_length


def _padded(x: ragged.Ragged, length: Any, numbers: Any, **options: Any) -> Any:
    """`numbers` are those of the rows in the whole collection, if they are known."""
    if numbers is not None and len(x) and not isinstance(x.values, ragged.Ragged):
        width = pad(x[:0], length, **options).shape[1]
        windows.require_short(x, int(numbers[0]), width, options.get("overlong", "error"))
    return pad(x, length, **options)


def _write(draft: Draft, column: str, number: int, x: ragged.Ragged) -> None:
    with draft.part(number) as path:
        write_rows(path, "parquet", column, [x])


class Ragged(Partitioned, of=ragged.Ragged):
    """Ragged rows in partitions, each an `sr.Ragged`. `compute()` joins them."""

    def _longest(self) -> int:
        longest: int = max(dask.compute(*self._each(_max_length)))
        return longest

    @named("dask.Ragged.pad")
    def pad(self, length: Any = None, **options: Any) -> Any:
        """`sr.ragged.pad`, as a `dask.array`. Without `length`, the longest row is found now."""
        length = self._longest() if length is None else length
        rows = sum(self._counts)
        numbers = None if np.isnan(rows) else dask.array.arange(rows, chunks=(self._counts,))
        return self.map_partitions(_padded, length, numbers, **options)

    @named("dask.Ragged.to_parquet")
    def to_parquet(
        self,
        path: Path,
        column: str = "values",
        *,
        overwrite: bool = False,
        storage_options: Options = None,
    ) -> None:
        """Write a folder with a file for each partition. It appears whole or not at all.

        With `overwrite`, it may be the very folder that the rows are read from.
        """
        path, overwrite = as_path(path, storage_options), checks.flag(overwrite, "overwrite")
        for source in self._inputs:
            if not (overwrite and is_same(source, path)):
                require_apart(path, source, is_folder=True)
        with drafting(path, overwrite) as draft:
            write = functools.partial(_write, draft, column)
            computed(self._each(write, range(self.npartitions)))

    @named("dask.Ragged.pack_to_parquet")
    def pack_to_parquet(
        self,
        path: Path,
        capacity: int,
        *,
        fill: complex = 0,
        overlong: str = "error",
        window: int = windows.WINDOW,
        overwrite: bool = False,
        storage_options: Options = None,
    ) -> windows.Totals:
        """Pack each `window` rows as `sr.ragged.pack` does, into a folder of Parquet files.

        The result depends on neither the partitions nor the workers. Returns the numbers of
        `rows` and `bins`, and of the elements `kept`, `cut` and `filled`.
        """
        layout, path = aligned.one_column(fill), as_path(path, storage_options)
        return packing.write([self], layout, path, capacity, overlong, window, overwrite)


@named("dask.pack_to_parquet")
def pack_to_parquet(
    columns: Mapping[str, Ragged],
    path: Path,
    capacity: int,
    *,
    fill: complex | Mapping[str, complex] = 0,
    overlong: str = "error",
    window: int = windows.WINDOW,
    overwrite: bool = False,
    storage_options: Options = None,
) -> windows.Totals:
    """As `Ragged.pack_to_parquet`, for named columns whose rows have the same lengths.

    All go through one plan and keep their names, beside `position_ids`, `segments` and `row_ids`.
    `fill` is for `input_ids`, or else the first column; `labels` gets -100 and the others 0. A
    dict gives fills by name.
    """
    if not isinstance(columns, Mapping):
        raise TypeError(f"columns must be a dict of collections, but is {checks.describe(columns)}")
    for name, x in columns.items():
        if not isinstance(name, str) or not isinstance(x, Ragged):
            rule = "columns must map names to serrate.dask.Ragged collections"
            raise TypeError(f"{rule}, but maps {name!r} to {checks.describe(x)}")
    ids, fills = (0, fill) if isinstance(fill, Mapping) else (fill, {})
    layout, lazy = aligned.named_columns(list(columns), ids, fills), list(columns.values())
    path = as_path(path, storage_options)
    return packing.write(lazy, layout, path, capacity, overlong, window, overwrite)


class Csr(Partitioned, of=formats.Csr):
    """A sparse matrix in partitions of rows, each an `sr.Csr`. `compute()` joins them."""

    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[Any, ...]:
        """The rows, which are NaN if unknown, and the other axes."""
        return sum(self._counts), *self._meta.shape[1:]

    @named("dask.Csr @")
    def __matmul__(self, dense: Any) -> Any:
        """The product as a `dask.array`. Each worker needs all of `dense` in its memory."""
        if isinstance(dense, dask.array.Array):
            dense = with_known_shape(dense)
        elif isinstance(dense, np.ndarray | list | tuple):
            dense = arguments.array(dense, "the right operand")[1].owner
        else:
            rule, found = "a NumPy array or a dask.array", checks.describe(dense)
            raise TypeError(f"the right operand must be {rule}, but is {found}")
        if not 1 <= dense.ndim <= 2 or dense.shape[0] != self.shape[1]:
            rule = f"a vector or matrix of {self.shape[1]} rows"
            raise ValueError(f"the right operand must be {rule}, but has shape {dense.shape}")
        meta = matmul(self._meta[:, :0], np.empty((0, *dense.shape[1:]), dense.dtype))
        if isinstance(dense, dask.array.Array):
            dense = dense.rechunk(-1).to_delayed().item()
        return self.map_partitions(matmul, dense, meta=meta)
