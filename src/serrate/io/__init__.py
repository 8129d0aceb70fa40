"""Readers and writers for files of sparse matrices and of ragged rows."""

from serrate.base.stored_names import fix_names as _fix_names
from serrate.io.frames import read_columns, write_columns
from serrate.io.libsvm import read_libsvm
from serrate.io.libsvm_writer import write_libsvm
from serrate.io.ragged import iter_ragged, read_ragged, write_ragged
from serrate.io.sparse import read_sparse, write_sparse

__all__ = [
    "iter_ragged",
    "read_columns",
    "read_libsvm",
    "read_ragged",
    "read_sparse",
    "write_columns",
    "write_libsvm",
    "write_ragged",
    "write_sparse",
]

_fix_names(__name__)
