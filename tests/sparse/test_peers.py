"""SciPy's and torch's own containers, in and out, and SciPy as the judge on real matrices."""

import numpy as np
import pytest

import serrate as sr
from tests.support.peers import need

s = sr.sparse
DENSE = np.array([[0, 1, 0, 2], [3, 0, 0, 0], [0, 0, 4, 0], [5, 0, 0, 6.0]])
CALLS = [
    (lambda x: s.matmul(x, x), lambda a: a @ a),
    (lambda x: s.add(x, s.transpose(x)), lambda a: a + a.T),
    (
        lambda x: s.multiply([1.0, 2.0, 3.0, 4.0], x),
        lambda a: a * a.new_tensor([1, 2, 3, 4]) if hasattr(a, "new") else a * [1, 2, 3, 4],
    ),
    (lambda x: s.divide(x, 2), lambda a: a / 2),
    (lambda x: s.reshape(x, (2, 8)), lambda a: a.reshape(2, 8)),
    (lambda x: s.reshape(x, (1, 16)), lambda a: a.reshape(1, 16)),
    (lambda x: sr.concat(sr.split(x, 2)[::-1]), lambda a: a[[2, 3, 0, 1]]),
    (lambda x: s.matmul(s.eye(4, like=x), s.prune(x)), lambda a: a),
]


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_scipy_comes_back_as_the_same_kind(layout, kind, sp):
    x = getattr(sp, f"{layout}_{kind}")(DENSE)
    for ours, maths in CALLS:
        result = ours(x)
        is_padded = layout == "dia" and result.format == "csr"
        assert type(result) is (getattr(sp, f"csr_{kind}") if is_padded else type(x))
        assert result.nnz == ours(sr.assparse(x)).nnz
        np.testing.assert_array_equal(result.toarray(), maths(DENSE))
        if layout in ("csr", "csc"):
            assert not any(
                np.shares_memory(getattr(result, part), getattr(x, part))
                for part in ("indices", "indptr", "data")
            )
    assert type(s.matmul(x, DENSE)) is type(s.sum(x, 0)) is np.ndarray


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
def test_torch_comes_back_as_the_same_kind_with_a_gradient(layout, torch):
    dense = torch.tensor(DENSE, requires_grad=True)
    blocks = (2, 2) if layout[0] == "b" else None
    x = (
        dense.detach()
        .to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks)
        .requires_grad_()
    )
    for ours, maths in CALLS:
        result = ours(x)
        assert result.layout is x.layout
        torch.testing.assert_close(result.detach().to_dense(), maths(dense))
        (found,) = torch.autograd.grad(sr.assparse(result).values.square().sum(), x)
        (wanted,) = torch.autograd.grad(maths(dense).square().sum(), dense)
        torch.testing.assert_close(found.to_dense() * (dense != 0), wanted * (dense != 0))


def test_a_dense_array_on_the_left_gives_way(host):
    x = sr.Csr.from_dense(DENSE).to(host)
    dense = x.to_dense()
    np.testing.assert_array_equal(dense @ x, DENSE @ DENSE)
    np.testing.assert_array_equal((dense * x).to_dense(), DENSE * DENSE)
    np.testing.assert_array_equal((np.float32(2) * -x).to_dense(), -2 * DENSE)


