"""Dask's protocol for a collection of runs of rows, and mapping a function over them."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Self

import dask
import dask.array
import dask.threaded
import numpy as np
from dask.base import DaskMethodsMixin, tokenize
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, TaskRef
from dask.utils import funcname

from serrate.base import checks
from serrate.dask.tasks import called, checked_call, rejoined, rows_of, spliced, task

Counts = Sequence[float]  # of each partition's rows; NaN where unknown, as in Dask's chunks


class Partitioned(DaskMethodsMixin):
    """Partitions in the order of their rows. `meta` is one with no rows.

    `inputs` are the files, folders and globs that they are read from.
    """

    _holding: ClassVar[dict[type, type[Partitioned]]] = {}
    _inputs: tuple[str, ...] = ()  # a pickle may lack them

    def __init_subclass__(cls, of: type) -> None:
        cls._holding[of] = cls

    def __init__(
        self, graph: Any, name: str, meta: Any, counts: Counts, inputs: Iterable[str] = ()
    ) -> None:
        if not isinstance(graph, HighLevelGraph):
            graph = HighLevelGraph.from_collections(name, graph, dependencies=())
        self._graph, self._name, self._meta, self._counts = graph, name, meta, tuple(counts)
        self._inputs = tuple(dict.fromkeys(inputs))

    def __dask_graph__(self) -> Any:
        return self._graph

    def __dask_keys__(self) -> list[tuple[str, int]]:
        return [(self._name, i) for i in range(self.npartitions)]

    def __dask_layers__(self) -> tuple[str]:
        return (self._name,)

    def __dask_tokenize__(self) -> str:
        return self._name

    def __dask_postcompute__(self) -> tuple[Any, tuple[()]]:
        return rejoined, ()

    def __dask_postpersist__(self) -> tuple[Any, tuple[Any, ...]]:
        return _rebuilt, (type(self), self._name, self._meta, self._counts, self._inputs)

    @staticmethod
    def __dask_optimize__(graph: Any, keys: list[Any], **options: Any) -> Any:
        return graph

    __dask_scheduler__ = staticmethod(dask.threaded.get)

    @property
    def npartitions(self) -> int:
        """The number of partitions, which is at least 1."""
        return len(self._counts)

    @property
    def dtype(self) -> Any:
        """The values' dtype."""
        return self._meta.dtype

    def to_delayed(self) -> list[Any]:
        """A `dask.delayed` object for each partition."""
        return [Delayed(key, self._graph, layer=self._name) for key in self.__dask_keys__()]

    def __repr__(self) -> str:
        rows, kind = sum(self._counts), f"serrate.dask.{type(self).__name__}"
        return f"{kind}(rows={rows}, npartitions={self.npartitions}, dtype={self.dtype})"

    def _each(
        self,
        function: Callable[..., Any],
        *columns: Sequence[Any],
        beside: Sequence[Partitioned] = (),
    ) -> list[Any]:
        """`function(*items, *partitions)` for each partition and those `beside` it, delayed."""
        given = [self, *beside]
        name = f"{funcname(function)}-{tokenize(given, function, columns)}"
        references = (map(TaskRef, x.__dask_keys__()) for x in given)
        layer = {
            (name, i): task((name, i), function, *arguments)
            for i, arguments in enumerate(zip(*columns, *references))
        }
        graph = HighLevelGraph.from_collections(name, layer, given)
        return [Delayed(key, graph, layer=name) for key in layer]

    def _bounds(self) -> list[int]:
        """Where partitions start, and the last one ends. Unknown ones are computed."""
        if math.isnan(sum(self._counts)):
            self._counts = dask.compute(*self._each(rows_of))
        return [0, *itertools.accumulate(map(int, self._counts))]

    def _recut(self, bounds: list[int]) -> Self:
        """The same rows in other partitions."""
        if bounds == (old := self._bounds()):
            return self
        name, layer = f"repartition-{tokenize(self, bounds)}", {}
        for i, (start, stop) in enumerate(itertools.pairwise(bounds)):
            first = min(bisect.bisect_right(old, start), self.npartitions) - 1
            used = range(first, max(bisect.bisect_left(old, stop), first + 1))
            ranges = [slice(max(start - old[j], 0), stop - old[j]) for j in used]
            parts = (TaskRef((self._name, j)) for j in used)
            layer[name, i] = task((name, i), spliced, ranges, *parts)
        graph = HighLevelGraph.from_collections(name, layer, [self])
        return type(self)(graph, name, self._meta, np.diff(bounds).tolist(), self._inputs)

    def _aligned(self, other: Any) -> Any:
        is_array = isinstance(other, dask.array.Array)
        if not is_array and other._counts is self._counts:
            return other
        other = with_known_shape(other) if is_array else other
        bounds, rows = self._bounds(), other.shape[0] if is_array else other._bounds()[-1]
        if rows != bounds[-1]:
            raise ValueError(f"collections must have equal rows, but have {bounds[-1]} and {rows}")
        if not is_array:
            return other._recut(bounds)
        chunks = self._counts, *other.shape[1:]
        if not other.size:  # `rechunk` may leave such an array as it is
            return dask.array.empty(other.shape, chunks=chunks, dtype=other.dtype)
        return other.rechunk(chunks)

    def map_partitions(
        self,
        func: Callable[..., Any],
        *args: Any,
        meta: Any = None,
        same_rows: bool = True,
        **kwargs: Any,
    ) -> Any:
        """`func(partition, *args, **kwargs)` for each partition, lazily.

        The result is a `Ragged` or `Csr` of this module or a `dask.array`, by what `func` returns
        for no rows, or by the example `meta`. Such collections among the arguments are cut at the
        same rows; any other argument is passed whole. If `func` adds or drops rows, say so with
        `same_rows=False`.
        """
        given = [self, *args, *kwargs.values()]
        given[1:] = [self._aligned(x) if _has_rows(x) else x for x in given[1:]]
        call = functools.partial(called, func, tuple(kwargs))
        meta, label = _no_rows(_meta(call, given) if meta is None else meta), funcname(func)
        name = (
            f"{label}-{tokenize(*map(_identity, [func, *given]), tuple(kwargs), meta, same_rows)}"
        )
        checked = functools.partial(
            checked_call, call, label, meta, checks.flag(same_rows, "same_rows")
        )
        # A large argument, such as a table, stands in the graph once.
        whole = {
            i: f"argument-{i}-{name}" for i, x in enumerate(given) if not dask.is_dask_collection(x)
        }
        layer: dict[Any, Any] = {key: DataNode(key, given[i]) for i, key in whole.items()}
        for part in range(self.npartitions):
            key = name, part, *[0] * (meta.ndim - 1 if isinstance(meta, np.ndarray) else 0)
            references = (TaskRef(whole.get(i) or _key(x, part)) for i, x in enumerate(given))
            layer[key] = task(key, checked, *references)
        graph = HighLevelGraph.from_collections(
            name, layer, list(filter(dask.is_dask_collection, given))
        )
        counts = self._counts if same_rows else (math.nan,) * self.npartitions
        if isinstance(meta, np.ndarray):
            return dask.array.Array(graph, name, (counts, *zip(meta.shape[1:])), meta=meta)
        inputs = (path for x in given if isinstance(x, Partitioned) for path in x._inputs)
        return self._holding[type(meta)](graph, name, meta, counts, inputs)


