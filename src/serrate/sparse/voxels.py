"""Points to voxels."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serrate.base import checks, dtypes
from serrate.base.dtypes import FLOAT32, FLOAT64, INT64, accumulator
from serrate.base.view import Array, Integers, View
from serrate.containers.casting import as_dtype
from serrate.containers.foreign import is_ragged, to_ragged
from serrate.containers.plans import running_sums
from serrate.containers.ragged import Ragged
from serrate.containers.sparse import entries
from serrate.containers.sparse.formats import Coo
from serrate.containers.sparse.pattern import from_vectors
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import meet_jax
from serrate.dispatch.running import runner
from serrate.hosts.host import Host
from serrate.primitives.elementwise import converted
from serrate.primitives.scatter import Scatter
from serrate.sparse.products import means

FARTHEST_CELL = 2**62  # so that the distance between two fits in int64


class Voxels(NamedTuple):
    """`voxels.values[inverse]` gives each point its voxel's values.

    The voxel at `index` covers the points from `(origin + index) * size` on.
    """

    voxels: Coo
    inverse: Array
    origin: Array


def _is_batch(obj: Any) -> bool:
    """Whether it is ragged, or a list of clouds, of which the first may be empty."""
    if not isinstance(obj, list | tuple):
        return is_ragged(obj)
    first = next((item for item in obj if not isinstance(item, list | tuple) or item), None)
    if isinstance(first, list | tuple):
        return isinstance(first[0], list | tuple) or getattr(first[0], "ndim", 0) > 0
    return getattr(first, "ndim", 0) > 1


def _flat(obj: Any, argument: str) -> tuple[Array, Integers | None]:
    """The items of all clouds, and each cloud's number of them if there is a batch."""
    if not _is_batch(obj):
        if getattr(obj, "ndim", 0) != 3:
            return obj, None
        count, length, width = obj.shape
        return obj.reshape((count * length, width)), np.full(count, length)
    x = to_ragged(obj, argument)
    values, lengths = x._elements(), np.diff(x._rows.numbers())
    if isinstance(x._values, Ragged):  # as lists of lists of numbers are taken
        widths = np.unique(np.diff(x._values._rows.numbers()))
        if len(widths) > 1:
            found = f"some have {widths[0]} numbers and some {widths[-1]}"
            raise ValueError(f"the items of {argument} must be equally long, but {found}")
        values = x._host.reshaped(
            values, (int(lengths.sum()), int(widths.sum()), *values.shape[1:])
        )
    return values, lengths


def _edges(size: Any, dims: int) -> list[int | float]:
    given = size.tolist() if hasattr(size, "tolist") else size
    is_one = not isinstance(given, list | tuple)
    if not is_one and len(given) != dims:
        raise ValueError(f"size must be one number, or {dims}, one for each axis, but is {size}")
    edges = []
    for i, item in enumerate([given] * dims if is_one else given):
        argument = "size" if is_one else f"size[{i}]"
        if checks.is_bool(item) or isinstance(edge := dtypes.as_number(item, argument), complex):
            raise TypeError(f"{argument} must be a real number, but is {checks.describe(item)}")
        if not 0 < edge <= sys.float_info.max:
            raise ValueError(f"{argument} must be positive and finite, but is {edge}")
        edges.append(edge)
    return edges


def _cells(points: NDArray[Any], edge: int | float, axis: int) -> Integers:
    """`floor(points / edge)` along one axis, in the points' own precision."""
    along = points[:, axis]
    with np.errstate(all="ignore"):
        if along.dtype.kind != "f" and edge == int(edge) and edge < FARTHEST_CELL:
            cells = along.astype("u8" if along.dtype.kind == "u" else "i8") // int(edge)
        else:
            cells = np.floor(along / float(edge))
    if len(cells) and not -FARTHEST_CELL < cells.min().item() <= cells.max().item() < FARTHEST_CELL:
        i = np.argmin(np.abs(cells.astype(float)) < FARTHEST_CELL)
        rule = f"within 2**62 voxels of size {edge} from 0" if np.isfinite(along[i]) else "finite"
        raise ValueError(f"points must be {rule}, but points[{i}, {axis}] = {along[i]}")
    return np.asarray(cells, np.int64)


