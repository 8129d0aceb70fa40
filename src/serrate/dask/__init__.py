"""Ragged rows and sparse matrices in partitions, on Dask. It needs the extra `dask`."""

from serrate.base.stored_names import fix_names as _fix_names
from serrate.io.formats import require as _require

for _module in ("dask.array", "pyarrow"):
    _require(_module, "serrate.dask")

from serrate.dask.collections import Csr, Ragged, pack_to_parquet  # noqa: E402
from serrate.dask.creation import from_ragged, from_sparse, read_parquet  # noqa: E402

__all__ = ["Csr", "Ragged", "from_ragged", "from_sparse", "pack_to_parquet", "read_parquet"]


_fix_names(__name__)
