"""Reads Matrix Market. SciPy's reader takes a number's prefix for the number, so this is ours."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serrate.backends.cpu.text import NO_BLANKS
from serrate.base.memory import in_words
from serrate.containers.sparse.formats import Csr
from serrate.io.formats import size_of
from serrate.io.text import Fault, Text, compression_of, shown
from serrate.io.tokens import ALL, Tokens, first_of
from serrate.io.work import require_memory

# Each field's dtype, and the numbers in one value.
_FIELDS = {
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
    "field": tuple(_FIELDS),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
_LINE = re.compile(rb"[^ \t\n,;].*\n")
_ENTRY_BYTES = 64  # at the peak: as read, while being sorted, and in the result


class _Header(NamedTuple):
    indexed: bool  # each entry has its row and column
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    end: tuple[int, int]  # a block, and a position in it

    @property
    def width(self) -> int:
        """The numbers in an entry."""
        return 2 * self.indexed + _FIELDS[self.field][1]

    @property
    def index_type(self) -> str:
        return "int32" if max(*self.shape, 2 * self.entries) < 2**31 else "int64"


def _banner(line: bytes, position: int) -> list[str]:
    words = re.findall(r"[^\s,;]+", line.decode(errors="replace").lower().lstrip("% \t"))[1:]
    if len(words) != len(_BANNER):
        rule = f"the banner must give four words ({', '.join(_BANNER)})"
        raise Fault(position, f"{rule}, but gives {len(words)}")
    for word, (name, known) in zip(words, _BANNER.items()):
        if word not in known:
            raise Fault(position, f"the {name} must be one of {', '.join(known)}, but is {word!r}")
    if words[1:3] == ["array", "pattern"] or words[2:] == ["unsigned-integer", "skew-symmetric"]:
        raise Fault(position, f"no matrix can be {' '.join(words[1:])}")
    return words[1:]


def _sizes(line: bytes, banner: list[str], end: tuple[int, int]) -> _Header:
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
    return _Header(indexed, field, symmetry, (rows, columns), entries, end)


def _require_plausible(header: _Header, text: Text) -> None:
    size, place = size_of(text.path), text.place(header.end[1])
    # A number and what ends it take two bytes. Deflate packs at most 1032 bytes into one.
    packing = {None: 1, "gzip": 1032}.get(compression_of(text.path))
    if packing and header.entries > (most := size * packing // (2 * header.width)):
        found = f"a file of {in_words(size)} holds at most {most}; it may be cut off"
        raise ValueError(f"{place}: the header promises {header.entries} entries, but {found}")
    stored = header.entries * (1 if header.symmetry == "general" else 2)
    what = f"{place}: a matrix of {header.shape[0]} rows and {header.entries} entries"
    require_memory(8 * header.shape[0] + _ENTRY_BYTES * stored, what)


def _header(path: str) -> _Header:
    banner: list[str] = []
    with Text(path) as text:
        for block in text.blocks():
            for match in _LINE.finditer(block):
                line = match[0]
                if not banner and re.match(rb"%+\s*matrixmarket\b", line, re.IGNORECASE):
                    banner = _banner(line, match.start())
                elif not line.startswith((b"%", b"#")):
                    if not banner:
                        rule = "the file must start with %%MatrixMarket"
                        raise Fault(match.start(), f"{rule}, but has {shown(line.strip())}")
                    try:
                        header = _sizes(line, banner, (text.number, match.end() - 1))
                    except Fault as fault:
                        raise Fault(match.start(), fault.cause) from None
                    _require_plausible(header, text)
                    return header
    raise ValueError(
        f"{text.end()}: the file ends before its {'size line' if banner else 'banner'}"
    )


def _values(tokens: Tokens, header: _Header) -> NDArray[Any]:
    dtype, numbers = _FIELDS[header.field]
    which = slice(2 * header.indexed, None, header.width)
    if not numbers:
        return np.ones(len(tokens.offsets) - 1)
    if numbers == 2:
        return tokens.reals.reshape(-1, header.width)[:, -2:].view(dtype)[:, 0]
    if dtype == "float64":
        return tokens.reals[which]
    values = tokens.integers(which, "the value of an integer matrix", np.dtype(dtype).type)
    if header.symmetry == "skew-symmetric":
        tokens.refuse(values == -(2**63), which, "the negative of {} does not fit in int64")
    return values


def _entries(header: _Header, block: bytes) -> tuple[list[NDArray[Any]], NDArray[np.int64]]:
    """The rows and columns, if they are given, and the values; then where each entry starts."""
    tokens, width = Tokens(block, NO_BLANKS, True), header.width
    tokens.require_plain()
    counts = np.diff(tokens.offsets)
    if (line := first_of(counts != width)) is not None:
        rule = f"an entry of this {header.field} matrix must have {width} number{'s' * (width > 1)}"
        tokens.fail(tokens.offsets[line], f"{rule}, but the line has {counts[line]}")
    vectors = []
    for axis, name in enumerate(("row", "column") if header.indexed else ()):
        which, size = slice(axis, None, width), header.shape[axis]
        indices = tokens.integers(which, f"a {name}") - 1
        if (unsigned := indices.view(np.uint64)).max(initial=0) >= size:
            rule = f"a {name} must be from 1 to {size}, but is {{}}"
            tokens.refuse(unsigned >= size, which, rule)
        vectors.append(indices.astype(header.index_type))
    return [*vectors, _values(tokens, header).copy()], tokens.starts[::width].copy()


def _place(path: str, header: _Header, entry: int) -> str:
    """The file and line of an entry, by its number."""
    with Text(path) as text:
        for _, starts in text.map(functools.partial(_entries, header), header.end):
            if entry < len(starts):
                return text.place(starts[entry])
            entry -= len(starts)
    return path


def _stored(path: str, header: _Header) -> list[NDArray[Any]]:
    """The rows, columns and values that the file gives."""
    kinds = [header.index_type] * 2 * header.indexed + [_FIELDS[header.field][0]]
    vectors, count = [np.empty(header.entries, kind) for kind in kinds], 0
    promise = f"the header promises {header.entries} entries"
    with Text(path) as text:
        for parts, starts in text.map(functools.partial(_entries, header), header.end):
            if count + len(starts) > header.entries:
                raise Fault(starts[header.entries - count], f"{promise}, but here is another")
            for vector, part in zip(vectors, parts):
                vector[count : count + len(part)] = part
            count += len(starts)
        if missing := header.entries - count:
            found = f"{missing} entries are" if missing > 1 else "1 entry is"
            raise ValueError(f"{text.end()}: the file ends, but {promise}: {found} missing")
    if header.indexed:
        return vectors
    if header.symmetry == "general":  # an array goes column by column
        columns, rows = np.divmod(np.arange(count), max(header.shape[0], 1))
    else:
        columns, rows = np.triu_indices(header.shape[0], header.symmetry == "skew-symmetric")
    return [rows.astype(header.index_type), columns.astype(header.index_type), *vectors]


def _mirrored(path: str, header: _Header, stored: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """With the triangle that the symmetry implies. The file may give either of a pair."""
    (rows, columns, values), symmetry = stored, header.symmetry
    off = rows != columns
    images = {"skew-symmetric": np.negative, "hermitian": np.conj}.get(symmetry, np.asarray)(values)
    if (entry := first_of(~off & (images != values) & (values == values))) is not None:
        found = f"a {symmetry} matrix cannot have {values[entry]} on its diagonal"
        raise ValueError(f"{_place(path, header, entry)}: {found}")
    if len(upper := np.flatnonzero(rows < columns)) and (lower := rows > columns).any():
        given = Csr.from_edges(rows[lower], columns[lower], shape=header.shape)
        if (clash := first_of(given[columns[upper], rows[upper]] > 0)) is not None:
            row, column = rows[upper[clash]] + 1, columns[upper[clash]] + 1
            found = f"a {symmetry} file gives both ({row}, {column}) and ({column}, {row})"
            remedy = "keep one triangle, or call the matrix general"
            raise ValueError(f"{_place(path, header, upper[clash])}: {found}; {remedy}")
    return [np.concatenate([a, b[off]]) for a, b in zip(stored, (columns, rows, images))]


def read_market(path: str) -> Csr:
    header = _header(path)
    stored = _stored(path, header)
    if header.symmetry != "general":
        stored = _mirrored(path, header, stored)
    if not header.indexed:
        stored = [vector[stored[2] != 0] for vector in stored]
    try:
        matrix: Csr = Csr.from_edges(*stored, shape=header.shape)
    except ValueError as error:  # integers that are stored twice, and overflow
        raise ValueError(f"{path}: {error}") from None
    return matrix
