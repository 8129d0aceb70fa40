"""Turns array arguments into views."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate.base import checks, dtypes
from serrate.base.dtypes import BOOL, INT8, INT32, INT64, UINT64
from serrate.base.tracing import is_symbol
from serrate.base.view import Array, TracedView, View
from serrate.dispatch.lookup import HOST_BY_TYPE, host_of
from serrate.hosts.host import Host
from serrate.hosts.numpy.host import NUMPY
from serrate.peers import columns
from serrate.primitives.elementwise import conversion

SEQUENCES = (list, tuple, range)


def array(obj: Any, argument: str) -> tuple[Host, View]:
    """A dense array of any host. Columns and lists are NumPy's, unless they hold tensors."""
    host = NUMPY if type(obj) is np.ndarray else host_of(obj)
    if host is None:
        if not isinstance(obj, SEQUENCES):
            return _column(obj, argument)
        host, obj = _stacked(obj, argument)
    return host, host.view(obj, argument)


def _column(obj: Any, argument: str) -> tuple[Host, View]:
    if not columns.is_column(obj):
        rule = "an array of NumPy, torch, JAX, Paddle, CuPy or PyOpenCL, a column or a list"
        raise TypeError(f"{argument} must be {rule}, but is {checks.describe(obj)}")
    with columns.naming(obj):
        if isinstance(found := columns.opened(obj), list | np.ndarray):
            return array(found, argument)
        from serrate.peers.arrow import dense

        return array(dense(found, argument), argument)


def first_leaf(items: Any) -> Any:
    while isinstance(items, SEQUENCES) and items:
        items = items[0]
    return items


def _stacked(items: Any, argument: str) -> tuple[Host, Array]:
    host = host_of(first_leaf(items))
    if host is None:
        return NUMPY, numbers(items, argument)
    views = [same_host(host, item, f"{argument}[{i}]", "the first") for i, item in enumerate(items)]
    for i, view in enumerate(views):
        if view.shape != views[0].shape:
            found = f"{argument}[{i}] has {view.shape} and {argument}[0] has {views[0].shape}"
            raise ValueError(f"the items of {argument} must have one shape, but {found}")
        require_same_dtype(view, views[0], f"{argument}[{i}]", f"{argument}[0]")
    return host, host.join([view.owner[None] for view in views])


def numbers(items: Any, argument: str) -> NDArray[Any]:
    """Python numbers as an array, with no integer rounded on the way."""
    try:
        result = np.array(items)
    except ValueError:
        raise ValueError(f"the lists in {argument} must have equal lengths at each depth") from None
    except RuntimeError:
        raise TypeError(
            f"{argument} must not mix numbers and tensors that want gradients"
        ) from None
    kind = result.dtype.kind
    if kind in "SU":
        _require_numbers(np.array(items, object), argument)
    if kind == "O" and any(map(is_symbol, result.flat)):
        return numbers(
            np.frompyfunc(lambda n: dtypes.as_number(n, argument), 1, 1)(result).tolist(), argument
        )
    if kind == "O" or (kind in "fc" and (np.abs(result) >= np.float64(2**53)).any()):
        return _with_large_integers(np.array(items, object), result, argument)
    return result


def is_number(item: Any) -> bool:
    return isinstance(item, int | float | complex | np.number | np.bool_)


def _require_numbers(given: NDArray[Any], argument: str) -> None:
    for index, item in np.ndenumerate(given):
        if not is_number(item):
            found = f"{argument}[{', '.join(map(str, index))}] is {checks.describe(item)}"
            raise TypeError(f"{argument} must hold numbers, but {found}")


def _with_large_integers(given: NDArray[Any], result: NDArray[Any], argument: str) -> NDArray[Any]:
    """NumPy takes an int64 beside a uint64 or a float to float64, and a larger int to objects."""
    _require_numbers(given, argument)
    whole = {
        i: int(item) for i, item in enumerate(given.flat) if isinstance(item, int | np.integer)
    }
    if len(whole) == given.size and all(0 <= item < 2**64 for item in whole.values()):
        return given.astype(np.uint64)
    for i, item in whole.items():
        if not -(2**63) <= item < 2**64 or (result.dtype != object and item != result.item(i)):
            raise ValueError(f"no dtype holds both {item} and the other numbers in {argument}")
    return result


