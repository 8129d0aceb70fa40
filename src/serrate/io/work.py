"""Reading in pieces: on several threads, and within the free memory."""

from __future__ import annotations

import collections
import itertools
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from serrate.backends.cpu.runtime.threads import get_num_threads
from serrate.base import machine
from serrate.base.memory import CHECKED_BYTES, in_words

A = TypeVar("A")
B = TypeVar("B")


def in_order(
    function: Callable[[A], B], items: Iterable[A], least: int = 1
) -> Generator[B, None, None]:
    """`map` on a thread pool, for a function that releases the GIL. It reads a few items ahead.

    The pool has at `least` so many threads, for a function that waits for a store.
    """
    threads, rest = max(get_num_threads(), least), iter(items)
    first = list(itertools.islice(rest, 2))
    if threads == 1 or len(first) < 2:
        yield from map(function, itertools.chain(first, rest))
        return
    pool = ThreadPoolExecutor(threads)
    try:
        running = collections.deque(pool.submit(function, item) for item in first)
        for item in rest:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def runs(items: Iterable[A], size: Callable[[A], int], most: int) -> Iterator[list[A]]:
    """Lists of consecutive items whose sizes add up to at most `most`, or else of one item."""
    run: list[A] = []
    total = 0
    for item in items:
        if run and total + size(item) > most:
            yield run
            run, total = [], 0
        run.append(item)
        total += size(item)
    if run:
        yield run


def require_memory(nbytes: int, what: str, remedy: str = "") -> None:
    if nbytes < CHECKED_BYTES or nbytes <= machine.free_memory():
        return
    if pyarrow := sys.modules.get("pyarrow"):  # its memory pool counts as used memory
        pyarrow.default_memory_pool().release_unused()
    if nbytes > (free := machine.free_memory()):
        found = f"{in_words(nbytes)}, but only {in_words(free)} of memory is free"
        raise MemoryError(f"{what} needs {found}{remedy}")


def gathered(parts: Iterable[A], nbytes: Callable[[A], int], path: str) -> list[A]:
    """The parts as a list, checking as it grows that there is memory to concatenate them."""
    kept, total, checked = [], 0, 0
    for part in parts:
        kept.append(part)
        total += nbytes(part)
        if len(kept) > 1 and total > checked + CHECKED_BYTES:
            require_memory(checked := total, f"{path}: joining what has been read so far")
    return kept
