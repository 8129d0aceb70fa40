"""Puts PyArrow's errors in our words. Importing it needs PyArrow."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import pyarrow


@contextlib.contextmanager
def reading(place: str) -> Iterator[None]:
    """Adds the file's name to PyArrow's errors, and reports a damaged file as a `ValueError`."""
    try:
        yield
    except MemoryError as error:
        raise MemoryError(f"{place}: {error}") from None
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):
            raise
        cause = " ".join(str(error).split())
        raise ValueError(
            f"{place}: the file is cut off, damaged or of another format: {cause}"
        ) from None
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
