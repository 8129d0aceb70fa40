"""Columns that are packed through one plan: their names, their fills, and that their rows agree."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from serrate.base import dtypes
from serrate.containers.offsets import first_true
from serrate.containers.ragged import Ragged
from serrate.ragged.rows import fill_bytes

IGNORED = -100  # the label that torch's losses skip


class Layout(NamedTuple):
    """The columns of a packed table."""

    fills: Mapping[str, Any]  # of each column that is carried, in order
    positions: str  # the name of the column of positions


def one_column(fill: Any) -> Layout:
    return Layout({"values": fill}, "positions")


def named_columns(names: Sequence[str], fill: Any, fills: Mapping[str, Any]) -> Layout:
    """`fill` is for the ids, and `fills` for the columns that it names.

    Transformers' `Trainer` drops the columns that a model does not take, without a word. Models
    take `position_ids`, so under that name the rows in a bin can still be told apart.
    """
    if not names:
        raise ValueError("at least one column must be packed, but none is named")
    for name in names:
        if name in ("position_ids", "segments", "row_ids"):
            raise ValueError(f"column {name!r} cannot be carried, as packing writes its own")
        if names.count(name) > 1:
            raise ValueError(f"column {name!r} is named twice")
    if unknown := [name for name in fills if name not in names]:
        listed = ", ".join(map(repr, names))
        raise ValueError(f"there is a fill for {unknown[0]!r}, but the columns are {listed}")
    ids = "input_ids" if "input_ids" in names else min(names, key=lambda name: name == "labels")
    chosen = {ids: fill, "labels": IGNORED, **fills}
    return Layout({name: chosen.get(name, 0) for name in names}, "position_ids")


def _fillable(name: str, x: Ragged, fill: Any) -> Ragged:
    if name == "labels" and fill == IGNORED and x.dtype.kind == "u" and x.dtype.itemsize < 8:
        return x.with_values(x.values.astype(np.int64))
    fill_bytes(fill, dtypes.parse(x.dtype), f"the fill of column {name!r}")
    return x


def checked(layout: Layout, first: int, columns: Sequence[Ragged]) -> Sequence[Ragged]:
    """The columns, each in a dtype that holds its fill. `first` is their first row's number."""
    if layout.positions == "positions":  # one column, which `pack` checks in its own words
        return columns
    names, lengths = list(layout.fills), columns[0].lengths
    for name, x in zip(names, columns):
        if isinstance(x.values, Ragged):
            raise ValueError(f"column {name!r} must have one ragged level, but has lists of lists")
        if (row := first_true(x.lengths != lengths)) is not None:
            found = f"{lengths[row]} elements in {names[0]!r} and {x.lengths[row]} in {name!r}"
            rule = "the columns must have rows of the same lengths"
            raise ValueError(f"{rule}, but row {first + row} has {found}")
    return [_fillable(name, x, layout.fills[name]) for name, x in zip(names, columns)]
