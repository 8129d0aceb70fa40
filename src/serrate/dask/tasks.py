"""What runs on a worker."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any

from dask.sizeof import sizeof
from dask.task_spec import Task

from serrate.backends.cpu.launcher import get_num_threads, set_num_threads
from serrate.containers.ragged import Ragged
from serrate.containers.sparse.formats import Csr
from serrate.io.parts import joined, nbytes_of

# Workers spill to disk, and the scheduler places tasks, by these sizes.
sizeof.register(Ragged, nbytes_of)
sizeof.register(Csr, lambda x: x.values.nbytes + x.columns.nbytes + x.offsets.nbytes)


class _OneThread:
    """Dask runs a task for each core, so while any runs, each gets one thread of ours."""

    def __init__(self) -> None:
        self._lock, self._tasks, self._before = threading.Lock(), 0, 1

    def __enter__(self) -> None:
        with self._lock:
            self._tasks += 1
            if self._tasks == 1:
                self._before = get_num_threads()
                set_num_threads(self._before if os.environ.get("SERRATE_NUM_THREADS") else 1)

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._tasks -= 1
            if not self._tasks:
                set_num_threads(self._before)


_ONE_THREAD = _OneThread()


def _run(function: Callable[..., Any], *arguments: Any) -> Any:
    with _ONE_THREAD:
        return function(*arguments)


def task(key: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    return Task(key, _run, function, *arguments)


def rows_of(x: Any) -> int:
    return len(x) if isinstance(x, Ragged) else int(x.shape[0])


def spliced(ranges: list[slice], *parts: Any) -> Any:
    return joined([part[rows] for part, rows in zip(parts, ranges)])
