"""Arrow's list arrays. Inner lists of a fixed size, and those of a tensor, are trailing axes."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray
from pyarrow import types

from serrate.base.dtypes import INT64, UINT8
from serrate.base.memory import require_room
from serrate.base.view import Arrays
from serrate.peers.peer import Lists, NullFound, RaggedPeer

_VARIABLE = (types.is_list, types.is_large_list, types.is_list_view, types.is_large_list_view)
_VIEWS = (pyarrow.ListViewArray, pyarrow.LargeListViewArray)
_NUMBERS = (types.is_boolean, types.is_integer, types.is_floating, types.is_null)
# What an error shows: this many columns, or the first of this many rows that holds something.
_MOST_NAMED, _MOST_SEARCHED = 8, 10_000


def is_any_list(kind: Any) -> bool:
    return types.is_fixed_size_list(kind) or any(test(kind) for test in _VARIABLE)


def holds_numbers(kind: Any) -> bool:
    return any(test(kind) for test in _NUMBERS)


def is_tensor(kind: Any) -> bool:
    return isinstance(kind, pyarrow.FixedShapeTensorType) and bool(kind.shape)


def _plain(kind: Any) -> Any:
    """What an extension type or a dictionary stores. A tensor type stays, as it has the shape."""
    if isinstance(kind, pyarrow.BaseExtensionType) and not is_tensor(kind):
        return _plain(kind.storage_type)
    return _plain(kind.value_type) if types.is_dictionary(kind) else kind


def _axes(tensor: Any) -> list[int]:
    """The logical shape. A tensor type's own `shape` is the physical one, before `permutation`."""
    return [tensor.shape[i] for i in tensor.permutation or range(len(tensor.shape))]


def _sizes(kind: Any) -> tuple[list[int], Any]:
    """Of each depth of lists, or -1 where it varies; and the type within them."""
    sizes = []
    while is_any_list(kind := _plain(kind)):
        sizes.append(getattr(kind, "list_size", -1))
        kind = kind.value_type
    return (sizes + _axes(kind), kind.value_type) if is_tensor(kind) else (sizes, kind)


def depths(kind: Any) -> tuple[int, list[int], Any]:
    """The number of ragged levels, the trailing axes, and the type of the numbers."""
    sizes, kind = _sizes(kind)
    levels = max((i + 1 for i, size in enumerate(sizes) if size < 0), default=min(len(sizes), 1))
    return levels, sizes[levels:], kind


def _as_lists(array: Any) -> Any:
    """One array of a `_plain` type, with tensors as a list of a fixed size for each axis."""
    if isinstance(array, pyarrow.ChunkedArray):
        return _as_lists(_joined(array))
    if isinstance(array, pyarrow.DictionaryArray):
        return _as_lists(array.dictionary_decode())
    if not is_tensor(tensor := array.type):
        return _as_lists(array.storage) if isinstance(array, pyarrow.ExtensionArray) else array
    storage, size, axes = array.storage, math.prod(tensor.shape), _axes(tensor)
    lists = storage.values.slice(storage.offset * size, len(array) * size)
    if (order := tensor.permutation) and order != sorted(order):
        require_room([((len(lists),), INT64)] * 3)
        places = np.arange(len(lists)).reshape(len(array), *tensor.shape)
        lists = lists.take(places.transpose(0, *np.add(order, 1)).ravel())
    for axis in reversed(range(len(axes))):
        kind, count = pyarrow.list_(lists.type, axes[axis]), len(array) * math.prod(axes[:axis])
        valid = storage.is_valid().buffers()[1] if storage.null_count and not axis else None
        lists = pyarrow.Array.from_buffers(kind, count, [valid], children=[lists])
    return lists


def _first_null(array: Any) -> int:
    if array.null_count == len(array):  # such an array may be of any length, and take no memory
        return 0
    return int(array.is_null().to_numpy(zero_copy_only=False).argmax())


def offsets_of(array: Any) -> NDArray[Any]:
    if (
        len(array)
        and not array.null_count
        and isinstance(array, pyarrow.ListArray | pyarrow.LargeListArray)
    ):
        offsets: NDArray[Any] = array.offsets.to_numpy()
        return offsets - offsets[0] if offsets[0] else offsets
    require_room([((len(array),), INT64)] * 3)  # lists of a fixed size of 0 take no memory
    return np.concatenate([[0], np.cumsum(_lengths(array) if len(array) else [], dtype=np.int64)])


def _lengths(array: Any) -> NDArray[Any]:
    """0 for a null. PyArrow 16 has no `value_lengths` for views."""
    lengths = array.sizes if isinstance(array, _VIEWS) else array.value_lengths()
    if not array.null_count:
        return np.asarray(lengths)
    return np.where(np.asarray(array.is_null()), 0, np.asarray(lengths.fill_null(0)))


