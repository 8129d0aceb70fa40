"""`ragged.attention` against a loop over queries, and its kernels against the decomposition."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import host_of, on, to_numpy
from tests.support.attention import by_loop
from tests.support.peers import need

attention, R = sr.ragged.attention, sr.Ragged


def pick(rng, *options):
    return options[rng.integers(len(options))]


def drawn(rng, dtype, longest=110):
    """Rows on both sides of a tile's and a block's size, and any options together."""
    lengths = rng.integers(0, rng.choice([3, 20, longest], (2, rng.integers(5))))
    lengths[1] = pick(rng, *lengths)
    rows, key_rows = np.pad(lengths, [(0, 0), (1, 0)]).cumsum(1)
    key_heads, depth = pick(rng, 1, 2), pick(rng, 0, 1, 5, 16, 37)
    heads = key_heads * pick(rng, 1, 1, 3)
    shapes = [
        (rows[-1], heads, depth),
        (key_rows[-1], key_heads, depth),
        (key_rows[-1], key_heads, pick(rng, depth, 3, 18)),
    ]
    options = {
        "causal": pick(rng, False, True),
        "scale": pick(rng, None, -0.4),
        "window": pick(rng, None, (0, 0), (3, None), (None, 2), (60, 35)),
    }
    if rng.integers(2):
        options |= {"softcap": pick(rng, None, 0.7), "slopes": pick(rng, None, rng.random(heads))}
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes], rows, key_rows, options


def attended(arrays, rows, key_rows, **options):
    q, k, v, *slopes = arrays
    if options.get("slopes") is not None:
        options["slopes"] = slopes[0] if slopes else options["slopes"].tolist()
    return attention(R(q, rows), R(k, key_rows), R(v, key_rows), **options).values


def with_gradients(torch, arrays, rows, key_rows, **options):
    arrays = [*arrays, *[options.get("slopes")] * (options.get("slopes") is not None)]
    inputs = [torch.tensor(x, requires_grad=True) for x in arrays]
    y = attended(inputs, rows, key_rows, **options)
    seed = torch.tensor(np.random.default_rng(0).standard_normal(y.shape), dtype=y.dtype)
    return [x.detach().numpy() for x in (y, *torch.autograd.grad(y, inputs, seed))]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-13)])
def test_equals_a_loop_with_the_same_bits_on_any_threads(dtype, tolerance, rng, set_threads):
    for _ in range(80):
        arrays, rows, key_rows, options = drawn(rng, dtype)
        set_threads(1)
        found = attended(arrays, rows, key_rows, **options)
        expected = by_loop(*arrays, rows, key_rows, **options)
        np.testing.assert_allclose(found, expected, tolerance, tolerance)
        set_threads(5)
        np.testing.assert_array_equal(
            attended(arrays, rows, key_rows, **options), found, strict=True
        )


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("float64", 1e-11)])
def test_the_kernels_gradients_equal_the_decompositions(dtype, tolerance, torch, rng, set_threads):
    for _ in range(50):
        *case, options = drawn(rng, dtype)
        options |= {"dropout": pick(rng, 0, 0.3), "seed": 2**64 - 5}
        set_threads(1)
        found = with_gradients(torch, *case, **options)
        set_threads(3)
        again = with_gradients(torch, *case, **options)
        with sr.use_backend("portable"):
            expected = with_gradients(torch, *case, **options)
        for x, same, close in zip(found, again, expected, strict=True):
            np.testing.assert_array_equal(x, same)
            np.testing.assert_allclose(x, close, tolerance, tolerance * (30 if x.ndim == 1 else 1))


def test_gradients_equal_those_of_torchs_own_attention(torch, rng):
    arrays = [rng.standard_normal((150, heads, 24)) for heads in (4, 2, 2)]
    found = with_gradients(torch, arrays, [0, 150], [0, 150], causal=True)
    inputs = [torch.tensor(x, requires_grad=True) for x in arrays]
    y = torch.nn.functional.scaled_dot_product_attention(
        *(x.transpose(0, 1) for x in inputs), is_causal=True, enable_gqa=True
    ).transpose(0, 1)
    seed = torch.tensor(np.random.default_rng(0).standard_normal(y.shape))
    for x, expected in zip(found, (y, *torch.autograd.grad(y, inputs, seed)), strict=True):
        np.testing.assert_allclose(x, expected.detach(), 1e-11, 1e-12)


def test_all_options_together_have_derivatives_to_second_order(torch, rng):
    shapes = (5, 2, 2), (6, 1, 2), (6, 1, 1), (2,)
    inputs = [torch.tensor(rng.standard_normal(shape), requires_grad=True) for shape in shapes]
    options = {"window": (2, 1), "softcap": 0.9, "slopes": True, "dropout": 0.25, "seed": 3}

    def call(*arrays):
        return attended(arrays, [0, 2, 5], [0, 4, 6], **options)

    assert torch.autograd.gradcheck(call, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(call, inputs, check_fwd_over_rev=True, fast_mode=True)


def test_jax_composes_its_modes_in_every_order(rng):
    jax = need("jax")
    x = rng.standard_normal((3, 1, 2)).astype("float32")

    def total(x):
        return (attended([x, x, x], [0, 3], [0, 3], causal=True) ** 2).sum()

    torch = need("torch")
    expected = (torch.autograd.functional.hvp(total, *[torch.tensor(x)] * 2)[1].numpy() * x).sum()

    def forward(f):
        return lambda at: jax.jvp(f, (at,), (x,))[1]

    def backward(f):
        return lambda at: (jax.grad(f)(at) * x).sum()

    for outer in (forward, backward):
        for inner in (forward, backward):
            assert outer(inner(total))(jax.numpy.asarray(x)) == pytest.approx(expected, 1e-4)


def means(host, lengths, key_lengths, v, heads=1, **options):
    """With queries and keys of zeros, each result is the mean of the values that it sees."""
    v = on(host, np.array(v, "float32").reshape(len(v), -1, 1)) if isinstance(v, list) else v
    q, k = (on(host, np.zeros(s, "float32")) for s in [(sum(lengths), heads, 1), tuple(v.shape)])
    q, k, v = map(R.from_lengths, (q, k, v), (lengths, key_lengths, key_lengths))
    return attention(q, k, v, **options).values


@pytest.mark.parametrize("host", ["numpy", "torch", "jax"])
@pytest.mark.parametrize(
    ("arguments", "options", "expected"),
    [
        (([0, 1, 1], [2, 0, 2], [5, 7, 2, 4]), {}, [0, 3]),
        (([2], [4], [3, 6, 9, 22]), {"causal": True}, [6, 10]),
        (([3], [2], [3, 6]), {"causal": True}, [0, 3, 4.5]),
        (([1], [1], [[10, 20]], 4), {}, [10, 10, 20, 20]),
        (([4], [4], [3, 9, 18, 36]), {"causal": True, "window": (1, 0)}, [3, 6, 13.5, 27]),
    ],
)
def test_the_cases_that_peers_get_wrong(host, arguments, options, expected):
    need(host)
    found = means(host, *arguments, **options)
    assert host_of(found) == host
    np.testing.assert_allclose(to_numpy(found).ravel(), expected, 1e-6)


def test_empty_rows_and_unused_values_get_gradients_of_zero(torch):
    jax, v = need("jax"), np.array([5, 7, 2, 4], "float32").reshape(4, 1, 1)
    tensor = torch.tensor(v, requires_grad=True)
    means("torch", [0, 1, 1], [2, 0, 2], tensor).sum().backward()
    by_jax = jax.grad(lambda v: means("jax", [0, 1, 1], [2, 0, 2], v).sum())(v)
    assert tensor.grad.ravel().tolist() == by_jax.ravel().tolist() == [0, 0, 0.5, 0.5]

    def total(v, offsets):
        y = attended([0 * v, 0 * v, v], offsets, offsets)
        return y.sum(), y

    v = np.array([2, 4, 99], "float32").reshape(3, 1, 1)
    gradient, y = jax.jit(jax.grad(total, has_aux=True))(v, np.array([0, 2]))
    assert (y.ravel().tolist(), gradient.ravel().tolist()) == ([3, 3, 0], [1, 1, 0])


@pytest.mark.parametrize("poisoned", range(3))
@pytest.mark.parametrize("backend", ["cpu", "portable"])
def test_a_nan_reaches_only_the_tokens_that_see_it(poisoned, backend, torch, rng):
    arrays, near = [rng.standard_normal((90, 1, 4)) for _ in "qkv"], np.arange(90)
    arrays[poisoned][40] = np.nan
    with sr.use_backend(backend):
        y, *gradients = with_gradients(torch, arrays, [0, 90], [0, 90], window=(3, 0))
    assert np.isnan(y).any((1, 2)).nonzero()[0].tolist() == [40, 41, 42, 43][: 4 if poisoned else 1]
    assert all(np.isfinite(g[abs(near - 40) > 3]).all() for g in gradients)


def test_large_scores_keep_their_shares(torch):
    q, v = np.full((4, 1, 1), 1e5, "float32"), np.arange(4, dtype="float32").reshape(4, 1, 1)
    inputs = [torch.tensor(x, requires_grad=True) for x in (q, q, v)]
    (y := attended(inputs, [0, 4], [0, 4])).sum().backward()
    assert (y.ravel().tolist(), inputs[2].grad.ravel().tolist()) == ([1.5] * 4, [1] * 4)


def test_it_runs_on_every_back_end(anywhere, rng):
    arrays = [rng.standard_normal((7, heads, 3)) for heads in (4, 2, 2)]
    options = {"softcap": 2, "slopes": rng.random(4), "dropout": 0.5, "seed": 1, "causal": True}
    found = attended([on(anywhere, x) for x in arrays], [0, 4, 7], [0, 2, 7], **options)
    with sr.use_backend("cpu"):
        expected = attended(arrays, [0, 4, 7], [0, 2, 7], **options)
    np.testing.assert_allclose(to_numpy(found), expected, 1e-12, 1e-14)


@pytest.mark.parametrize(("dtype", "step"), [("float16", 2**-11), ("bfloat16", 2**-8)])
def test_half_types_are_rounded_only_once(dtype, step, torch, rng):
    arrays = [
        torch.tensor(rng.standard_normal((70, 2, 8))).to(getattr(torch, dtype)) for _ in "qkv"
    ]
    found = attended([x.requires_grad_() for x in arrays], [0, 70], [0, 70])
    found.sum().backward()
    assert found.dtype == arrays[2].grad.dtype == arrays[0].dtype
    expected = by_loop(*(x.detach().double() for x in arrays), [0, 70], [0, 70])
    np.testing.assert_allclose(found.detach().double(), expected, step, 1e-6)


@pytest.mark.parametrize("window", [None, (5, 2)])
@pytest.mark.parametrize("causal", [False, True])
def test_half_precision_self_attention_which_a_gpu_leaves_to_torch(causal, window, autograd, rng):
    arrays = [rng.standard_normal((50, heads, 8)).astype("float16") for heads in (4, 2, 2)]
    q, rows = R(on(autograd, arrays[0]), [0, 9, 9, 50]), [0, 9, 9, 50]
    k, v = (q.with_values(on(autograd, x)) for x in arrays[1:])
    found = to_numpy(attention(q, k, v, causal=causal, window=window).values)
    np.testing.assert_allclose(found, by_loop(*arrays, rows, rows, causal, window=window), 0, 4e-3)


def test_what_torchs_flash_attention_is_given(torch, rng, monkeypatch):
    """CPU tensors stand in for a GPU's, and the loop for the kernel, under its real signature."""
    from serrate.hosts.torch import host, layers

    if layers._varlen_attn() is None:
        pytest.skip("this release of torch has no varlen_attn with windows and groups")

    def stand_in(q, k, v, rows, key_rows, most, most_keys, scale, window_size, enable_gqa):
        assert (rows.dtype, most, most_keys, enable_gqa) == (torch.int32, 41, 41, True)
        window = [None if side == -1 else side for side in window_size]
        arrays = map(to_numpy, (q, k, v, rows, key_rows))
        return torch.tensor(by_loop(*arrays, False, scale, window)).half()

    flash = mock.create_autospec(layers._varlen_attn(), side_effect=stand_in)
    monkeypatch.setattr(layers, "_varlen_attn", lambda: flash)
    monkeypatch.setattr(layers, "has_flash", lambda x: True)
    monkeypatch.setattr(host.Torch, "own_attention", host.TorchDevice.own_attention)
    for options in [(False, None), (True, None), (True, (5, 2))]:
        test_half_precision_self_attention_which_a_gpu_leaves_to_torch(*options, "torch", rng)
    x = R(torch.zeros(3, 1, 8).half(), [0, 3])
    attention(x, x, x, softcap=1)
    assert [call.kwargs["window_size"] for call in flash.mock_calls] == [(-1, -1), (-1, 0), (5, 0)]


