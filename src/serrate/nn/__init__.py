"""torch modules over serrate's operators."""

from serrate.base.errors import require as _require
from serrate.base.stored_names import fix_names as _fix_names

_require("torch", "serrate.nn")

from serrate.nn.convolution import (  # noqa: E402
    OnValues,
    SparseConv,
    SparseConvTranspose,
    SparseMaxPool,
)
from serrate.nn.embedding import EmbeddingBag  # noqa: E402

__all__ = ["EmbeddingBag", "OnValues", "SparseConv", "SparseConvTranspose", "SparseMaxPool"]

_fix_names(__name__)
