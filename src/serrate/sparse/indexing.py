"""`x[key]` for a sparse array, by NumPy's rules."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.dtypes import BOOL, INT64
from serrate.base.memory import require_room
from serrate.base.view import Array, Integers
from serrate.containers.keys import ALL, bounds, indexed, is_array
from serrate.containers.offsets import first_true
from serrate.containers.sparse.base import Sparse
from serrate.dispatch import arguments
from serrate.dispatch.running import run_on
from serrate.primitives.reductions import LookUp
from serrate.sparse.selection import slice_along, take_along


def _spelled_out(x: Sparse, key: tuple[Any, ...]) -> tuple[Any, ...]:
    ndim, used = len(x._shape), sum(item is not None and item is not Ellipsis for item in key)
    dots = [i for i, item in enumerate(key) if item is Ellipsis]
    if used > ndim or len(dots) > 1:
        raise IndexError(f"x has {ndim} axes, but the index has {used} and {len(dots)} ellipses")
    at, key = dots[0] if dots else len(key), tuple(list(k) if type(k) is tuple else k for k in key)
    key = (*key[:at], *[ALL] * (ndim - used), *key[at + 1 :])
    if any(item is None for item in key[: x.sparse_dim]):
        raise IndexError(f"None can add an axis only after the {x.sparse_dim} sparse ones")
    if any(map(is_array, key[x.sparse_dim :])):
        raise TypeError("an array can index only a sparse axis; index x.values for the others")
    for item, size in zip((k for k in key[x.sparse_dim :] if k is not None), x._values.shape[1:]):
        if not isinstance(item, slice):
            _ids(x, item, size, "a trailing axis")
    return key


def _ids(x: Sparse, index: Any, size: int, axis: str) -> Integers:
    """An int, integers or a mask, as int64 from 0 up."""
    if not is_array(index):
        i = checks.integer(index, "an index")
        if not -size <= i < size:
            raise IndexError(f"index {i} is out of range for {axis}, of size {size}")
        return np.array(i % size)
    view = arguments.array(index, "index")[1]
    if view.dtype is BOOL:
        if view.shape != (size,):
            raise IndexError(f"a mask for {axis} must have shape ({size},), but has {view.shape}")
        return np.flatnonzero(arguments.flags(x._host, index, "index").as_numpy())
    ids = arguments.integer_array(x._host, index, "index", len(view.shape)).as_numpy()
    if ids.size and not -size <= int(ids.min()) <= int(ids.max()) < size:
        i = first_true(((ids < -size) | (ids >= size)).ravel()) or 0
        raise IndexError(f"index[{i}] = {ids.flat[i]} is out of range for {axis}, of size {size}")
    ids = ids.astype(np.int64)
    ids[ids < 0] += size
    return ids


def cells_at(x: Sparse, ids: list[Integers]) -> Array:
    """The dense values at an index for every sparse axis."""
    try:
        shape = np.broadcast_shapes(*(vector.shape for vector in ids))
    except ValueError:
        found = " and ".join(str(vector.shape) for vector in ids)
        remedy = "for a submatrix, use x[rows][:, columns]"
        raise IndexError(f"index arrays are pairs, but have shapes {found}; {remedy}") from None
    require_room([((math.prod(shape),), INT64)] * (len(ids) + 3))
    starts, stops = x._pattern.ranges([np.broadcast_to(vector, shape).ravel() for vector in ids])
    starts[starts == stops] = -1
    look_up = LookUp(x._host.view(x._values, "x").dtype)
    found = run_on(x._host, look_up, x._values, x._host.from_numpy(starts))
    return found.reshape((*shape, *found.shape[1:]))


def _check_arrays(ids: dict[int, Integers], key: tuple[Any, ...]) -> None:
    """Beside a slice, only one vector has a meaning that all hosts agree on."""
    shapes = [vector.shape for vector in ids.values() if vector.ndim]
    if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
        rule = "beside a slice, an index may hold only one array, of one axis"
        raise IndexError(f"{rule}, but holds arrays of shapes {shapes}; index in steps")
    places = [i for i, item in enumerate(key) if item is not None and not isinstance(item, slice)]
    if shapes and places[-1] - places[0] >= len(places):
        raise IndexError("a slice must not lie between an int and an array; index in steps")


def get_item(x: Sparse, key: Any) -> Any:
    x = x._resolved()
    key, sizes = _spelled_out(x, key if isinstance(key, tuple) else (key,)), x._pattern.sizes
    leading, trailing = key[: len(sizes)], key[len(sizes) :]
    if all(isinstance(item, slice) and item == ALL for item in leading):
        return x._around(x._pattern, indexed(x._host, x._values, [ALL, *trailing] * bool(trailing)))
    x._pattern.require_data()
    ids = {
        axis: _ids(x, item, sizes[axis], f"axis {axis}")
        for axis, item in enumerate(leading)
        if not isinstance(item, slice)
    }
    if len(ids) == len(sizes):
        cells = cells_at(x, list(ids.values()))
        return indexed(x._host, cells, [*[ALL] * (cells.ndim - x._values.ndim + 1), *trailing, ...])
    _check_arrays(ids, key)
    for axis, item in enumerate(leading):
        if axis not in ids:
            x = slice_along(x, axis, range(sizes[axis])[slice(*bounds(item, 2**64))])
        elif ids[axis].ndim:
            x = take_along(x, axis, ids[axis])
        else:
            x = slice_along(x, axis, range(int(ids[axis]), int(ids[axis]) + 1))
    pattern, kept = x._pattern, [i for i in range(len(sizes)) if i not in ids or ids[i].ndim]
    if len(kept) < len(sizes):
        vectors = pattern.vectors()
        pattern = pattern.of_sorted(
            [vectors[i] for i in kept], tuple(pattern.sizes[i] for i in kept)
        )
    return x._around(
        pattern, indexed(x._host, x._values, [ALL, *trailing]) if trailing else x._values
    )
