"""Writes to a store, so that no reader takes what a failed write left for data."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from serrate.io.formats import HIDDEN, names_in
from serrate.io.ranges import Upload
from serrate.io.urls import REQUESTS, Url


def draft_name(name: str) -> str:
    return f".{name[:50]}.{os.urandom(6).hex()}.draft"


def require_parent(url: Url) -> None:
    """Some stores would make a bucket that is missing. A login may write without leave to list."""
    if url.is_web:
        raise OSError(errno.EROFS, "A web server can only be read from", str(url))
    if url.is_object_store:
        with contextlib.suppress(PermissionError):
            url.call(url.fs.find, url.key, prefix=draft_name(""))


def _move(old: Url, new: Url) -> None:
    """It may leave `old`: fsspec's own `mv` is a copy, which takes brackets for wildcards."""
    renames = not type(old.fs).mv.__module__.endswith("fsspec.spec")
    new.call(old.fs.mv if renames else old.fs.cp_file, old.key, new.key)


def _each(function: Callable[[str], Any], names: Iterable[str]) -> None:
    pool = ThreadPoolExecutor(REQUESTS)
    try:
        list(pool.map(function, names))
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def writing(url: Url) -> Iterator[Any]:
    """An object store shows an upload once it is committed. Any other gets a draft."""
    require_parent(url)
    is_direct = url.is_object_store
    if url.endswith("/") or (not is_direct and url.kind() == "directory"):
        raise OSError(errno.EISDIR, "Only a regular file can be replaced by a file", str(url))
    draft = url if is_direct else url.parent / draft_name(url.name)
    file = url.call(url.fs.open, draft.key, "wb", autocommit=not is_direct)
    try:
        with Upload(lambda data: url.call(file.write, data)) as upload:
            yield upload
        url.call(file.close)
        url.call(file.commit) if is_direct else _move(draft, url)
    except BaseException:
        with contextlib.suppress(OSError):
            if is_direct:
                file.closed = True  # or closing would send the rest
            url.call(file.discard if is_direct else file.close)
        raise
    finally:
        if not is_direct:
            with contextlib.suppress(OSError):
                draft.remove()


def _discard(draft: Url) -> None:
    with contextlib.suppress(OSError):
        _each(lambda name: (draft / name).remove(), names_in(draft))
        if not draft.is_object_store:
            draft.call(draft.fs.rmdir, draft.key)


@contextlib.contextmanager
def writing_folder(url: Url) -> Iterator[Url]:
    """A hidden folder, whose parts replace those of `url` once the block ends well.

    A store cannot rename a folder. So while the parts are moved, the first is a note that is not
    Parquet, which stops every reader. The real one comes last, in one step.
    """
    require_parent(url)
    draft = url.parent / draft_name(url.name)
    if not url.is_object_store:
        url.call(url.fs.makedirs, draft.key, exist_ok=True)
    try:
        yield draft
        first, *rest = sorted(name for name in names_in(draft) if not name.startswith(HIDDEN))
        old = set(names_in(url)) - {first, *rest}
        if not url.is_object_store:
            url.call(url.fs.makedirs, url.key, exist_ok=True)
        note = f"This folder is not whole. Parts that it lacks are in {draft}"
        with writing(url / first) as file:
            file.write(note.encode())
    except BaseException:
        _discard(draft)
        raise
    try:  # from here on, the draft may be the only copy
        _each(lambda name: (url / name).remove(), old)
        _each(lambda name: _move(draft / name, url / name), rest)
        _move(draft / first, url / first)
    except OSError as error:
        cause = f"{error.strerror}; the new parts are kept in {draft}, as they could not replace"
        raise OSError(error.errno, cause, str(url)) from None
    _discard(draft)
