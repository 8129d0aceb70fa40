"""The rows of all the operator tables in one form, which any host and compiler can run."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import serrate as sr
from tests.support import attention, graphs, loops, networks, operators, rows, sparse
from tests.support.arrays import random_array, random_offsets

r, s = sr.ragged, sr.sparse


class Program(NamedTuple):
    """`finish(function(*arguments(*inputs), *structure))` is `expected`."""

    inputs: list
    structure: tuple
    function: Callable
    finish: Callable
    expected: list
    arguments: Callable = lambda *inputs: inputs


def _moving(row, rng, dtype):
    case = row(rng, dtype)
    return Program(case.inputs, case.structure, case.function, case.finish, case.expected)


def _batch(rng, dtype):
    """Values with NaN outside the offsets."""
    offsets = random_offsets(rng, 5) + 1
    values = random_array(rng, (offsets[-1] + 2, *[3] * rng.integers(2)), dtype)
    values[0] = values[-2:] = np.nan
    return values, offsets


def _flat(result):
    return [operators.used(result) if isinstance(result, sr.Ragged) else result]


def over_rows(name, rng, dtype):
    (values, offsets), call = _batch(rng, dtype), rows.TABLE[name][0]
    expected = rows.by_loop(name, values.astype(float), offsets).astype(float)
    return Program([values], (offsets,), lambda v, o: call(sr.Ragged(v, o)), _flat, [expected])


def _each_row(function, offsets, *arrays):
    return [function(*(x[a:b] for x in arrays)) for a, b in itertools.pairwise(offsets)]


def weighted_sum(rng, dtype):
    """With a weight for each element, and with one for each of its three numbers."""
    values, offsets = _batch(rng, dtype)
    weights = np.where(
        np.isnan(values.reshape(len(values), -1)[:, 0]), np.nan, rng.random(len(values))
    )
    inputs = [values, weights.astype(dtype)]

    def call(v, w, o):
        x = sr.Ragged(v, o)
        return [r.sum(x, weights=sr.Ragged(w, o)), r.sum(x[..., None], weights=x)]

    expected = [_each_row(f, offsets, *inputs) for f in (lambda v, w: w @ v, _squares)]
    return Program(inputs, (offsets,), call, list, list(map(np.array, expected)))


def _squares(v, w):
    return (v * v).sum(0)[..., None]


def embedding_bag(rng, dtype):
    table, offsets = random_array(rng, (6, 3), dtype), random_offsets(rng, 5) + 1
    ids, modes = rng.integers(0, 6, offsets[-1] + 2), ("sum", "mean", "max")
    pooled = [
        _each_row(
            lambda x, mode=mode: getattr(x, mode)(0) if len(x) else [0] * 3, offsets, table[ids]
        )
        for mode in modes
    ]

    def call(table, ids, o):
        return [r.embedding_bag(table, sr.Ragged(ids, o), mode) for mode in modes]

    return Program([table], (ids, offsets), call, list, list(map(np.array, pooled)))


def padded_bags(rng, dtype):
    table, offsets = random_array(rng, (4, 3), dtype), random_offsets(rng, 5) + 1
    ids, weights = rng.integers(0, 4, offsets[-1] + 2), random_array(rng, offsets[-1] + 2, dtype)
    means = _each_row(lambda i: table[i[i != 2]].sum(0) / max(sum(i != 2), 1), offsets, ids)
    sums = _each_row(lambda i, w: (w * (i != 2)) @ table[i], offsets, ids, weights)

    def call(table, w, ids, o):
        bag = functools.partial(r.embedding_bag, table, sr.Ragged(ids, o), padding_id=2)
        return [bag("mean"), bag(weights=sr.Ragged(w, o))]

    return Program([table, weights], (ids, offsets), call, list, [np.array(means), np.array(sums)])


def scatter(rng, dtype):
    values = random_array(rng, (9, *[3] * rng.integers(2)), dtype)
    ids = rng.choice([0, 1, 3, 4], 9)
    options = [("sum", 0), ("sum", 2), ("mean", 0), ("max", -1), ("min", 0)]

    def call(v, ids):
        return [sr.scatter(v, ids, 6, reduce=reduce, empty=empty) for reduce, empty in options]

    expected = [loops.scatter(values, ids, 6, *option) for option in options]
    return Program([values], (ids,), call, list, expected)


def arithmetic(rng, dtype):
    values, offsets = _batch(rng, dtype)

    def call(v, o, again):
        x = sr.Ragged(v, o)
        steps = (x // 0.5).detach()  # Paddle has no second derivative of a remainder
        y = (1 - x) * -sr.Ragged(v, again) / 2 + steps**2 % 3
        return y.map(lambda z: z * 2).astype(x.dtype)

    used = values[1:-2]
    expected = 2 * ((1 - used) * -used / 2 + (used // 0.5) ** 2 % 3)
    return Program([values], (offsets, offsets.copy()), call, _flat, [expected])


def sample(rng, dtype):
    """A seed gives the same places in every compiler. ragged/test_everyday.py checks those."""
    values, offsets = _batch(rng, dtype)

    def call(v, o):
        return [r.sample(sr.Ragged(v, o), 2, replace=replace, seed=7) for replace in (False, True)]

    expected = [values[x.values] for x in call(np.arange(len(values)), offsets)]
    return Program([values], (offsets,), call, lambda ys: list(map(operators.used, ys)), expected)


def places(rng, dtype):
    values, offsets = _batch(rng, dtype)
    lengths = np.diff(offsets)

    def call(v, o):
        x = sr.Ragged(v, o)
        return [r.positions(x, 2), x.with_values(x.row_ids), r.mask(x, 8), x.lengths]

    expected = [
        np.concatenate([np.arange(n) + 2 for n in lengths]),
        np.arange(5).repeat(lengths),
        np.arange(8) < lengths[:, None],
        lengths,
    ]
    return Program([values], (offsets,), call, lambda ys: [_flat(y)[0] for y in ys], expected)


def _dense(result):
    if isinstance(result, sr.Coo | sr.Csr):
        sparse.assert_canonical(result)
        return [result.to_dense()]
    return [result]


def _sparse(row, rng, dtype):
    case = row(sparse.Draw(rng, dtype, smooth=True, traceable=True))
    layouts = rng.random(3) < 0.6

    def arguments(*arrays):
        return [
            x.built(array, as_csr) if isinstance(x, sparse.Entries) else array
            for x, array, as_csr in zip(case.operands, arrays, layouts)
        ]

    inputs, expected = sparse.arrays_of(case, "numpy"), np.asarray(sparse.expected(case))
    return Program(inputs, (), case.call, _dense, [expected], arguments)


_GATE = s.fuse(lambda x: s.sin(s.relu(x) * 2))


def unary(draw):
    def call(x):
        return s.cast(_GATE(s.pow(s.leaky_relu(s.tanh(x), 0.5), 2)), x.dtype)

    def maths(a):
        return np.sin(2 * np.where(a > 0, np.tanh(a), np.tanh(a) / 2) ** 2)

    return sparse.Case([draw.any_sparse()], call, maths)


def layouts(draw):
    x = draw.sparse(draw.sizes(draw.pick(2, 3)))
    return sparse.Case([x], lambda x: -x.to_csr().to_coo().to_csr().to_coo(), np.negative)


def by_columns(draw):
    def call(x, v):
        return s.sum(x, 0) * s.matmul(v, x) + s.matmul(x.T, v) + s.diagonal(x, -1).sum()

    def maths(a, v):
        return (a.sum(0) + 1) * (v @ a) + a.diagonal(-1).sum()

    return sparse.Case([draw.sparse((4, 5)), draw.dense(4)], call, maths)


def union(draw):
    return sparse.Case(
        [draw.sparse((4, 5)), draw.sparse((4, 5))],
        lambda x, y: s.add(s.triu(x, -1), s.tril(y, 1)),
        lambda a, b: np.triu(a, -1) + np.tril(b, 1),
    )


def from_dense(draw):
    return sparse.Case([draw.dense(3, 4)], lambda x: sr.Csr.from_dense(x), lambda a: a)


def from_edges(rng, dtype):
    cells = rng.permutation(20)[:9]
    values, dense = random_array(rng, 9, dtype), np.zeros(20)
    dense[cells] = values

    def call(v, rows, columns):
        a = sr.Csr.from_edges(rows, columns, v, shape=(4, 5))
        return sr.Csr(a.offsets, a.columns, a.values, a.shape)

    return Program([values], (cells // 5, cells % 5), call, _dense, [dense.reshape(4, 5)])


def _from_fields(row, rng, dtype):
    return Program(*row(rng, dtype))


_SPARSE = [*sparse.MOVING, *sparse.COMPUTING, *sparse.ORDERING, unary, layouts, union, from_dense]
PROGRAMS = {
    **{row.__name__: functools.partial(_moving, row) for row in operators.OPERATORS},
    **{name: functools.partial(over_rows, name) for name in rows.TABLE},
    **{row.__name__: row for row in (weighted_sum, embedding_bag, arithmetic, places, from_edges)},
    "padded_bags": padded_bags,
    "sample": sample,
    "cut_and_pick": functools.partial(_moving, operators.cut_and_pick),
    "sparse spread": functools.partial(_sparse, sparse.spread),
    "scatter": scatter,
    **{f"graph {row.__name__}": functools.partial(_from_fields, row) for row in graphs.ROWS},
    **{f"ragged {row.__name__}": functools.partial(_from_fields, row) for row in attention.ROWS},
    **{f"sparse {row.__name__}": functools.partial(_from_fields, row) for row in networks.ROWS},
    "sparse by columns": functools.partial(_sparse, by_columns),
    **{f"sparse {row.__name__}": functools.partial(_sparse, row) for row in _SPARSE},
}
# Those whose results' sizes depend on the indices, and on the values.
NEED_DATA = {
    *("pack", "row_mask", "sparse union", "sparse sparse_times_sparse", "sparse split"),
    *("sparse slices_and_ints", "sparse one_index_array", "sparse pairs"),
    *("sparse topk", "sparse topk_of_product"),
    *(f"sparse {row.__name__}" for row in networks.ROWS),
}
NEED_VALUES = {"sparse from_dense", "sparse prune"}


def drawn(name, rng, dtype):
    """One that has something to compute, since few are tried in each compiler."""
    while True:
        program = PROGRAMS[name](rng, dtype)
        arrays = [*program.inputs, *program.expected]
        if all(3 < x.size < 400 for x in arrays) and np.count_nonzero(program.expected[0]) > 2:
            return program
