"""Lists and the peers' ragged containers, taken apart and put together again."""

from __future__ import annotations

from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.tracing import is_symbol
from serrate.containers.plans import Planner, TracedPlanner
from serrate.containers.ragged import Ragged, from_rows, nested
from serrate.containers.rows import item_name, null_error
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import host_of, ragged_peer_of
from serrate.peers.peer import Lists, NullFound


def to_ragged(obj: Any, argument: str, null_rows_are_empty: bool = False) -> Ragged:
    if isinstance(obj, Ragged):
        return obj if obj._rows.longest is not None else obj._resolved()
    if isinstance(obj, list | tuple) or holds_objects(obj):
        return from_rows(obj, None, argument, null_rows_are_empty)
    peer = ragged_peer_of(obj)
    if peer is None:
        rule = "a Ragged, a list of rows, a nested tensor, or an Arrow or Awkward array"
        remedy = "; for a padded array, call sr.ragged.unpad first" if host_of(obj) else ""
        raise TypeError(f"{argument} must be {rule}, but is {checks.describe(obj)}{remedy}")
    try:
        parts = peer.unpack(obj, null_rows_are_empty)
    except NullFound as null:
        raise null_error(item_name(argument, null.levels, null.index), null.is_row) from None
    return nested(*parts) if isinstance(parts, Lists) else from_rows(parts, None, argument)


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


def holds_objects(obj: Any) -> bool:
    return isinstance(obj, np.ndarray) and obj.dtype == object


def is_ragged(obj: Any) -> bool:
    """Whether `obj` is a container of rows, as opposed to a list or a dense array."""
    return isinstance(obj, Ragged) or ragged_peer_of(obj) is not None


def in_kind_of(given: Any, result: Any) -> Any:
    """A ragged result in the peer's container that the caller gave; any other result as it is."""
    if not isinstance(result, Ragged) or isinstance(given, Ragged):
        return result
    peer = ragged_peer_of(given)
    return result._packed(peer, given) if peer else result


@public("asragged")
def asragged(obj: Any, *, nulls: str = "error") -> Ragged:
    """A `Ragged` from a list of rows, or over the memory of an Arrow, Awkward or nested array.

    A null element is an error. So is a null row, unless `nulls` is `"empty"`.

    >>> asragged([[1.0, 2.0], None, [3.0]], nulls="empty").offsets
    array([0, 2, 2, 3])
    """
    return to_ragged(obj, "obj", checks.choice(nulls, "nulls", ("error", "empty")) == "empty")
