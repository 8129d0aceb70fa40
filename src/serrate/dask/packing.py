"""Packs collections one window of rows at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from serrate.base import checks
from serrate.dask.partitioned import Partitioned
from serrate.dask.rounds import computed
from serrate.io import windows
from serrate.io.aligned import Layout
from serrate.io.drafts import drafting
from serrate.io.overlap import require_apart


def by_window(columns: Sequence[Partitioned], step: Callable[..., Any], window: int) -> list[Any]:
    """`step(first, *rows)` for each window, delayed. No rows are one window."""
    rows = columns[0]._bounds()[-1]
    starts = range(0, max(rows, 1), window)
    first, *others = (x._recut([*starts, rows]) for x in columns)
    return first._each(step, starts, beside=others)


def _require_equal_rows(columns: Sequence[Partitioned], names: list[str]) -> None:
    counts = [x._bounds()[-1] for x in columns]
    for name, rows in zip(names, counts):
        if rows != counts[0]:
            found = f"{names[0]!r} has {counts[0]} and {name!r} has {rows}"
            raise ValueError(f"the columns must have equally many rows, but {found}")


def write(
    columns: Sequence[Partitioned],
    layout: Layout,
    path: str,
    capacity: int,
    overlong: str,
    window: int,
    overwrite: bool,
) -> windows.Totals:
    capacity, window = checks.count(capacity, "capacity", 1), checks.count(window, "window", 1)
    job = functools.partial(
        windows.pack_window, layout=layout, capacity=capacity, overlong=overlong
    )
    job(0, *(x._meta for x in columns))  # bad arguments fail here, and not on a worker
    for source in dict.fromkeys(source for x in columns for source in x._inputs):
        require_apart(path, source, is_folder=True)
    with drafting(path, checks.flag(overwrite, "overwrite")) as draft:
        _require_equal_rows(columns, list(layout.fills))
        step = functools.partial(windows.write_part, job, draft, window)
        return windows.added(computed(by_window(columns, step, window)))
