"""Files behind a URL, through fsspec, which is imported only once one is used."""

from __future__ import annotations

import contextlib
import errno
import functools
import glob
import hashlib
import importlib
import os
import re
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from serrate.io.ranges import Ranges
from serrate.io.secrecy import public, reported

SCHEME = re.compile(r"(?:\w+::)*([A-Za-z][\w+.-]+)://")
REQUESTS = 8  # under way at a time, since each mostly waits

_WEB = ("http", "https")
# These show an object only once it is whole, and have no folders but the starts of names.
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs")
_EXTRAS = {"s3": "s3fs", "http": "fsspec[http]"}
_VERSIONS = ("size", "ETag", "etag", "generation", "Last-Modified", "mtime", "created")


class Url(str):
    """As a string it is the URL without its secrets, so any message may show it.

    String methods and `os.path` give a plain `str`, which leads nowhere: use `/` and `parent`.
    """

    _given: str
    _options: dict[str, Any]
    _key: str | None  # the file's name in the store, unless it is the one that was given

    @classmethod
    def of(cls, given: str, options: Mapping[str, Any]) -> Url:
        url = cls(public(given))
        url._given, url._options, url._key = given, dict(options), None
        return url

    def __getstate__(self) -> dict[str, Any]:
        """Each process connects by itself."""
        return {name: vars(self)[name] for name in ("_given", "_options", "_key")}

    @property
    def protocol(self) -> str:
        return self._given.partition(":")[0].lower()

    @property
    def is_web(self) -> bool:
        return self.protocol in _WEB

    @property
    def is_object_store(self) -> bool:
        return self.protocol in _OBJECT_STORES

    def remove(self) -> None:
        self.call(self.fs.rm_file, self.key)

    def call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Every use of a store goes through here, so that no error shows a secret."""
        try:
            return function(*arguments, **options)
        except MemoryError:
            raise
        except ImportError as error:
            failure: Exception = self._missing(error)
        except Exception as error:
            failure = reported(error, str(self))
        raise failure  # out here, it has no `__context__`

    def _missing(self, error: ImportError) -> ImportError:
        extra = "http" if self.is_web else self.protocol.replace("s3a", "s3")
        if package := _EXTRAS.get(extra):
            return ImportError(f"{self} needs {package}: install serrate's extra '{extra}'")
        remedy = "install it, and its package for this protocol"
        return ImportError(f"{self} needs fsspec: {remedy if error.name == 'fsspec' else error}")

    @functools.cached_property
    def _store(self) -> tuple[Any, str]:
        fsspec = self.call(importlib.import_module, "fsspec")
        if self.protocol not in (*fsspec.available_protocols(), *fsspec.registry):
            raise ValueError(f"{self}: fsspec knows no protocol {self.protocol!r}")
        # A listing that is kept would hide what others have written since.
        options: dict[str, Any] = {"use_listings_cache": False} if self.is_object_store else {}
        options |= self._options
        if self.is_web:  # or a range would be one of the bytes that the server has compressed
            options["headers"] = {"Accept-Encoding": "identity", **options.get("headers", {})}
        given = self.protocol + self._given[len(self.protocol) :]
        store: tuple[Any, str] = self.call(fsspec.url_to_fs, given, **options)
        return store

    @property
    def fs(self) -> Any:
        return self._store[0]

    @property
    def key(self) -> str:
        return self._store[1] if self._key is None else self._key

    def at(self, key: str) -> Url:
        """Another file of the same store."""
        mine, shown = self.key.rstrip("/"), self.rstrip("/")
        if shown.endswith(mine := public(mine).lstrip("/")):
            url = Url(public(shown.removesuffix(mine) + key.lstrip("/")))
        else:
            url = Url(public(self.fs.unstrip_protocol(key)))
        vars(url).update(self.__getstate__(), _store=self._store, _key=key)
        return url

    def __truediv__(self, name: str) -> Url:
        return self.at(f"{self.key.rstrip('/')}/{name}")

    @property
    def parent(self) -> Url:
        return self.at(self.key.rstrip("/").rpartition("/")[0])

    @property
    def name(self) -> str:
        return self.rstrip("/").rpartition("/")[2]

    @property
    def has_wildcards(self) -> bool:
        path = self.partition("://")[2].partition("/")[2]  # a host may be in brackets
        return glob.escape(path) != path

    def facts(self) -> dict[str, Any]:
        """fsspec's `info`, with at least the `type` and the `size`."""
        self.fs.invalidate_cache()
        facts: dict[str, Any] = self.call(self.fs.info, self.key)
        return facts | {"type": "directory"} if self.is_web and self.endswith("/") else facts

    def kind(self) -> str | None:
        """`"file"`, `"directory"`, or `None` if there is nothing. A refusal is an error."""
        try:
            return "directory" if self.facts()["type"] == "directory" else "file"
        except FileNotFoundError:
            return None

    def listed(self, method: str, **options: Any) -> dict[Url, bool]:
        """What fsspec's `find` or `glob` gives, and whether each is a folder."""
        self.fs.invalidate_cache()
        found = self.call(getattr(self.fs, method), self.key, detail=True, **options)
        return {
            self.at(key): facts["type"] == "directory" or key.endswith("/")
            for key, facts in found.items()
        }

    @functools.cached_property
    def _download(self) -> str | None:
        """A temporary copy if the file is on a web server that sends no ranges, or else `None`."""

        def sends_ranges() -> bool:
            with self.fs.open(self.key, cache_type="none") as file:
                try:
                    file.seek(1)
                    file.read(1)
                except ValueError:
                    return False
                return bool(file.size)

        if not self.is_web or self.call(sends_ranges):
            return None
        handle, path = tempfile.mkstemp(prefix="serrate-")
        os.close(handle)
        weakref.finalize(self, os.remove, path)
        self.call(self.fs.get_file, self.key, path)
        return path

    def _version(self, facts: Mapping[str, Any]) -> tuple[Any, ...]:
        """It tells files apart too, as their URLs may differ only in what is not shown."""
        whose = hashlib.sha256(repr((self._given, self.key)).encode()).hexdigest()[:16]
        return whose, *(str(facts[name]) for name in _VERSIONS if name in facts)

    @contextlib.contextmanager
    def opened(self) -> Iterator[Ranges]:
        """The file, unbuffered: each read is one request for just those bytes."""
        facts = {} if self.is_object_store else self.facts()
        if copy := self._download:
            file, size = open(copy, "rb"), os.path.getsize(copy)  # noqa: SIM115
        else:
            unbuffered = {"cache_type": "none"} if self.is_object_store or self.is_web else {}
            file = self.call(self.fs.open, self.key, "rb", **unbuffered)
            facts = facts or self.call(getattr, file, "details")
            size = facts["size"]

        def fetch(start: int, count: int) -> bytes:
            self.call(file.seek, start)
            data: bytes = self.call(file.read, count)
            if len(data) != count:
                found = f"{len(data)} bytes came where {count} were due"
                raise OSError(errno.EIO, f"The file has changed, or {found}", str(self))
            return data

        with file:
            if facts["type"] == "directory":
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(self))
            with Ranges(size, fetch, self._version(facts)) as ranges:
                yield ranges
