"""Every row of the table of operators that compute over rows, against its loop."""

import numpy as np
import pytest

import serrate as sr
from serrate import ragged as r
from tests.support.arrays import (
    DTYPES,
    FLOATS,
    INTEGERS,
    assert_same,
    host_of,
    numpy_dtype,
    on,
    random_array,
    random_offsets,
    scattered,
    to_numpy,
)
from tests.support.rows import EXACT, INEXACT, TABLE, by_loop, flat

TRAILING = [(), (), (), (1,), (3,), (8,), (2, 35), (0,)]


def batches(rng, set_threads):
    for trial, trailing in enumerate(TRAILING):
        set_threads(1 + trial % 3)
        yield random_offsets(rng, rng.integers(8), [6, 40, 300][trial % 3]), trailing


@pytest.mark.parametrize("dtype", [*FLOATS, "bool", "int8", "uint16", "int64"])
@pytest.mark.parametrize("name", INEXACT)
def test_inexact_operators_equal_a_loop(name, dtype, anywhere, rng, set_threads):
    host = anywhere
    default = "float32" if "torch" in host else "float64"
    widened = "uint64" if dtype == "uint16" and "torch" not in host else "int64"
    wanted = (
        dtype
        if dtype in FLOATS
        else widened
        if "sum" in name.split("_") or name == "cumsum"
        else default
    )
    tolerance = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 5e-6}.get(wanted, 1e-13)
    for offsets, trailing in batches(rng, set_threads):
        values = (rng.random((offsets[-1], *trailing)) * 5).astype(numpy_dtype(dtype))
        result = flat(TABLE[name][0](sr.Ragged(scattered(rng, values, host), offsets)))
        assert (host_of(result), to_numpy(result).dtype.name) == (host, wanted)
        expected = by_loop(name, values.astype(float), offsets).astype(float)
        np.testing.assert_allclose(
            to_numpy(result).astype(float), expected, tolerance, tolerance / 10, strict=True
        )


@pytest.mark.parametrize("dtype", DTYPES[:-2])
@pytest.mark.parametrize("name", EXACT)
def test_exact_operators_equal_a_loop(name, dtype, anywhere, rng, set_threads):
    for offsets, trailing in batches(rng, set_threads):
        pool = random_array(rng, 200, dtype)
        if dtype in FLOATS:
            pool[:7] = [np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1e-7]
        else:
            pool[:2] = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        values = pool[rng.integers(0, rng.choice([5, 200]), (offsets[-1], *trailing))]
        result = to_numpy(
            flat(TABLE[name][0](sr.Ragged(scattered(rng, values, anywhere), offsets)))
        )
        assert result.dtype == (np.int64 if "arg" in name or "indices" in name else values.dtype)
        exact = float if dtype in FLOATS else values.dtype
        expected = by_loop(name, values.astype(exact), offsets).astype(result.dtype)
        if dtype in FLOATS:
            result, expected = result.astype(float), expected.astype(float)
        np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_sums_are_exact_and_wrap_as_numpys(dtype, rng):
    values = random_array(rng, 300, dtype)
    x = sr.Ragged(values, [0, 1, 300])
    assert_same(r.sum(x), np.array([values[:1].sum(), values[1:].sum()]))
    assert_same(r.cumsum(x).values[1:], values[1:].cumsum())


@pytest.mark.parametrize("name", ["sum", "mean", "cumsum"])
def test_complex_sums(name, host, rng):
    offsets = random_offsets(rng, 6)
    values = random_array(rng, (offsets[-1], 3), "complex128")
    result = flat(TABLE[name][0](sr.Ragged(on(host, values), offsets)))
    np.testing.assert_allclose(
        to_numpy(result), by_loop(name, values, offsets).astype(complex), 1e-14
    )


@pytest.mark.parametrize("trailing", [(), (3,)])
@pytest.mark.parametrize(
    "name", [name for name in TABLE if "arg" not in name and "indices" not in name]
)
def test_gradients_to_second_order_and_forward_mode(name, trailing, torch, rng):
    values = torch.tensor(rng.standard_normal((9, *trailing)), requires_grad=True)

    def function(v):
        return flat(TABLE[name][0](sr.Ragged(v, [0, 0, 4, 4, 6, 9, 9]))).clamp(min=-50) ** 3

    assert torch.autograd.gradcheck(function, values, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, values)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("name", [*INEXACT, "max", "sort"])
