"""Compressed files, to read and to write."""

from __future__ import annotations

import contextlib
import importlib
import io
import os
from collections.abc import Callable, Iterator
from typing import IO, Any

from serrate.io.formats import COMPRESSIONS, extensions, opened, require

_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zip": "zipfile"}  # Python may lack some
_DECOMPRESSORS = {".bz2": "BZ2Decompressor", ".xz": "LZMADecompressor"}
_READ_BYTES = 1 << 16


def compression_of(file: io.BufferedReader) -> str | None:
    """Its usual extension, by magic bytes: a browser may unpack a `.gz` download."""
    start = file.peek(8)
    return next((name for name, magic in COMPRESSIONS.items() if start.startswith(magic)), None)


def _module(compression: str) -> Any:
    if compression == ".zst":
        return require("pyarrow", "Zstandard")
    return importlib.import_module(_MODULES[compression])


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


def _only_member(archive: Any) -> Any:
    names = [name for name in archive.namelist() if not name.endswith("/")]
    names = [name for name in names if not os.path.basename(name).startswith(".")]  # macOS's
    if len(names) != 1:
        raise EOFError(f"a zip archive must hold one file, but holds {len(names)}")
    return archive.open(names[0])


def _unpacking(file: io.BufferedReader, compression: str) -> Any:
    module = _module(compression)
    if compression == ".gz":
        return module.open(file)
    if compression == ".zst":
        return module.CompressedInputStream(file, "zstd")
    if compression == ".zip":
        return _only_member(module.ZipFile(file))
    return _Streams(file, getattr(module, _DECOMPRESSORS[compression]))


@contextlib.contextmanager
def unpacked(path: str) -> Iterator[io.BufferedReader]:
    """The file, decompressed if need be. A truncated archive raises `EOFError`."""
    with opened(path) as file:
        if compression := compression_of(file):
            with io.BufferedReader(_unpacking(file, compression)) as stream:
                yield stream
        elif extensions(path)[1] and not file.peek(1):
            raise EOFError("it has no bytes, and even an empty archive has some")
        else:
            yield file


@contextlib.contextmanager
def packed(file: IO[bytes], path: str) -> Iterator[IO[bytes]]:
    """What is written goes to `file`, compressed if the name `path` says so."""
    if not (compression := extensions(path)[1]):
        yield file
        return
    if compression == ".zst":  # PyArrow writes no checksum, so damage could pass for numbers
        raise ValueError(f"{path}: .zst is only read; write .gz, .bz2, .xz or .zip")
    module = _module(compression)
    with contextlib.ExitStack() as stack:
        if compression == ".gz":  # it would record the time. Level 6 is its command's default.
            stream = module.GzipFile("", "wb", 6, file, 0)
        elif compression == ".zip":
            archive = stack.enter_context(module.ZipFile(file, "w", module.ZIP_DEFLATED))
            stream = archive.open(os.path.basename(path)[:-4], "w", force_zip64=True)
        else:
            stream = module.open(file, "wb")
        yield stack.enter_context(stream)
