"""Which back end runs a call."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from serrate.base import checks
from serrate.base.errors import named
from serrate.hosts.host import FORCED


@contextlib.contextmanager
def _forcing(name: str) -> Iterator[None]:
    token = FORCED.set(name)
    try:
        yield
    finally:
        FORCED.reset(token)


@named("use_backend")
def use_backend(name: str) -> contextlib.AbstractContextManager[None]:
    """Within a `with` block, run this thread's calls on "cpu", "opencl", "cuda" or "portable".

    Their gradients use the same back end, even after the block. Arrays that it cannot reach are an
    error, except that "opencl" copies those in main memory to its default device and back.

    >>> import serrate as sr
    >>> with use_backend("portable"):
    ...     sr.ragged.sum([[1, 2], [3]])
    array([3, 3])
    """
    return _forcing(checks.choice(name, "name", ("cpu", "opencl", "cuda", "portable")))
