"""A JSON file as blocks of one record a line, whether it has such lines or is one document."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import re
import warnings
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

from serrate.io import text
from serrate.io.costs import to_read_json
from serrate.io.formats import named_format
from serrate.io.json_records import LINE, decoded, records_in
from serrate.io.text import Fault
from serrate.io.work import gathered, require_memory, runs

T = TypeVar("T")
_ARRAY_OF_RECORDS = re.compile(rb"\s*+\[\s*+(?:\{|$)")


def _is_numbered(value: Any) -> bool:
    return isinstance(value, dict) and bool(value) and all(map(str.isdigit, value))


def _has_own_numbers(table: dict[str, Any]) -> bool:
    """Such as a graph's lists of neighbours by node, where a row's position is not its key."""
    is_of_lists = _is_numbered(table) and any(isinstance(row, list) for row in table.values())
    return is_of_lists and list(table) != list(map(str, range(len(table))))


def _of_pandas(table: dict[str, Any]) -> list[Any] | None:
    """The records of `to_json`, in the orients that give one object."""
    values = list(table.values())
    if values and all(_is_numbered(each) and list(each) == list(values[0]) for each in values):
        return [dict(zip(table, row)) for row in zip(*(each.values() for each in values))]
    if _is_numbered(table):
        return values
    names, data = table.get("columns"), table.get("data")
    if not isinstance(data, list) or not table.keys() & {"columns", "index", "schema"}:
        return None
    if not isinstance(names, list):
        return data
    is_split = all(isinstance(row, list) and len(row) == len(names) for row in data)
    return [dict(zip(map(str, names), row)) for row in data] if is_split else None


def _of_lists(table: dict[str, Any]) -> list[Any] | None:
    """The records of an object that has a list for each column, or one list of records."""
    lists = [value for value in table.values() if isinstance(value, list)]
    if len(lists) == 1 and lists[0] and all(isinstance(item, dict) for item in lists[0]):
        return lists[0]
    is_table = len(lists) == len(table) and len(set(map(len, lists))) == 1
    if is_table and any(isinstance(item, list) for column in lists for item in column):
        return [dict(zip(table, row)) for row in zip(*lists)]
    return None


class JsonFiles:
    """A document is parsed whole, and the last one is kept, as a file is read more than once."""

    def __init__(self, format: str, is_guessed: bool) -> None:
        self._format, self._is_guessed = format, is_guessed
        self._last: tuple[str | None, list[tuple[int, bytes]] | None] = None, None

    def _records(self, path: str) -> list[Any] | None:
        """`None` for a file of lines."""
        with contextlib.closing(text.blocks(path)) as blocks:
            found = (line[0] for _, block in blocks for line in LINE.finditer(block))
            lines = list(itertools.islice(found, 2))
        promises_lines = named_format(path) == self._format == "jsonl"
        if not lines or (promises_lines and not _ARRAY_OF_RECORDS.match(lines[0])):
            return None
        with contextlib.suppress(Fault):
            if len(lines) == 2:
                decoded(lines[0])
                return None
        pieces = gathered(text.blocks(path), lambda piece: len(piece[1]), path)
        whole = b"".join(block for _, block in pieces)
        del pieces
        remedy = "; JSON Lines is read in parts"
        require_memory(3 * to_read_json(whole), f"{path}: parsing one JSON document", remedy)
        try:
            value = decoded(whole, "the file")
        except Fault as fault:
            if self._format == "jsonl" and len(lines) == 1:  # it may have comments
                return None
            raise fault.located(path, 0) from None
        return self._rows_of(value, path, len(lines) == 1)

    def _rows_of(self, value: Any, path: str, is_one_line: bool) -> list[Any]:
        if isinstance(value, list):
            has_rows = any(isinstance(item, list | dict) for item in value)
            return value if has_rows or (not value and self._format == "json") else [value]
        if not isinstance(value, dict) or self._format == "jsonl":
            return [value]
        if (records := _of_pandas(value)) is not None:
            if self._is_guessed and _has_own_numbers(value):
                found = f"{path}: its keys do not count up from 0, and are left out"
                remedy = "pass format='json' to take the rows in the order of the file"
                warnings.warn(f"{found}; {remedy}", stacklevel=2)
            return records
        if (records := _of_lists(value)) is None:
            return [value]
        if is_one_line and self._is_guessed:
            found = f"{path}: its one object is read as a table of {len(records)} rows"
            remedy = "pass format='json' if it is one, or format='jsonl' if it is one record"
            warnings.warn(f"{found}; {remedy}", stacklevel=2)
        return records

    def _document(self, path: str) -> list[tuple[int, bytes]] | None:
        """Each block of its records, after the number of the first."""
        if self._last[0] is not path:
            self._last = None, None
            blocks, first = None, 0
            if (records := self._records(path)) is not None:
                blocks, encode = [], functools.partial(json.dumps, separators=(",", ":"))
                for lines in runs(map(encode, records), len, text.BLOCK_BYTES):
                    blocks.append((first, "\n".join([*lines, ""]).encode()))
                    first += len(lines)
            self._last = path, blocks
        return self._last[1]

    def parsed(self, path: str, parse: Callable[[bytes], T]) -> Iterator[T]:
        """Each block's result. A `Fault` becomes an error that names a line, or else a row."""
        if (blocks := self._document(path)) is None:
            yield from (result for _, result in text.parsed(path, parse))
        for first, block in blocks or ():
            try:
                yield parse(block)
            except Fault as fault:
                row = first + block.count(b"\n", 0, fault.position)
                raise ValueError(f"{path}, row {row}: {fault.cause}") from None

    def records(self, path: str) -> Generator[Any, None, None]:
        """One at a time, so that no more is parsed than is looked at."""
        document = self._document(path)
        for start, block in text.blocks(path) if document is None else document:
            try:
                yield from (record for _, record in records_in(block))
            except Fault as fault:
                raise fault.located(path, start) from None
