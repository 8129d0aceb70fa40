"""Makes collections from Parquet files, and from containers in memory."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from dask.base import tokenize
from dask.task_spec import DataNode
from dask.utils import parse_bytes

from serrate.base import checks
from serrate.base.errors import named
from serrate.containers.foreign import asragged
from serrate.containers.sparse.native import assparse
from serrate.dask.collections import Csr, Ragged
from serrate.dask.tasks import read_partition, rows_of, task
from serrate.io.formats import Options, Path, as_path
from serrate.io.overlap import anchored
from serrate.io.parts import as_kind
from serrate.io.ragged import open_rows
from serrate.io.table_sources import Parquets
from serrate.io.work import runs

P = TypeVar("P", Ragged, Csr)
BLOCKSIZE = "32MiB"


def from_source(
    source: Parquets, column: str, blocksize: int | str = BLOCKSIZE, inputs: Iterable[str] = ()
) -> Ragged:
    size = checks.count(
        parse_bytes(blocksize) if isinstance(blocksize, str) else blocksize, "blocksize", 1
    )
    kind, groups = source.kinds[source.names.index(column)], source.groups[column]
    nulls = source.null_rows_are_empty
    item = np.dtype(kind.dtype).itemsize
    parts = list(runs(groups, lambda g: g.slots * item + 8 * g.rows, size)) or [[]]
    versions = list(dict.fromkeys((group.location, group.version) for group in groups))
    name = f"read-parquet-{tokenize(versions, column, kind, nulls, size)}"
    graph = {
        (name, i): task((name, i), functools.partial(read_partition, run, kind, nulls))
        for i, run in enumerate(parts)
    }
    counts = [sum(group.rows for group in run) for run in parts]
    return Ragged(graph, name, as_kind(None, kind), counts, inputs)


@named("dask.read_parquet")
def read_parquet(
    path: Path,
    column: str | None = None,
    *,
    nulls: str = "error",
    blocksize: int | str = BLOCKSIZE,
    storage_options: Options = None,
) -> Ragged:
    """What `sr.io.read_ragged` reads from Parquet, lazily. Workers must see the same paths.

    A partition is as many whole row groups as fit in `blocksize` once decoded, and at least one.
    """
    source = open_rows(path := as_path(path, storage_options), column, nulls, "parquet")
    assert isinstance(source, Parquets)
    return from_source(source, source.names[0], blocksize, [anchored(path)])


def _cut(kind: type[P], x: Any, npartitions: int) -> P:
    rows = rows_of(x)
    count = min(checks.count(npartitions, "npartitions", 1), max(rows, 1))
    bounds = [rows * i // count for i in range(count + 1)]
    name = f"from-{kind.__name__.lower()}-{tokenize(x, count)}"
    graph = {
        (name, i): DataNode((name, i), x[start:stop])
        for i, (start, stop) in enumerate(itertools.pairwise(bounds))
    }
    return kind(graph, name, x[:0], np.diff(bounds).tolist())


@named("dask.from_ragged")
def from_ragged(x: Any, npartitions: int) -> Ragged:
    """Rows that are in memory, cut into partitions of equally many."""
    return _cut(Ragged, asragged(x).to("numpy"), npartitions)


@named("dask.from_sparse")
def from_sparse(x: Any, npartitions: int) -> Csr:
    """A sparse matrix that is in memory, cut into partitions of equally many rows."""
    if (x := assparse(x)).sparse_dim != 2:
        raise ValueError(f"x must have 2 sparse axes, but has {x.sparse_dim}")
    return _cut(Csr, x.to("numpy").to_csr(), npartitions)
