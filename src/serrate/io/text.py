"""A text file as blocks of whole lines, whatever its compression, encoding and line ends."""

from __future__ import annotations

import codecs
import contextlib
import io
import itertools
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

from serrate.io.archives import unpacked
from serrate.io.formats import size_of
from serrate.io.work import in_order

T = TypeVar("T")

# The fastest of 256 KiB to 2 MiB on a Matrix Market file, since Python has work for each block.
BLOCK_BYTES = 2 << 20
LONGEST_LINE = 1 << 30

_LINE_END = re.compile(rb"\r\r?\n|\r")  # Windows turns a CRLF that is written as text into CR CR LF


class Fault(Exception):
    """What is wrong at a position in a block. `Text` finds the line."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(position, cause)
        self.position, self.cause = int(position), cause


def shown(text: bytes) -> str:
    return repr(text[:40].decode(errors="replace") + "..." * (len(text) > 40))


def _chunks(path: str) -> Generator[bytes, None, None]:
    size_of(path)
    with unpacked(path) as file:
        start = file.read(3)
        if not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            yield start.removeprefix(codecs.BOM_UTF8) + file.read(BLOCK_BYTES)
            yield from iter(lambda: file.read(BLOCK_BYTES), b"")
            return
    with unpacked(path) as file, io.TextIOWrapper(file, "utf-16", newline="") as decoded:
        yield from map(str.encode, iter(lambda: decoded.read(BLOCK_BYTES), ""))


def _with_line_feeds(block: bytes) -> bytes:
    if b"\r" not in block:
        return block
    usual = block.replace(b"\r\n", b"\n")
    return _LINE_END.sub(b"\n", block) if b"\r" in usual else usual


def _blocks(path: str) -> Generator[bytes, None, None]:
    pending: list[Any] = []
    with contextlib.closing(_chunks(path)) as chunks:
        for chunk in chunks:
            cut = 0  # a short chunk is the last
            if len(chunk) >= BLOCK_BYTES:
                cut = chunk.rfind(b"\n") + 1 or chunk.rstrip(b"\r").rfind(b"\r") + 1
            if cut:
                yield _with_line_feeds(b"".join([*pending, memoryview(chunk)[:cut]]))
                pending.clear()
            pending.append(chunk[cut:])
            if len(pending) * BLOCK_BYTES > LONGEST_LINE:
                raise EOFError("a line must be shorter than 1 GiB")
    if last := _with_line_feeds(b"".join(pending)):
        yield last if last.endswith(b"\n") else last + b"\n"


class Text:
    """One pass over a file. Within its `with`, a `Fault` becomes an error that names the line.

    Lines are counted only then, by reading the file again.
    """

    def __init__(self, path: str) -> None:
        self.path, self.number = path, 0  # of the block at hand
        self._open = contextlib.ExitStack()

    def __enter__(self) -> Text:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._open.close()
        if isinstance(error, Fault):
            raise ValueError(f"{self.place(error.position)}: {error.cause}") from None

    def place(self, position: int, number: int | None = None) -> str:
        """The file and line of a position in a block, by default the one at hand."""
        line, number = 1, self.number if number is None else number
        with contextlib.closing(_blocks(self.path)) as blocks:
            line += sum(block.count(b"\n") for block in itertools.islice(blocks, number))
            line += next(blocks, b"").count(b"\n", 0, position) if position else 0
        return f"{self.path}, line {line}"

    def end(self) -> str:
        """The file and its last line, once all is read."""
        return self.place(-1, max(self.number - 1, 0))

    def _read(self) -> Generator[bytes, None, None]:
        count = 0
        try:
            for block in _blocks(self.path):
                yield block
                count += 1
        except Exception as error:
            damage = (EOFError, OSError, UnicodeError, zlib.error)
            is_damage = isinstance(error, damage) or type(error).__name__ == "LZMAError"
            if not is_damage or getattr(error, "errno", None):
                raise
            cause = f"the file is cut off or damaged from about here on: {error}"
            raise ValueError(f"{self.place(0, count)}: {cause}") from None

    def _closing(self, items: Generator[T, None, None]) -> Iterator[T]:
        return self._open.enter_context(contextlib.closing(items))

    def _counted(self, items: Iterator[T]) -> Iterator[T]:
        for item in items:
            yield item
            self.number += 1

    def blocks(self) -> Iterator[bytes]:
        return self._counted(self._closing(self._read()))

    def map(self, parse: Callable[[bytes], T], start: tuple[int, int] = (0, 0)) -> Iterator[T]:
        """Each block's result. Text before `start`, a block and a position in it, is blanked."""
        self.number, position = start
        rest = itertools.islice(self._closing(self._read()), self.number, None)
        first = [b" " * position + block[position:] for block in itertools.islice(rest, 1)]
        return self._counted(self._closing(in_order(parse, itertools.chain(first, rest))))
