"""`serrate convert`."""

from __future__ import annotations

import itertools
from argparse import Namespace

from serrate import io
from serrate.cli.files import input_format, progress, read_matrix, require_free, rows_of
from serrate.containers.ragged import Ragged
from serrate.io.formats import RAGGED, SPARSE, format_of
from serrate.io.parts import as_kind, joined, taken_apart
from serrate.io.work import runs
from serrate.io.writers import GROUP_NUMBERS, write_rows


def _numbers(x: Ragged) -> int:
    return taken_apart(x)[0].size + len(x)


def _rows(options: Namespace) -> str:
    source = rows_of(options)
    format = format_of(options.output, None, RAGGED, "")
    require_free(options.output, options)
    rows, kind = source.survey
    groups = map(joined, runs(source.parts(), _numbers, GROUP_NUMBERS))
    with progress(groups, rows, len) as parts:
        column = source.column or "values"
        write_rows(options.output, format, column, itertools.chain([as_kind(None, kind)], parts))
    note = f", from column {source.column!r} alone" if source.column else ""
    return f"{rows:,} rows ({kind}){note}"


def _matrix(options: Namespace, given: str) -> str:
    output, note = options.output, ""
    format = format_of(output, None, (*SPARSE, "libsvm") if given == "libsvm" else SPARSE, "")
    require_free(output, options)
    x, libsvm = read_matrix(options, given)
    if libsvm and format == "libsvm":
        beside = {name: getattr(libsvm, name) for name in ("qids", "zero_based", "weights")}
        io.write_libsvm(output, x, libsvm.labels, **beside)
    else:
        io.write_sparse(output, x)
        note = "; the features alone, without the labels" * bool(libsvm)
    return f"{x.shape[0]:,} x {x.shape[1]:,} with {x.nnz:,} entries{note}"


def convert(options: Namespace) -> None:
    """Write ragged rows or a sparse matrix in another format."""
    given = input_format(options)
    written = _matrix(options, given) if given and given not in RAGGED else _rows(options)
    print(f"Wrote {options.output}: {written}")
