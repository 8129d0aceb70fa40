"""The products at sizes and values where the kernels take other paths."""

import numpy as np
import pytest

import serrate as sr
from serrate.backends.cpu.kernels import long_rows, reductions
from serrate.base import machine
from tests.support.arrays import assert_same, on, scattered, to_numpy

s = sr.sparse


def matrix(rng, shape, density=0.3, heads=(), dtype="float64"):
    stored = rng.random(shape) < density
    values = rng.standard_normal((stored.sum(), *heads)).astype(dtype)
    return sr.Coo(np.array(stored.nonzero()), values, (*shape, *heads)).to_csr()


@pytest.mark.parametrize(
    ("heads", "depth"),
    [(1, 1), (1, 7), (1, 64), (1, 150), (8, 8), (5, 16), (3, 1), (2, 70), (2, 64)],
)
def test_every_layout_of_heads(heads, depth, rng, torch):
    x = matrix(rng, (9, 11), heads=(heads,), dtype="float32").to("torch")
    y, a = (torch.randn(n, heads, depth, requires_grad=True) for n in (11, 9))
    x = x.with_values(x.values.requires_grad_())
    stored = x.with_values(torch.ones(x.nnz)).to_dense()[:, :, None]
    terms = x.to_dense()[..., None] * y
    greatest = terms.masked_fill(stored[..., None] == 0, -torch.inf).amax(1).nan_to_num(neginf=0)
    for ours, dense, leaves in [
        (x @ y, terms.sum(1), (x.values, y)),
        (s.matmul(x, y, reduce="max"), greatest, (x.values, y)),
        (s.edge_dot(a, y, x).to_dense(), (a[:, None] * y).sum(-1) * stored, (a, y)),
    ]:
        upstream = torch.randn_like(dense)
        results = (
            [z, *torch.autograd.grad(z, leaves, upstream, retain_graph=True)] for z in (ours, dense)
        )
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("cell", [(16,), (7,), (4, 4)])
def test_bands_give_the_same_product(cell, rng, set_threads, monkeypatch):
    x = matrix(rng, (40, 600), 0.9, cell[:-1], "float32")
    x = sr.concat([x] * 15)
    y = rng.standard_normal((600, *cell)).astype("float32")
    monkeypatch.setattr(machine, "cache", lambda: y.nbytes // 3)
    monkeypatch.setattr("serrate.backends.cpu.kernels.bands.ON_ZEN_FROM", 0)
    launched, launch = [], reductions.sum_by_bands
    monkeypatch.setattr(reductions, "sum_by_bands", lambda *a: launched.append(1) or launch(*a))
    results = [set_threads(n) or x @ y for n in (1, 3)]
    assert len(launched) == 2
    assert_same(*results)
    wanted = np.einsum("ij...,j...k->i...k", x.to_dense().astype("float64"), y)
    np.testing.assert_allclose(results[0], wanted, atol=1e-4)


def test_long_rows_are_cut_into_pieces(rng, torch, set_threads, monkeypatch):
    monkeypatch.setattr(long_rows, "PIECE_COST", 1)
    dense = rng.standard_normal((6, 1500)) * (
        rng.random((6, 1500)) < [[1], [0], [0.1], [0.6], [0.18], [0]]
    )
    leaf, y = (
        torch.tensor(dense, requires_grad=True),
        torch.randn(1500, 3).double().requires_grad_(),
    )
    lowest = torch.where(leaf == 0, -torch.inf, 0)
    for ours, theirs in [
        (lambda x: x @ y, leaf @ y),
        (
            lambda x: s.matmul(x, y, reduce="max"),
            (leaf[..., None] * y + lowest[..., None]).amax(1).nan_to_num(neginf=0),
        ),
        (lambda x: s.softmax(x) @ y, (leaf + lowest.clamp(min=-1e9)).softmax(1) * (leaf != 0) @ y),
    ]:
        found = []
        for threads in (1, 3):
            set_threads(threads)
            result = ours(sr.Csr.from_dense(leaf))
            found.append([result, *torch.autograd.grad(result.square().sum(), (leaf, y))])
        torch.testing.assert_close(*found, rtol=0, atol=0)
        of_leaf, of_y = torch.autograd.grad(theirs.square().sum(), (leaf, y))
        torch.testing.assert_close(found[0], [theirs, of_leaf * (leaf != 0), of_y])


def test_long_float32_sums_do_not_stall():
    n = 3_000_000
    tenths = np.full(n, 0.1, "float32")
    x, one = sr.Csr([0, n], np.arange(n), tenths, (1, n)), s.eye(1)
    for result in (
        x @ tenths,
        (x @ x.T).values,
        s.edge_dot(tenths[None], tenths[None], one).values,
    ):
        np.testing.assert_allclose(result, n * float(tenths[0]) ** 2, rtol=2e-6)


def test_half_types_accumulate_in_float32(torch):
    ones = torch.ones(1, 1000, dtype=torch.bfloat16)
    x = sr.Csr.from_dense(ones)
    results = x @ ones.T, (x @ x.T).values, s.masked_matmul(ones, ones.T, x[:, :1]).values, s.sum(x)
    assert [(z.item(), z.dtype) for z in results] == [(1000, torch.bfloat16)] * 4


def test_integers_stay_exact(host):
    big = 2**62 + 1
    x, y = sr.Csr.from_dense(on(host, [[big, 0, 1]])), on(host, [[1], [5], [2]])
    assert (x @ y).tolist() == (x @ sr.Csr.from_dense(y)).to_dense().tolist() == [[big + 2]]
    assert s.matmul(x, y, reduce="max").tolist() == [[big]]
    with pytest.raises(TypeError, match="no dtype that holds both int64 and uint64"):
        x @ on(host, np.ones(3, "uint64"))
    with pytest.raises(ValueError, match="does not fit in int8"):
        s.matmul(
            sr.Csr.from_dense(on(host, np.int8([[100]]))), on(host, np.int8([2])), reduce="max"
        )


@pytest.mark.parametrize(
    "dtypes",
    [
        ("int64", "float32"),
        ("float32", "float64"),
        ("float64", "float16"),
        ("bool", "int16"),
        ("float32", "complex64"),
        ("complex128", "int8"),
    ],
)
def test_mixed_dtypes_follow_the_host(dtypes, host, rng):
    a, b = (on(host, rng.integers(0, 3, (4, 4)).astype(dtype)) for dtype in dtypes)
    x, wanted = sr.Csr.from_dense(a), to_numpy(a) @ to_numpy(b)
    everywhere = sr.Csr.from_dense(on(host, np.ones((4, 4))))
    for result in (
        x @ b,
        (x @ sr.Coo.from_dense(b)).to_dense(),
        s.masked_matmul(a, b, everywhere).to_dense(),
    ):
        assert result.dtype == (a * b).dtype
        np.testing.assert_array_equal(result, wanted)


def test_an_implicit_zero_swallows_inf_and_nan_and_a_stored_one_does_not():
    x, y = sr.Csr([0, 1, 2], [0, 1], [2.0, 0.0], (2, 3)), np.array([1, np.inf, np.nan])
    with np.errstate(invalid="ignore"):
        for result in (x @ y, s.matmul(x, y, reduce="max"), s.sum(x * y, 1), y @ x.T):
            np.testing.assert_array_equal(result, [2, np.nan])


def test_ties_share_the_gradient(torch):
    w, y = (torch.tensor(z, requires_grad=True) for z in ([1.0, 2.0, 1.0], [4.0, 2.0, 3.0]))
    result = s.matmul(sr.Csr([0, 3], [0, 1, 2], w, (1, 3)), y, reduce="max")
    assert [g.tolist() for g in torch.autograd.grad(-result, (w, y))] == [
        [-2, -1, 0],
        [-0.5, -1, 0],
    ]
    values = torch.tensor([0.0, -1.0], requires_grad=True)  # ties with two implicit zeros
    assert torch.autograd.grad(s.max(sr.Coo([[0, 1]], values, (4,))), values)[
        0
    ].tolist() == pytest.approx([1 / 3, 0])


def test_strided_operands(host, rng):
    for _ in range(10):
        x, y = matrix(rng, (5, 6)), rng.standard_normal((6, 4))
        parts = (scattered(rng, part, host) for part in (x.offsets, x.columns, x.values))
        a = sr.Csr(*parts, x.shape)
        np.testing.assert_allclose(a @ scattered(rng, y, host), x.to_dense() @ y, atol=1e-12)
        np.testing.assert_allclose(
            (a @ a.T + a[:, :5]).to_dense(),
            x.to_dense() @ x.to_dense().T + x.to_dense()[:, :5],
            atol=1e-12,
        )


def test_the_transposed_pattern_is_made_once_even_in_inference_mode(torch, rng, monkeypatch):
    from serrate.backends.cpu import backend as cpu
    from serrate.primitives.ordering import Bucket
    from serrate.primitives.patterns import Transpose

    calls = []
    for kind in (Bucket, Transpose):
        monkeypatch.setitem(cpu.RUN, kind, lambda *a, f=cpu.RUN[kind]: calls.append(1) or f(*a))
    x, y = matrix(rng, (5, 6)).to("torch"), torch.ones(6, 2).double().requires_grad_()
    with torch.inference_mode():
        assert x.T.shape == (6, 5)
    for scale in (2, 3):
        weights = (x.values * scale).requires_grad_()
        (gradient,) = torch.autograd.grad((x.with_values(weights) @ y).sum(), y, create_graph=True)
        torch.testing.assert_close(gradient[:, 0], scale * x.to_dense().sum(0))
        assert x.with_values(weights).T.values.requires_grad
    assert len(calls) == 1
