"""A text file as blocks of whole lines, whatever its compression, encoding and line ends.

A position counts bytes of the text in UTF-8 with line feeds. Lines are counted only for an error,
by reading the file again.
"""

from __future__ import annotations

import codecs
import contextlib
import itertools
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

from serrate.io.archives import unpacked
from serrate.io.work import in_order

T = TypeVar("T")

# The fastest of 256 KiB to 2 MiB on a Matrix Market file, since Python has work for each block.
BLOCK_BYTES = 2 << 20
LONGEST_LINE = 1 << 30
_START_BYTES = 16 << 20

_LINE_END = re.compile(rb"\r\r?\n|\r")  # Windows turns a CRLF that is written as text into CR CR LF
_DAMAGE = ("LZMAError", "BadZipFile", "ArrowInvalid")  # of modules that may not be imported


class Fault(Exception):
    """A parse error at a position in a block."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(position, cause)
        self.position, self.cause = int(position), cause

    def located(self, path: str, start: int) -> ValueError:
        """The error for the user, given where the block starts."""
        return ValueError(f"{place(path, start + self.position)}: {self.cause}")


def shown(text: bytes) -> str:
    return repr(text[:40].decode(errors="replace") + "..." * (len(text) > 40))


def _chunks(path: str) -> Iterator[bytes]:
    with unpacked(path) as file:
        start = file.read(2)
        chunks = itertools.chain(
            [start + file.read(BLOCK_BYTES)], iter(lambda: file.read(BLOCK_BYTES), b"")
        )
        if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            yield from map(str.encode, codecs.iterdecode(chunks, "utf-16"))
        else:
            yield next(chunks).removeprefix(codecs.BOM_UTF8)
            yield from chunks


def _with_line_feeds(block: bytes) -> bytes:
    if b"\r" not in block:
        return block
    usual = block.replace(b"\r\n", b"\n")
    return _LINE_END.sub(b"\n", block) if b"\r" in usual else usual


def _whole_lines(path: str) -> Iterator[bytes]:
    pending: list[Any] = []
    for chunk in _chunks(path):
        cut = 0  # a short chunk is the last, or is UTF-16 that has shrunk
        if 4 * len(chunk) >= BLOCK_BYTES:
            cut = chunk.rfind(b"\n") + 1 or chunk.rstrip(b"\r").rfind(b"\r") + 1
        if cut:
            yield _with_line_feeds(b"".join([*pending, memoryview(chunk)[:cut]]))
            pending.clear()
        pending.append(chunk[cut:])
        if len(pending) * len(chunk) > LONGEST_LINE:
            raise EOFError("a line must be shorter than 1 GiB")
    if last := _with_line_feeds(b"".join(pending)):
        yield last if last.endswith(b"\n") else last + b"\n"


def blocks(path: str, skip: int = 0) -> Generator[tuple[int, bytes], None, None]:
    """Each block from the position `skip` on, after the position where it starts."""
    start = 0
    try:
        for block in _whole_lines(path):
            if start + len(block) > skip:
                yield max(start, skip), block[max(skip - start, 0) :]
            start += len(block)
    except Exception as error:
        damage = (EOFError, OSError, UnicodeError, zlib.error)
        is_damage = isinstance(error, damage) or type(error).__name__ in _DAMAGE
        if not is_damage or getattr(error, "errno", None):
            raise
        cause = f"the file is cut off or damaged from about here on: {error}"
        raise ValueError(f"{place(path, start)}: {cause}") from None


def parsed(path: str, parse: Callable[[bytes], T], start: int = 0) -> Iterator[tuple[int, T]]:
    """As `blocks`, but parsed on the thread pool. A `Fault` becomes an error that names a line."""
    try:
        with contextlib.closing(blocks(path, start)) as rest:
            for size, result in in_order(lambda b: (len(b), parse(b)), (b for _, b in rest)):
                yield start, result
                start += size
    except Fault as fault:
        raise fault.located(path, start) from None


def first_lines(path: str) -> Generator[tuple[int, bytes], None, None]:
    """Each line after its position, until they are too long for a look at the file's start."""
    for start, block in blocks(path):
        yield from ((start + line.start(), line[0]) for line in re.finditer(rb".*\n", block))
        if start + len(block) > _START_BYTES:
            return


def first_block(path: str) -> bytes:
    return next(blocks(path), (0, b""))[1]


def place(path: str, position: int | None = None) -> str:
    """The file and line of a position, by default of the last one."""
    if position is None:
        position = sum(len(block) for _, block in blocks(path)) - 1
    line = 1
    for start, block in blocks(path) if position else ():
        line += block.count(b"\n", 0, position - start)
        if position <= start + len(block):  # the next block may be damaged
            break
    return f"{path}, line {line}"