def test_gradients_in_narrow_types_equal_those_in_float64(name, dtype, torch):
    narrow = torch.linspace(-1, 2, 24).reshape(8, 3).to(getattr(torch, dtype))
    gradients = []
    for values in (narrow.clone().requires_grad_(), narrow.double().requires_grad_()):
        result = flat(TABLE[name][0](sr.Ragged(values, [0, 1, 4, 8])))
        result.backward(torch.arange(result.numel()).reshape(result.shape).to(result.dtype) % 4)
        gradients.append(values.grad)
    assert gradients[0].dtype is narrow.dtype
    torch.testing.assert_close(gradients[0].double(), gradients[1], rtol=0.02, atol=0.02)


@pytest.mark.parametrize("trailing", [(), (5,)])
@pytest.mark.parametrize("name", TABLE)
def test_the_bits_do_not_depend_on_the_threads(name, trailing, rng, set_threads):
    offsets = np.cumsum([0, 5, 9000, 0, *rng.integers(0, 300, 30)])
    x = sr.Ragged(rng.standard_normal((offsets[-1], *trailing), np.float32), offsets)
    results = []
    for count in (1, 2, 5):
        set_threads(count)
        results.append(flat(TABLE[name][0](x)).tobytes())
    assert len(set(results)) == 1


@pytest.mark.parametrize("name", TABLE)
def test_the_innermost_level_is_the_rows(name, host):
    inner = sr.asragged([[3.0, 1.0], [], [2.0, 5.0, 4.0, 0.0]]).to(host)
    result = TABLE[name][0](sr.Ragged(inner, [0, 2, 2, 3]))
    alone = TABLE[name][0](inner).tolist()
    assert result.tolist() == [alone[:2], [], alone[2:]]


@pytest.mark.parametrize("trailing", [(), (2,)])
def test_long_float32_rows_stay_accurate(trailing):
    n = 3_000_000
    x = sr.Ragged(np.full((n, *trailing), 0.1, np.float32), [0, n])
    assert r.sum(x).item(0) == pytest.approx(n * 0.1, rel=2e-6)
    assert r.cumsum(x).values.item(-1) == pytest.approx(n * 0.1, rel=2e-7)
    assert r.softmax(x).values.item(0) == pytest.approx(1 / n, rel=2e-7)


def test_variance_is_stable_far_from_zero():
    assert r.var([np.float32([1e6, 1e6 + 1, 1e6 + 2])]).tolist() == pytest.approx([2 / 3])
    assert np.isnan(r.var([[1.0]], correction=1)).all()


def test_a_constant_row_has_a_finite_gradient_through_std(torch):
    values = torch.ones(3, requires_grad=True)
    r.std(sr.Ragged(values, [0, 1, 3])).sum().backward()
    assert values.grad.tolist() == [0, 0, 0]


def test_infinities_and_nan_follow_torchs_dense_operators(torch):
    dense = torch.tensor(
        [[-np.inf, 0], [-np.inf, -np.inf], [np.inf, 1], [np.nan, 1], [-1e30, 1e30]]
    )
    x = sr.Ragged(dense.flatten(), torch.arange(0, 11, 2))
    for name in ("softmax", "log_softmax", "logsumexp"):
        expected = getattr(torch, name)(dense, 1).flatten()
        torch.testing.assert_close(flat(getattr(r, name)(x)), expected, equal_nan=True)


