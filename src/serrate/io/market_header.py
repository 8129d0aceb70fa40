"""The banner and the size line of a Matrix Market file."""

from __future__ import annotations

import re
from typing import NamedTuple

from serrate.backends.cpu.kernels.marks import NO_BLANKS
from serrate.base.memory import in_words
from serrate.io.archives import compression_of
from serrate.io.formats import opened, size_of
from serrate.io.text import Fault, blocks, place, shown
from serrate.io.tokens import ALL, Tokens
from serrate.io.work import require_memory

# Each field's dtype, and the numbers in one value.
FIELDS = {
    "real": ("float64", 1),
    "double": ("float64", 1),
    "integer": ("int64", 1),
    "unsigned-integer": ("uint64", 1),
    "complex": ("complex128", 2),
    "pattern": ("float64", 0),
}
_BANNER = {
    "object": ("matrix",),
    "format": ("coordinate", "array"),
    "field": tuple(FIELDS),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
_LINE = re.compile(rb"[^ \t\n,;].*\n")
_ENTRY_BYTES = 64  # at the peak: as read, while being sorted, and in the result


class Header(NamedTuple):
    indexed: bool  # each entry has its row and column
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    end: int  # the position of the size line's line feed

    @property
    def width(self) -> int:
        """The numbers in an entry."""
        return 2 * self.indexed + FIELDS[self.field][1]

    @property
    def index_type(self) -> str:
        return "int32" if max(*self.shape, 2 * self.entries) < 2**31 - 1 else "int64"


def _banner(line: bytes) -> list[str]:
    words = re.findall(r"[^\s,;]+", line.decode(errors="replace").lower().lstrip("% \t"))[1:]
    if len(words) != len(_BANNER):
        rule = f"the banner must give four words ({', '.join(_BANNER)})"
        raise Fault(0, f"{rule}, but gives {len(words)}")
    for word, (name, known) in zip(words, _BANNER.items()):
        if word not in known:
            raise Fault(0, f"the {name} must be one of {', '.join(known)}, but is {word!r}")
    if words[1:3] == ["array", "pattern"] or words[2:] == ["unsigned-integer", "skew-symmetric"]:
        raise Fault(0, f"no matrix can be {' '.join(words[1:])}")
    return words[1:]


def _sizes(line: bytes, banner: list[str], end: int) -> Header:
    if not banner:
        raise Fault(0, f"the file must start with %%MatrixMarket, but has {shown(line.strip())}")
    layout, field, symmetry = banner
    indexed, tokens = layout == "coordinate", Tokens(line, NO_BLANKS, True)
    tokens.require_plain()
    if len(tokens.marks) != 2 + indexed:
        rule = "the size line must give the rows and columns" + ", then the entries" * indexed
        tokens.fail(0, f"{rule}, but is {shown(line.strip())}")
    sizes = tokens.integers(ALL, "a size")
    tokens.refuse(sizes < 0, ALL, "a size must not be negative, but is {}")
    rows, columns, entries = [*sizes.tolist(), 0][:3]
    if symmetry != "general" and rows != columns:
        tokens.fail(0, f"a {symmetry} matrix must be square, but is {rows} by {columns}")
    if not indexed:
        triangle = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
        entries = rows * columns if symmetry == "general" else triangle
    return Header(indexed, field, symmetry, (rows, columns), entries, end)


def _require_plausible(header: Header, path: str) -> None:
    size, line = size_of(path), place(path, header.end)
    # A number and what ends it take two bytes. Deflate packs at most 1032 bytes into one.
    with opened(path, 8) as file:
        packing = {None: 1, ".gz": 1032}.get(compression_of(file))
    if packing and header.entries > (most := size * packing // (2 * header.width)):
        found = f"a file of {in_words(size)} holds at most {most}; it may be cut off"
        raise ValueError(f"{line}: the header promises {header.entries} entries, but {found}")
    stored = header.entries * (1 if header.symmetry == "general" else 2)
    what = f"{line}: a matrix of {header.shape[0]} rows and {header.entries} entries"
    require_memory(20 * header.shape[0] + _ENTRY_BYTES * stored, what)


def read_header(path: str) -> Header:
    banner: list[str] = []
    for start, block in blocks(path):
        for match in _LINE.finditer(block):
            line = match[0]
            try:
                if not banner and re.match(rb"%+\s*matrixmarket\b", line, re.IGNORECASE):
                    banner = _banner(line)
                elif not line.startswith((b"%", b"#")):
                    header = _sizes(line, banner, start + match.end() - 1)
                    _require_plausible(header, path)
                    return header
            except Fault as fault:
                raise fault.located(path, start + match.start()) from None
    missing = "size line" if banner else "banner"
    raise ValueError(f"{place(path)}: the file ends before its {missing}")