def test_every_operator_on_every_real_matrix(data, sp, rng):
    def same(ours, theirs):
        ours = ours.to_native() if isinstance(ours, sr.Csr) else ours
        assert ours.shape == theirs.shape
        assert abs(ours - theirs).max() <= 1e-11 * abs(theirs).max(), path.name

    paths = sorted((data / "matrices").rglob("*.mtx"))
    assert len(paths) >= 16
    for path in paths:
        clean = path.parents[1] / "west0067.mtx" if "jumbled" in path.name else path
        a = sp.csr_array(need("scipy.io").mmread(clean, spmatrix=False)) * 1.0
        a.data = np.nan_to_num(a.data, posinf=9, neginf=-9)
        x, (m, n), pattern = sr.assparse(a), a.shape, a.copy()
        pattern.data = np.ones(a.nnz)
        left, right = rng.standard_normal((m, 7)), rng.standard_normal((n, 7))
        rows, columns = rng.integers(0, m, 50), rng.integers(0, n, 50)
        i, j, b = x.row_ids, x.columns, a[::-1]
        same(x @ right, a @ right)
        same(left.T @ x, left.T @ a)
        same(
            s.matmul(x, right, reduce="mean"), a @ right / np.maximum(np.diff(a.indptr), 1)[:, None]
        )
        same(x @ x.T, a @ a.T)
        same(x + x[::-1], a + b)
        same(x - x[::-1], a - b)
        same(x * x[::-1], a * b)
        same(x * left[:, :1] / right[:, 0], a * left[:, :1] * (1 / right[:, 0]))
        same(s.masked_matmul(left, right.T, x).values, (left[i] * right[j]).sum(1))
        same(s.edge_dot(left, right, x).values, (left[i] * right[j]).sum(1))
        same(s.broadcast(right[:, 0], x, axis=1), pattern * right[:, 0])
        same(x[rows][:, columns], a[rows][:, columns])
        same(x[rows, columns], a[rows, columns])
        same(s.reshape(x, (n, m)), a.reshape(n, m))
        same(s.block_diag([x, x.T]), sp.block_diag([a, a.T]))
        same(
            sr.concat(sr.split(x, [n // 3], 1)[::-1], 1),
            sp.hstack([a[:, n // 3 :], a[:, : n // 3]]),
        )
        assert s.prune(x).nnz == np.count_nonzero(a.data)
        if m * n < 10**7:
            same(s.mask_as(a.toarray(), x), a)
        for axis in (0, 1):
            same(s.sum(x, axis), a.sum(axis))
            same(s.mean(x, axis), a.mean(axis))
        if a.dtype.kind == "f":
            same(s.max(x, 1), a.max(1).toarray())
            groups = [g for g in np.split(np.arange(a.nnz), a.indptr[1:-1]) if len(g)]
            same(
                s.softmax(x).values,
                np.concatenate([need("scipy.special").softmax(a.data[g]) for g in groups]),
            )
            peaks = [(a.data[g, None] * right[j[g]]).max(0) for g in groups]
            same(s.matmul(x, right, reduce="max")[np.diff(a.indptr) > 0], np.array(peaks))


def test_no_zeros_are_added_to_fill_a_format(sp):
    a = sp.csr_array([[0.0, 1, 0], [0, 0, 0], [0, 0, 0]])
    assert s.softmax(s.add(sp.eye_array(3), a)).toarray()[1].tolist() == [0, 1, 0]
    assert s.multiply(sp.eye_array(3), 2).format == "dia"
    assert s.eye(2, like=sp.bsr_array(np.ones((2, 2)), blocksize=(2, 2))).nnz == 2


@pytest.mark.parametrize("shape", [(2, 2, 2), (2, 2, 3)], ids=["batch", "heads"])
def test_a_torch_tensor_used_twice_gets_both_gradients(shape, torch):
    dense = torch.rand(shape).add(1).requires_grad_()
    heads = shape[-1] == 3
    x, h = dense.detach().to_sparse_csr(dense_dim=int(heads)).requires_grad_(), torch.rand(2, 3, 4)
    h = h if heads else h[:, 0]
    product = (lambda a, b: torch.einsum("ijh,jhd->ihd", a, b)) if heads else torch.matmul
    for _ in range(2):
        w = s.sqrt(x)
        s.matmul(w, s.matmul(x, s.matmul(w, h))).sum().backward()
        product(dense.sqrt(), product(dense, product(dense.sqrt(), h))).sum().backward()
    torch.testing.assert_close(x.grad.to_dense(), dense.grad)


def test_an_uneven_batch_comes_back_as_coo(torch):
    first, second = (
        torch.tensor([[[1.0, 0], [0, 2]], [[0, 3], [4, 0]]]),
        torch.eye(2).repeat(2, 1, 1),
    )
    result = s.add(first.to_sparse_csr(), second.to_sparse_csr())
    assert result.is_sparse
    torch.testing.assert_close(result.to_dense(), first + second)


def test_a_tall_csc_needs_no_memory_for_its_rows(sp):
    x = sp.csc_array(([1.0, 2], [0, 2**40 - 1], [0, 1, 2]), shape=(2**40, 2))
    assert s.sum(s.multiply(x, 2), 0).tolist() == [2, 4]


def test_a_list_of_floats_keeps_the_dtype(host):
    x = s.cast(sr.Csr.from_dense(DENSE).to(host), "float32")
    assert (x * [0.5] * 1).dtype == (x @ [0.5, 1, 1, 1]).dtype == x.dtype
