"""Atomic writes: a file or folder is written under a temporary name (the draft), then renamed."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterator
from typing import IO

from serrate.io import uploads
from serrate.io.archives import packed
from serrate.io.formats import exists, is_folder, names_in
from serrate.io.urls import Url

_PART = re.compile(r"part\.\d+\.parquet")


def part_in(folder: str, number: int) -> str:
    """Named as Dask names parts, but zero-padded: PyArrow and pandas sort names as text."""
    name = f"part.{number:08}.parquet"
    return folder / name if isinstance(folder, Url) else os.path.join(folder, name)


def _draft_for(target: str) -> str:
    folder, name = os.path.split(target)
    return os.path.join(folder, uploads.draft_name(name))


@contextlib.contextmanager
def _drafting(path: str, target: str) -> Iterator[str]:
    """A temporary name beside `target`. It is removed afterwards, and errors name `path`."""
    draft = _draft_for(target)
    try:
        yield draft
    except OSError as error:
        if error.errno and error.filename in (None, draft):
            raise OSError(error.errno, error.strerror, path) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            if os.path.isdir(draft):  # renamed first, as Dask tasks may still write into it
                os.rename(draft, abandoned := _draft_for(target))
                shutil.rmtree(abandoned)
            else:
                os.remove(draft)


@contextlib.contextmanager
def writing(path: str) -> Iterator[IO[bytes]]:
    """A file that replaces `path` once the block ends well, compressed if its name says so."""
    place = uploads.writing(path) if isinstance(path, Url) else _writing(path)
    with place as file, packed(file, path) as stream:
        yield stream


@contextlib.contextmanager
def _writing(path: str) -> Iterator[IO[bytes]]:
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        code = errno.EISDIR if os.path.isdir(target) else errno.EINVAL
        raise OSError(code, "Only a regular file can be replaced by a file", path)
    with _drafting(path, target) as draft:
        with open(draft, "xb") as file:
            if os.path.exists(target):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)


def require_parent(path: str) -> None:
    """Refuse an output whose folder or bucket is missing, before any work is done."""
    if isinstance(path, Url):
        uploads.require_parent(path)
    elif not os.path.isdir(os.path.dirname(os.path.realpath(path))):
        raise FileNotFoundError(errno.ENOENT, "No folder exists for", path)


def _require_replaceable(path: str, overwrite: bool) -> None:
    if not exists(target := path if isinstance(path, Url) else os.path.realpath(path)):
        return
    shown = str(path)
    if not is_folder(target):
        raise NotADirectoryError(errno.ENOTDIR, "Only a folder can be replaced by a folder", shown)
    if isinstance(target, Url):
        if "/" not in target.key.rstrip("/"):
            raise OSError(errno.EBUSY, "A bucket cannot be replaced; name a new folder in", shown)
    elif os.path.ismount(target) or os.path.samefile(target, os.curdir):
        cause = "The working folder or a mount point cannot be replaced; name a new folder in"
        raise OSError(errno.EBUSY, cause, shown)
    for name in names_in(target):
        if not overwrite:
            raise FileExistsError(errno.EEXIST, "Pass overwrite=True to replace the folder", shown)
        if not _PART.fullmatch(name) or os.path.isdir(os.path.join(target, name)):
            cause = f"Only a folder of parts is replaced, but {name} is in"
            raise FileExistsError(errno.EEXIST, cause, shown)


@contextlib.contextmanager
def writing_folder(path: str, overwrite: bool) -> Iterator[str]:
    """A folder for parts, which takes the place of `path` once the block ends well."""
    _require_replaceable(path, overwrite)
    if isinstance(path, Url):
        with uploads.writing_folder(path) as remote:
            yield remote
            _require_replaceable(path, overwrite)
        return
    with _drafting(path, target := os.path.realpath(path)) as draft:
        os.mkdir(draft)
        if os.path.exists(target):
            shutil.copymode(target, draft)
        yield draft
        for name in os.listdir(draft):
            if not _PART.fullmatch(name):  # a killed worker's draft
                os.remove(os.path.join(draft, name))
        _require_replaceable(path, overwrite)
        if not os.path.exists(target):
            os.rename(draft, target)
            return
        old = f"{target}.{os.urandom(6).hex()}.old"
        try:
            os.rename(target, old)  # no portable call swaps two folders
            os.rename(draft, target)
        finally:
            if not os.path.exists(target):
                os.rename(old, target)
        shutil.rmtree(old)
