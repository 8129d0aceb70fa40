"""Sources whose kinds show only once all is read: lines of numbers, tables of cells, and JSON."""

from __future__ import annotations

import abc
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from serrate.io import cell_tables, json_fields, number_lines
from serrate.io.headings import heading
from serrate.io.json_files import JsonFiles
from serrate.io.json_lines import Field, parse_fields
from serrate.io.parts import Kind, as_kind, common_kind, joined_as, kind_of, nbytes_of
from serrate.io.request import Held, Request
from serrate.io.sources import UNNAMED, Source
from serrate.io.text import first_block
from serrate.io.work import gathered

Kinds = Sequence[Kind | None]


class _Texts(Source):
    least: list[int]  # each column's levels, if it has no rows to show them

    @abc.abstractmethod
    def _parsed(self, path: str, kinds: Kinds) -> Iterator[list[Any]]:
        """Each block's columns. With no kind, one that depends on other blocks gives a `Kind`."""

    def _blocks(self, kinds: Kinds | None = None) -> Iterator[list[Any]]:
        for path in self.files:
            yield from self._parsed(path, kinds or [None] * len(self.names))

    def _common(self, blocks: list[list[tuple[Kind, bool]]]) -> tuple[list[Kind], bool]:
        """The kinds of the whole, and whether all that was parsed is of those already."""
        columns = [[block[i] for block in blocks] for i in range(len(self.names))]
        kinds = [common_kind([k for k, _ in c], least) for c, least in zip(columns, self.least)]
        fits = (is_read and kind.admits(k) for kind, c in zip(kinds, columns) for k, is_read in c)
        return kinds, all(fits)

    @functools.cached_property
    def _survey(self) -> tuple[int, list[Kind]]:
        rows, found = 0, []
        for block in self._blocks():
            rows += len(block[0])
            found.append(_described(block))
        kinds, fits = self._common(found)
        if not fits:  # so any error comes before the first batch
            rows = sum(len(block[0]) for block in self._blocks(kinds))
        return rows, kinds

    @property
    def rows(self) -> int:
        return self._survey[0]

    @property
    def kinds(self) -> list[Kind]:
        return self._survey[1]

    def batches(self) -> Iterator[list[Any]]:
        kinds = self.kinds
        return (list(map(as_kind, block, kinds)) for block in self._blocks(kinds))

    def read(self) -> list[Any]:
        blocks = gathered(self._blocks(), _nbytes, self.files[0])
        kinds, fits = self._common(list(map(_described, blocks)))
        if not fits:
            blocks.clear()  # the parser converts them, or names the line where it cannot
            blocks = gathered(self._blocks(kinds), _nbytes, self.files[0])
        return [joined_as([block[i] for block in blocks], kind) for i, kind in enumerate(kinds)]

    def _without_columns(self, request: Request) -> None:
        """For files whose lines are the rows. One with no lines has any column."""
        self.names, self.has_names = request.names or (UNNAMED,), bool(request.names)
        self.least = [1] * len(self.names)
        if request.names and any(map(first_block, self.files)):
            found = f"its lines have no columns, but {request.names[0]!r} was asked for"
            raise ValueError(f"{self.files[0]}: {found}")


def _described(block: list[Any]) -> list[tuple[Kind, bool]]:
    return [(x, False) if isinstance(x, Kind) else (kind_of(x), True) for x in block]


def _nbytes(block: list[Any]) -> int:
    return sum(nbytes_of(x) for x in block if not isinstance(x, Kind))


class Numbers(_Texts):
    def __init__(self, files: list[str], request: Request) -> None:
        self.files, self.format = files, "text"
        self._without_columns(request)
        self._heading = functools.cache(lambda path: heading(path, request.header))

    def _parsed(self, path: str, kinds: Kinds) -> Iterator[list[Any]]:
        return ([x] * len(kinds) for x in number_lines.read(path, self._heading(path), kinds[0]))


class Cells(_Texts):
    def __init__(self, files: list[str], request: Request) -> None:
        self.files, self.format, self._request = files, "text", request
        self._layouts = {path: cell_tables.layout_of(path, request.header) for path in files}
        path = next((path for path in files if self._layouts[path].has_rows), files[0])
        held = self._layouts[path].held
        if not self._layouts[path].has_rows:
            held = dict.fromkeys(held, Held("nothing", int(request.is_ragged)))
        self.names = request.chosen(path, held)
        self.least = [min(held[name].levels or 0, 1) for name in self.names]

    def _parsed(self, path: str, kinds: Kinds) -> Iterator[list[Any]]:
        columns = list(zip(self.names, self.least, kinds))
        empty = self._request.null_rows_are_empty
        return cell_tables.read(path, self._layouts[path], columns, empty)


class Jsons(_Texts):
    def __init__(self, files: list[str], format: str, request: Request) -> None:
        self.files, self.format = files, format
        self._json, empty = JsonFiles(format, request.format is None), request.null_rows_are_empty
        if fields := json_fields.chosen(self._json, files, request):
            self.names, self.least = tuple(fields), [field.least for field in fields.values()]
            self._fields = list(fields.values())
        else:
            self._without_columns(request)
            self._fields = [Field(None, 1, False, empty)] * len(self.names)

    def _parsed(self, path: str, kinds: Kinds) -> Iterator[list[Any]]:
        return self._json.parsed(path, functools.partial(parse_fields, self._fields, kinds))


def open_text(files: list[str], request: Request) -> Source:
    """A table if its cells hold lists, or if columns are wanted and it may have some."""
    filled = (path for path in files if first_block(path))
    if not (paths := list(itertools.islice(filled, 2))):  # the first may have only a header
        return Numbers(files, request)
    is_table = not request.is_ragged or any(map(cell_tables.has_lists, paths))
    if is_table or (request.names and heading(paths[0], request.header).end):
        return Cells(files, request)
    return Numbers(files, request)
