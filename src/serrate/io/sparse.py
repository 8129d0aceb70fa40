"""`read_sparse` and `write_sparse`."""

from __future__ import annotations

import re
import types
from typing import Any

import numpy as np

from serrate.base.errors import named
from serrate.containers.sparse.formats import Csr
from serrate.containers.sparse.native import assparse
from serrate.io import npz
from serrate.io.atomic import writing
from serrate.io.formats import SPARSE, Options, Path, as_path, format_of, opened, require, size_of
from serrate.io.market import read_market
from serrate.io.market_header import FIELDS
from serrate.io.work import require_memory


def _read_npz(path: str) -> Csr:
    scipy, size = require("scipy.sparse", "a .npz file"), size_of(path)
    with opened(path) as file:
        try:
            matrix = as_matrix(npz.load(scipy, file, size), "the array")
        except MemoryError as error:
            raise MemoryError(f"{path}: {error}") from None
        except Exception as error:  # zipfile, NumPy and SciPy have a dozen kinds for a bad file
            raise ValueError(f"{path} is not a whole sparse matrix of SciPy's: {error}") from None
    return matrix


@named("read_sparse")
def read_sparse(path: Path, *, format: str | None = None, storage_options: Options = None) -> Csr:
    """A matrix from Matrix Market (`format="mtx"`) or from SciPy's `.npz`.

    A symmetry is expanded, entries that are given twice are added, and the zeros of the array
    form are left out.
    """
    path = as_path(path, storage_options)
    return read_market(path) if format_of(path, format, SPARSE) == "mtx" else _read_npz(path)


def as_matrix(x: Any, argument: str) -> Csr:
    """On NumPy, and in a dtype that SciPy has."""
    try:
        x = assparse(x)
    except ValueError as error:
        cause = str(error).removeprefix("assparse: ")
        raise ValueError(re.sub(r"\bobj\b", argument, cause)) from None
    if len(x.shape) != 2 or x.sparse_dim != 2:
        found = f"has shape {x.shape} with {x.sparse_dim}"
        raise ValueError(f"{argument} must have two axes, both sparse, but {found}")
    matrix: Csr = x.to("numpy").to_csr()
    is_half = matrix.dtype.name in ("float16", "bfloat16")
    return matrix.with_values(matrix.values.astype(np.float32)) if is_half else matrix


@named("write_sparse")
def write_sparse(
    path: Path, x: Any, *, format: str | None = None, storage_options: Options = None
) -> None:
    """Write a sparse matrix as Matrix Market or as SciPy's `.npz`, atomically and exactly."""
    path = as_path(path, storage_options)
    format, x = format_of(path, format, SPARSE), as_matrix(x, "x")
    scipy = require("scipy.io" if format == "mtx" else "scipy.sparse", f"writing .{format}")
    # For Matrix Market, the values are widened, copied for SciPy, and copied to coordinates.
    index = 4 if max(*x.shape, x.nnz) < 2**31 else 8
    each = 3 * ((16 if x.dtype.kind == "c" else 8) + index)
    if format == "npz":  # SciPy gives both arrays of indices one width
        each = 8 * (x.columns.itemsize < max(x.offsets.itemsize, index))
    require_memory(each * x.nnz + index * x.shape[0], f"writing {x.nnz} entries as .{format}")
    with writing(path) as file:
        if format == "npz":  # `to_native` would narrow the indices
            scipy.save_npz(file, scipy.csr_array((x.values, x.columns, x.offsets), shape=x.shape))
            return
        # The shortest digits of a float32 would be read as another float64.
        wide = {"f": "float64", "c": "complex128"}.get(x.dtype.kind, "int64")
        if x.dtype == np.uint64 and x.values.max(initial=0) >= 2**63:
            wide = "uint64"
        if not x.nnz:  # SciPy would call it real
            field = next(name for name, (dtype, _) in FIELDS.items() if dtype == wide)
            banner = f"%%MatrixMarket matrix coordinate {field} general"
            file.write(f"{banner}\n{x.shape[0]} {x.shape[1]} 0\n".encode())
            return
        # SciPy seeks in whatever has the method, which bzip2 and xz refuse while they write.
        sink = types.SimpleNamespace(write=file.write)
        scipy.mmwrite(sink, x.with_values(x.values.astype(wide)).to_native(), symmetry="general")
