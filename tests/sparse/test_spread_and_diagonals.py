"""The variance, norms and diagonals of sparse arrays, and SciPy's solvers on ours."""

import numpy as np
import pytest

import serrate as sr
from tests.support import sparse as table
from tests.support.arrays import to_numpy
from tests.support.peers import need

s, X = sr.sparse, sr.Csr.from_dense([[1.0, 0], [2, 3]])


def _matrices(draw):
    x = draw.sparse(draw.sizes(draw.pick(2, 2, 3)), draw.trailing())
    return x, len(x.indices), draw.pick(0, 0, 1, -1, 2, -9, 2**70)


def diagonal(draw):
    x, k, offset = _matrices(draw)
    return table.Case(
        [x],
        lambda x: s.diagonal(x, offset),
        lambda a: np.moveaxis(a.diagonal(min(offset, 9), k - 2, k - 1), -1, k - 2),
    )


def triangles(draw):
    (x, _, k), name = _matrices(draw), draw.pick("triu", "tril")
    kept = getattr(np, name)(x.stored, min(k, 9))
    return table.Case([x], lambda x: getattr(s, name)(x, k), lambda a: np.where(kept.T, a.T, 0).T)


@pytest.mark.parametrize("dtype", ["int8", "float64"])
@pytest.mark.parametrize("row", [diagonal, triangles, table.spread])
def test_equals_dense_maths(row, dtype, host, rng):
    for _ in range(40):
        case = row(table.Draw(rng, dtype))
        found = to_numpy(table.run(case, table.arrays_of(case, host), rng.random(1) < 0.6))
        np.testing.assert_allclose(found, wanted := table.expected(case), 1e-6, 1e-7)
        assert found.shape == wanted.shape


def test_a_variance_loses_no_digits():
    big = 2**62
    a = sr.Csr.from_dense([[big, big + 2], [0, big], [0, 0]])
    assert s.var(a, 1).tolist() == [1, 2.0**122, 0]
    assert s.var(sr.Csr.from_dense(np.float32([[1e6, 1e6 + 2]]))).tolist() == 1
    narrow = sr.Csr.from_dense(np.int32([[1_700_000_000, 1_700_000_002]])).to("jax")
    assert s.var(narrow, 1).tolist() == [1]
    assert s.var(sr.Coo([[0], [0]], [2.0**40], (2**40, 2**40))) == pytest.approx(1)


def test_norms_neither_overflow_nor_vanish():
    rows = np.float32([[3e30, 4e30], [3e-30, 4e-30], [np.inf, 1], [np.nan, 0]])
    found = s.normalize(sr.Csr.from_dense(rows)).to_dense()
    np.testing.assert_allclose(found, [[0.6, 0.8], [0.6, 0.8], [np.nan, 0], [np.nan, 0]], 1e-6)
    vast = sr.Coo([[0, 2**40], [5, 5]], [3.0, 4.0], (2**41, 2**41))
    assert [s.normalize(vast, axis=axis).values.tolist() for axis in (0, 1)] == [[0.6, 0.8], [1, 1]]


def test_a_peers_container_comes_back_in_kind(sp):
    given = sp.csc_matrix(X.to_dense())
    for found, wanted in [
        (s.normalize(given, p=1), [[1, 0], [0.4, 0.6]]),
        (s.triu(given), [[1, 0], [0, 3]]),
    ]:
        assert type(found) is type(given)
        np.testing.assert_allclose(found.toarray(), wanted)


@pytest.mark.parametrize("unit", [1, 1j])
def test_scipys_solvers_take_a_csr(unit, rng):
    linalg = need("scipy.sparse.linalg")
    dense = (rng.random((9, 6)) * unit + 1) * (rng.random((9, 6)) < 0.6)
    a, b = sr.Csr.from_dense(dense), rng.random(9)
    square = sr.Csr.from_dense(dense.conj().T @ dense + np.eye(6))
    assert a.ndim == 2
    np.testing.assert_allclose(a.rmatvec(b[:, None]), dense.conj().T @ b[:, None])
    least = linalg.lsqr(a, b, atol=1e-12, btol=1e-12)[0]
    np.testing.assert_allclose(least, np.linalg.lstsq(dense, b)[0], 1e-6)
    np.testing.assert_allclose(square @ linalg.cg(square, b[:6], rtol=1e-10)[0], b[:6], 1e-6)
    np.testing.assert_allclose(linalg.svds(a, 2)[1].max(), np.linalg.norm(dense, 2))
    top = np.linalg.eigvalsh(square.to_dense())[-1]
    np.testing.assert_allclose(linalg.eigsh(square, 1)[0], [top])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: s.normalize(X, p=0), ValueError, "^normalize: p must be above 0, but is 0"),
        (lambda: s.normalize(X, axis=2), ValueError, "axis = 2 is out of range"),
        (lambda: s.normalize(X * 1j), TypeError, "x must hold real numbers"),
        (lambda: s.var(X, correction=-1), ValueError, "correction must be a number from 0 up"),
        (lambda: s.min(X[:0], 0), ValueError, "a cell to take the minimum of"),
        (lambda: s.sum(X, keepdims=1), TypeError, "keepdims must be True or False"),
        (lambda: s.triu(X[0]), ValueError, "x must have at least 2 sparse axes, but has 1"),
        (lambda: s.diagonal(X, 0.5), TypeError, "offset must be an int"),
        (lambda: X**0, ValueError, "p must be"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
