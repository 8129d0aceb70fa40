"""The everyday verbs and the columns of data frames, each beside its best peers.

`python -m benchmarks.everyday [PATTERN]` prints the table.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import awkward as ak
import datasets
import numpy as np
import polars as pl
import pyarrow as pa
import scipy.sparse
import sklearn.preprocessing
import torch
from sklearn.utils.sparsefuncs import mean_variance_axis

import serrate as sr
from benchmarks import inputs
from benchmarks.report import milliseconds, table
from benchmarks.timing import Call, medians

r, s = sr.ragged, sr.sparse
ROUNDS, ROWS, MEDIAN, ENTRIES = 7, 75_000, 20, 2_000_000
# Its name, our call, and the peers'. Each gives an array, or something that holds one.
Races = Iterator[tuple[str, Call, dict[str, Call]]]


def _ragged() -> Races:
    offsets = inputs.offsets(ROWS, MEDIAN)
    x = sr.Ragged(values := inputs.values((offsets[-1],), np.float32), offsets)
    starts, lengths, lists, order = offsets[:-1], x.lengths, pl.Series(x), r.argsort(x)
    jagged, jagged_order = (ak.from_arrow(pa.array(z)) for z in (x, order))
    listed_order = pl.Series(order)
    yield "take_along", lambda: x[order].values, {
        "NumPy": lambda: values.take(starts.repeat(lengths) + order.values),
        "Awkward": lambda: ak.flatten(jagged[jagged_order]),
        "Polars": lambda: lists.list.gather(listed_order).explode(empty_as_null=False),
    }  # fmt: skip

    def windows() -> Any:
        counts = np.maximum(lengths - 4, 0)
        firsts = (starts - (counts.cumsum() - counts)).repeat(counts) + np.arange(counts.sum())
        return np.lib.stride_tricks.sliding_window_view(values, 5)[firsts]

    yield "windows of 5", lambda: r.windows(x, 5).values, {"NumPy": windows}
    cuts = values > 1

    def parts() -> Any:
        flags = np.append(cuts, True)
        flags[starts] = True
        inner = np.flatnonzero(flags)
        return np.searchsorted(inner, offsets)

    yield "split_where", lambda: r.split_where(x, cuts).offsets, {"NumPy": parts}
    by_length = [np.flatnonzero(lengths == n) for n in np.unique(lengths)]
    places = [torch.from_numpy(starts[i, None] + np.arange(lengths[i[0]])) for i in by_length]

    def log_sums() -> Any:
        given, out = torch.from_numpy(values), torch.empty(len(values))
        for same in places:
            out[same] = given[same].logcumsumexp(1)
        return out

    yield "logcumsumexp", lambda: r.logcumsumexp(x).values, {"torch, by length": log_sums}
    # Samples differ, so these rows are constant, and long enough for Polars.
    same = r.broadcast(np.arange(ROWS, dtype=np.float32), x)[lengths >= 5]
    series, rng = pl.Series(same), np.random.default_rng(0)

    def by_polars(**options: Any) -> Any:
        return series.list.sample(5, **options).explode(empty_as_null=False)

    def drawn() -> Any:
        places = (rng.random((len(same), 5)) * same.lengths[:, None]).astype(np.int64)
        return same.values.take(places + same.offsets[:-1, None]).ravel()

    yield "sample 5", lambda: r.sample(same, 5).values, {"Polars": by_polars}
    peers = {"Polars": partial(by_polars, with_replacement=True), "NumPy": drawn}
    yield "sample 5, replace", lambda: r.sample(same, 5, replace=True).values, peers


def _columns() -> Races:
    offsets = inputs.offsets(ROWS, MEDIAN)
    lists = pa.array(sr.Ragged(inputs.values((offsets[-1],), np.int32), offsets))
    objects, shuffled = lists.to_pandas(), datasets.Dataset(pa.table({"a": lists})).shuffle(0)
    yield "asragged, pandas' objects", lambda: sr.asragged(objects).values, {
        "PyArrow": lambda: pa.array(objects).values,
        "NumPy": lambda: (np.fromiter(map(len, objects), int), np.concatenate(objects.values))[1],
    }  # fmt: skip
    by_format = {"datasets": lambda: shuffled.with_format("arrow")["a"].combine_chunks().values}
    yield "asragged, a shuffled data set", lambda: sr.asragged(shuffled["a"]).values, by_format


def _sparse() -> Races:
    offsets, columns, values, shape = inputs.csr(ENTRIES, np.float32)
    a = sr.Csr(offsets, columns, values, shape)
    theirs = scipy.sparse.csr_array((values, columns, offsets), shape)
    normalize = {"scikit-learn": lambda: sklearn.preprocessing.normalize(theirs).data}
    yield "normalize", lambda: s.normalize(a).values, normalize
    yield "min of rows", partial(s.min, a, 1), {"SciPy": lambda: theirs.min(1).toarray()}
    for axis, name in enumerate(("columns", "rows")):
        peers = {"scikit-learn": lambda axis=axis: mean_variance_axis(theirs, axis)[1]}
        yield f"var of {name}", partial(s.var, a, axis), peers
    yield "diagonal", partial(s.diagonal, a), {"SciPy": theirs.diagonal}
    yield "triu", lambda: s.triu(a).values, {"SciPy": lambda: scipy.sparse.triu(theirs).data}


def report(only: str, rounds: int) -> str:
    torch.set_num_threads(sr.get_num_threads())
    rows = []
    for name, ours, peers in (*_ragged(), *_columns(), *_sparse()):
        if re.search(only, name):
            for peer in peers.values():
                np.testing.assert_allclose(ours(), np.asarray(peer()), 1e-4, 1e-6)
            times = medians({"ours": ours, **peers}, rounds, peers=peers)
            best = min(peers, key=times.__getitem__)
            cells = milliseconds(times["ours"]), f"{best} {milliseconds(times[best])}"
            rows.append([name, *cells, f"{times[best] / times['ours']:.2f}"])
    return table(["Workload", "Ours, ms", "Fastest peer, ms", "Ratio"], rows)


if __name__ == "__main__":
    print(report("".join(sys.argv[1:2]), ROUNDS))
