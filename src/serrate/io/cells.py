"""A column of cells that each spell a number or a list: in JSON, or as Python and NumPy print."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from serrate.containers.offsets import first_true
from serrate.io.json_lines import Field, first_leaf, held_by
from serrate.io.json_records import decoded
from serrate.io.parts import Kind
from serrate.io.request import Held
from serrate.io.text import Fault

_SAMPLE = 9
_WORDS = {b"nan": b"NaN", b"inf": b"Infinity", b"none": b"null"}
# These say nothing of what a column holds, however many it starts with.
_MISSING = re.compile(r"\s*+(?:#?n/?a|<na>|\\N|[-?.])?\s*+", re.IGNORECASE)
_SPOILT_LIST = re.compile(r"\s*+\[[-+.,;\d\s\[\]]*+")
_INTO_JSON: list[tuple[bytes, Any]] = [
    (rb"(?:np\.\w+|array)\(|, *dtype=\w+|(?<=[\w\].])\)|np\.(?=True|False)|(?<=e)_", b""),
    (rb"(?i)\b(?:nan|inf|none|true|false)\b", lambda m: _WORDS.get(m[0].lower(), m[0].lower())),
    (rb"(?<=\d)\.(?!\d)", b".0"),
    (rb"(?<=[-+\[ ,])\.(?=\d)", b"0."),
    (rb"(?<=[\[ ,])\+", b""),
    (rb"(?<=\d,)(\d++) ++(?=[-\d])", rb"\1;"),  # `[1,5 2,5]` must not pass for four numbers
    (rb"(?<=[\w\]]) ++(?=[-\w\[])", b","),
]


def _lines(cells: Iterable[str]) -> bytes:
    """Each cell within a list of its own, so that none can pass for a comment or for two."""
    lines = (cell.strip().replace("\n", " ") or "null" for cell in cells)
    return ("[" + "]\n[".join(lines) + "]\n").encode()


def _as_json(block: bytes) -> bytes:
    for pattern, replacement in _INTO_JSON:
        block = re.sub(pattern, replacement, block)
    return block


def held_in(cells: Iterable[str]) -> Held:
    """What the first few cells hold: text if most do, so that one slip does not hide a column."""
    found = []
    for cell in itertools.islice(itertools.filterfalse(_MISSING.fullmatch, cells), _SAMPLE):
        try:
            found.append(first_leaf(decoded(_as_json(_lines([cell.replace("...", "")])))))
        except Fault:
            found.append((1, None) if _SPOILT_LIST.fullmatch(cell) else (0, str))
    others = [(depth, leaf) for depth, leaf in found if leaf is not str or depth]
    if 2 * len(others) < len(found):
        return held_by(0, str)
    deepest = max(others, key=lambda each: each[0], default=(0, None))
    return held_by(*next((each for each in others if each[1]), deepest))


def _refusal(cell: str, least: int) -> str:
    found = f"{cell[:40]!r} is not a {'list of numbers' if least else 'number'}"
    if least and "..." in cell:
        return f"{found}, as NumPy left out its middle; save the data again, as Parquet"
    has_comma = not least and "," in cell
    return found + "; write a decimal point, and no thousands separator" * has_comma


def parse_cells(cells: Sequence[str], least: int, kind: Kind | None, empty: bool) -> Any:
    """As `Field.parse`: an array if `least` is 0. A `Fault`'s position is its cell's number."""
    field, block = Field(None, least + 1, not least, empty), _lines(cells)
    kind = kind and kind._replace(levels=kind.levels + 1)
    try:
        try:
            x = field.parse(kind, block)
        except Fault:
            x = field.parse(kind, block := _as_json(block))
    except Fault as fault:
        at = block.count(b"\n", 0, fault.position)
        is_syntax = fault.cause.startswith("the line")
        raise Fault(at, _refusal(cells[at], least) if is_syntax else fault.cause) from None
    if isinstance(x, Kind):
        return x._replace(levels=x.levels - 1)
    if (several := first_true(x.lengths != 1)) is not None:
        raise Fault(several, _refusal(cells[several], least))
    return x.values
