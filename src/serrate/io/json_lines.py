"""JSON Lines: in each line a list, or an object with lists and numbers in its fields.

PyArrow parses a block where it can. Python's parser takes over where PyArrow is missing, would
round an integer, or fails, since it names no line. It also judges all but the lists of numbers,
so that what is refused does not depend on which of the two parses a block.
"""

from __future__ import annotations

import contextlib
import importlib.util
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from serrate.containers.plans import running_sums
from serrate.io.json_records import records_in, suits_arrow
from serrate.io.parts import Kind, kind_of, put_together, taken_apart
from serrate.io.request import Held
from serrate.io.text import Fault
from serrate.io.tokens import EXACT

DEEPEST = 32
_DTYPES = {bool: "bool", int: "int64", float: "float64"}


def first_leaf(values: Iterable[Any]) -> tuple[int, type | None]:
    """The nesting depth and the type of the first value that is neither a list nor null."""
    deepest = 0
    for value in values:
        items, depth = [value], 0
        while list in map(type, items):
            items = [inner for item in items if isinstance(item, list) for inner in item]
            depth += 1
        if leaf := next((type(item) for item in items if item is not None), None):
            return depth, leaf
        deepest = max(deepest, depth)
    return deepest, None


def held_by(depth: int, leaf: type | None) -> Held:
    has_numbers = leaf in _DTYPES or (depth and leaf is None)
    words = "objects" if leaf is dict else leaf.__name__ if leaf else "null"
    return Held("lists of " * depth + words, depth if has_numbers else None)


def _within(value: Any, path: tuple[str, ...], depth: int = 0) -> Any:
    """The field of an object, or of each object in a list."""
    if not path or value is None:
        return value
    if isinstance(value, dict):
        return _within(value.get(path[0]), path[1:], depth)
    if not isinstance(value, list) or depth == DEEPEST:
        raise ValueError(f"an object with {path[0]!r} is due, but there is {json.dumps(value):.40}")
    return [_within(item, path, depth + 1) for item in value]