def elements_of(array: Any) -> Any:
    """Its lists' elements, end to end. They are copied for list views, or if nulls hide some."""
    if isinstance(array, _VIEWS) and len(array.values):  # views may repeat elements without bound
        each = array.values.get_total_buffer_size() / len(array.values)
        require_room([((int(each * _lengths(array).sum(dtype=float)),), UINT8)])
    return array.flatten()


def _joined(chunks: Any) -> Any:
    if chunks.num_chunks == 1:
        return chunks.chunk(0)
    if types.is_list(chunks.type) and chunks.nbytes >= 2**31:  # int32 offsets might overflow
        chunks = chunks.cast(pyarrow.large_list(chunks.type.value_field))
    return chunks.combine_chunks()


def _refusal(array: Any, rule: str, leaf: Any) -> TypeError:
    if types.is_struct(kind := _plain(array.type)):
        names = ", ".join(repr(field.name) for field in itertools.islice(kind, _MOST_NAMED))
        return TypeError(f"{rule}, but holds records; pass one of their columns, such as {names}")
    found = f"{rule}, but holds {array.type}"
    with contextlib.suppress(ValueError, OverflowError):  # a time may be beyond Python's
        for i, row in enumerate(itertools.islice(array, _MOST_SEARCHED)):
            if (item := row.as_py()) not in (None, []):
                found += f": row {i} is {item!r:.60}"
                break
    is_convertible = types.is_temporal(leaf) or types.is_decimal(leaf)
    return TypeError(found + "; convert it to integers or floats first" * is_convertible)


def _cells(array: Any, trailing: list[int], levels: Arrays) -> NDArray[Any]:
    total = len(array)
    for axis in range(len(trailing) + 1):
        if array.null_count:
            raise NullFound(levels, _first_null(array) // math.prod(trailing[:axis]), False)
        array = _as_lists(array.flatten()) if axis < len(trailing) else array
    values = np.empty(0) if types.is_null(array.type) else array.to_numpy(zero_copy_only=False)
    return values.reshape(total, *trailing)


def dense(array: Any, argument: str) -> NDArray[Any]:
    """Numbers, or lists of a fixed size. One chunk of anything but booleans is not copied."""
    sizes, leaf = _sizes(array.type)
    if not holds_numbers(leaf):
        raise _refusal(array, f"{argument} must hold numbers", leaf)
    if -1 in sizes:
        rule = f"{argument} must be dense, but holds lists, which may differ in length"
        raise TypeError(f"{rule}; sr.asragged takes those")
    try:
        return _cells(_as_lists(array), sizes, [])
    except NullFound as null:
        found = f"{argument}[{null.index}] is; fill or drop it first"
        raise ValueError(f"elements must not be null, but {found}") from None


class Arrow(RaggedPeer):
    def unpack(self, obj: Any, null_rows_are_empty: bool) -> Lists:
        depth, trailing, leaf = depths(obj.type)
        if not depth or not holds_numbers(leaf):
            raise _refusal(obj, "a column must hold lists of numbers", leaf)
        array = _as_lists(obj)
        levels: list[NDArray[Any]] = []
        for _ in range(depth):
            if array.null_count and not null_rows_are_empty:
                raise NullFound(levels, _first_null(array), is_row=True)
            levels.append(offsets_of(array))
            array = _as_lists(elements_of(array))
        return Lists(_cells(array, trailing, levels), levels)

    def pack(self, lists: Lists, longest: int, like: Any = None) -> Any:
        values, levels = lists
        if values.dtype.kind not in "biuf":
            raise TypeError(f"Arrow cannot hold {values.dtype}; convert the values first")
        if 0 in values.shape[1:]:
            raise ValueError(f"Arrow cannot hold a trailing axis of size 0, as in {values.shape}")
        packed = pyarrow.array(values.reshape(-1))
        for size in reversed(values.shape[1:]):
            packed = pyarrow.FixedSizeListArray.from_arrays(packed, size)
        for offsets in reversed(_in_width_of(like, levels)):
            kind = pyarrow.ListArray if offsets.itemsize == 4 else pyarrow.LargeListArray
            packed = kind.from_arrays(pyarrow.array(offsets), packed)
        return pyarrow.chunked_array([packed]) if isinstance(like, pyarrow.ChunkedArray) else packed


def _in_width_of(like: Any, levels: Sequence[NDArray[Any]]) -> Sequence[NDArray[Any]]:
    """A list comes back as a list, and not as a large one, unless it has grown too large."""
    if like is None or not types.is_list(like.type):
        return levels
    return [o.astype(np.int32, copy=False) if o[-1] < 2**31 else o for o in levels]


ARROW = Arrow()
