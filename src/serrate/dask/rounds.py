"""Runs tasks over consecutive rows in about their order, so that few partitions are held."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import dask
import dask.threaded
from dask.base import get_scheduler
from dask.optimization import cull
from dask.system import CPU_COUNT
from dask.task_spec import DataNode

# A round ends with idle threads, for about half a task each.
_TASKS_PER_THREAD = 8


def computed(tasks: Sequence[Any]) -> list[Any]:
    """As `dask.compute`, for delayed objects of one graph.

    Dask leaves for last the tasks that span two partitions, and keeps both meanwhile. A cluster
    spills them to disk, but threads cannot, so they get a few tasks at a time.
    """
    get = get_scheduler(collections=tasks)
    if get not in (dask.threaded.get, dask.get):
        return list(dask.compute(*tasks))
    keys, results = [task.key for task in tasks], []
    graph, needs = cull(dict(tasks[0].dask), keys)
    users = collections.Counter(itertools.chain.from_iterable(needs.values()))
    size = _TASKS_PER_THREAD * (dask.config.get("num_workers", None) or CPU_COUNT)
    for start in range(0, len(keys), size):
        now, _ = cull(graph, wanted := keys[start : start + size])
        for key in now:
            users.subtract(needs.pop(key, ()))
            del graph[key]
        kept = [key for key in now if users[key]]  # so that no task runs twice
        found, values = get(now, [wanted, kept])
        graph.update((key, DataNode(key, value)) for key, value in zip(kept, values))
        results += found
    return results