class Field(NamedTuple):
    """A column of blocks of lines."""

    path: tuple[str, ...] | None  # of keys, or `None` for the lines themselves
    least: int  # levels of lists
    is_flat: bool  # it has no more levels than that
    null_rows_are_empty: bool

    def parse(self, kind: Kind | None, block: bytes) -> Any:
        """A block's rows, as `kind` or else as what they hold. With no levels, they are an array.

        If their type depends on the rest of the file, it gives the narrowest possible `Kind`.
        """
        return parse_fields([self], [kind], block)[0]

    def _fault(self, start: int, cause: str) -> Fault:
        return Fault(start, f"column {'.'.join(self.path)!r}: {cause}" if self.path else cause)

    def _rows(self, records: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        for start, record in records:
            if self.path and not isinstance(record, dict):
                raise Fault(start, f"the line must be an object, but is {json.dumps(record):.40}")
            try:
                yield start, _within(record, self.path or ())
            except ValueError as error:
                raise self._fault(start, str(error)) from None

    def _guesses(self, kind: Kind | None, block: bytes) -> list[Kind]:
        """The kinds that PyArrow should try, by the first number."""
        depth, leaf = first_leaf(row for _, row in self._rows(records_in(block)))
        if not self.least <= depth <= (self.least if self.is_flat else DEEPEST):
            return []
        dtypes = (
            ("int64", "float64") if leaf is int else (_DTYPES[leaf],) if leaf in _DTYPES else ()
        )
        return [kind] if kind and dtypes else [Kind(depth, (), dtype) for dtype in dtypes]

    def _by_python(self, kind: Kind | None, records: list[tuple[int, Any]]) -> Any:
        pairs = list(self._rows(records))
        starts, items = np.array([start for start, _ in pairs], int), [row for _, row in pairs]
        levels: list[Any] = []

        def refuse(is_bad: Iterator[bool], rule: str) -> None:
            for start, item in itertools.compress(zip(starts, items), is_bad):
                found = "null or missing" if item is None else f"{json.dumps(item):.40}"
                raise self._fault(start, rule.format(found))

        def goes_deeper() -> bool:
            if kind:
                return len(levels) < kind.levels
            if len(levels) < self.least or self.is_flat:
                return len(levels) < self.least
            return isinstance(next((x for x in items if x is not None), 0), list)

        while goes_deeper():
            if self.null_rows_are_empty:
                items = [[] if item is None else item for item in items]
            remedy = "; null rows are read as empty with nulls='empty'" * (None in items)
            refuse((type(x) is not list for x in items), "a row must be a list, but is {}" + remedy)
            refuse((len(levels) == DEEPEST for _ in items), "{} is nested too deeply")
            lengths = list(map(len, items))
            levels.append(running_sums(lengths))
            starts, items = np.repeat(starts, lengths), list(itertools.chain.from_iterable(items))
        may_go_on = not kind and not self.is_flat and self.null_rows_are_empty
        if may_go_on and items and all(x is None for x in items):
            return Kind(len(levels), (), None)  # they may be null rows of a deeper level
        refuse((type(x) not in _DTYPES for x in items), "an element must be a number, but is {}")
        dtype = (kind and kind.dtype) or _dtype_of(items)
        rule = f"the file is read as {dtype}, which cannot hold {{}}"
        try:
            refuse((not _holds(dtype, item) for item in items), rule)
        except Fault:
            if kind or "int" not in dtype:
                raise
            return Kind(len(levels), (), dtype)  # another block may make the file float64
        return put_together(np.array(items, dtype), levels)


def _by_arrow(fields: Sequence[Field], kinds: Sequence[Kind], block: bytes) -> list[Any] | None:
    from serrate.io.columns import from_json

    if fields[0].path is None:
        block = b'{"":' + block[:-1].replace(b"\n", b'}\n{"":') + b"}"
    with contextlib.suppress(ValueError):
        paths = [field.path for field in fields]
        columns = from_json(block, paths, kinds, fields[0].null_rows_are_empty)
        numbers = (taken_apart(x)[0] for x in columns)
        if not any(x.dtype == np.float64 and (np.abs(x) >= EXACT).any() for x in numbers):
            return columns if list(map(kind_of, columns)) == list(kinds) else None
    return None


def parse_fields(fields: Sequence[Field], kinds: Sequence[Kind | None], block: bytes) -> list[Any]:
    """PyArrow is tried on all fields at once, and then on each. Python parses what is left."""
    columns: list[Any] = [None] * len(fields)
    if importlib.util.find_spec("pyarrow"):
        guesses = [field._guesses(kind, block) for field, kind in zip(fields, kinds)]
        if any(guesses) and suits_arrow(block, fields[0].path is not None):
            is_shared = len(fields) > 1 and all(guesses)
            if is_shared and (every := _by_arrow(fields, [g[0] for g in guesses], block)):
                return every
            for i, field in enumerate(fields):
                tried = (_by_arrow([field], [guess], block) for guess in guesses[i])
                (columns[i],) = next(filter(None, tried), [None])
    if all(x is not None for x in columns):
        return columns
    records = list(records_in(block))
    return [f._by_python(k, records) if x is None else x for f, k, x in zip(fields, kinds, columns)]


def _dtype_of(numbers: list[Any]) -> str:
    if numbers and isinstance(numbers[0], bool):
        return "bool"
    if not numbers or float in set(map(type, numbers)):
        return "float64"
    return "uint64" if max(numbers) >= 2**63 else "int64"


def _holds(dtype: str, number: Any) -> bool:
    if isinstance(number, bool) or dtype == "bool":
        return isinstance(number, bool) and dtype == "bool"
    if dtype == "float64":
        return isinstance(number, float) or (abs(number) < 2**1023 and float(number) == number)
    return isinstance(number, int) and 0 <= number + 2**63 * (dtype == "int64") < 2**64
