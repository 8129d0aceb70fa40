"""`ragged.matmul` against a product for each row."""

import itertools

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import on, scattered, to_numpy
from tests.support.attention import products
from tests.support.peers import need

matmul, R = sr.ragged.matmul, sr.Ragged


def drawn(rng, dtype, sizes=(0, 1, 7, 33, 70, 200, 300)):
    """Sizes on both sides of a tile's, a panel's and a task's."""
    offsets = np.cumsum([0, *rng.choice(sizes, rng.integers(5))])
    (depth, columns), rows = rng.choice(sizes, 2), len(offsets) - 1
    shapes = (offsets[-1], depth), (rows, depth, columns), (rows, columns)
    return offsets, [(3 * rng.standard_normal(shape)).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
def test_equals_a_loop_with_the_same_bits_on_any_threads(dtype, rng, set_threads):
    tolerance = {"float32": 1e-3, "float64": 1e-11, "int32": 0}[dtype]
    for trial in range(30):
        offsets, (x, weights, bias) = drawn(rng, dtype)
        bias = bias if trial % 2 else None
        set_threads(1)
        found = matmul(R(x, offsets), weights, bias=bias).values
        expected = products(x.astype(float), offsets, weights, bias)
        np.testing.assert_allclose(found, expected, 0, tolerance)
        set_threads(5)
        turned = weights.swapaxes(1, 2).copy().swapaxes(1, 2)
        for other in (turned, scattered(rng, weights)):
            again = matmul(R(scattered(rng, x), offsets), other, bias=bias).values
            np.testing.assert_array_equal(again, found.astype(dtype), strict=True)


@pytest.mark.parametrize("backend", ["cpu", "portable"])
def test_gradients_equal_torchs(backend, torch, rng):
    for _ in range(20):
        offsets, arrays = drawn(rng, "float64")
        x, weights, bias = inputs = [torch.tensor(a, requires_grad=True) for a in arrays]
        with sr.use_backend(backend):
            y = matmul(R(x, offsets), weights, bias=bias).values
        pairs = enumerate(itertools.pairwise(offsets))
        seed = torch.tensor(rng.standard_normal(y.shape))
        total = sum(((x[a:b] @ weights[r] + bias[r]) * seed[a:b]).sum() for r, (a, b) in pairs)
        expected = torch.autograd.grad(total + 0 * sum(a.sum() for a in inputs), inputs)
        for found, wanted in zip(torch.autograd.grad(y, inputs, seed), expected):
            np.testing.assert_allclose(found, wanted, 1e-11, 1e-11)


def test_it_runs_on_every_back_end(anywhere, rng):
    for _ in range(4):
        offsets, (x, weights, bias) = drawn(rng, "float64", (0, 2, 3, 5))
        found = matmul(R(on(anywhere, x), offsets), on(anywhere, weights), bias=on(anywhere, bias))
        np.testing.assert_allclose(to_numpy(found.values), products(x, offsets, weights, bias))


def test_an_empty_groups_gradient_is_zero(torch):
    jax, x = need("jax"), np.arange(1, 7, dtype="float32").reshape(3, 2)

    def total(weights, host):
        return matmul(R.from_lengths(on(host, x), [2, 0, 1]), weights).values.sum()

    by_torch = torch.func.grad(total)(torch.ones(3, 2, 1), "torch")
    by_jax = jax.grad(total)(jax.numpy.ones((3, 2, 1)), "jax")
    assert by_torch[..., 0].tolist() == by_jax[..., 0].tolist() == [[4, 6], [0, 0], [5, 6]]


def test_dtypes_are_kept_and_integers_stay_exact():
    half = R(np.ones((1, 3000), "float16"), [0, 1])
    found = matmul(half, [[[1.0]] * 3000]).values
    assert (found.dtype, found.item()) == ("float16", 3000)  # a half's own sum stops at 2048
    assert matmul([np.array([[2**53 + 1]])], [[[3]]]).values.item() == 3 * 2**53 + 3
    with pytest.raises(ValueError, match=r"the result\[0, 0\] = 10000 does not fit in int8"):
        matmul(R(np.full((1, 1), 100, "int8"), [0, 1]), np.full((1, 1, 1), 100, "int8"))


@pytest.mark.parametrize("host", ["numpy", "torch", "jax"])
def test_lists_of_numbers_take_the_float_dtype_of_x(host):
    need(host)
    x = R(on(host, np.ones((1, 2), "float16")), [0, 1])
    found = to_numpy(matmul(x, [[[1.5], [2]]], bias=[[3]]).values)
    assert (found.dtype, found.item()) == ("float16", 6.5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": [[1.0], []]}, r"x must have values of \[total, in\], but they have shape \(1,\)"),
        ({"weights": np.ones((3, 2, 4))}, r"weights must be \[2, 2, out\].* \(3, 2, 4\)"),
        ({"weights": np.ones((2, 3, 4))}, r"weights must be \[2, 2, out\].* \(2, 3, 4\)"),
        ({"bias": np.ones(4)}, r"bias must be \[2, 4\].* \(4,\)"),
        ({"bias": np.ones((2, 4), complex)}, "bias must hold real numbers, but holds complex128"),
    ],
)
def test_bad_input_is_named(changes, message):
    given = {"x": R(np.ones((3, 2)), [0, 1, 3]), "weights": np.ones((2, 2, 4)), **changes}
    with pytest.raises((TypeError, ValueError), match=f"^matmul: {message}"):
        matmul(given.pop("x"), **given)
