"""Where a boolean mask holds, found where the mask is."""

from __future__ import annotations

import math
import operator

import numpy as np

from serrate.base.dtypes import BOOL, INT64
from serrate.base.elementwise.expr import Expr, where
from serrate.base.view import Array
from serrate.dispatch.running import run_on
from serrate.hosts.host import Host
from serrate.primitives.blocks import Put
from serrate.primitives.counting import CountRanges
from serrate.primitives.elementwise import formula
from serrate.primitives.reductions import LookUp, Sum
from serrate.primitives.rowwise import RunningSum


def _place(flag: Expr, count: Expr) -> Expr:
    return where(flag, count - 1, -1)


def true_positions(host: Host, flags: Array, offsets: Array) -> tuple[Array, Array]:
    """The positions where a vector of flags holds, and how many come before each of `offsets`."""
    if host.device == "cpu" or not len(flags):
        kept = np.flatnonzero(host.to_numpy(flags))
        return host.from_numpy(kept), host.from_numpy(np.searchsorted(kept, host.to_numpy(offsets)))
    one_row = host.from_numpy(np.array([0, len(flags)]))
    counts = run_on(host, RunningSum(INT64), flags, one_row)
    places = run_on(host, formula(_place, BOOL, INT64), flags, counts)
    every = run_on(host, CountRanges(len(flags), 1), one_row)
    kept = run_on(host, Put(host.view(counts, "x").index_at(-1)), every, places)
    return kept, run_on(host, LookUp(INT64), counts, host.compute(operator.sub, offsets, 1))


def _is_true(count: Expr) -> Expr:
    return count > 0


def nonzero_positions(host: Host, cells: Array) -> Array:
    """Which of the cells hold anything but zeros, NaN included."""
    flags, width = host.compute(operator.ne, cells, 0), math.prod(cells.shape[1:])
    flags = flags.reshape(len(cells) * width)
    if width != 1:
        offsets = host.from_numpy(np.arange(len(cells) + 1) * width)
        flags = run_on(
            host, formula(_is_true, INT64), run_on(host, Sum(BOOL, INT64), flags, offsets)
        )
    return true_positions(host, flags, host.from_numpy(np.zeros(0, np.int64)))[0]
