"""Operators on rows of different lengths."""

from serrate.base.stored_names import fix_names as _fix_names
from serrate.ragged.attending import attention
from serrate.ragged.batching import batches
from serrate.ragged.embedding import embedding_bag
from serrate.ragged.grouped import matmul
from serrate.ragged.ordering import argsort, sort, topk, unique
from serrate.ragged.packing import Packed, pack
from serrate.ragged.padding import mask, pad, unpad
from serrate.ragged.pooling import (
    argmax,
    argmin,
    first,
    last,
    logsumexp,
    max,
    mean,
    min,
    std,
    sum,
    var,
)
from serrate.ragged.selecting import filter, group, take, window
from serrate.ragged.within import broadcast, cumsum, log_softmax, positions, reverse, shift, softmax

__all__ = [
    "Packed",
    "argmax",
    "argmin",
    "argsort",
    "attention",
    "batches",
    "broadcast",
    "cumsum",
    "embedding_bag",
    "filter",
    "first",
    "group",
    "last",
    "log_softmax",
    "logsumexp",
    "mask",
    "matmul",
    "max",
    "mean",
    "min",
    "pack",
    "pad",
    "positions",
    "reverse",
    "shift",
    "softmax",
    "sort",
    "std",
    "sum",
    "take",
    "topk",
    "unique",
    "unpad",
    "var",
    "window",
]

_fix_names(__name__)
