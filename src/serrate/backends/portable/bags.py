"""Reductions over rows by a host's fused operator, which adds up the rows of a table in bags.

Such an operator trusts its indices, takes one dtype, and adds a bag's terms in turn. So the indices
are bounded first, other tables are converted a few columns at a time, and long rows are cut.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from serrate.backends.portable.operators import (
    PIECE,
    Operators,
    chunk_length,
    is_below,
    piece_length,
)
from serrate.backends.views import require_length
from serrate.base.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from serrate.base.view import Array, Arrays, View, Views
from serrate.primitives.reductions import Sum, Terms

PANELS = 8  # the most that one head's columns are converted in
NARROWEST_HEAD = 8  # each head takes a pass over the indices, which fewer columns would not repay
MOST = 2**31 - 1  # the kernels count in 32 bits


class BagOperators(Operators):
    @abstractmethod
    def bags(self, op: str, table: Array, ids: Array, weights: Array, offsets: Array) -> Array:
        """Each bag's "sum", "max" or "min" of `table[ids]`, for a contiguous matrix of floats.

        `ids` are in range, except in main memory, and `offsets` rise from 0 to their count. Only
        a sum has `ids` or `weights`, and either may be `None`.
        """

    @abstractmethod
    def packed(self, x: Array, dtype: DType) -> Array:
        """Contiguous, and converted."""


class Panel(NamedTuple):
    """Some `columns` of one `head`: element `e` is `table[ids[e]]`, or `table[e]` without ids."""

    head: int
    columns: slice
    table: Array
    ids: Array


def element_count(terms: Terms[View]) -> int:
    return (terms.ids or terms.values).shape[0]


def has_distinct_ids(how: Sum) -> bool:
    """Whether its terms are the entries of a canonical sparse matrix."""
    return not how.looks_up or (how.ids_rise and not how.strays)


def can_fuse(terms: Terms[View], dtype: DType, heads: int = 1) -> bool:
    """Whether `panels` of `dtype` serve these terms, which are not empty."""
    values, rows = terms.values, terms.offsets.shape[0]
    total, width = element_count(terms), math.prod(values.shape[1:])
    return (
        dtype in (FLOAT32, FLOAT64)
        and values.dtype.kind in ("float", "bool")
        and (values.strides is None or len(values.shape) <= 2)
        and (heads == 1 or width >= heads * NARROWEST_HEAD)
        and not terms.gate
        and min(total, values.nbytes, rows - 1) > 0
        and max(total, values.shape[0], 2 * (rows + piece_length(total)) * width) < MOST
    )


def _ids(xp: BagOperators, given: View, count: int, may_stray: bool) -> Array:
    """Contiguous and in range. In main memory, a check spares the copy that bounds them."""
    ids = xp.indices_for(given, count)
    if xp.is_near and given.strides is None and (may_stray or is_below(given.as_numpy(), count)):
        return ids
    return xp.module.clip(ids, 0, count - 1)


def panels(
    xp: BagOperators, terms: Terms[View], dtype: DType, heads: int = 1, gathers: bool = False,
    takes_any_id: bool = False,
) -> Iterator[Panel]:  # fmt: skip
    """The values themselves where they will do, or else copies. `gathers` leaves no ids."""
    values, count, total = terms.values, terms.values.shape[0], element_count(terms)
    table = xp.read(values).reshape(count, -1)
    gathers = gathers and bool(terms.ids)
    is_whole = values.dtype is dtype and values.strides is None and heads == 1 and not gathers
    ids = _ids(xp, terms.ids, count, is_whole and takes_any_id) if terms.ids else None
    if is_whole:
        yield Panel(0, slice(None), table, ids)
        return
    gathers = gathers or total < count
    width = table.shape[1] // heads
    step = max(chunk_length(total if gathers else count), -(-width // PANELS))
    for head in range(heads):
        for start in range(0, width, step):
            columns = slice(head * width + start, head * width + min(start + step, width))
            part = table[:, columns][ids] if gathers else table[:, columns]
            yield Panel(head, columns, xp.packed(part, dtype), None if gathers else ids)


def short_rows(xp: BagOperators, given: View, total: int) -> Array | None:
    """Offsets that `bags` can take as they are: those of short rows that hold all the elements."""
    if xp.is_near:
        found = given.as_numpy(f"u{given.dtype.size}")  # so that a fall or a minus is too large
        lengths = found[1:] - found[:-1]
        # With the caches cold after a large call, `max` takes far longer to start than `argmax`.
        ends = found.item(0), found.item(-1), found.item(found.argmax())
        is_short = ends == (0, total, total) and lengths.item(lengths.argmax()) <= PIECE
        is_usable = given.strides is None and (given.dtype is INT64 or given.dtype is INT32)
        return given.owner if is_short and is_usable else None
    if given.longest is None or given.longest > PIECE:
        return None
    offsets = xp.in_order(xp.indices_for(given, total), total)
    offsets[:1], offsets[-1:] = 0, total
    return offsets


def _pieces(xp: BagOperators, given: View, total: int) -> tuple[Array, Array]:
    """The offsets of bags. If there are also `firsts`, row `r` is the inner bags from `firsts[r]`.

    Rows are cut unless they are known to be short. That also shares a long row among a GPU's
    threads. The first piece and the last are the elements that are in no row.
    """
    if (offsets := short_rows(xp, given, total)) is not None:
        return offsets, None
    offsets, length = xp.in_order(xp.indices(given), total), piece_length(total)
    cuts = xp.module.clip(xp.arange(1, total // length + 1) * length, offsets[:1], offsets[-1:])
    # The two are merged by their ranks in each other, as CuPy's sort may wait for the device.
    firsts = xp.arange(0, len(offsets)) + xp.count_up_to(cuts, offsets - 1)
    bounds = xp.full((len(offsets) + len(cuts) + 2,), total, INT64)
    bounds[1:][firsts] = offsets
    bounds[1:][xp.arange(0, len(cuts)) + xp.count_up_to(offsets, cuts)] = cuts
    bounds[:1], firsts[-1:] = 0, len(bounds) - 3  # the last row takes the empty pieces at its end
    return bounds, firsts


def reduced(xp: BagOperators, op: str, terms: Terms[View], dtype: DType) -> Array:
    """A matrix of each row's "sum", "max" or "min", for terms that `can_fuse`."""
    total, weights, heads = element_count(terms), None, _heads(terms)
    offsets, firsts = _pieces(xp, terms.offsets, total)
    if terms.weights:
        require_length(terms.weights, total)
        weights = xp.read(terms.weights).reshape(total, heads)
    results, gathers = [], op != "sum"
    for head, _, table, ids in panels(xp, terms, dtype, heads, gathers, takes_any_id=xp.is_near):
        scales = None if weights is None else xp.packed(weights[:, head], dtype)
        result = xp.bags(op, table, ids, scales, offsets)
        results.append(result if firsts is None else xp.bags(op, result[1:-1], None, None, firsts))
    return xp.module.concatenate(results, 1) if len(results) > 1 else results[0]


def _heads(terms: Terms[View]) -> int:
    return math.prod(terms.weights.shape[1:]) if terms.weights else 1


def sum_(xp: BagOperators, primitive: Sum, inputs: Views, outputs: Views) -> Arrays | None:
    (out,), terms = outputs, primitive.named(inputs)
    counts = terms.values.dtype is BOOL and out.dtype is INT64 and not terms.weights
    dtype = FLOAT32 if counts and element_count(terms) <= 2**24 else out.dtype  # it is exact so far
    if not can_fuse(terms, dtype, _heads(terms)):
        return None
    return [xp.astype(reduced(xp, "sum", terms, dtype), out.dtype).reshape(out.shape)]
