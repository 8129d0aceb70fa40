"""The everyday verbs, beyond what the tables of operators check."""

import collections
import itertools
import operator

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import assert_same, host_of, on, scattered, to_numpy
from tests.support.operators import cut_and_pick
from tests.support.peers import need

r, X = sr.ragged, sr.Ragged([10, 20, 30, 40], [0, 3, 3, 4])
every_host = pytest.mark.parametrize("host", ["numpy", "torch", "jax", "paddle", "pyopencl"])


def ragged(host, values, offsets=(0, 3, 3, 4)):
    return sr.Ragged(on(host, np.asarray(values)), list(offsets))


@every_host
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_operators_and_ufuncs_equal_numpys(host, dtype):
    a, b = np.array([-7, 2, 5, -1], dtype), np.array([2, 3, 1, 4], dtype)
    calls = [
        *(operator.mod, operator.floordiv, operator.pow, np.maximum, np.add),
        *(lambda x, y: abs(x) ** 2, lambda x, y: 2**y, lambda x, y: x % -3, lambda x, y: -7 // y),
        *(
            lambda x, y: np.minimum(1, x),
            lambda x, y: np.int32(3) - x,
            lambda x, y: np.int32(3) < x,
        ),
        *(lambda x, y: np.arctan(x / 2), lambda x, y: np.isfinite(np.log1p(y / 1))),
    ]
    for call in calls:
        found, expected = call(ragged(host, a), ragged(host, b)), call(a, b)
        assert (host_of(found.values), found.offsets.tolist()) == (host, [0, 3, 3, 4])
        assert to_numpy(found.values).dtype.kind == expected.dtype.kind
        np.testing.assert_allclose(to_numpy(found.values), expected, 1e-6)


@every_host
def test_integers_are_exact_at_their_limits(host):
    assert (ragged(host, np.int32([-(2**31)] * 4)) % -1).tolist() == [[0] * 3, [], [0]]
    if host != "jax":  # it has no 64-bit types by default
        assert (ragged(host, [3] * 4) ** 39).tolist() == [[3**39] * 3, [], [3**39]]


@every_host
def test_a_numpy_scalar_on_the_left_may_be_beyond_the_dtype(host):
    values = np.int8([-128, 0, 1, 127])
    for name, number in itertools.product(("lt", "le", "gt", "ge", "eq", "ne"), (-200, 200)):
        compare = getattr(operator, name)
        found = compare(np.int64(number), ragged(host, values)).values
        assert to_numpy(found).tolist() == [compare(number, n) for n in values.tolist()]


@pytest.mark.parametrize("host", ["numpy", "torch", "paddle"])
def test_ufuncs_keep_large_integers(host):
    x = ragged(host, [2**53 + 1] * 4)
    assert to_numpy(np.fmax(x, 0).values).tolist() == [2**53 + 1] * 4
    if host == "paddle":
        assert to_numpy(np.fmin(x, x).values).tolist() == [2**53 + 1] * 4
        np.testing.assert_allclose(to_numpy(np.hypot(x, 1).values), 2.0**53, 1e-6)


def test_ufuncs_keep_levels_and_gradients(torch):
    values = torch.tensor([0.0, 1.5], requires_grad=True)
    x = sr.Ragged(sr.Ragged(values, [0, 1, 2]), [0, 2])
    y = np.exp(x) + x // 1 + x % 1 + abs(-x) ** 2
    y.values.values.sum().backward()
    assert torch.allclose(values.grad, values.exp() + 1 + 2 * values)
    assert [part.tolist() for part in np.divmod(X, 25)] == [(X // 25).tolist(), (X % 25).tolist()]
    with pytest.raises(TypeError, match="torch has no function for cbrt"):
        np.cbrt(x)


@every_host
def test_map_astype_and_detach(host):
    x, a = ragged(host, np.float32([1.5, 2, 3, 300])), sr.Csr.from_dense([[0, -2.5]]).to(host)
    assert x.map(lambda v: v + v).tolist() == [[3, 4, 6], [], [600]]
    assert x.astype("int32").detach().tolist() == [[1, 2, 3], [], [300]]
    assert to_numpy((abs(a.detach()) ** 2).astype(np.int8).values).tolist() == [6]
    with pytest.raises(ValueError, match=r"^astype: values\[3\] = 300.0 does not fit in int8"):
        x.astype("int8")


@pytest.mark.parametrize(
    "make", [lambda v: sr.Ragged(v, [0, 2]), lambda v: sr.Coo([[0, 1]], v, [2])]
)
def test_to_takes_what_a_tensors_does(torch, make):
    values, half = torch.ones(2, requires_grad=True), torch.float16
    for arguments, options in [
        (("cpu",), {"non_blocking": True}),
        ((torch.device("meta"), half), {}),
        ((half, True, True), {}),
        (("cpu", None, False, True), {}),
        ((torch.ones(1, dtype=half, device="meta"),), {}),
        ((), {"device": "meta", "dtype": half}),
        ((), {"copy": True}),
    ]:
        found, wanted = (
            make(values).to(*arguments, **options).values,
            values.to(*arguments, **options),
        )
        assert (found.device, found.dtype, found.requires_grad) == (
            wanted.device,
            wanted.dtype,
            True,
        )
        assert (found is values) == (wanted is values)
    assert not make(values).detach().values.requires_grad
    batch = need("accelerate.utils").send_to_device({"ids": make(np.ones(2))}, torch.device("cpu"))
    assert host_of(batch["ids"].values) == "torch"


def test_a_ragged_index_picks_or_filters():
    assert X[r.argsort(X, descending=True)].tolist() == [[30, 20, 10], [], [40]]
    assert X[X > 15].tolist() == [[20, 30], [], [40]]
    levels = sr.Ragged(X, [0, 1, 3])
    assert r.take_along(levels, [[[-1, -3]], [[], [0]]]).tolist() == [[[30, 10]], [[], [40]]]
    assert r.take_along(X, [[], [], []]).tolist() == [[], [], []]
    assert r.take_along(X[[0, 2]], np.array([[0], [-1]])).tolist() == [[10], [40]]


def test_cuts_and_picks_equal_a_loop(anywhere, rng):
    for dtype in ["int8", "complex64"] * 4:
        case = cut_and_pick(rng, dtype)
        assert_same(*case.call(scattered(rng, *case.inputs, anywhere)), *case.expected)


def test_cuts_keep_the_outer_levels_and_share_the_values():
    parts = r.split_where(X, X == 30)
    assert parts.values.values is X.values
    assert r.split_where(parts, [False, True, False, True]).tolist() == [
        [[[10], [20]], [[30]]], [], [[[40]]]
    ]  # fmt: skip
    assert r.windows(parts, 2).tolist() == [[[[10, 20]], []], [], [[]]]
    assert r.sample(parts, 2).tolist() == parts.tolist()


@pytest.mark.parametrize("backend", ["cpu", "portable"])
def test_logcumsumexp_is_stable_and_keeps_infinities_and_nan_in_their_place(backend):
    inf = np.inf
    rows = [
        [-3000, -2000, 0, 2000],
        [-inf, -inf, 1],
        [1, inf, 2],
        [1, np.nan, 2],
        [3],
        [],
        [0] * 99,
    ]
    with sr.use_backend(backend), np.errstate(invalid="ignore"):
        found = r.logcumsumexp(sr.Ragged.from_rows(rows, "float64"))
        expected = np.concatenate([np.logaddexp.accumulate(np.float64(row)) for row in rows])
    np.testing.assert_allclose(found.values, expected, 1e-14)


def test_logcumsumexp_has_a_finite_gradient_across_a_wide_range(torch):
    values = torch.tensor([-np.inf, -3000, 0, 3000, 3000], dtype=torch.float64, requires_grad=True)
    r.logcumsumexp(sr.Ragged(values, [0, 5])).values[1:].sum().backward()
    assert values.grad.tolist() == [0, 1, 1, 1.5, 0.5]


@pytest.mark.parametrize("replace", [False, True])
def test_every_sample_is_equally_likely(replace):
    count = 40_000
    x = sr.Ragged(np.tile(np.arange(5), count), np.arange(count + 1) * 5)
    every = (
        itertools.product(range(5), repeat=2) if replace else itertools.combinations(range(5), 2)
    )
    every = list(every)
    by_row = collections.Counter(map(tuple, r.sample(x, 2, replace=replace, seed=3).tolist()))
    by_seed = collections.Counter(
        tuple(r.sample(x[:1], 2, replace=replace, seed=seed).values) for seed in range(400)
    )
    for found in (by_row, by_seed):
        assert sorted(found) == every
        assert need("scipy.stats").chisquare(list(found.values())).pvalue > 1e-3


@pytest.mark.parametrize("replace", [False, True])
def test_a_seed_gives_one_sample_everywhere(replace, anywhere, set_threads):
    values, offsets = np.arange(300), [0, 2, 2, 100, 300]
    with sr.use_backend("cpu"):
        expected = r.sample(sr.Ragged(values, offsets), 5, replace=replace, seed=2**64 - 1)
    assert expected.lengths.tolist() == [5 if replace else 2, 0, 5, 5]
    set_threads(3)
    found = r.sample(ragged(anywhere, values, offsets), 5, replace=replace, seed=2**64 - 1)
    assert found.tolist() == expected.tolist()


def test_without_a_seed_the_hosts_generator_governs(torch):
    x, drawn = sr.Ragged(torch.arange(99), [0, 99]), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        drawn.append(r.sample(x, 9).tolist())
    assert drawn[0] == drawn[1] != drawn[2]


@pytest.mark.parametrize("shape", [(1,), (2,), (2, 1), (2, 3), (1, 1)])
def test_weights_with_trailing_axes(shape, rng):
    values, weights = rng.random((4, 2, 3)), rng.random((4, *shape))
    terms = values * weights.reshape(*weights.shape, *[1] * (2 - len(shape)))
    found = r.sum(X.with_values(values), weights=weights)
    np.testing.assert_allclose(found, [terms[:3].sum(0), 0 * terms[0], terms[3]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: r.take_along(X, [[0], [], [-2]]), IndexError, "-2 is out of range for row 2, wh"),
        (lambda: r.take_along(X, [[3], [], []]), IndexError, "row 0, which has 3 elements"),
        (lambda: r.take_along(X, [[], [0], []]), IndexError, "row 1, which has 0 elements"),
        (lambda: r.take_along(X, [[2**64 - 1], [], []]), IndexError, "18446744073709551615 is"),
        (lambda: r.take_along(X, [[0]]), ValueError, "indices must have 3 rows, as x has, but"),
        (lambda: r.take_along(X, [[[0]]] * 3), ValueError, "must have 1 ragged levels"),
        (lambda: X[X / 10], TypeError, "indices must hold integers, but holds float64"),
        (lambda: r.windows(X, 0), ValueError, "length must be at least 1, but is 0"),
        (lambda: r.windows(X, 2**70), ValueError, "length must be at most"),
        (lambda: r.windows(X, 1, step=0), ValueError, "step must be at least 1, but is 0"),
        (lambda: r.windows(X, 1, size=3), ValueError, "size must be at least 4"),
        (lambda: r.split_where(X, X), TypeError, "starts must be bool, but is int64"),
        (lambda: r.split_where(X, [True]), ValueError, "starts must have 4 items"),
        (lambda: r.sample(X, -1), ValueError, "k must be at least 0, but is -1"),
        (lambda: r.sample(X, 2**60, replace=True), MemoryError, "^sample: "),
        (lambda: r.logcumsumexp(X * 1j), TypeError, "x must hold real numbers"),
        (lambda: np.sum(X), TypeError, "add.reduce must act on one or two operands"),
        (lambda: np.exp(X, out=np.ones(4)), TypeError, "exp must have no keywords"),
        (lambda: np.maximum(np.ones(4), X), TypeError, "must be a scalar or a Ragged"),
        (lambda: X.map(np.diff), ValueError, "v must have 4 elements, but has 3"),
        (lambda: X.to("numpy", copy=1), TypeError, "copy must be True or False"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
