"""Attention and grouped products as loops, and their rows for `programs.py`."""

import itertools

import numpy as np

import serrate as sr
from tests.support.operators import used

r, R = sr.ragged, sr.Ragged


def by_loop(
    q, k, v, rows, key_rows, causal=False, scale=None, window=None, softcap=None, slopes=None
):
    """One query at a time, over only the keys that it sees, in float64."""
    q, k, v = (np.asarray(x, float) for x in (q, k, v))
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    left, right = (np.inf if side is None else side for side in window or (None, None))
    out = np.zeros((*q.shape[:2], v.shape[2]))
    for (start, stop), (low, high) in zip(*map(itertools.pairwise, (rows, key_rows))):
        for i in range(start, stop):
            ahead = np.arange(low, high) - (i - stop + high)
            sees = (-left <= ahead) & (ahead <= (0 if causal else right))
            scores = (k[low:high][sees] * q[i]).sum(-1)
            scores *= max(q.shape[2], 1) ** -0.5 if scale is None else scale
            if softcap:
                scores = softcap * np.tanh(scores / softcap)
            if slopes is not None:
                scores -= abs(ahead[sees, None]) * slopes
            if sees.any():
                shares = np.exp(scores - scores.max(0))
                out[i] = ((shares / shares.sum(0))[..., None] * v[low:high][sees]).sum(0)
    return out


def products(x, offsets, weights, bias=None):
    out = np.zeros((len(x), weights.shape[2]), np.result_type(x, weights))
    for row, (start, stop) in enumerate(itertools.pairwise(offsets)):
        out[start:stop] = x[start:stop] @ weights[row] + (0 if bias is None else bias[row])
    return out


def _with_unused(rng, dtype, lengths, *cell):
    """Values, with NaN outside the offsets."""
    offsets = np.cumsum([1, *lengths])
    values = rng.standard_normal((offsets[-1] + 1, *cell)).astype(dtype)
    values[[0, -1]] = np.nan
    return values, offsets


def _used(results):
    return list(map(used, results))


def attention(rng, dtype):
    q, rows = _with_unused(rng, dtype, [2, 0, 3, 1], 4, 3)
    (k, key_rows), (v, _) = (_with_unused(rng, dtype, [4, 1, 2, 0], 2, d) for d in (3, 2))
    slopes = rng.random(4).astype(dtype)
    options = {"causal": True, "window": (2, None), "softcap": 1.5}

    def call(q, k, v, slopes, rows, key_rows):
        k = R(k, key_rows)
        return [r.attention(R(q, rows), k, R(v, key_rows), slopes=slopes, **options)]

    expected = by_loop(q, k, v, rows, key_rows, slopes=slopes, **options)[1:-1]
    return [q, k, v, slopes], (rows, key_rows), call, _used, [expected]


def matmul(rng, dtype):
    x, offsets = _with_unused(rng, dtype, [2, 0, 3], 3)
    weights, bias = (rng.standard_normal(shape).astype(dtype) for shape in [(3, 3, 2), (3, 2)])

    def call(x, weights, bias, offsets):
        return [r.matmul(R(x, offsets), weights, bias=bias)]

    return [x, weights, bias], (offsets,), call, _used, [products(x, offsets, weights, bias)[1:-1]]


ROWS = [attention, matmul]
