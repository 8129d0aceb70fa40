"""The table of operators that compute over rows, each beside NumPy's for one row."""

import functools
import itertools

import numpy as np

import serrate as sr
from serrate import ragged as r


def _softmax(row):
    return np.exp(row - np.logaddexp.reduce(row, 0))


def _descending(row):
    return len(row) - 1 - np.argsort(row[::-1], 0, kind="stable")[::-1]


# Ours; NumPy's for one row that is not empty; an empty row's result, or None if it has elements.
INEXACT = {
    "sum": (functools.partial(r.sum, empty=1), lambda row: row.sum(0), 1),
    "mean": (r.mean, lambda row: row.mean(0), 0),
    "var": (functools.partial(r.var, correction=0.5), lambda row: row.var(0, ddof=0.5), 0),
    "std": (functools.partial(r.std, empty=1), lambda row: row.std(0), 1),
    "logsumexp": (r.logsumexp, lambda row: np.logaddexp.reduce(row, 0), -np.inf),
    "softmax": (r.softmax, _softmax, None),
    "log_softmax": (r.log_softmax, lambda row: row - np.logaddexp.reduce(row, 0), None),
    "cumsum": (r.cumsum, lambda row: row.cumsum(0), None),
    "logcumsumexp": (r.logcumsumexp, np.logaddexp.accumulate, None),
}
EXACT = {
    "max": (functools.partial(r.max, empty=1), lambda row: row.max(0), 1),
    "min": (functools.partial(r.min, empty=0), lambda row: row.min(0), 0),
    "argmax": (r.argmax, lambda row: row.argmax(0), -1),
    "argmin": (r.argmin, lambda row: row.argmin(0), -1),
    "sort": (r.sort, lambda row: np.sort(row, 0), None),
    "argsort": (r.argsort, lambda row: np.argsort(row, 0, kind="stable"), None),
    "argsort descending": (functools.partial(r.argsort, descending=True), _descending, None),
    "topk": (
        lambda x: r.topk(x, 3, size=3 * x.offsets.shape[0] + 3).values,
        lambda row: np.sort(row, 0)[::-1][:3],
        None,
    ),
    "topk indices": (
        lambda x: r.topk(x, 3, size=3 * x.offsets.shape[0] + 3).indices,
        lambda row: _descending(row)[:3],
        None,
    ),
}
TABLE = INEXACT | EXACT


def flat(result):
    return result.values if isinstance(result, sr.Ragged) else result


def by_loop(name, values, offsets):
    _, function, empty = TABLE[name]
    rows = [values[a:b] for a, b in itertools.pairwise(offsets)]
    with np.errstate(all="ignore"):
        if empty is None:
            results = [item for row in rows if len(row) for item in function(row)]
        else:
            results = [
                function(row) if len(row) else np.full(row.shape[1:], empty, object) for row in rows
            ]
    return np.array([np.asarray(x).tolist() for x in results], object).reshape(
        len(results), *values.shape[1:]
    )
