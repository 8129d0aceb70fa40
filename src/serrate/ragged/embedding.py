"""`embedding_bag`."""

from __future__ import annotations

import operator
from typing import Any

from serrate.base import checks
from serrate.base.dtypes import FLOAT32, FLOAT64, INT32, INT64
from serrate.base.tracing import is_symbol
from serrate.base.view import Array, Arrays, TracedView, View
from serrate.containers.casting import cast
from serrate.containers.foreign import in_kind_of, to_batch
from serrate.containers.masks import kept_elements
from serrate.containers.offsets import first_true
from serrate.containers.plans import TracedPlanner, planner
from serrate.containers.ragged import Ragged
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import host_of
from serrate.dispatch.running import run
from serrate.hosts.host import Host
from serrate.primitives.extremes import Extreme
from serrate.primitives.fused import BagMeans, BagSums
from serrate.primitives.reductions import LookUp, Sum
from serrate.primitives.verdicts import OUT_OF_RANGE
from serrate.ragged.rows import Rows
from serrate.ragged.sparse_gradients import SparseLookUp, SparseSum
from serrate.ragged.sums import finished, row_means, weighted_sums

MODES = ("sum", "mean", "max")
_FUSED = {"sum": BagSums(), "mean": BagMeans()}


def _checked_ids(host: Host, rows: Rows, count: int) -> View:
    given = rows.values.owner if rows.total or rows.values.dtype.is_integer else []
    ids = arguments.integer_array(host, given, "ids")
    if host.is_traced(ids.owner) or not rows.level._rows.is_checked:  # the kernels bound them
        return rows.view(rows.used(TracedPlanner(host).read(ids.owner), -1))
    as_coordinates = host.view(host.sliced(ids.owner, None), "ids")
    narrow = ids.dtype in (INT32, INT64)
    if (
        not narrow
        or host.chosen_backend().coordinates_verdict(as_coordinates, (count,)) == OUT_OF_RANGE
    ):
        found = ids.as_numpy()
        if (i := first_true((found < 0) | (found >= count))) is not None:
            where_ = f"{rows.name_of_element(i)} holds {found[i]}"
            raise IndexError(
                f"ids must be from 0 to {count - 1}, the table's last row, but {where_}"
            )
    return ids if narrow else host.view(cast(host, ids, INT64, "ids"), "ids")


def _at_once(rows: Rows, cells: View, mode: str, weights: Any) -> Arrays:
    """The result from one fused kernel, or `()`."""
    host, ids, inputs = rows.host, rows.values, [cells, rows.offsets, rows.values]
    is_plain = cells.dtype in (FLOAT32, FLOAT64) and ids.dtype in (INT32, INT64)
    if not is_plain or len(ids.shape) != 1 or not rows.level._rows.is_checked:
        return ()
    if weights is not None:
        if host_of(weights) is not host or not host.is_dense(weights):
            return ()
        inputs.append(scales := host.view(weights, "weights"))
        if type(scales) is TracedView or (scales.shape, scales.dtype) != (ids.shape, cells.dtype):
            return ()
    return host.run(_FUSED[mode], inputs)


def _without(rows: Rows, picks: View, weights: Any, padding_id: int) -> tuple[Rows, View, Any]:
    """The rows, their ids and their weights, less the padding."""
    host, offsets = rows.host, rows.offsets.owner
    ids = rows.converted(picks.owner, host.held(INT64))
    keep = host.compute(operator.ne, ids, planner(host, ids).number(padding_id))
    if weights is not None:
        scales = rows.beside_elements(weights, "weights").owner
        weights = Ragged(*kept_elements(host, scales, keep, offsets, rows.total))._values
    kept = Ragged(*kept_elements(host, ids, keep, offsets, rows.total))
    rows = Rows(rows.per_row(kept), "ids")
    return rows, rows.view(rows.used(rows.values.owner, -1)), weights


def looked_up(
    rows: Rows, cells: View, picks: View, mode: str, weights: Any, empty: Any, sparse: bool = False
) -> Array:
    """Each row's "sum", "mean", "max" or "min" of `cells[picks]`."""
    host, dtype = rows.host, cells.dtype
    add_up, look_up = (SparseSum, SparseLookUp) if sparse else (Sum, LookUp)
    if mode == "sum":
        result, dtype = weighted_sums(rows, cells, weights, picks, add_up)
    elif mode == "mean":
        dtype = dtype if dtype.has_gradient else host.default_float()
        result = row_means(rows, cells, dtype, picks, add_up)
    elif host.wants_gradient((cells,)):  # sharing among ties needs the looked-up elements
        result = rows.run(Extreme(mode, dtype), run(host, look_up(dtype), cells, picks))
    else:
        result = run(host, Extreme(mode, dtype), cells, rows.offsets, picks)
    return finished(rows, result, dtype, empty, holds_zero=mode in ("sum", "mean"))


def _in_steps(
    rows: Rows, cells: View, mode: str, weights: Any, sparse: bool, padding_id: int | None
) -> Array:
    picks = _checked_ids(rows.host, rows, count := cells.shape[0])
    if padding_id is not None:
        padding_id = checks.integer(padding_id, "padding_id")
        if padding_id < 0 or (not is_symbol(count) and padding_id >= count):
            rule = f"from 0 to {count - 1}, the table's last row"
            raise IndexError(f"padding_id must be {rule}, but is {padding_id}")
        rows, picks, weights = _without(rows, picks, weights, padding_id)
    return looked_up(rows, cells, picks, mode, weights, 0, sparse)


@public("embedding_bag")
def embedding_bag(
    table: Array,
    ids: Any,
    mode: str = "sum",
    *,
    weights: Any = None,
    sparse: bool = False,
    padding_id: int | None = None,
) -> Array:
    """Look up `table[id]` for each row of ids, and take the "sum", "mean" or "max" in one pass.

    An empty row gives zeros. `weights`, one for each id, go with "sum". `padding_id` counts
    nowhere, and gets no gradient. With `sparse`, the table's gradient is the host's sparse tensor,
    with one row for each distinct id.

    >>> embedding_bag([[1.0, 2.0], [3.0, 0.0]], [[0, 1, 1], []])
    array([[7., 2.],
           [0., 0.]])
    >>> embedding_bag([[1.0, 2.0], [3.0, 0.0]], [[1, 0, 0]], "mean", padding_id=0)
    array([[3., 0.]])
    """
    host, cells = arguments.array(table, "table")
    if checks.choice(mode, "mode", MODES) != "sum" and weights is not None:
        raise ValueError(f"weights go only with mode='sum', but mode is {mode!r}")
    if not cells.shape:
        raise ValueError("table must have at least one axis, but is 0-D")
    if sparse is not False and (sparse := checks.flag(sparse, "sparse")):
        host.require_sparse_gradient(cells)
    if (sparse or mode == "max") and cells.dtype.kind == "complex":
        option = "sparse=True" if sparse else "mode='max'"
        raise TypeError(f"table must hold real numbers for {option}, but holds {cells.dtype}")
    rows = Rows(to_batch(ids, "ids"), "ids")
    if rows.host.name == "numpy":
        rows = Rows(rows.whole._on(host), "ids")
    arguments.require_one_host(rows.host, host, "ids", "table")
    if padding_id is None and mode in _FUSED and (made := _at_once(rows, cells, mode, weights)):
        pooled = rows.per_row(made[0])
    else:
        pooled = _in_steps(rows, cells, mode, weights, sparse, padding_id)
    return in_kind_of(ids, pooled) if host.name == "numpy" else pooled