def test_strided_values_and_outer_levels(rng):
    fused = rng.standard_normal((3, 2, 40, 10))
    arrays = [fused[0].swapaxes(0, 1)[::-1], fused[1].swapaxes(0, 1), fused[2].T[:, :, ::-1]]
    arrays[2] = arrays[2].transpose(1, 2, 0)
    nested = [R(R(x, [0, 5, 5, 40]), [0, 1, 3]) for x in arrays]
    found = attention(*nested)
    assert found.offsets.tolist() == [0, 1, 3]
    np.testing.assert_allclose(found.values.values, by_loop(*arrays, *[[0, 5, 5, 40]] * 2), 1e-12)


def test_dropout_drops_its_share_independently_and_follows_the_seed(torch):
    def kept(**options):
        zeros, v = torch.zeros(300, 2, 1), torch.eye(300)[:, None].expand(-1, 2, -1)
        return attended([zeros, zeros, v], [0, 300], [0, 300], dropout=0.25, **options) * 300

    first = kept(seed=1)
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert float(first.mean()) == pytest.approx(1, abs=0.006)
    others = [kept(seed=2), kept(seed=1 + 2**32), first.transpose(0, 2)]
    for other in (*others, *(first.roll(1, axis) for axis in range(3))):
        assert float((first * other).mean()) == pytest.approx(1, abs=0.012)
    torch.manual_seed(0)
    once, twice = kept(), kept()
    torch.manual_seed(0)
    assert (once.equal(kept()), once.equal(twice)) == (True, False)


