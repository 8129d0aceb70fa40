"""File objects over a store's, whose failures survive the libraries that call them."""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any

_SENT_BYTES = 8 << 20  # a store's file copies what it is given, until it has enough for a request


class _Stream(io.RawIOBase):
    """PyArrow, zipfile and others reword an error, or take it for damage. `with` restores it."""

    _failure: Exception | None = None
    _position = 0

    def _attempt(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            self._failure = error
            raise

    def tell(self) -> int:
        return self._position

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self.close()
        if self._failure and error is not self._failure and isinstance(error, Exception | None):
            raise self._failure from None


class Ranges(_Stream):
    """A file of `size` bytes, of which `fetch(start, count)` gets those that are read."""

    def __init__(self, size: int, fetch: Callable[[int, int], bytes], version: Any = None) -> None:
        self.size, self._fetch, self.version = size, fetch, version

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self.size)[whence]) < 0:
            raise OSError("a position before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        left = self.size - self._position
        if (count := left if size is None or size < 0 else min(size, left)) <= 0:
            return b""
        data: bytes = self._attempt(self._fetch, self._position, count)
        self._position += count
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Upload(_Stream):
    """A file that passes what is written on to `send`."""

    def __init__(self, send: Callable[[Any], Any]) -> None:
        self._send = send

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        view = memoryview(data)
        for start in range(0, view.nbytes, _SENT_BYTES):
            self._attempt(self._send, view.cast("B")[start : start + _SENT_BYTES])
        self._position += view.nbytes
        return view.nbytes