def same_host(host: Host, obj: Any, argument: str, other: str) -> View:
    """A dense array that must belong to `host`, as `other` does."""
    found, view = array(obj, argument)
    require_one_host(found, host, argument, other)
    return view


def require_one_host(found: Host, host: Host, argument: str, other: str) -> None:
    if found is not host and not host.reaches(found):
        if found.name == host.name:
            places = f"{argument} is on {found.device} and {other} is on {host.device}"
            raise ValueError(f"arrays must be on one device, but {places}; move one first")
        hosts = f"{argument} is {found.name}'s and {other} is {host.name}'s"
        raise TypeError(f"arrays must belong to one library, but {hosts}")


def beside(host: Host, obj: Any, argument: str, other: str = "x") -> View:
    """An array of `host`, as `other` is; or a list of numbers, or NumPy's booleans or integers."""
    if host_of(obj) is host:
        return host.view(obj, argument)
    found, view = array(obj, argument)
    if found is NUMPY and (isinstance(obj, SEQUENCES) or not view.dtype.has_gradient):
        return host.view(host.from_numpy(view.owner), argument)
    require_one_host(found, host, argument, other)
    return view


def flags(host: Host, obj: Any, argument: str) -> View:
    """A boolean mask beside values of `host`."""
    view = beside(host, obj, argument, "the array of values")
    if view.dtype is not BOOL and view.nbytes:
        remedy = f"({argument} != 0).view(bool)" if host.has_int8_masks else f"{argument} != 0"
        raise TypeError(f"{argument} must be bool, but is {view.dtype}; pass {remedy}")
    return view if view.nbytes else host.view(host.from_numpy(np.empty(view.shape, bool)), argument)


def require_same_dtype(view: View, first: View, argument: str, other: str) -> None:
    if view.dtype is not first.dtype:
        found = f"{argument} is {view.dtype} and {other} is {first.dtype}"
        raise TypeError(f"arrays must have one dtype, but {found}; convert one first")


def _fits_in_int64(view: View) -> bool:
    return view.dtype is not UINT64 or int(view.as_numpy().max(initial=0)) <= checks.MAX_INDEX


def integer_array(host: Host, obj: Any, argument: str, ndim: int = 1) -> View:
    """Integers beside values of `host`: one of its arrays, a NumPy array or a list."""
    found, view = array(obj, argument)
    if found is not host and found is not NUMPY:
        same_host(host, obj, argument, "the array of values")
    if not view.dtype.is_integer:
        if view.nbytes or not isinstance(obj, SEQUENCES):
            raise TypeError(f"{argument} must hold integers, but holds {view.dtype}")
        found, view = NUMPY, NUMPY.view(np.empty(view.shape, np.int64), argument)
    if view.dtype is INT8 and found.has_int8_masks:
        remedy = f"pass {argument}.view(bool) for a mask, or int32 for numbers"
        raise TypeError(f"{argument} is int8, which {found.name} uses for masks too; {remedy}")
    if len(view.shape) != ndim:
        raise ValueError(f"{argument} must be {ndim}-D, but has shape {view.shape}")
    if found is not NUMPY:
        return view
    if host is not NUMPY and view.dtype.kind == "uint" and _fits_in_int64(view):
        view = NUMPY.view(view.owner.astype(np.int64), argument)  # Paddle has only uint8
    moved = host.view(host.from_numpy(view.owner), argument)
    if type(moved) is TracedView:
        moved.source = view
    return moved


def index_array(host: Host, obj: Any, argument: str, ndim: int = 1) -> View:
    """Offsets or indices, as an array of `host`. Other integers are copied to int32 or int64."""
    if HOST_BY_TYPE.get(type(obj)) is host:
        view = host.view(obj, argument)
        if (view.dtype is INT64 or view.dtype is INT32) and len(view.shape) == ndim:
            return view
    view = integer_array(host, obj, argument, ndim)
    if view.dtype is INT64 or view.dtype is INT32:
        return view
    if not host.is_traced(view.owner) and not _fits_in_int64(view):
        raise ValueError(f"{argument} must fit in int64, but holds {view.as_numpy().max()}")
    widen = conversion(view.dtype, INT32 if view.dtype.size < 4 else INT64)
    return host.view(host.run(widen, (view,))[0], argument)
