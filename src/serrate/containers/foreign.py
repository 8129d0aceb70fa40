"""Lists, columns and the peers' ragged containers, taken apart and put together again."""

from __future__ import annotations

from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.tracing import is_symbol
from serrate.containers.plans import Planner, TracedPlanner
from serrate.containers.ragged import Ragged, from_column, from_peer, from_rows
from serrate.containers.rows import holds_objects, is_row
from serrate.containers.sparse.formats import Coo, Csr
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import host_of, ragged_peer_of, sparse_peer_of
from serrate.peers import columns


def to_ragged(obj: Any, argument: str, null_rows_are_empty: bool = False) -> Ragged:
    if isinstance(obj, Ragged):
        return obj if obj._rows.longest is not None else obj._resolved()
    if isinstance(obj, list | tuple) or holds_objects(obj):
        return from_rows(obj, None, argument, null_rows_are_empty)
    if isinstance(obj, Csr):
        return Ragged(obj.values, obj.offsets)
    if peer := ragged_peer_of(obj):
        return from_peer(peer, obj, argument, null_rows_are_empty)
    if columns.is_column(obj):
        return from_column(obj, argument, null_rows_are_empty)
    remedy = ""
    if isinstance(obj, Coo) or sparse_peer_of(obj):
        remedy = f"; sr.assparse({argument}).to_csr() has the stored values by rows"
    elif host_of(obj):
        remedy = "; for a padded array, call sr.ragged.unpad first"
    rule = "a Ragged, a list of rows, a column of lists, a nested tensor or an Awkward array"
    raise TypeError(f"{argument} must be {rule}, but is {checks.describe(obj)}{remedy}")


def to_batch(obj: Any, argument: str) -> Ragged:
    """Also from a dense array, as which a batch arrives if its rows happen to be equally long.

    A reduction must not take one: it may be padded, and the fill would count.
    """
    if type(obj) is Ragged or not _is_table(obj):
        return to_ragged(obj, argument)
    host, view = arguments.array(obj, argument)
    rows, length, *cell = view.shape
    at = TracedPlanner(host) if is_symbol(rows) or is_symbol(length) else Planner(host)
    return Ragged(host.reshaped(view.owner, (rows * length, *cell)), at.ends(rows, length))


def _is_table(obj: Any) -> bool:
    host = host_of(obj)
    return bool(host and host.is_dense(obj) and obj.ndim > 1 and not holds_objects(obj))


def is_ragged(obj: Any) -> bool:
    """Whether `obj` is a container of rows, as opposed to a list, an array or a flat column."""
    if isinstance(obj, Ragged):
        return True
    if host_of(obj) or not columns.is_column(obj) or columns.is_of(obj, "awkward", "Array"):
        return ragged_peer_of(obj) is not None
    with columns.naming(obj):
        found = columns.opened(obj)
    if isinstance(found, list | np.ndarray):
        return is_row(next((item for item in found if item is not None), None))
    from serrate.peers.arrow import depths

    return depths(found.type)[0] > 0


def unpacked_axis(given: Any, axis: int) -> int:
    """The caller's `axis` of `given`, among those of `to_ragged(given)`."""
    peer = None if isinstance(given, Ragged) else ragged_peer_of(given)
    return peer.unpacked_axis(given, axis) if peer else axis


def in_kind_of(given: Any, result: Any) -> Any:
    """A ragged result in the peer's container that the caller gave; any other result as it is."""
    if not isinstance(result, Ragged) or isinstance(given, Ragged):
        return result
    peer = ragged_peer_of(given)
    return result._packed(peer, given) if peer else result


@public("asragged")
def asragged(obj: Any, *, nulls: str = "error") -> Ragged:
    """A `Ragged` from a list of rows, or over the memory of another library's rows.

    That is a column of lists (Arrow, Polars, pandas, Hugging Face), an Awkward array, a nested
    tensor, or the stored values of a `Csr`.
    A null element is an error. So is a null row, unless `nulls` is `"empty"`.

    >>> asragged([[1.0, 2.0], None, [3.0]], nulls="empty").offsets
    array([0, 2, 2, 3])
    """
    return to_ragged(obj, "obj", checks.choice(nulls, "nulls", ("error", "empty")) == "empty")
