"""Which format a file has, what a path or URL leads to, and which package they need."""

from __future__ import annotations

import contextlib
import errno
import importlib
import io
import os
import stat
import urllib.parse
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from serrate.base import checks
from serrate.io.urls import SCHEME, Url

Path: TypeAlias = "str | os.PathLike[str]"
Options: TypeAlias = "Mapping[str, Any] | None"  # for fsspec

EXTENSIONS = {
    "mtx": (".mtx", ".mm"),
    "npz": (".npz",),
    "libsvm": (".libsvm", ".svm", ".svmlight"),
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "jsonl": (".jsonl", ".ndjson"),
    "json": (".json",),
    "text": (".txt", ".dat", ".csv", ".tsv"),
    "npy": (".npy",),
}
SPARSE, RAGGED = ("mtx", "npz"), ("parquet", "arrow", "jsonl", "json", "text")
BINARY = ("npz", "parquet", "arrow", "npy")
# Each compression's magic bytes.
COMPRESSIONS = {
    ".gz": (b"\x1f\x8b",),
    ".bz2": (b"BZh",),
    ".xz": (b"\xfd7zXZ",),
    ".zst": (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),  # pzstd starts with a frame to skip
    ".zip": (b"PK\x03\x04",),
}
_CODECS = (".gzip", ".snappy", ".zstd", ".brotli", ".lz4")  # after `.parquet`, and within the file

HIDDEN = (".", "_")  # how the names of drafts, checksums and markers start

_EXTRAS = {"pyarrow": "arrow", "scipy": "scipy", "matplotlib": "plot"}


def require(module: str, purpose: str) -> Any:
    """Import a package that one of the extras brings."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        extra = f"serrate's extra '{_EXTRAS.get(package, 'dask')}'"
        raise ImportError(f"{purpose} needs {package}: install {extra}, or {package}") from error


def as_path(path: Any, storage_options: Options = None) -> str:
    """A local path, which needs no options, or a `Url` that carries them."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a Path, but is {checks.describe(path)}")
    if not isinstance(storage_options, Mapping | None):  # its value may be a secret
        found = type(storage_options).__name__
        raise TypeError(f"storage_options must be a dict, but is of type {found}")
    if isinstance(path, Url):
        return path
    if not SCHEME.match(name := os.fsdecode(path)):
        return os.path.expanduser(name)
    if name.startswith("file://"):  # `Path.as_uri` quotes, and people do not
        name = name.removeprefix("file://")
        return name if os.path.exists(name) else urllib.parse.unquote(name)
    return Url.of(name, storage_options or {})


def extensions(path: str) -> tuple[str, str]:
    """The format's extension and the compression's, in lower case. Either may be empty."""
    stem, last = os.path.splitext(os.path.normpath(path).lower())
    if last in _CODECS and stem.endswith(".parquet"):
        return ".parquet", ""
    return (os.path.splitext(stem)[1], last) if last in COMPRESSIONS else (last, "")


def named_format(path: str) -> str | None:
    extension = extensions(path)[0]
    return next((name for name, known in EXTENSIONS.items() if extension in known), None)


def format_of(path: str, given: str | None, allowed: tuple[str, ...], how: str = "format=") -> str:
    """The format that was `given`, or else the extension's. Errors suggest the argument `how`."""
    found = named_format(path) if given is None else checks.choice(given, "format", allowed)
    if found is None or found not in allowed:
        known = ", ".join(f"{EXTENSIONS[name][0]} ({name})" for name in allowed)
        remedy = f"; or name the format with {how}" if how else ""
        raise ValueError(f"{path}: the extension must be one of {known}{remedy}")
    if found in BINARY and (compression := extensions(path)[1]):
        raise ValueError(f"{path}: only text formats take {compression}, and {found} is binary")
    return found


def size_of(path: str) -> int:
    """The size of a regular file. Readers go over a file more than once, which a pipe forbids."""
    if isinstance(path, Url):
        with path.opened() as file:
            return file.size
    facts = os.stat(path)
    if stat.S_ISDIR(facts.st_mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not stat.S_ISREG(facts.st_mode):
        raise OSError(errno.ESPIPE, "Not a regular file; save it to one first", path)
    return facts.st_size


def location_of(path: str) -> str:
    """The same file from any working folder, such as a worker's."""
    return path if isinstance(path, Url) else os.path.abspath(path)


def exists(path: str) -> bool:
    return path.kind() is not None if isinstance(path, Url) else os.path.lexists(path)


def is_folder(path: str) -> bool:
    return path.kind() == "directory" if isinstance(path, Url) else os.path.isdir(path)


def names_in(folder: str) -> list[str]:
    if not isinstance(folder, Url):
        return os.listdir(folder)
    # Some object stores go on listing a folder whose last object is gone.
    options = {} if folder.is_object_store else {"maxdepth": 1, "withdirs": True}
    start = len(folder.key.rstrip("/")) + 1
    names = (url.key[start:].partition("/")[0] for url in folder.listed("find", **options))
    return list(dict.fromkeys(filter(None, names)))


@contextlib.contextmanager
def opened(path: str, buffer_bytes: int = 4 << 20) -> Iterator[io.BufferedReader]:
    """A regular file to read. Behind a URL, a request fetches at least `buffer_bytes`."""
    if isinstance(path, Url):
        with path.opened() as ranges:
            yield io.BufferedReader(ranges, buffer_bytes)
        return
    size_of(path)
    with open(path, "rb") as file:
        yield file
