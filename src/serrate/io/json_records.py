"""What a line of JSON must be: one whole record, with no field twice and no number too large."""

from __future__ import annotations

import collections
import json
import math
import re
from collections.abc import Iterator
from typing import Any

from serrate.io.costs import to_read_json
from serrate.io.text import Fault
from serrate.io.work import require_memory

LINE = re.compile(rb"^[ \t]*+(?![#\n]|//).+", re.MULTILINE)
_LONG = 1 << 20  # a shorter line needs too little memory to check
# PyArrow judges these as Python does, unless an exponent has three digits.
_NUMBERS = re.compile(rb"\[[-.0-9, ]*+(?:[eE](?:-|\+?+(?![0-9]{3}))[-.0-9, ]*+)*+\]")

# A line's outline is what is left of it without these. Most files have only a few outlines.
_FILLING = b"0123456789-., "
_LIST = rb"\[(?:\[\])*+\]"
_FIELD = rb'"([^"\\]*+)":(?:%b|"[^"\\]*+"(?!:)|true|false|null)?+' % _LIST
_FIELDS, _FLAT_OBJECT, _FLAT_LIST = map(re.compile, (_FIELD, rb"\{(?:%b)*+\}" % _FIELD, _LIST))
_FALSE_NULL = re.compile(rb": *+n(?!ull *+[,}])")  # PyArrow skips any word that starts with n


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        ((name, _),) = collections.Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"the field {name!r} stands twice")
    return fields


def _real(text: str) -> float:
    if math.isinf(value := float(text)):
        raise ValueError(f"{text:.40} is beyond the range of float64")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_fields, parse_float=_real)


def decoded(text: bytes, what: str = "the line") -> Any:
    if len(text) > _LONG:
        require_memory(to_read_json(text), f"parsing a line of {len(text)} bytes")
    try:
        return _DECODER.decode(text.decode(errors="replace"))
    except json.JSONDecodeError as error:
        cause = f"{what} is not whole JSON: {error.msg} (character {error.colno})"
        raise Fault(min(len(error.doc[: error.pos].encode()), len(text) - 1), cause) from None
    except (ValueError, RecursionError) as error:
        raise Fault(0, str(error)) from None


def records_in(block: bytes) -> Iterator[tuple[int, Any]]:
    """Each line's position and parsed record, without blank lines and comments."""
    for line in LINE.finditer(block):
        try:
            record = decoded(line[0])
        except Fault as fault:
            raise Fault(line.start(), fault.cause) from None
        yield line.start(), record


def _is_flat_object(outline: bytes) -> bool:
    names = _FIELDS.findall(outline) if _FLAT_OBJECT.fullmatch(outline) else None
    return names is not None and len(set(names)) == len(names)


def suits_arrow(block: bytes, of_objects: bool) -> bool:
    """Whether PyArrow may parse the block: it accepts nothing there that `records_in` refuses.

    PyArrow ignores line ends, and checks only the syntax of the fields that it skips.
    """
    outlines = set(block.translate(None, _FILLING).split(b"\n")) - {b""}
    is_flat = all(map(_is_flat_object if of_objects else _FLAT_LIST.fullmatch, outlines))
    if is_flat and not (any(b":null" in each for each in outlines) and _FALSE_NULL.search(block)):
        return True
    lines = set(_NUMBERS.sub(b"[]", block).split(b"\n")) - {b""}
    try:  # with a comma in its place, a line end within a record is an error
        records = _DECODER.decode((b"[{},%b,{}]" % b",".join(lines)).decode())
    except (ValueError, RecursionError):
        return False
    return not of_objects or set(map(type, records)) == {dict}
