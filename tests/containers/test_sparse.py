import math
import pickle

import numpy as np
import pytest

import serrate as sr
from tests.support import loops
from tests.support.arrays import (
    DTYPES,
    INTEGERS,
    assert_same,
    host_of,
    numpy_dtype,
    on,
    scattered,
    to_numpy,
)


def small_values(rng, shape, dtype):
    """Whole numbers whose sums are exact in every dtype."""
    values = rng.integers(0, 4, shape)
    return (values * (1 + 2j) if "complex" in dtype else values).astype(numpy_dtype(dtype))


def random_entries(rng, least_dim):
    sizes = tuple(rng.integers(1, 5, rng.integers(least_dim, 5)).tolist())
    nnz = rng.integers(20)
    indices = np.stack([rng.integers(0, size, nnz) for size in sizes])
    return (
        indices.astype(rng.choice(["int32", "int64"])),
        sizes,
        [(), (), (2,), (2, 3)][rng.integers(4)],
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_coo_sorts_and_adds_duplicates(dtype, host, rng, set_threads):
    for trial in range(25):
        set_threads(1 + trial % 3)
        indices, sizes, trailing = random_entries(rng, 1)
        values = small_values(rng, (indices.shape[1], *trailing), dtype)
        x = sr.Coo(scattered(rng, indices, host), scattered(rng, values, host), sizes + trailing)
        assert list(zip(*x.indices.tolist())) == sorted(set(zip(*indices.tolist())))
        assert (x.shape, x.sparse_dim, host_of(x.indices)) == (sizes + trailing, len(sizes), host)
        assert_same(x.to_dense(), loops.dense(indices, values, x.shape))


def test_csr_sorts_adds_duplicates_and_converts(host, rng, set_threads):
    for trial in range(200):
        set_threads(1 + trial % 3)
        indices, sizes, trailing = random_entries(rng, 2)
        rows = np.ravel_multi_index(indices[:-1], sizes[:-1])
        indices = indices[:, np.argsort(rows, kind="stable")]
        offsets = np.searchsorted(np.sort(rows), np.arange(math.prod(sizes[:-1]) + 1))
        values = small_values(rng, (len(rows), *trailing), "float32")
        x = sr.Csr(offsets, scattered(rng, indices[-1], host), on(host, values), sizes + trailing)
        cells = sorted(set(zip(*indices.tolist())))
        assert list(zip(*x.to_coo().indices.tolist())) == cells
        assert x.row_ids.tolist() == [np.ravel_multi_index(c[:-1], sizes[:-1]) for c in cells]
        again = x.to_coo().to_csr()
        assert again.offsets.tolist() == x.offsets.tolist()
        assert again.values is x.values
        assert_same(again.to_dense(), loops.dense(indices, values, x.shape))


def test_canonical_arrays_are_not_copied(host):
    offsets, columns, values = (
        on(host, a) for a in ([0, 0, 2, 2, 3, 3], [1, 2, 0], [1.0, 0.0, 3.0])
    )
    x = sr.Csr(offsets, columns, values, (5, 3))
    assert (x.offsets is offsets, x.columns is columns, x.values is values) == (True,) * 3
    indices = x.to_coo().indices
    y = sr.Coo(indices, values, (5, 3))
    assert (y.indices is indices, y.values is values, y.nnz) == (True, True, 3)


def test_one_misplaced_entry_is_found_wherever_the_job_is_cut(set_threads):
    set_threads(3)
    offsets = np.array([0, 0, 10, 10, 10, 11, 40, 40])
    good = np.concatenate([np.arange(n) for n in np.diff(offsets)])
    rows = np.repeat(np.arange(7), np.diff(offsets))
    for i in np.flatnonzero(good):
        columns = good.copy()
        columns[i] -= 1
        assert sr.Csr(offsets, columns, np.ones(40), (7, 30)).nnz == 39
        assert sr.Coo([rows, columns], np.ones(40), (7, 30)).nnz == 39


def test_cells_may_outnumber_64_bits():
    top = 2**62
    x = sr.Coo([[top, 0, top], [5, top, 5], [top, 1, top]], [1, 2, 3], (top + 1,) * 3)
    assert (x.indices.tolist(), x.values.tolist()) == ([[0, top], [top, 5], [1, top]], [2, 4])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_duplicates_are_exact_or_refused(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max

    def total(*terms):
        return sr.Coo([[1] * len(terms) + [0]], np.array([*terms, 0], dtype), (2,)).values[1]

    assert total(high - 1, 1) == high
    if low:
        assert (total(high, high, low, low), total(low + 1, -1)) == (-2, low)
    for terms in [(high, 1), (high, high, high), (low, -1)][: 3 if low else 2]:
        with pytest.raises(ValueError, match=rf"stored at \(1,\) add up to more than {dtype}"):
            total(*terms)


@pytest.mark.parametrize(
    ("dtype", "terms", "total"),
    [
        ("float64", [1e100, 1, -1e100], 1),
        ("float64", [np.inf, 1], np.inf),
        ("float32", [np.inf, -np.inf], np.nan),
        ("bfloat16", [1] * 1000, 1000),
        ("float16", [60000, 60000, -60000], 60000),
    ],
)
def test_float_duplicates_lose_nothing(dtype, terms, total):
    x = sr.Coo([[0] * len(terms)], np.array(terms, numpy_dtype(dtype)), (1,))
    np.testing.assert_equal(float(x.values[0]), total)


@pytest.mark.parametrize("dtype", DTYPES)
def test_from_dense_keeps_what_is_not_zero(dtype, host, rng):
    dense = small_values(rng, (3, 4, 2), dtype)
    dense[1] = 0
    x = scattered(rng, dense, host)
    for sparse in (sr.Csr.from_dense(x), *(sr.Coo.from_dense(x, k) for k in (None, 1, 2))):
        assert sparse.nnz == np.any(dense != 0, tuple(range(sparse.sparse_dim, 3))).sum()
        assert_same(sparse.to_dense(), dense)


def test_nan_is_stored_and_empty_axes_work():
    assert sr.Coo.from_dense([0, np.nan, -0.0]).indices.tolist() == [[1]]
    for shape in [(0, 3), (3, 0), (0, 2, 2), (2, 0, 2)]:
        assert sr.Csr.from_dense(np.ones(shape)).to_coo().to_dense().shape == shape
    assert sr.Coo([[], []], [], (2, 2)).to_csr().offsets.tolist() == [0, 0, 0]


def test_edges(host):
    rows, columns, values = [2, 0, 2, 2], [1, 1, 0, 1], on(host, [1, 2, 3, 4])
    summed, inverse = sr.Csr.from_edges(rows, columns, values, shape=(4, 2), return_inverse=True)
    assert summed.to_dense().tolist() == [[0, 2], [0, 0], [3, 5], [0, 0]]
    assert (host_of(inverse), inverse.tolist()) == (host, [2, 0, 1, 2])
    first = sr.Csr.from_edges(rows, columns, values, shape=(4, 2), duplicates="first")
    assert first.values.tolist() == [2, 3, 1]
    ones = sr.Csr.from_edges(on(host, rows), columns, shape=(4, 2)).values
    assert_same(ones, np.array([1, 1, 2], "float64" if host == "numpy" else "float32"))
    with pytest.raises(ValueError, match=r"edges 0 and 3 are both \(2, 1\)"):
        sr.Csr.from_edges(rows, columns, values, shape=(4, 2), duplicates="error")


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_construction_has_gradients(dtype, torch):
    values = torch.randn(4, 2, dtype=getattr(torch, dtype), requires_grad=True)
    for build in (
        lambda v: sr.Coo([[1, 0, 1, 1]], v, (3, 2)),
        lambda v: sr.Csr([0, 3, 4], [2, 0, 2, 1], v, (2, 3, 2)),
        lambda v: sr.Csr.from_edges([1, 0, 1, 1], [1, 1, 0, 1], v, shape=(2, 2, 2)),
        lambda v: sr.Csr.from_edges(
            [1, 0, 1, 1], [1, 1, 0, 1], v, shape=(2, 2), duplicates="first"
        ),
        sr.Csr.from_dense,
    ):

        def cubed(v, build=build):
            return build(v).to_dense() ** 3

        assert torch.autograd.gradcheck(cubed, values, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(cubed, values)


def test_half_precision_duplicates_have_gradients(torch):
    values = torch.ones(3, dtype=torch.bfloat16, requires_grad=True)
    (sr.Coo([[1, 0, 1]], values, (2,)).values * torch.tensor([2, 3])).sum().backward()
    assert values.grad.tolist() == [3, 2, 3]


@pytest.mark.parametrize("kind", [sr.Coo, sr.Csr])
def test_with_values_to_and_pickle(kind, torch):
    x = kind.from_dense(np.array([[0, 1], [2, 0]]))
    y = x.with_values(np.ones((2, 3), np.float32))
    assert (type(y), y.shape, y.sparse_dim, y.dtype) == (kind, (2, 2, 3), 2, np.float32)
    there = pickle.loads(pickle.dumps(x.to("torch")))
    assert there.to_dense().tolist() == [[0, 1], [2, 0]]
    assert np.shares_memory(to_numpy(x.to("torch").values), x.values)
    assert repr(there) == f"{kind.__name__}(shape=(2, 2), nnz=2, values=[1, 2], dtype=torch.int64)"
    with pytest.raises(TypeError, match="v is torch's and x is numpy's"):
        x.with_values(torch.ones(2))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sr.Coo([[0, 3]], [1, 2], (3,)), IndexError, r"^Coo: indices\[0\]\[1\] = 3 is out"),
        (lambda: sr.Coo([[0], [-1]], [1], (3, 3)), IndexError, r"indices\[1\]\[0\] = -1"),
        (lambda: sr.Coo([[0]], [1], (0,)), IndexError, "that axis is empty"),
        (lambda: sr.Coo([0], [1], (3,)), ValueError, "indices must be 2-D"),
        (lambda: sr.Coo([[0.0]], [1], (3,)), TypeError, "indices must hold integers"),
        (lambda: sr.Coo([[0]], [1, 2], (3,)), ValueError, "values must have 1 entries"),
        (lambda: sr.Coo([[0]], [1], (3, 3)), ValueError, "one row for each of the sparse axes"),
        (lambda: sr.Coo([[0]], [[1, 2]], (3, 3)), ValueError, r"trailing axes \(2,\)"),
        (lambda: sr.Coo([[0]], [1], (-1,)), ValueError, r"shape\[0\] must be from 0"),
        (lambda: sr.Coo([[0]], [1], (3,)).to_csr(), ValueError, "at least 2 sparse axes"),
        (lambda: sr.Coo([[0]], [1], (3,)).with_values([1, 2]), ValueError, "v must have 1 entries"),
        (lambda: sr.Coo.from_dense([1], 2), ValueError, "sparse_dim must be from 1"),
        (lambda: sr.Csr([0, 1], [3], [1], (1, 3)), IndexError, r"^Csr: columns\[0\] = 3 is out"),
        (lambda: sr.Csr([0, 1], [-1], [1], (1, 3)), IndexError, r"columns\[0\] = -1"),
        (lambda: sr.Csr([0, 1], [0], [1], (2, 3)), ValueError, "offsets must have 3 items"),
        (lambda: sr.Csr([0, 2], [0], [1], (1, 3)), ValueError, "must not pass the end of columns"),
        (lambda: sr.Csr([0, 0], [0], [1], (1, 3)), ValueError, "offsets must run from 0 to 1"),
        (lambda: sr.Csr([1, 1], [0], [1], (1, 3)), ValueError, "but runs from 1 to 1"),
        (lambda: sr.Csr([0, 1], [0], [1], (3,)), ValueError, "at least 2 sparse axes"),
        (lambda: sr.Csr.from_dense([1]), ValueError, "x must have at least 2 axes"),
        (lambda: sr.Csr.from_edges([2], [0], shape=(2, 2)), IndexError, r"rows\[0\] = 2"),
        (lambda: sr.Csr.from_edges([0], [], shape=(2, 2)), ValueError, "columns must have 1 items"),
        (lambda: sr.Csr.from_edges([], [], shape=(2, 2, 2)), ValueError, "2 sparse axes"),
        (
            lambda: sr.Csr.from_edges([], [], shape=(2, 2), duplicates=1),
            ValueError,
            "must be 'sum'",
        ),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
