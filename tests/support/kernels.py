"""Every written kernel, with constants to specialise it for."""

import importlib
import pkgutil

from serrate.backends import cpu
from serrate.backends.cpu.kernels.convolution import Form
from serrate.backends.cpu.kernels.layout import Layout, Reading
from serrate.backends.cpu.kernels.tiles import Tiling
from serrate.base.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT8, INT32, INT64
from serrate.primitives.products import PRODUCT

ALONG = Layout(FLOAT32, FLOAT32, 32, True, False)
ACROSS = Layout(FLOAT32, FLOAT32, 8, False, True)
PLAIN = Reading(False, 32, False, True, "")
LOOKED_UP = Reading(True, 8, True, True, "")
TILING = Tiling(FLOAT32, 6, 8, 4)
FORMS = [{"form": Form(TILING, True, depthwise)} for depthwise in (False, True)]

# A constant that is not named here has the value below, and an array is int64.
USUAL = {"at": ACROSS, "how": LOOKED_UP, "dtype": FLOAT32, "result_type": FLOAT32, "op": "sum"}
USUAL |= {"offsets": INT32, "small_cell": 4, "index_type": INT64, "ndim": 2, "page": 16384}
UNUSUAL = {
    "attention._tiles": [
        {"at": TILING, "role": role, "plain": False} for role in ("attend", "keys")
    ],
    "convolution._convolve": FORMS,
    "convolution._correlate": FORMS,
    "grouped._outer_sums": [{"at": TILING}],
    "grouped._row_products": [{"at": TILING}],
    "sites._reach": [{"dims": 3}],
    "dots._dot_terms": [{"how": LOOKED_UP._replace(shared=4, gate="looked_up")}],
    "edges._sort_edges": [{"in_order": INT32, "back_offsets": INT32}],
    "leaky._leaky_dots": [{"how": LOOKED_UP._replace(shared=4)}],
    "quicksort._find_long_rows": [{"dtype": INT32}],
    "quicksort._halve_pieces": [{"dtype": INT64}],
    "quicksort._sort_rows": [{"dtype": INT32}],
    "sorting._pack_words": [{"dtype": FLOAT16}],
    "product_entries._find_entries": [
        {"left": FLOAT32, "right": FLOAT32, "values": FLOAT32, "column_type": INT32}
    ],
    "products._multiply": [{"result": PRODUCT, "columns": INT32}],
    "extremes._find_extremes": [
        {"op": "min", "at": Layout(INT8, INT64, 4, False, True)},
        {"op": "max", "at": ALONG},
    ],
    "pooling._pool_rows": [{}, {"op": "std", "at": ALONG}],
    "gathers._gather_rows": [{"at": ALONG, "values": FLOAT32}],
    "scatter._fill_tables": [{"wide": FLOAT64}],
    "scatter._merge_tables": [{"wide": FLOAT64, "out": FLOAT32}],
    "reductions._reduce_rows": [
        {"op": "max", "at": ALONG._replace(source=FLOAT16), "how": PLAIN, "ids": None},
        {"at": ACROSS._replace(source=BFLOAT16)},
    ],
    "scans._scan": [{"at": ACROSS._replace(wide=FLOAT64)}],
    "softmax._spread_cells": [{"at": ALONG}],
    "segments._sum_integers": [{"dtype": INT8}],
    "updates._adagrad": [{"gradient": FLOAT32}],
    "updates._adam": [{"gradient": FLOAT32, "ids": None}],
    "updates._rowwise_adagrad": [{"gradient": BFLOAT16, "at": ACROSS._replace(source=BFLOAT16)}],
}


def signatures():
    """Of all kernels, by name."""
    found = pkgutil.walk_packages(cpu.__path__, f"{cpu.__name__}.")
    items = [x for m in found for x in vars(importlib.import_module(m.name)).values()]
    marked = [vars(x)["signature"] for x in items if "signature" in getattr(x, "__dict__", ())]
    return {x.name: x for x in marked if hasattr(x, "constants")}


def texts():
    """Each kernel's name and LLVM text."""
    for name, signature in signatures().items():
        kinds = [(n, signature.kinds[n]) for n in signature.constants]
        for given in UNUSUAL.get(name, [{}]):
            usual = {n: INT64 if kind == "Numbers" else True for n, kind in kinds}
            yield name, signature.text(*((usual | USUAL | given)[n] for n, _ in kinds))
