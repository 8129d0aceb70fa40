"""Arrow's columns as rows, and back. Importing it needs PyArrow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.json
from numpy.typing import NDArray
from pyarrow import types

from serrate.containers.ragged import Ragged, nested
from serrate.io.parts import Kind, taken_apart
from serrate.io.request import Held
from serrate.peers.arrow import (
    ARROW,
    depths,
    elements_of,
    holds_numbers,
    is_any_list,
    is_tensor,
    offsets_of,
)
from serrate.peers.peer import Lists, NullFound


class Column(NamedTuple):
    """A column, or a field within its structs."""

    field: int  # in the schema
    path: tuple[str, ...]  # of fields below it
    leaf: int  # Parquet's number for its first column of plain values
    type: Any  # with the structs taken out
    kind: Kind | None  # of its rows, or `None` unless it holds numbers
    is_json: bool = False  # each cell is the text of a list, as fastparquet writes them

    @property
    def held(self) -> Held:
        levels = self.kind.levels if self.kind else None
        return Held(str(self.type), levels, is_second=self.is_json)


def _is_time(kind: Any) -> bool:
    return any(test(kind) for test in (types.is_timestamp, types.is_date, types.is_duration))


def _kind(type: Any, is_ragged: bool) -> Kind | None:
    """Unless rows `is_ragged`, lists of a fixed size are an array's axes, even the outermost."""
    levels, trailing, leaf = depths(pyarrow.list_(type))
    if levels > 1 or (is_ragged and trailing):
        levels, trailing, leaf = depths(type)
    elif types.is_null(leaf):
        return None
    else:
        levels = 0
    if not holds_numbers(leaf) and not (_is_time(type) and not levels):
        return None
    dtype = None if types.is_null(leaf) else pyarrow.array([], leaf).to_numpy(False).dtype.name
    return Kind(levels, tuple(trailing), dtype)


def _storage(kind: Any) -> Any:
    return kind.storage_type if isinstance(kind, pyarrow.BaseExtensionType) else kind


def _plain(kind: Any) -> Any:
    """An extension type's storage type, but not a tensor's, which would lose the shape."""
    return kind if is_tensor(kind) else _storage(kind)


def _leaves(kind: Any) -> int:
    kind = _storage(kind)
    return sum(_leaves(kind.field(i).type) for i in range(kind.num_fields)) or 1


def _fields(kind: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    kind = _plain(kind)
    if types.is_struct(kind) and kind.num_fields:
        for field in kind:
            yield from (((field.name, *path), inner) for path, inner in _fields(field.type))
    elif is_any_list(kind):
        for path, inner in _fields(kind.value_type):
            yield path, pyarrow.list_(inner) if path else kind
    else:
        yield (), kind


def columns_of(schema: Any, is_ragged: bool) -> dict[str, Column]:
    """The columns by name. A field of a struct, also of one in a list, has a dotted name."""
    columns, leaf = {}, 0
    for index, field in enumerate(schema):
        for path, kind in _fields(field.type):
            name = ".".join((field.name, *path))
            # Of two with one name, neither is read.
            found = _TWICE if name in columns else kind
            columns[name] = Column(index, path, leaf, found, _kind(found, is_ragged))
            leaf += _leaves(kind)
    return columns


_TWICE = pyarrow.struct([("two columns of this name", pyarrow.null())])


def _field_of(array: Any, path: tuple[str, ...]) -> Any:
    if isinstance(array, pyarrow.ExtensionArray) and not is_tensor(array.type):
        array = array.storage
    if not path:
        return array
    if types.is_struct(array.type):  # flattening passes its nulls on
        return _field_of(array.flatten()[array.type.get_field_index(path[0])], path[1:])
    inner = _field_of(elements_of(array), path)
    return pyarrow.LargeListArray.from_arrays(offsets_of(array), inner, mask=array.is_null())


def _to_array(array: Any) -> NDArray[Any]:
    if _is_time(array.type) and not array.null_count:
        return np.asarray(array.to_numpy(zero_copy_only=False))
    if _is_time(array.type):
        raise NullFound([], array.is_null().index(True).as_py(), False)
    try:
        whole = pyarrow.LargeListArray.from_arrays([0, len(array)], array)
        return np.asarray(ARROW.unpack(whole, False).values)
    except NullFound as null:
        raise NullFound([], null.index, False) from None


def to_rows(array: Any, column: Column, null_rows_are_empty: bool, first: int) -> Any:
    """The array as rows, without a copy. `first` is its first row's number, for errors."""
    try:
        if column.kind and not column.kind.levels:
            return _to_array(_field_of(array, column.path))
        lists = ARROW.unpack(_field_of(array, column.path), null_rows_are_empty)
    except NullFound as null:
        row = null.index
        for offsets in reversed(null.levels):
            row = int(np.searchsorted(offsets, row, "right")) - 1
        found = f"{'has a null element' if null.levels else 'is null'}; fill or drop it first"
        if null.is_row:
            found = "has a null list" if null.levels else "is null"
            found += "; null rows are read as empty with nulls='empty'"
        raise ValueError(f"row {first + row} {found}") from None
    return nested(*lists)


def to_arrow(x: Ragged, offset_type: Any) -> Any:
    values, levels = taken_apart(x)
    if max(int(offsets[-1]) for offsets in levels) > np.iinfo(offset_type).max:
        raise ValueError("a row must have fewer than 2**31 elements in Parquet; write Arrow")
    return ARROW.pack(Lists(values, [offsets.astype(offset_type) for offsets in levels]), 0)


def _struct(fields: dict[tuple[str, ...], Any]) -> list[tuple[str, Any]]:
    """The names and types of the outermost keys, given the type at the end of each path."""
    below: dict[str, dict[tuple[str, ...], Any]] = {}
    for (key, *rest), type in fields.items():
        below.setdefault(key, {})[tuple(rest)] = type
    return [(k, v[()] if () in v else pyarrow.struct(_struct(v))) for k, v in below.items()]


def from_json(
    block: bytes, paths: Sequence[tuple[str, ...] | None], kinds: Sequence[Kind], empty: bool
) -> list[Any]:
    """Fields of each line. `None` is the field with an empty name, which must stand alone."""
    fields = {}
    for path, kind in zip(paths, kinds):
        type = pyarrow.from_numpy_dtype(np.dtype(kind.dtype))
        for _ in range(kind.levels):
            type = pyarrow.list_(type)
        fields[path or ("",)] = type
    others = "error" if paths[0] is None else "ignore"
    table = pyarrow.json.read_json(
        pyarrow.BufferReader(block),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
        pyarrow.json.ParseOptions(pyarrow.schema(_struct(fields)), None, others),
    )
    columns = []
    for ((key, *rest), type), kind in zip(fields.items(), kinds, strict=True):
        (array,) = table.column(key).chunks
        columns.append(to_rows(array, Column(0, tuple(rest), 0, type, kind), empty, 0))
    return columns
