"""`serrate pad` and `serrate pack`. Their output is the same with and without a cluster."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import math
import operator
import os
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from serrate.cli.files import progress, require_free, rows_of
from serrate.containers.ragged import Ragged
from serrate.io import aligned, windows
from serrate.io.drafts import drafting
from serrate.io.formats import extensions, format_of, require
from serrate.io.parts import as_kind, regrouped
from serrate.io.sources import Source
from serrate.io.windows import Job, Totals
from serrate.io.writers import GROUP_NUMBERS

Step = Callable[..., Any]  # of a window's first row, and its rows in each column


class _Run(NamedTuple):
    """A command whose input and output have been checked."""

    options: Namespace
    source: Source
    format: str  # of the output's files
    is_folder: bool
    client: Any = None  # of the Dask cluster, if there is one
    lazy: Any = None  # the columns as collections on that cluster


@contextlib.contextmanager
def _started(options: Namespace, formats: tuple[str, ...]) -> Iterator[_Run]:
    source: Any = rows_of(options)
    is_folder = (path := options.output).endswith((os.sep, "/")) or not any(extensions(path))
    format = "parquet" if is_folder else format_of(path, None, formats, "")
    require_free(path, options, is_folder)
    windows.require_one_level(as_kind(None, source.survey[1]))
    if options.scheduler is None:
        yield _Run(options, source, format, is_folder)
        return
    if source.format != "parquet":
        raise ValueError("a cluster reads only Parquet; first run serrate convert")
    with require("distributed", "--scheduler").Client(options.scheduler) as client:
        from serrate.dask.creation import from_source

        lazy = [from_source(source, name) for name in source.names]
        yield _Run(options, source, format, is_folder, client, lazy)


def _windows_of(source: Source, window: int) -> list[Iterable[Ragged]]:
    """Those of each column, from one pass. `itertools.tee` would keep dozens of batches."""
    if not source.rows:
        return [[as_kind(None, kind)] for kind in source.kinds]
    batches = source.batches()
    queues = [collections.deque[Ragged]() for _ in source.names]

    def parts(own: collections.deque[Ragged]) -> Iterator[Ragged]:
        while True:
            for queue, part in zip(queues, () if own else next(batches, ())):
                queue.append(part)
            if not own:
                return
            yield own.popleft()

    return [regrouped(parts(queue), window) for queue in queues]


def _each_window(run: _Run, step: Step, window: int) -> Iterator[Any]:
    if run.client is None:
        yield from map(step, itertools.count(0, window), *_windows_of(run.source, window))
        return
    from serrate.dask.packing import by_window

    # Two rounds of tasks are under way at a time, so that results cannot pile up.
    tasks = by_window(run.lazy, step, window)
    count = 4 * max(sum(run.client.nthreads().values()), 1)
    running: list[Any] = []
    for start in range(0, len(tasks) + count, count):
        ahead = run.client.compute(tasks[start : start + count])
        while running:
            yield running.pop(0).result()
        running = ahead


def _write(run: _Run, job: Job, window: int, made: str) -> None:
    """`made` is what to call the rows that the job makes."""
    path, rows, totals = run.options.output, run.source.survey[0], Totals()

    def count(done: Totals) -> int:
        nonlocal totals
        totals = windows.added([totals, done])
        return done.rows

    if run.is_folder:
        with drafting(path, run.options.force) as draft:
            write = functools.partial(windows.write_part, job, draft, window)
            with progress(_each_window(run, write, window), rows, count) as results:
                collections.deque(results, 0)
    else:
        with progress(_each_window(run, job, window), rows, lambda r: count(r[1])) as results:
            windows.write_file(path, run.format, rows, map(operator.itemgetter(0), results))
    rows, bins, kept, cut, filled = totals
    print(f"Wrote {path}: {rows:,} rows as {bins:,} {made}")
    share = filled / max(kept + filled, 1)
    print(f"Kept {kept:,} elements, cut {cut:,}, filled {filled:,} ({share:.2%} of the output)")


def _longest(run: _Run) -> int:
    if run.client is None:
        return max((part.max_length for part in run.source.parts()), default=0)
    return int(run.lazy[0]._longest())


def pad(options: Namespace) -> None:
    """Pad rows to one length, in bounded memory."""
    with _started(options, ("npy", "parquet", "arrow")) as run:
        length = options.length or _longest(run)
        if not (length := length + -length % options.multiple_of):
            raise ValueError(f"{options.input} has no elements, so pass a --length")
        given = {name: getattr(options, name) for name in ("fill", "side", "overlong")}
        numbers = length * math.prod(run.source.survey[1].trailing)
        window = min(GROUP_NUMBERS // max(numbers, 1) or 1, windows.WINDOW)
        job = functools.partial(windows.pad_window, length=length, format=run.format, **given)
        _write(run, job, window, f"rows of {length:,}")


def _layout(options: Namespace) -> aligned.Layout:
    if options.columns and options.column is not None:
        raise ValueError("pass --column or --columns, but not both")
    if options.columns:
        return aligned.named_columns(options.columns, options.fill, options.fills)
    if options.fills:
        raise ValueError("--fill takes a column's name only with --columns")
    return aligned.one_column(options.fill)


def pack(options: Namespace) -> None:
    """Pack rows end to end into bins of one capacity, in bounded memory."""
    layout = _layout(options)
    with _started(options, ("parquet", "arrow")) as run:
        given = {name: getattr(options, name) for name in ("capacity", "overlong")}
        job = functools.partial(windows.pack_window, layout=layout, format=run.format, **given)
        _write(run, job, options.window, f"bins of {options.capacity:,}")
