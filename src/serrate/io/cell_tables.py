"""CSV and TSV as a table: named columns, whose cells may be text, numbers or lists."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import io
import itertools
import re
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

from serrate.io import text
from serrate.io.cells import held_in, parse_cells
from serrate.io.headings import counts_up, is_word, two_headers, warn_of_numbers
from serrate.io.parts import Kind
from serrate.io.request import Held
from serrate.io.work import runs

Row = tuple[int, list[str]]  # its first line's number, and its cells

_SAMPLE = 100  # the rows that show what the columns hold
_TWICE = Held("two columns of this name")
_LONGEST_CELL = 1 << 27
_LIST = re.compile(
    rb'^(?:[^#%\n]*?[,;\t])??[ "]*+\[\s*+(?:[-+.\d\[\]]|np\.|array|nan)', re.MULTILINE
)
_ENCLOSED = re.compile(rb'"[^"]*+"|\[[^"\n;\t]*+')


class Layout(NamedTuple):
    separator: str
    skipped: int  # rows above the data
    names: list[str]
    held: dict[str, Held]
    has_rows: bool


def _start(path: str) -> bytes:
    with contextlib.closing(text.first_lines(path)) as lines:
        return b"".join(line for _, line in itertools.islice(lines, _SAMPLE))


def has_lists(path: str) -> bool:
    return b"[" in (start := _start(path)) and bool(_LIST.search(start))


def _separator(path: str) -> str:
    """The one that most lines have outside quotes. With none, a line is one cell."""
    bare = _ENCLOSED.sub(b"", _start(path)).splitlines()
    return max("\t;,", key=lambda sign: sum(sign.encode() in line for line in bare))


@functools.cache
def _own_csv() -> Any:
    """A copy of the module behind `csv`, whose limit is too low for a list and is the process's."""
    spec: Any = importlib.util.find_spec("_csv")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.field_size_limit(_LONGEST_CELL)
    return module


def _rows(path: str, separator: str) -> Generator[Row, None, None]:
    csv = _own_csv()
    blocks = (io.StringIO(block.decode(errors="replace")) for _, block in text.blocks(path))
    lines, line = itertools.chain.from_iterable(blocks), 1
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: the quotes are not in pairs: {error}") from None


def _header(path: str, start: list[Row], header: bool | None) -> tuple[int, list[str] | None]:
    """The number of rows above the data, and the names that one of them gives."""
    rows = [cells for _, cells in start]
    width = max(map(len, rows), default=0)
    at = 0
    while header is not False and at < len(rows) - 1:  # titles, which fill only the first cell
        first, *rest = rows[at]
        is_title = not any(rest) and (not first or is_word(first))
        is_alone = width == 1 and not is_word(rows[at + 1][0])
        if not first.startswith("#") and (not is_title or is_alone):
            break
        at += 1
    cells = rows[at] if rows else []
    has_names = any(cells) and all(map(is_word, filter(None, cells)))
    if at and not has_names and len(above := rows[at - 1]) == width and above[0].startswith("#"):
        if header:
            raise two_headers(f"{path}, line {start[at][0]}")
        if all(map(is_word, names := [above[0].lstrip("# "), *above[1:]])):  # as from `savetxt`
            return at, names
    if header or (header is None and has_names):
        return at + 1, cells
    if header is None and counts_up(cells) and at + 1 < len(rows):
        if not cells[0] or any(cell.startswith("[") for cell in rows[at + 1]):
            return at + 1, cells
        warn_of_numbers(path)
    return sum(len(cells) < width for cells in rows[:at]), None


def layout_of(path: str, header: bool | None) -> Layout:
    """Without a header, the columns are named by their numbers. Leading blanks are an index."""
    separator = _separator(path)
    with contextlib.closing(_rows(path, separator)) as every:
        start = list(itertools.islice(every, _SAMPLE))
    skipped, given = _header(path, start, header)
    rows = [cells for _, cells in start[skipped:]]
    names = given or list(map(str, range(len(rows[0]) if rows else 0)))
    names, held = [name.strip() for name in names], {}
    for i, name in enumerate(names):
        found = held_in(row[i] for row in rows if i < len(row))
        if not name and found.levels is not None and any(names[:i]):
            if not header:
                cause = f"line {start[skipped - 1][0]}: column {i} has numbers, but no name"
                raise ValueError(f"{path}, {cause}; pass header=True or False")
            name = names[i] = str(i)
        held[name] = _TWICE if name in held else found
    held.pop("", None)
    return Layout(separator, skipped, names, held, bool(rows))


def _data(path: str, layout: Layout, keeps_empty: bool) -> Iterator[Row]:
    """Rows that fit the table. A spreadsheet leaves rows of empty cells below it."""
    width, waiting = len(layout.names), list[Row]()
    for line, cells in itertools.islice(_rows(path, layout.separator), layout.skipped, None):
        is_empty = width > 1 and not any(cells)
        if len(cells) < width or (len(cells) > width and any(cells[width:])):
            if is_empty:
                continue
            found = f"the row has {len(cells)} cells, and the table {width} columns"
            remedy = "; a cell that holds the separator needs quotes" * (len(cells) > width)
            raise ValueError(f"{path}, line {line}: {found}{remedy}")
        if is_empty and not keeps_empty:
            waiting = waiting or [(line, cells)]  # it is an error, if any row follows
            continue
        if waiting:
            yield waiting.pop()
        yield line, cells


def read(
    path: str, layout: Layout, columns: Sequence[tuple[str, int, Kind | None]], empty: bool
) -> Iterator[list[Any]]:
    """Blocks of the columns, each given by its name, its least levels and perhaps its kind."""
    places = {name: i for i, name in enumerate(layout.names)}
    for name, *_ in columns if layout.has_rows else ():
        if layout.held.get(name, _TWICE) is _TWICE:
            raise ValueError(f"{path}: there must be one column {name!r}, as in the other files")
    every = _data(path, layout, empty)
    for rows in runs(every, lambda row: len("".join(row[1])) + 8 * len(row[1]), text.BLOCK_BYTES):
        block = []
        for name, least, kind in columns:
            try:
                place = places[name]
                block.append(parse_cells([cells[place] for _, cells in rows], least, kind, empty))
            except text.Fault as fault:
                found = f"line {rows[fault.position][0]}: column {name!r}: {fault.cause}"
                raise ValueError(f"{path}, {found}") from None
        yield block
