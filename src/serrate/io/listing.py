"""Which files a path, a folder or a glob means."""

from __future__ import annotations

import errno
import glob
import itertools
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from serrate.io.formats import HIDDEN, RAGGED, named_format, opened
from serrate.io.urls import Url


def _is_of(path: str, format: str) -> bool:
    if format != "parquet" or named_format(path):
        return named_format(path) == format
    with opened(path, 4) as file:  # Hive gives its files no extension
        return file.read(4) == b"PAR1"


def members(path: str) -> Iterator[str]:
    """The path, and all below it that is not hidden, through links too."""
    yield path
    for name in os.listdir(path) if os.path.isdir(path) else ():
        if not name.startswith(HIDDEN):
            yield from members(os.path.join(path, name))


def _naturally(path: str) -> tuple[list[Any], str]:
    """The key of a natural sort, in which part.10 follows part.9."""
    parts = re.split(r"([0-9]+)", path)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path


def is_glob(path: str) -> bool:
    return not os.path.exists(path) and glob.escape(path) != path


def _underscores(path: str) -> int:
    return sum(name.startswith("_") for name in path.split(os.sep))


def matches_of(pattern: str) -> list[str]:
    """The glob's matches. As for a leading dot, a wildcard does not match a leading `_`."""
    if os.path.exists(pattern):
        return [pattern]
    found = glob.glob(pattern, recursive=True)
    return [path for path in found if _underscores(path) <= _underscores(pattern)]


def _local(path: str) -> tuple[bool, set[str], set[str]]:
    """Whether it is a glob, the files that it names, and those in the folders that it names."""
    if not (is_pattern := is_glob(path)):
        os.stat(path)
    matches = matches_of(path)
    below = (file for folder in filter(os.path.isdir, matches) for file in members(folder))
    files = (set(itertools.filterfalse(os.path.isdir, paths)) for paths in (matches, below))
    return is_pattern, next(files), next(files)


def _remote(url: Url) -> tuple[bool, set[str], set[str]]:
    def hidden(path: str) -> int:
        return sum(name.startswith(HIDDEN) for name in path.split("/"))

    def shown(parent: Url, method: str) -> dict[Url, bool]:
        found = parent.listed(method)
        return {path: found[path] for path in found if hidden(path) <= hidden(parent)}

    is_pattern = url.has_wildcards and not url.kind()
    matches = shown(url, "glob") if is_pattern else {url: url.facts()["type"] == "directory"}
    below = [shown(folder, "find") for folder in matches if matches[folder]]
    files = {path for found in below for path in found if not found[path]}
    return is_pattern, {path for path in matches if not matches[path]}, set(files)


def _saved_by_datasets(folder: str, below: set[str], format: str | None) -> list[str]:
    """The shards that Hugging Face's `save_to_disk` lists. `map` leaves its caches beside them."""
    start = len(folder.rstrip("/" + os.sep)) + 1
    files = {file[start:].replace(os.sep, "/"): file for file in below}
    if "dataset_dict.json" in files and not format:
        splits = sorted(name.partition("/")[0] for name in files if name.endswith("/state.json"))
        found = ", ".join(map(repr, splits))
        raise ValueError(f"{folder} holds the splits {found}; add one of them to the path")
    if "state.json" not in files or "dataset_info.json" not in files:
        return []
    with opened(files["state.json"]) as file:
        try:
            return [files[shard["filename"]] for shard in json.load(file)["_data_files"]]
        except (KeyError, TypeError, ValueError) as error:
            found = f"{files['state.json']} is damaged, or lists a file that is missing"
            raise ValueError(f"{found}: {error}") from None


def files_of(path: str, format: str | None) -> list[str]:
    """A file, the matches of a pattern, or what a folder holds of `format` or else of Parquet."""
    is_pattern, files, below = _remote(path) if isinstance(path, Url) else _local(path)
    files.update(file for file in below if _is_of(file, format or "parquet"))
    may_be_saved = format == "arrow" or not (format or files)
    if may_be_saved and not is_pattern and (shards := _saved_by_datasets(path, below, format)):
        return shards
    if not files:
        cause = "No file matches" if is_pattern else f"No {format or 'parquet'} file is in"
        if not format and not is_pattern and set(map(named_format, below)) & set(RAGGED):
            cause = f"Pass format= to read other files. {cause}"
        raise FileNotFoundError(errno.ENOENT, cause, str(path))
    return sorted(files, key=_naturally)
