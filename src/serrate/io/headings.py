"""Tells the titles and the header above a text's numbers from its first rows."""

from __future__ import annotations

import contextlib
import itertools
import re
import warnings
from typing import NamedTuple

from serrate.io import text
from serrate.io.formats import extensions

_MOST_LINES = 20  # of titles, blanks and a header. More than that is a file of words.
_NUMBER = re.compile(r"[-+]?(?:[\d.]+(?:[ed][-+]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
# These stand for a value, so a line that has one is data, even if it cannot be read.
_VALUE = re.compile(r"n/?a|null|none|true|false|[-+.\d#\[].*", re.IGNORECASE)
_LETTER = re.compile(r"[^\W\d_]")
_DIGIT = re.compile(r"\d|^[OolI]$")  # or a letter that is typed for one
_WORD = re.compile(r'[^\s"]+')
_COMMENT = re.compile(rb"[ \t,;]*+[#%]")
_QUOTED = re.compile(rb'"[^"]*+"')
_CELL_END = re.compile(r"[,;\t]")


class Heading(NamedTuple):
    end: int = 0  # the position of the first row
    has_index: bool = False  # the first column has no name, as pandas and R write their index


def is_word(cell: str) -> bool:
    """`Sales 2024` is, but not a row of numbers with a slip in it, such as `l 2` or `abc 4 7`."""
    words = cell.split()
    if not words or _VALUE.fullmatch(words[0]) or _NUMBER.fullmatch(words[0]):
        return False
    numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words)
    return len(_LETTER.findall(cell)) > bool(numbers) and 2 * numbers <= len(words)


def counts_up(cells: list[str]) -> bool:
    """Whether they are pandas' names for columns that were given none."""
    cells = cells[bool(cells and not cells[0]) :]
    return bool(cells) and all(cell == str(i) for i, cell in enumerate(cells))


def warn_of_numbers(path: str) -> None:
    found = f"{path}: its first row counts up from 0, as a header of pandas does"
    warnings.warn(
        f"{found}; it is read as data, unless you pass header=True or False", stacklevel=2
    )


def two_headers(place: str) -> ValueError:
    found = f"{place}: the header may be this line, or the comment above it"
    return ValueError(f"{found}; leave header=True out if it is the comment, or else remove that")


def _cells(line: bytes) -> list[str]:
    is_row = line[:1].isdigit() and line[:2] not in (b"0,", b"0;", b"0\t", b"0\n")
    start = line[:40] if is_row else line  # a row may be very long
    return [cell.strip('" \n') for cell in _CELL_END.split(start.decode(errors="replace"))]


def _is_heading(cells: list[str]) -> bool:
    """A title may have a date after a comma, but no cell that is a number.

    `V1,V2` is a header, but a lone `x5` may be a number with a slip in it.
    """
    uncommented = re.split(r"#|(?<!\S)%", "\n".join(cells))[0].split("\n")
    filled = list(filter(None, (" ".join(_WORD.findall(cell)) for cell in uncommented)))
    if not filled or not is_word(filled[0]) or any(map(_NUMBER.fullmatch, cells + filled)):
        return False
    names = list(filter(is_word, " ".join(filled).split()))
    return len(names) > 1 or any(len(_LETTER.findall(n)) > len(_DIGIT.findall(n)) for n in names)


def heading(path: str, header: bool | None) -> Heading:
    """With `header`, the first line is one whatever it holds. Lines of words follow it, or not."""
    if header is False:
        return Heading()
    with contextlib.closing(text.first_lines(path)) as every:
        uncommented = (each for each in every if not _COMMENT.match(each[1]))
        lines = list(itertools.islice(uncommented, _MOST_LINES))
    rows = [_cells(line) for _, line in lines]
    filled, taken = [i for i, cells in enumerate(rows) if any(cells)], 0
    while taken < len(filled):
        cells = rows[filled[taken]]
        is_numbered = counts_up(cells) and (not cells[0] or (header and len(cells) > 1))
        if not (_is_heading(cells) or is_numbered):
            if taken or not header:
                break
            start, blanks = lines[filled[0]][0], lines[: filled[0]]
            if start > sum(len(line) for _, line in blanks) and not is_word(cells[0]):
                raise two_headers(text.place(path, start))
        taken += 1
        if counts_up(cells):
            break
    if taken == len(filled) and not header:  # no numbers follow, so these are no headings
        taken = 0
    if filled and not header:
        _require_clear(path, lines[filled[taken] :], bool(taken))
    if not taken:
        return Heading()
    last = filled[taken - 1]
    if not header and taken > 1 and _are_alike(rows[filled[taken - 2]], rows[last]):
        found = f"{text.place(path, lines[last][0])}: a second line of names is left out"
        warnings.warn(f"{found}; if it belongs to the header, pass header=True", stacklevel=2)
    if not header and not any(rows[last][1:]) and filled[taken] > last + 1:
        found = f"{path}: the blank lines below its title are left out"
        warnings.warn(f"{found}; if they are empty rows, pass header=True", stacklevel=2)
        return Heading(lines[filled[taken]][0])
    (start, line), (corner, *names) = lines[last], rows[last]
    is_as_wide = all(_width(row) <= _width(line) for _, row in lines[last:])
    return Heading(start + len(line), not corner and all(names) and is_as_wide)


def _are_alike(above: list[str], below: list[str]) -> bool:
    """The lower may then be a row of words for missing numbers."""
    return len(above) == len(below) > 1 and all(map(is_word, above + below))


def _width(line: bytes) -> int:
    return sum(map(_QUOTED.sub(b"", line).count, b",;\t"))


def _require_clear(path: str, lines: list[tuple[int, bytes]], is_titled: bool) -> None:
    """Of the first row, which might be a header too."""
    first = _cells(lines[0][1])
    word = "".join(_WORD.findall(" ".join(first).partition("#")[0])[:1])
    if is_word(word) and not is_titled:
        found = f"{text.place(path, lines[0][0])}: {text.shown(word.encode())} is not a number"
        raise ValueError(f"{found}; if the line is a header, pass header=True")
    is_table = len(first) > 1 or extensions(path)[0] in (".csv", ".tsv")
    if counts_up(first) and len(lines) > 1 and is_table:
        widths = {_width(line) for _, line in lines if line.strip()}
        if len(widths) == 1:
            warn_of_numbers(path)
