"""Decides how many threads a job gets, and runs it."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import Protocol

from serrate.backends.cpu.kernel import LOCK, Kernel
from serrate.backends.cpu.pool import MAX_THREADS, Pool, pack_launch
from serrate.base import checks, machine
from serrate.base.errors import named

# A job's cost is the bytes that a copy would write in the same time. Below this much for each
# thread, waking one costs more than it saves. Found by timing copies of 16 KiB to 4 MiB.
BYTES_PER_THREAD = 96 << 10
# Chunks are small enough to even out threads, and large enough to stream.
CHUNKS_PER_THREAD = 4
MAX_CHUNK_BYTES = 1 << 20


class Recorder(Protocol):
    """Takes the launches, and the requests for temporary memory, in place of running them."""

    def launch(self, job: Kernel, block: bytes, grain: int, seats: int) -> None: ...
    def reserve(self, nbytes: int) -> int: ...


_recorders: dict[int, Recorder] = {}  # by thread
_threads = 0  # not yet decided
_pool: Pool | None = None
_forked = False


def _default_threads() -> int:
    if chosen := os.environ.get("SERRATE_NUM_THREADS", "").strip():
        if not chosen.isdecimal() or not 1 <= int(chosen) <= MAX_THREADS:
            rule = f"a whole number from 1 to {MAX_THREADS}"
            raise ValueError(f"SERRATE_NUM_THREADS must be {rule}, but is {chosen!r}")
        return int(chosen)
    if machine.was_forked():
        return 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(machine.processors(), (limit.isdecimal() and int(limit)) or MAX_THREADS, MAX_THREADS)


@named("get_num_threads")
def get_num_threads() -> int:
    """The most threads that one call uses.

    The default is `SERRATE_NUM_THREADS`, or else the processors that CPU affinity, container
    quotas and `OMP_NUM_THREADS` allow. A forked child, such as a DataLoader worker, starts with
    one thread, since its siblings share the processors.
    """
    global _threads
    if not _threads:
        _threads = _default_threads()
    return _threads


@named("set_num_threads")
def set_num_threads(n: int) -> None:
    """Use at most `n` threads in each later call. Results do not depend on it."""
    global _threads
    n = checks.count(n, "n", 1)
    if n > MAX_THREADS:
        raise ValueError(f"n must be at most {MAX_THREADS}, but is {n}")
    _threads = n


def launch(job: Kernel, block: bytes, size: int, cost: int, few_chunks: bool = False) -> int:
    """Run a job of `size` units, packed in `block`, and return its status.

    `few_chunks` gives each thread one, for jobs whose every chunk has a large fixed cost.
    """
    if cost < 2 * BYTES_PER_THREAD and not _recorders:
        return job.call_briefly(block) if size else 0
    if not size:
        return 0
    seats = max(min(_threads or get_num_threads(), cost // BYTES_PER_THREAD, size), 1)
    chunks = max(seats * CHUNKS_PER_THREAD, min(cost // MAX_CHUNK_BYTES, 1 << 20))
    grain = -(-size // (seats if few_chunks else chunks))
    if grain > 256:
        grain += -grain % 64  # so that chunks hold whole vectors and share no cache line
    if taker := recorder():
        taker.launch(job, block, grain, seats)
        return 0
    return job.call(block) if seats < 2 else (_pool or _start_pool()).run(job, block, grain, seats)


def recorder() -> Recorder | None:
    """While there is one, a launcher must not depend on what its arrays hold."""
    return _recorders.get(threading.get_ident()) if _recorders else None


@contextlib.contextmanager
def recording_with(taker: Recorder) -> Iterator[None]:
    _recorders[threading.get_ident()] = taker
    try:
        yield
    finally:
        del _recorders[threading.get_ident()]


def call_of(job: Kernel, grain: int, seats: int) -> tuple[int, bytes]:
    """The function that runs a job from any thread, and the words before the job's block.

    With one seat, the function is the job's own and skips them.
    """
    if seats < 2:
        return job.whole, pack_launch(*[0] * 6)
    return (_pool or _start_pool()).call_of(job, grain, seats)


def _start_pool() -> Pool:
    global _pool
    with LOCK:
        # OpenMP's threads do not survive a fork, and it waits for them for ever.
        _pool = _pool or Pool(may_borrow=not (_forked or machine.was_forked()))
        return _pool


def _forget_threads() -> None:
    global _forked, _pool, _threads
    _forked, _pool, _threads = True, None, 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
