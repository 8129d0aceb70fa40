"""Opens a file that may be compressed."""

from __future__ import annotations

import contextlib
import importlib
import io
from collections.abc import Callable, Iterator
from typing import IO, Any

from serrate.io.formats import COMPRESSIONS, extensions, opened

_DECOMPRESSORS = {"bz2": "BZ2Decompressor", "lzma": "LZMADecompressor"}
_READ_BYTES = 1 << 16


def compression_of(path: str) -> str | None:
    """The module that decompresses it, by magic bytes: a browser may unpack a `.gz` download."""
    with opened(path, 8) as file:
        return _compression(file.read(8))


def _compression(start: bytes) -> str | None:
    return next((name for name, magic in COMPRESSIONS.values() if start.startswith(magic)), None)


class _Streams(io.RawIOBase):
    """Decompresses every stream of a bzip2 or xz file, and skips zero padding between them.

    `bz2.open` and `lzma.open` stop silently at padding, or at a later stream with a damaged start.
    """

    def __init__(self, file: IO[bytes], start: Callable[[], Any]) -> None:
        self._file, self._start, self._stream = file, start, start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._stream.eof:
                packed = self._stream.unused_data
                while not (packed := packed.lstrip(b"\0")):
                    if not (packed := self._file.read(_READ_BYTES)):
                        return 0
                self._stream = self._start()
            elif self._stream.needs_input and not (packed := self._file.read(_READ_BYTES)):
                raise EOFError("it ends within a compressed stream")
            if text := self._stream.decompress(packed, len(buffer)):
                buffer[: len(text)] = text
                return len(text)


@contextlib.contextmanager
def unpacked(path: str) -> Iterator[IO[bytes]]:
    """The file, decompressed if need be. A truncated archive raises `EOFError`."""
    with opened(path) as file:
        if not (name := _compression(file.peek(8))):
            if extensions(path)[1] and not file.peek(1):
                raise EOFError("it has no bytes, and even an empty archive has some")
            yield file
            return
        module = importlib.import_module(name)
        with (
            module.open(file)
            if name == "gzip"
            else io.BufferedReader(_Streams(file, getattr(module, _DECOMPRESSORS[name])))
        ) as stream:
            yield stream
