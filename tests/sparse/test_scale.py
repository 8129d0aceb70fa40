"""Huge shapes, many entries, and results that cannot fit."""

import tracemalloc

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import on

s = sr.sparse
HUGE = 2**62


def cells(x):
    return dict(zip(zip(*x.to_coo().indices.tolist()), x.values.tolist()))


def test_coo_needs_no_memory_for_its_shape(host):
    last = HUGE - 1
    x = sr.Coo([[0, 5, last], [last, 7, 5]], on(host, [1.0, 2.0, 3.0]), (HUGE, HUGE))
    assert cells(x.T) == {(5, last): 3, (7, 5): 2, (last, 0): 1}
    assert cells(x @ x) == {(0, 5): 3, (last, 7): 6}
    assert cells(x + x.T) == cells(x) | cells(x.T)
    assert cells(x * x[:, :]) == {(0, last): 1, (5, 7): 4, (last, 5): 9}
    assert cells(x * x.T) == {}
    assert cells(x[[last, 0, last]]) == {(0, 5): 3, (1, last): 1, (2, 5): 3}
    assert cells(x[:, [5, last]]) == {(0, 1): 1, (last, 0): 3}
    assert cells(x[::-1, 5:]) == {(0, 0): 3, (last - 5, 2): 2, (last, last - 5): 1}
    assert cells(x[-1]) == {(5,): 3}
    assert x[[0, 5, 5], [-1, 7, 8]].tolist() == [1, 2, 0]
    assert cells(sr.concat(sr.split(x, [6], 1), 1)) == cells(s.prune(x)) == cells(x)
    folded = s.reshape(x, (2**31, 2**61, 2**32))
    assert cells(folded)[0, 5 * 2**30, 7] == 2
    assert cells(s.reshape(folded, (HUGE, -1))) == cells(x)
    assert s.softmax(x).values.tolist() == [1, 1, 1]
    assert (s.sum(x), s.max(-x), s.mean(x)) == (6, 0, 6 / 2**124)
    assert cells(s.block_diag([x[:6], x[:6, :8]]))[11, HUGE + 7] == 2
    mask = sr.Coo([[5], [1], [1]], on(host, [1]), (HUGE, 2, 2))
    assert cells(s.masked_matmul([[1, 2], [3, 4]], [[1, 5], [1, 7]], mask)) == {(5, 1, 1): 43}
    batched = s.reshape(x, (2**31, 2**31, HUGE))
    assert cells(batched @ x) == {(0, 0, 5): 3, (2**31 - 1, 2**31 - 1, 7): 6}


def test_csr_needs_no_memory_for_its_columns():
    x = sr.Csr([0, 1, 3], [HUGE - 1, 3, HUGE - 1], [1, 2, 3], (2, HUGE))
    assert cells(sr.Csr.from_dense([[1, 1]]) @ x) == {(0, 3): 2, (0, HUGE - 1): 4}
    assert cells(x[:, [-1]] + x[:, 3:4]) == {(0, 0): 1, (1, 0): 5}
    assert s.sum(x + x[::-1], 1).tolist() == [6, 6]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x @ np.ones((2, 3)),
        lambda x: np.ones((3, 2)) @ x.T,
        lambda x: s.sum(x, 1),
        lambda x: s.max(x, 1),
        lambda x: s.eye(2**40),
        lambda x: x.T.to_csr().T,
        lambda x: x[np.zeros((10**6, 1), int), np.zeros(10**6, int)],
        lambda x: sr.Csr.from_dense(np.ones((10**6, 1))) @ sr.Csr.from_dense(np.ones((1, 10**6))),
    ],
)
def test_a_result_too_large_is_refused_with_its_size(call):
    with pytest.raises(MemoryError, match=r"needs? [\d.]+ TiB"):
        call(sr.Coo([[0], [1]], [1.0], (2**40, 2)))


@pytest.mark.parametrize("shape", [(3000, 5000), (2, 2**31 + 5), (300_000, 3), (1, 1)])
def test_many_edges_are_sorted_as_numpy_sorts_them(shape, rng, set_threads):
    set_threads(3)
    rows, columns = (rng.integers(0, size, 200_000) for size in shape)
    values = rng.integers(-9, 9, len(rows))
    x, inverse = sr.Csr.from_edges(rows, columns, values, shape=shape, return_inverse=True)
    keys, firsts, wanted = np.unique(rows * shape[1] + columns, True, True)
    np.testing.assert_array_equal(x.row_ids * shape[1] + x.columns, keys)
    np.testing.assert_array_equal(inverse, wanted)
    np.testing.assert_array_equal(x.values, np.bincount(wanted, values))
    first = sr.Csr.from_edges(rows, columns, values, shape=shape, duplicates="first")
    np.testing.assert_array_equal(first.values, values[firsts])


def test_a_large_matrix_against_scipy(sp, rng, set_threads):
    set_threads(3)
    n = 300_000  # wide enough for every level of the product's bitmap
    a = sp.coo_array((rng.integers(1, 9, n * 2), rng.integers(0, n, (2, n * 2))), (n, n)).tocsr()
    for call in (lambda x: x.T, lambda x: x @ x, lambda x: x + x.T, lambda x: x * (x @ x + x)):
        ours, theirs = call(sr.assparse(a)), call(a).tocsr().sorted_indices()
        for mine, other in zip(
            (ours.offsets, ours.columns, ours.values), (theirs.indptr, theirs.indices, theirs.data)
        ):
            np.testing.assert_array_equal(mine, other)


def test_a_product_makes_no_temporary_of_entries_times_width(rng):
    x = sr.Csr.from_edges(*rng.integers(0, 500, (2, 50_000)), shape=(500, 500))
    y = rng.random((500, 64))
    for call in (lambda: x @ y, lambda: s.matmul(x, y, reduce="max"), lambda: s.edge_dot(y, y, x)):
        call()
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < y.nbytes + 16 * x.nnz
