"""Text with one row of numbers in each line."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

import numpy as np

from serrate.backends.cpu.kernels import marks as mark
from serrate.containers.ragged import Ragged
from serrate.io.formats import extensions
from serrate.io.headings import Heading
from serrate.io.parts import Kind
from serrate.io.text import Fault, shown
from serrate.io.tokens import ALL, Separators, Tokens, unmixed

# A spreadsheet's cell in error would pass for a comment, and take the rest of its row along.
# Its name depends on the language, so whatever starts a cell with `#` and no space counts too.
_BAD_CELL = re.compile(
    rb"^(?![ \t]*%)[^#\n]*+(#N/A|#[A-Z/0]+[!?]|(?<=[,;])#[^\s,;]+|#[A-Z/]+(?=[,;\t]))", re.MULTILINE
)
_EMPTY_CELL = re.compile(rb"^(?:[^#%\n]*?[^\s#%] *+\t)?? *+\t[ \t]*+[^\s#%]", re.MULTILINE)
_QUOTED = re.compile(rb'(?<![^\s,;])"([^\s,;"#%]*)"(?![^\s,;])')
_QUOTED_COMMA = re.compile(rb'^[^#%\n]*?"([-+]?[\d.]*+,[\d,.]*+)"', re.MULTILINE)
_WITH_COMMA = re.compile(rb"^(?![ \t]*%)[^#\n]*?\d,[-+.\d]", re.MULTILINE)
_FIRST_CELL = re.compile(rb'^(?![#%])(?:"[^"\n]*+"|[^,;\t\n]*+)[,;\t]', re.MULTILINE)
_IN_A_NUMBER = "write a decimal point, and no thousands separator"


def read(path: str, heading: Heading, kind: Kind | None) -> Iterator[Ragged | Kind]:
    parse = _parse_tabbed if extensions(path)[0] == ".tsv" else _parse_numbers

    def without_index(block: bytes) -> tuple[Ragged | Kind, Separators]:
        return parse(kind, _FIRST_CELL.sub(lambda cell: b" " * len(cell[0]), block))

    parser = without_index if heading.has_index else functools.partial(parse, kind)
    return unmixed(path, parser, heading.end)


def _parse_tabbed(kind: Kind | None, block: bytes) -> tuple[Ragged | Kind, Separators]:
    """Each tab ends a cell, so two in a row are a missing number and not a wider gap."""
    spaceless = block.replace(b" ", b"")
    is_doubtful = spaceless.startswith(b"\t") or b"\t\t" in spaceless or b"\n\t" in spaceless
    if is_doubtful and (cell := _EMPTY_CELL.search(block)):
        raise Fault(cell.start(), "a number is missing before a tab")
    rows, separators = _parse_numbers(kind, block)
    if separators.comma is not None and (number := _WITH_COMMA.search(block)):
        found = "a .tsv file has a comma, which may be part of a number"
        raise Fault(number.start(), f"{found}; {_IN_A_NUMBER}, or name the file .csv")
    return rows, separators


def _parse_numbers(kind: Kind | None, block: bytes) -> tuple[Ragged | Kind, Separators]:
    """A block's rows, as `kind` or else as the first of int64, uint64 and float64 that fits.

    If their dtype depends on the rest of the file, it gives the narrowest possible `Kind`.
    """
    if b'"' in block:
        block = _QUOTED.sub(rb" \1 ", block)
        if b'"' in block and (cell := _QUOTED_COMMA.search(block)):
            raise Fault(cell.start(), f"{shown(cell[1])} has a comma in quotes; {_IN_A_NUMBER}")
    tokens = Tokens(block, mark.ALL_BLANKS)
    separators = tokens.require_plain()
    if tokens.seen & mark.COMMENT and (cell := _BAD_CELL.search(block)):
        raise Fault(cell.start(), f"{shown(cell[1])} is not a number")
    large = tokens.reals[tokens.marked(mark.ODD)]
    needs_floats = tokens.seen & mark.REAL or ((large < 0) | (large > 2.0**64)).any()
    if needs_floats or (kind and kind.dtype == "float64"):
        values = tokens.exact_reals(ALL, "the file's numbers need float64")
    elif len(large) or (kind and kind.dtype == "uint64"):
        try:
            values = tokens.integers(ALL, "beside one beyond int64, every integer", np.uint64)
        except Fault:
            if kind:
                raise
            return Kind(1, (), "uint64"), separators
    else:
        values = tokens.integers(ALL, "a number")
    return Ragged(values.copy(), tokens.offsets.copy()), separators