X = sr.asragged([[1, 2], [], [3]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: r.max(X), ValueError, "^max: row 1 is empty; pass empty="),
        (lambda: r.first(sr.Ragged(X, [0, 1, 3])), ValueError, r"^first: row \[1\]\[0\] is empty"),
        (lambda: r.min(X, empty=np.inf), ValueError, "empty = inf does not fit in int64"),
        (lambda: r.sum(X, empty=None), TypeError, "empty must be a number"),
        (lambda: r.var(X, correction=-1), ValueError, "correction must be a number from 0"),
        (lambda: r.softmax([[1j]]), TypeError, "x must hold real numbers"),
        (lambda: r.sort([[1j]]), TypeError, "x must hold real numbers"),
        (lambda: r.sort(X, descending="no"), TypeError, "descending must be True or False"),
        (
            lambda: r.sort(X, by=[[1], [2], [3]]),
            ValueError,
            "row 0 has 2 elements in x and 1 in by",
        ),
        (lambda: r.sort(X, by=np.ones((3, 2))), ValueError, "only the first trailing axes"),
        (lambda: r.topk(X, -1), ValueError, "^topk: k must be at least 0"),
        (lambda: r.topk(X, 2, size=2), ValueError, "size must be at least 3"),
        (lambda: r.sum(X, weights=[1, 2]), ValueError, "weights must have 3 items"),
        (lambda: r.sum(X, weights=np.ones((3, 2))), ValueError, "one real number for each element"),
        (
            lambda: r.window(X, 0, [1, -1, 1]),
            ValueError,
            "row 1 has 0 elements, start 0 and length -1",
        ),
        (
            lambda: r.window(X, [-1, 0, 0], 0),
            ValueError,
            "^window: .*row 0 has 2 elements, start -1",
        ),
        (lambda: r.window(X, [0, 0, 1], [2, 0, 1]), ValueError, "row 2 has 1 elements"),
        (lambda: r.window(X, [0], 0), ValueError, "starts must have 3 items"),
        (lambda: r.filter(X, X), TypeError, "keep must be bool, but is int64"),
        (lambda: r.take(X, [0, 3]), IndexError, r"^take: ids\[1\] = 3 is out of range for 3 rows"),
        (lambda: r.group([1, 2], [0, -1]), IndexError, r"^group: ids\[1\] = -1 is out of range"),
        (lambda: r.group([1, 2], [0, 2], 2), IndexError, r"ids\[1\] = 2"),
        (lambda: r.group([1], [2**60]), MemoryError, "needs?"),
        (lambda: r.group([1], [0, 0]), ValueError, "ids must have 1 items"),
        (lambda: r.broadcast([1], X), ValueError, "^broadcast: per_row must have 3 items"),
        (lambda: r.shift(X, 1.0), TypeError, "by must be an int"),
        (lambda: r.positions(X, 2**63 - 1), ValueError, "within int64"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_extreme_but_valid_arguments():
    assert r.positions(X, -1).tolist() == [[-1, 0], [], [-1]]
    assert r.shift(X, -(10**30)).tolist() == [[0, 0], [], [0]]
    assert r.topk(X, 10**30).values.tolist() == [[2, 1], [], [3]]
    assert r.group([], []).tolist() == r.take(X, []).tolist() == []


def test_per_row_arguments_may_be_ragged_as_the_outer_levels_are(host):
    documents = sr.asragged([[[1.0, 3.0], [4.0]], [], [[5.0, 9.0]]]).to(host)
    centred = documents - r.broadcast(r.mean(documents), documents)
    assert centred.tolist() == [[[-1, 1], [0]], [], [[-2, 2]]]
    assert r.window(documents, r.argmax(documents), 1).tolist() == [[[3], [4]], [], [[9]]]
    assert r.filter(documents, centred < 0).tolist() == [[[1], []], [], [[5]]]
    assert r.group(documents, [1, 0, 1]).tolist() == [[[]], [[[1, 3], [4]], [[5, 9]]]]


def test_large_integers_keep_their_differences(host):
    x = sr.asragged([[2**24, 2**24 + 1]]).to(host)
    assert r.softmax(x).values.tolist() == pytest.approx([0.268941, 0.731059], abs=1e-6)
    assert r.sum(x - 1, weights=on(host, np.float16([1, 0]))).tolist() == [2**24 - 1]


def test_a_ragged_numpy_mask_serves_any_host(host):
    assert r.filter(X.to(host), X > 1).tolist() == [[2], [], [3]]
