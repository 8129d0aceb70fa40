"""A folder whose parts are written by tasks, which may outlive a run that has failed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from serrate.io.atomic import part_in, writing, writing_folder
from serrate.io.formats import exists
from serrate.io.urls import Url

# A store takes an object for a folder that is gone. So a task looks for this one after writing.
_MARK = ".open"


class Draft(NamedTuple):
    folder: str

    @contextlib.contextmanager
    def part(self, number: int) -> Iterator[str]:
        """The path to write. A part that comes after the run has ended is taken away again."""
        yield (path := part_in(self.folder, number))
        if isinstance(path, Url) and not exists(path.parent / _MARK):
            path.remove()
            raise FileNotFoundError(f"{self.folder} was removed while its parts were written")


@contextlib.contextmanager
def drafting(path: str, overwrite: bool) -> Iterator[Draft]:
    """As `writing_folder`."""
    with writing_folder(path, overwrite) as folder:
        if not isinstance(folder, Url):
            yield Draft(folder)
            return
        with writing(mark := folder / _MARK):
            pass
        try:
            yield Draft(folder)
        except BaseException:  # else it goes last, or a repeated task might remove a needed part
            with contextlib.suppress(OSError):  # which would hide the run's own error
                mark.remove()
            raise
