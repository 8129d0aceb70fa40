"""The memory that encoding and decoding take beside the numbers themselves.

PyArrow and Python never split a row, so one long row costs many times its size. The figures are
measured peaks, at the lengths where a buffer has just doubled.
"""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from serrate.base.memory import CHECKED_BYTES
from serrate.containers.ragged import Ragged
from serrate.io.parts import taken_apart

# What a number takes on its way through Python's objects and strings, at the most digits.
NUMBER_BYTES = {"jsonl": 90, "json": 90, "text": 175, "libsvm": 220}
_LIST_BYTES = 100


def to_write_lines(x: Ragged, format: str) -> int:
    values, levels = taken_apart(x)
    *lists, numbers = itertools.accumulate(values.shape, operator.mul)
    count = sum(map(len, levels)) + sum(lists)
    return int(_LIST_BYTES * count + NUMBER_BYTES[format] * numbers)


def to_write_parquet(total: int, longest: int, distinct: int, itemsize: int) -> int:
    """The bytes for `total` numbers, whose longest row has at most `distinct` different ones."""
    dictionary = min(longest, distinct, 256**itemsize) * (56 + 8 * itemsize)
    return 12 * total + 20 * longest + dictionary


def _distinct(values: NDArray[Any]) -> int:
    """An upper bound on the number of distinct values, found without a sort."""
    bits = values.reshape(-1).view(f"u{values.itemsize}")
    runs = 1 + int(np.count_nonzero(bits[1:] != bits[:-1]))
    return (
        min(runs, int(values.max()) - int(values.min()) + 1) if values.dtype.kind in "iu" else runs
    )


def to_write_column(column: Ragged | NDArray[Any]) -> int:
    """The bytes to encode a column as Parquet. An array has an item for each row."""
    values, levels = taken_apart(column) if isinstance(column, Ragged) else (column, [])
    total, cell = values.size + sum(map(len, levels)), values[:1].size
    if to_write_parquet(total, total, total, values.itemsize) < CHECKED_BYTES:
        return 0
    longest, ends = 0, levels[0] if levels else np.arange(2)
    for offsets in levels[1:]:  # an empty list takes a place too
        longest, ends = longest + int(np.diff(ends).max()), offsets[ends]
    longest += int(np.diff(ends).max()) * cell
    distinct = _distinct(values) if longest > CHECKED_BYTES >> 7 and values.size else longest
    return to_write_parquet(total, longest, distinct, values.itemsize)


def to_read_parquet(numbers: int, itemsize: int) -> int:
    """The bytes to decode one batch."""
    return numbers * (24 + 4 * itemsize)


def to_read_json(block: bytes) -> int:
    return 4 * len(block) + 40 * block.count(b",") + 140 * block.count(b"[")