def test_compiled_dropout_draws_anew_at_each_run(torch, rng):
    jax, x = need("jax"), rng.standard_normal((9, 1, 2)).astype("float32")

    def call(x, offsets, seed=None):
        return attended([x, x, x], offsets, offsets, dropout=0.5, seed=seed)

    compiled = torch.compile(call, backend="aot_eager", fullgraph=True)
    given = torch.tensor(x), torch.tensor([0, 9])
    assert not compiled(*given).equal(compiled(*given))
    for seed in (3, 4):
        found = jax.jit(call)(x, np.array([0, 9]), seed)
        np.testing.assert_array_equal(found, call(x, [0, 9], seed))
    with pytest.raises(Exception, match="repeat one draw; pass seed="):
        jax.jit(call)(x, np.array([0, 9]))


def test_a_seed_that_counts_steps_does_not_compile_again(torch, rng):
    x, graphs = torch.tensor(rng.standard_normal((9, 1, 2))), []

    def call(x, seed):
        return attended([x, x, x], [0, 9], [0, 9], dropout=0.5, seed=seed)

    compiled = torch.compile(call, backend=lambda g, _: graphs.append(g) or g, fullgraph=True)
    for seed in (2, 3, 4, 2**31 + 5, 2**40 + 6, 2**63 - 1):
        np.testing.assert_array_equal(compiled(x, seed), call(x, seed))
    assert len(graphs) <= 2