def _features(given: Any, points: View, host: Host, lengths: Integers | None) -> tuple[Host, View]:
    """As `[n, channels]`. Their host is the result's, so that the points may stay NumPy's."""
    if given is None:
        return host, points
    flat, found = _flat(given, "features") if lengths is not None else (given, None)
    if found is not None and lengths is not None and not np.array_equal(found, lengths):
        shown = (np.array2string(x, threshold=8, separator=", ") for x in (lengths, found))
        raise ValueError("features must have the lengths of points, {}, but has {}".format(*shown))
    if isinstance(flat, arguments.SEQUENCES) and host.name != "numpy":
        view = arguments.beside(host, flat, "features", "points")
    else:
        host, view = arguments.array(flat, "features")
    if view.shape[:1] != points.shape[:1] or len(view.shape) > 2:
        rule = f"[{points.shape[0]}, channels], one row for each point"
        raise ValueError(f"features must be {rule}, but has shape {view.shape}")
    return host, view if view.shape[1:] else host.view(view.owner[:, None], "features")


def _mean(host: Host, x: View, inverse: Array, counts: Integers) -> Array:
    if x.dtype.kind == "complex":
        raise TypeError(f"features must hold real numbers, but holds {x.dtype}")
    run, dtype = runner(host), x.dtype if x.dtype.has_gradient else host.default_float()
    wide = accumulator(dtype) if x.dtype.has_gradient else FLOAT64
    (sums,) = run(Scatter(len(counts), wide, wide), converted(run, x.owner, x.dtype, wide), inverse)
    return converted(run, means(host, sums, host.adopt(running_sums(counts)), wide), wide, dtype)


@public("voxelize")
def voxelize(points: Any, size: Any, features: Any = None) -> Voxels:
    """The occupied cells of a grid, as `[batch, *space, channels]`, each with its mean feature.

    `points` is `[n, dims]`, or a `Ragged` of clouds. They are their own features by default.
    `size` is a cell's edge, or one for each axis.

    >>> voxels, inverse, origin = voxelize([[-0.5], [2.25], [2.75]], 1)
    >>> voxels.to_dense().ravel(), inverse, origin
    (array([-0.5,  0. ,  0. ,  2.5]), array([0, 1, 1]), array([-1]))
    """
    meet_jax()
    flat, lengths = _flat(points, "points")
    own_host, given = arguments.array(flat, "points")
    if len(given.shape) != 2 or not 1 <= given.shape[1] <= 3:
        rule = "[n, dims] with 1 to 3 dims, or a Ragged of such clouds"
        raise ValueError(f"points must be {rule}, but has shape {given.shape}")
    if given.dtype.kind in ("complex", "bool"):
        raise TypeError(f"points must hold real numbers, but holds {given.dtype}")
    edges = _edges(size, given.shape[1])
    host, values = _features(features, given, own_host, lengths)

    fixed = own_host.view(own_host.detached(given.owner), "points")
    places = (
        as_dtype(own_host, fixed, FLOAT32, "points") if fixed.dtype.is_half else fixed
    ).as_numpy()
    cells = [_cells(places, edge, axis) for axis, edge in enumerate(edges)]
    origin = np.array([along.min() if len(along) else 0 for along in cells])
    cells = [along - least for along, least in zip(cells, origin)]
    lengths = np.array([len(places)]) if lengths is None else lengths
    sizes = (len(lengths), *(int(along.max(initial=-1)) + 1 for along in cells))
    sorting = entries.sort_entries([np.arange(len(lengths)).repeat(lengths), *cells], sizes)

    numbers = sorting.inverse()
    inverse, pattern = host.adopt(numbers), from_vectors(host, sorting.vectors, sizes, INT64, False)
    mean = _mean(host, values, inverse, np.bincount(numbers))
    return Voxels(Coo._of(pattern, mean, (*sizes, values.shape[1])), inverse, host.adopt(origin))
