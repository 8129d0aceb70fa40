"""Finds the columns of JSON records: their fields, and with dots the fields of those."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from serrate.io.json_files import JsonFiles
from serrate.io.json_lines import DEEPEST, Field, first_leaf, held_by
from serrate.io.request import Request

_SAMPLE = 1000  # the records in which a column is looked for


class _Seen(NamedTuple):
    path: tuple[str, ...]
    depth: int
    leaf: type | None


def _fields(record: dict[str, Any], above: _Seen, found: dict[str, _Seen]) -> Iterator[_Seen]:
    """Those whose type has not been `found` yet."""
    for key, value in record.items():
        known = found.get(".".join(path := (*above.path, key)))
        if known and known.path == path and known.leaf not in (None, dict, str):
            continue
        depth, leaf = first_leaf([value])
        yield (seen := _Seen(path, above.depth + depth, leaf))
        if leaf is dict and len(seen.path) < DEEPEST:
            items = [value]
            for _ in range(depth):
                items = [inner for item in items if isinstance(item, list) for inner in item]
            for item in items[:_SAMPLE]:
                yield from _fields(item, seen, found) if isinstance(item, dict) else ()


def _sample(json: JsonFiles, path: str, request: Request) -> tuple[dict[str, _Seen], bool]:
    """The first leaf of each field, and whether all that is asked for was seen.

    Where rows may be missing, the first line that has a column may be any line of any file.
    """
    found: dict[str, _Seen] = {}
    lacking: set[str | None] = set(request.names or [None])
    with contextlib.closing(json.records(path)) as records:
        for count, record in enumerate(filter(lambda each: each is not None, records), 1):
            if not isinstance(record, dict):
                break
            for seen in _fields(record, _Seen((), 0, None), found):
                known = found.setdefault(name := ".".join(seen.path), seen)
                is_news = not known.leaf and (bool(seen.leaf) or seen.depth > known.depth)
                # A first value such as "n/a" must not hide a column of numbers.
                is_news |= known[1:] == (0, str) and held_by(*seen[1:]).levels == 0
                if len(seen.path) < len(known.path) or (is_news and seen.path == known.path):
                    found[name] = known = seen  # a key with a dot goes before a field within
                if known.depth or known.leaf:
                    lacking.discard(name)
                if len(known.path) == 1 and held_by(known.depth, known.leaf).levels:
                    lacking.discard(None)
            if count >= _SAMPLE and not (lacking and request.null_rows_are_empty):
                break
    return found, not lacking


def chosen(json: JsonFiles, files: list[str], request: Request) -> dict[str, Field]:
    """The fields to read by their names, or none if the records are not objects."""
    path, found = "", dict[str, _Seen]()
    for file in files:
        sample, has_all = _sample(json, file, request)
        if sample and (has_all or not found):
            path, found = file, sample
        if sample and (has_all or not request.null_rows_are_empty):
            break
    held = {
        name: held_by(seen.depth, seen.leaf)._replace(is_second=len(seen.path) > 1)
        for name, seen in found.items()
    }
    fields, empty = {}, request.null_rows_are_empty
    for name in request.chosen(path, held) if found else ():
        is_plain = not found[name].depth
        fields[name] = Field(found[name].path, int(not is_plain), is_plain, empty)
    return fields