def test_memory_follows_the_tokens():
    x = np.ones((3000, 1, 4), "float32")
    attended([x] * 3, [0, 3000], [0, 3000])
    tracemalloc.start()
    attended([x] * 3, [0, 3000], [0, 3000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes < peak < 3 * x.nbytes + 30_000 * sr.get_num_threads()


def rows_of(lengths, *cell, dtype="float32"):
    return R.from_lengths(np.zeros((sum(lengths), *cell), dtype), lengths)


X = rows_of([1, 2], 2, 4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q": rows_of([1, 2], 8)}, r"q must have values of \[total, heads, d\].* \(3, 8\)"),
        ({"q": rows_of([3], 2, 4)}, "q and k must have equally many rows, but have 1 and 2"),
        ({"q": rows_of([1, 2], 2, 5)}, "numbers in a head, but have 5 and 4"),
        ({"q": rows_of([1, 2], 3, 4)}, "q has 3 and k has 2"),
        ({"q": R(X, [0, 2])}, "ragged levels, but have 2 and 1"),
        ({"v": rows_of([1, 2], 1, 4)}, "k and v must have equally many heads, but have 2 and 1"),
        ({"v": rows_of([2, 1], 2, 4)}, "row 0 has 1 elements in k and 2 in v"),
        ({"k": rows_of([1, 2], 2, 4, dtype="float64")}, "k is float64 and q is float32"),
        ({"k": rows_of([1, 2], 2, 4, dtype="complex64")}, "k must hold real numbers"),
        ({"window": 3}, r"window must be \(left, right\).* int 3"),
        ({"window": (-1, 0)}, r"window\[0\] must be at least 0, but is -1"),
        ({"scale": np.nan}, "scale must be a finite real number, but is nan"),
        ({"softcap": 0}, "softcap must be above 0, or None, but is 0"),
        ({"dropout": 1}, "dropout must be at least 0 and below 1, but is 1"),
        ({"slopes": [1.0]}, r"each of the 2 heads of q, but has shape \(1,\)"),
        ({"causal": 1}, "causal must be True or False"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=f"^attention: .*{message}"):
        attention(**{"q": X, "k": X, "v": X, **changes})
