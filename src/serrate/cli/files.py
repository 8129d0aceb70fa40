"""What the commands share: their input, their output and the progress bar."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from serrate import io
from serrate.containers.sparse.formats import Csr
from serrate.io.atomic import require_parent
from serrate.io.formats import (
    RAGGED,
    SPARSE,
    as_path,
    exists,
    format_of,
    is_folder,
    named_format,
    names_in,
    size_of,
)
from serrate.io.libsvm import Libsvm
from serrate.io.listing import is_glob
from serrate.io.overlap import require_apart
from serrate.io.ragged import open_columns, open_rows
from serrate.io.sources import Source
from serrate.io.text import first_block
from serrate.io.urls import Url

T = TypeVar("T")
READABLE = (*SPARSE, "libsvm", *RAGGED)

_FEATURE = re.compile(rb"^[^#%\n]*\d:", re.MULTILINE)
# A time of day looks like a feature, but libsvm has no quotes, and no title or header.
_NOT_LIBSVM = re.compile(rb'[\0"]|^[ \t]*(?!nan|inf|qid)[a-z]', re.MULTILINE | re.IGNORECASE)


def resolve_paths(options: Namespace) -> None:
    """From here on a URL carries its options, and shows no secret when it is printed."""
    given = vars(options)
    reading, writing = given.get("storage_options"), given.get("output_storage_options")
    writing = reading if writing is None else writing
    for name, settings in [("input", reading), ("output", writing), ("plot", writing)]:
        if given.get(name) is not None:
            given[name] = as_path(given[name], settings)


def input_format(options: Namespace) -> str | None:
    """`None` for a folder or a glob. libsvm has no fixed extension, so its text is detected."""
    path = options.input
    if options.format or is_folder(path):
        return options.format or None
    if (named := named_format(path)) == "parquet" or not exists(path):
        return named
    if named in (None, "text") and options.header is None and size_of(path):
        start = first_block(path)[:65536]
        if _FEATURE.search(start) and not _NOT_LIBSVM.search(start):
            return "libsvm"
    return format_of(path, None, READABLE)


def read_matrix(options: Namespace, format: str) -> tuple[Csr, Libsvm | None]:
    path = options.input
    for flag in ("column", "header"):
        if getattr(options, flag) is not None:
            raise ValueError(f"--{flag} is for ragged rows, but {path} holds a sparse matrix")
    if (path.has_wildcards and not exists(path)) if isinstance(path, Url) else is_glob(path):
        raise ValueError(f"a sparse matrix is read from one file, but {path} is a glob")
    if format != "libsvm":
        _require_unweighted(options)
        return io.read_sparse(path, format=format), None
    found = io.read_libsvm(path, multilabel=options.multilabel, weighted=options.weighted)
    return found.features, found


def _require_unweighted(options: Namespace) -> None:
    if options.weighted:
        raise ValueError(f"--weighted is for libsvm, but {options.input} has another format")


def rows_of(options: Namespace) -> Source:
    """One column, or those of `--columns`."""
    if (format := input_format(options)) in (*SPARSE, "libsvm"):
        raise ValueError(f"{options.input} holds a sparse matrix ({format}), not ragged rows")
    _require_unweighted(options)
    reading = options.nulls, options.format, options.header
    if not options.columns:
        return open_rows(options.input, options.column, *reading)
    source = open_columns(options.input, options.columns, *reading)
    for name, kind in zip(source.names, source.kinds):
        if kind.levels != 1:
            raise ValueError(f"column {name!r} must have one ragged level, but holds {kind}")
    return source


def require_free(path: str, options: Namespace, of_parts: bool = False) -> None:
    """Refuse an output that exists or overlaps the input, before any work is done."""
    require_parent(path)
    require_apart(path, options.input, of_parts)
    target = path if isinstance(path, Url) else os.path.realpath(path)  # `file/` becomes `file`
    is_there = not options.force and any(map(exists, {path, target}))
    if is_there and (not is_folder(target) or names_in(target)):
        raise FileExistsError(f"{path} exists; pass --force to replace it")


@contextlib.contextmanager
def progress(parts: Iterable[T], total: int, rows_in: Callable[[T], int]) -> Iterator[Iterator[T]]:
    """The same parts, with a progress bar if standard error is a terminal. It is erased after."""
    began, done, drawn = time.monotonic(), 0, 0.0
    width = shutil.get_terminal_size().columns - 1

    def draw(line: str) -> None:
        if sys.stderr.isatty():
            print(f"\r{line:{width}.{width}}\r", end="", file=sys.stderr, flush=True)

    def advance(rows: int) -> None:
        nonlocal done, drawn
        done, now = done + rows, time.monotonic()
        if now - drawn > 0.1 or done == total:
            share, drawn = done / max(total, 1), now
            left = f", {(now - began) * (1 - share) / share:.0f} s left" if done else ""
            draw(f"[{'#' * int(24 * share):24}] {share:4.0%}  {done:,} of {total:,} rows{left}")

    def counted(part: T) -> T:
        advance(rows_in(part))
        return part

    advance(0)
    try:
        yield map(counted, parts)
    finally:
        draw("")
