"""The columns of a file, a folder or a glob, whole or in batches."""

from __future__ import annotations

import abc
import operator
from collections.abc import Iterator
from typing import Any

from serrate.containers.ragged import Ragged
from serrate.io.parts import Kind

UNNAMED = "values"  # the column of a file whose lines are the rows themselves


class Source(abc.ABC):
    """Columns with the same rows. Each is a `Ragged`, or an array if its kind has no levels."""

    files: list[str]
    format: str
    names: tuple[str, ...]
    has_names = True

    @property
    @abc.abstractmethod
    def kinds(self) -> list[Kind]:
        """Each column's. Text is read to find them."""

    @property
    @abc.abstractmethod
    def rows(self) -> int: ...

    @abc.abstractmethod
    def batches(self) -> Iterator[list[Any]]:
        """The columns, a few megabytes at a time."""

    @abc.abstractmethod
    def read(self) -> list[Any]:
        """The whole columns."""

    @property
    def column(self) -> str | None:
        """The first column's name. As the next two, it is for a source that has only that one."""
        return self.names[0] if self.has_names else None

    @property
    def survey(self) -> tuple[int, Kind]:
        return self.rows, self.kinds[0]

    def parts(self) -> Iterator[Ragged]:
        return map(operator.itemgetter(0), self.batches())
