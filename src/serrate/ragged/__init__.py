"""Operators on rows of different lengths."""

from serrate.base.stored_names import fix_names as _fix_names
from serrate.ragged.attending import attention
from serrate.ragged.batching import batches
from serrate.ragged.cutting import split_where, windows
from serrate.ragged.embedding import embedding_bag
from serrate.ragged.grouped import matmul
from serrate.ragged.ordering import argsort, sort, topk, unique
from serrate.ragged.packing import Packed, pack
from serrate.ragged.padding import mask, pad, unpad
from serrate.ragged.picking import sample, take_along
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
from serrate.ragged.within import (
    broadcast,
    cumsum,
    log_softmax,
    logcumsumexp,
    positions,
    reverse,
    shift,
    softmax,
)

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
    "logcumsumexp",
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
    "sample",
    "shift",
    "softmax",
    "sort",
    "split_where",
    "std",
    "sum",
    "take",
    "take_along",
    "topk",
    "unique",
    "unpad",
    "var",
    "window",
    "windows",
]

_fix_names(__name__)
