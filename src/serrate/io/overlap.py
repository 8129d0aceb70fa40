"""Keeps an output apart from the input that it is made of: a file, a folder or a glob."""

from __future__ import annotations

import fnmatch
import glob
import os
import pathlib
from collections.abc import Iterable

from serrate.io.atomic import part_in
from serrate.io.formats import HIDDEN
from serrate.io.listing import is_glob, matches_of, members
from serrate.io.urls import Url

_HOLDS = "is the input or holds it"
_WITHIN = "lies within the input {}"
_MATCHED = "would be matched by the input {}"


def anchored(source: str) -> str:
    """The input as an absolute path or glob."""
    if isinstance(source, Url):
        return source
    return os.path.join(glob.escape(os.getcwd()) if is_glob(source) else os.getcwd(), source)


def _identities(paths: Iterable[str | pathlib.Path]) -> set[tuple[int, int]]:
    """Devices and inodes, as links, mounts and letter case give one file many names."""
    found = map(os.stat, filter(os.path.exists, paths))
    return {(facts.st_dev, facts.st_ino) for facts in found}


def _with_parents(paths: Iterable[str]) -> set[pathlib.Path]:
    real = {pathlib.Path(os.path.realpath(path)) for path in paths}
    return real.union(*(path.parents for path in real))


def _would_match(pattern: str, path: str) -> bool:
    """Whether the glob matches `path` once that exists."""
    if os.path.exists(path):
        return bool(_identities([path]) & _identities(matches_of(pattern)))
    (head, last), (parent, name) = os.path.split(pattern.rstrip(os.sep)), os.path.split(path)
    is_seen = not name.startswith(HIDDEN) or last.startswith(HIDDEN)
    if last == "**":
        return _would_match(head, path) or (is_seen and _would_match(pattern, parent))
    return is_seen and fnmatch.fnmatch(name, last) and _would_match(head, parent)


def _local_overlap(output: str, source: str, is_folder: bool) -> str | None:
    pattern, target = anchored(source), os.path.realpath(output)
    inputs = [path for match in matches_of(pattern) for path in members(match)]
    # An input that is a link lies in one folder, and leads to another.
    holders = _with_parents([*inputs, *set(map(os.path.dirname, inputs))])
    written = [target, part_in(target, 0)] if is_folder else [target]
    if _identities([target]) & _identities(holders):
        return _HOLDS
    if _identities(_with_parents([target])) & _identities(inputs):
        return _WITHIN
    is_matched = is_glob(pattern) and any(_would_match(pattern, path) for path in written)
    return _MATCHED if is_matched else None


def _matches(pattern: list[str], names: list[str]) -> bool:
    """Whether the glob matches the path, or a folder above it."""
    if not pattern or not names:
        return not pattern
    is_seen = not names[0].startswith(HIDDEN) or pattern[0].startswith(HIDDEN)
    if pattern[0] == "**":
        return _matches(pattern[1:], names) or (is_seen and _matches(pattern, names[1:]))
    is_match = is_seen and fnmatch.fnmatchcase(names[0], pattern[0])
    return is_match and _matches(pattern[1:], names[1:])


def _names(url: Url) -> list[str]:
    """From the store down. Equal names on two servers count as one, which is the safe side."""
    return [type(url.fs).__name__, *filter(None, url.key.split("/"))]


def _remote_overlap(output: Url, source: Url, is_folder: bool) -> str | None:
    target, pattern = _names(output), _names(source)
    if pattern[: len(target)] == target:
        return _HOLDS
    if target[: len(pattern)] == pattern:
        return _WITHIN
    if not source.has_wildcards:
        return None
    if _matches(pattern, [*target, part_in("", 0)] if is_folder else target):
        return _MATCHED
    inputs = source.listed("glob") if is_folder and target[0] == pattern[0] else ()
    return _HOLDS if any(_names(url)[: len(target)] == target for url in inputs) else None


def is_same(one: str, other: str) -> bool:
    if isinstance(one, Url) and isinstance(other, Url):
        return _names(one) == _names(other)
    return os.path.realpath(one) == os.path.realpath(other)


def require_apart(output: str, source: str, is_folder: bool = False) -> None:
    """Refuse an output that would change what reading `source` gives, or a folder that it reads."""
    found = None
    if isinstance(output, Url) and isinstance(source, Url):
        found = _remote_overlap(output, source, is_folder)
    elif not isinstance(output, Url) and not isinstance(source, Url):
        found = _local_overlap(output, source, is_folder)
    if found:
        raise ValueError(f"{output} {found.format(source)}; choose another output")