def _rebuilt(graph: Any, kind: type, name: str, *rest: Any, rename: Any = None) -> Any:
    return kind(graph, (rename or {}).get(name, name), *rest)


def with_known_shape(array: Any) -> Any:
    """A `dask.array` whose sizes are computed if they are unknown."""
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def _identity(x: Any) -> Any:
    """Wrapped so that `tokenize` pickles it, or a square array and its transpose share a token."""
    if dask.is_dask_collection(x):
        return x
    return types.SimpleNamespace(x=np.asarray(x) if isinstance(x, np.memmap) else x)


def _has_rows(x: Any) -> bool:
    return isinstance(x, Partitioned) or (isinstance(x, dask.array.Array) and x.ndim > 0)


def _key(x: Any, part: int) -> Any:
    if isinstance(x, dask.array.Array):
        return (x.name, part, *[0] * x.ndim)[: 1 + x.ndim]
    return (x._name, part) if isinstance(x, Partitioned) else x.key


def _meta(call: Callable[..., Any], given: list[Any]) -> Any:
    def empty(x: Any) -> Any:
        if isinstance(x, dask.array.Array):
            return np.ones((0, *x.shape[1:])[: x.ndim], x.dtype)
        return x._meta if isinstance(x, Partitioned) else x

    try:
        return call(*map(empty, given))
    except Exception as error:
        error.add_note("map_partitions tried func on no rows; pass meta= if only that is wrong")
        raise


def _no_rows(example: Any) -> Any:
    if type(example) not in (np.ndarray, *Partitioned._holding) or not getattr(example, "ndim", 1):
        rule = "func must return a Ragged, a Csr or a NumPy array of rows"
        raise TypeError(f"{rule}, but returns {checks.describe(example)}")
    return example[:0]
