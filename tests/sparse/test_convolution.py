"""`conv`, `conv_transpose` and `max_pool` against loops, dense torch and their own cases."""

import gc
import weakref

import numpy as np
import pytest

import serrate as sr
from serrate.backends.cpu import backend as cpu
from serrate.sparse import neighbours
from tests.support import networks
from tests.support.arrays import host_of, on, to_numpy
from tests.support.networks import random_sites
from tests.support.peers import need

s = sr.sparse


def cloud(rng, sizes, count, channels, dtype="float64"):
    sites = random_sites(rng, sizes, count)
    values = rng.standard_normal((sites.shape[1], channels)).astype(dtype)
    return sr.Coo(sites.astype(rng.choice(["int32", "int64"])), values, (*sizes, channels))


def random_window(rng, dims):
    """The sizes of a grid that it fits, a kernel and the other options."""
    kernel, stride, dilation = rng.integers(1, [[5], [4], [3]], (3, dims)).tolist()
    padding = rng.integers(0, 3, (dims, 2)).tolist()
    sizes = [k * d + int(rng.integers(4)) for k, d in zip(kernel, dilation)]
    return (3, *sizes), kernel, {"stride": stride, "padding": padding, "dilation": dilation}


def assert_entries(found, expected, tolerance=1e-12):
    np.testing.assert_array_equal(to_numpy(found.indices), expected[0])
    np.testing.assert_allclose(to_numpy(found.values), expected[1], tolerance, tolerance)


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_they_equal_loops(dims, rng, set_threads):
    for trial in range(12):
        set_threads(1 + trial % 3)
        sizes, kernel, window = random_window(rng, dims)
        groups, (depth, width) = 1 + trial % 3, rng.choice([1, 3, 4, 19], 2)
        x = cloud(rng, sizes, rng.integers(25), groups * depth)
        given = x.indices, x.values, sizes
        weight, bias = (rng.standard_normal((*n, groups * width)) for n in ((*kernel, depth), ()))

        y = s.conv(x, weight, bias, groups=groups, **window)
        assert_entries(y, networks.conv(*given, weight, bias, groups=groups, **window))
        same = {"groups": groups, "dilation": window["dilation"], "submanifold": True}
        assert_entries(s.conv(x, weight, **same), networks.conv(*given, weight, **same))

        up = rng.standard_normal((*kernel, groups * width, 3))
        for coarse in (y, cloud(rng, y.shape[:-1], 20, groups * width)):
            back = s.conv_transpose(coarse, up, [1.0, 2.0, 3.0], like=x, **window)
            parts = coarse.indices, coarse.values, x.indices, sizes
            expected = networks.conv_transpose(*parts, up, np.arange(1.0, 4), **window)
            assert_entries(back, (x.indices, expected))

        del window["dilation"]
        assert_entries(s.max_pool(x, kernel, **window), networks.max_pool(*given, kernel, **window))


@pytest.mark.parametrize(
    ("channels", "groups", "window"),
    [
        ((32, 64), 1, {"padding": 1, "submanifold": True}),
        ((10, 40), 2, {"stride": 2, "padding": 2, "dilation": 2}),
        ((40, 40), 40, {"padding": 1}),
    ],
)
def test_many_sites_equal_dense_torch_with_any_threads(
    channels, groups, window, rng, torch, set_threads
):
    """Enough for several blocks and stripes. The bits must not depend on where they are cut."""
    shapes = (3, 3, channels[0] // groups, channels[1]), channels[1:]
    x = cloud(rng, (2, 70, 90), 4500, channels[0], "float32").to("torch")
    given = [x.values, *(torch.tensor(rng.standard_normal(n), dtype=torch.float32) for n in shapes)]
    values, weight, bias = (z.requires_grad_() for z in given)
    found = []
    for threads in (1, 2, 7):
        set_threads(threads)
        y = s.conv(sr.Coo(x.indices, values, x.shape), weight, bias, groups=groups, **window)
        found.append([y.values, *torch.autograd.grad(y.values.sin().sum(), given)])
        assert all(map(torch.equal, found[0], found[-1]))

    options = {name: n for name, n in window.items() if name != "submanifold"}
    dense = x.to_dense().movedim(-1, 1).double(), weight.permute(3, 2, 0, 1).double(), bias.double()
    sums = torch.conv2d(*dense, groups=groups, **options).movedim(1, -1)
    assert y.shape == sums.shape
    sums = sums[tuple(y.indices)]
    for ours, theirs in zip(found[0], [sums, *torch.autograd.grad(sums.sin().sum(), given)]):
        assert (ours - theirs).abs().max() < 3e-5 * theirs.abs().max()


def test_the_transpose_equals_that_of_dense_torch(rng, torch):
    fine, coarse = (cloud(rng, sizes, 40, 4).to("torch") for sizes in ((2, 8, 9), (2, 3, 4)))
    weight, window = (
        torch.tensor(rng.standard_normal((3, 2, 4, 3))),
        {"stride": 2, "padding": (1, 0)},
    )
    back = s.conv_transpose(coarse, weight, like=fine, dilation=2, **window)
    given = coarse.to_dense().movedim(-1, 1), weight.permute(2, 3, 0, 1)
    dense = torch.conv_transpose2d(*given, dilation=2, output_padding=(1, 0), **window)
    torch.testing.assert_close(back.values, dense.movedim(1, -1)[tuple(fine.indices)])


def line(sites, features, width, samples=1, host="numpy"):
    return sr.Coo(sites, on(host, np.array(features)[:, None]), (samples, width, 1))


def taps(*numbers):
    return [[[number]] for number in numbers]


def listed(x):
    return to_numpy(x.values).ravel().tolist()


def test_samples_of_a_batch_do_not_touch(anywhere):
    x = line([[0, 1, 1], [3, 0, 3]], [1.0, 10.0, 100.0], 4, 2, anywhere)
    assert listed(s.conv(x, taps(1, 1, 1), submanifold=True)) == [1, 10, 100]


def test_an_even_kernel_is_in_its_place(anywhere):
    y = s.conv(line([[0, 0], [0, 1]], [2.0, 3.0], 2, host=anywhere), taps(1, 10), padding=1)
    assert (listed(y), y.shape, host_of(y.values)) == ([20, 32, 3], (1, 3, 1), anywhere)


def test_the_maximum_is_of_stored_sites_and_ties_share_its_gradient(torch):
    x = line([[0] * 5, [0, 1, 2, 4, 5]], [-2.0, -2.0, -7.0, np.nan, 1.0], 6, host="torch")
    y = s.max_pool(x.with_values(x.values.requires_grad_()), 2)
    np.testing.assert_array_equal(listed(y), [-2, -7, np.nan])
    y.values[:2].sum().backward()
    assert x.values.grad.ravel().tolist() == [0.5, 0.5, 1, 0, 0]


def test_an_absent_site_times_an_infinite_weight_is_zero():
    x = line([[0, 0], [0, 2]], [1.0, 2.0], 4)
    assert listed(s.conv(x, taps(np.inf, 3, np.nan), submanifold=True)) == [3, 6]


def test_integers_stay_exact_and_other_dtypes_are_kept():
    sites, weight = [[0, 0], [0, 1]], np.array(taps(1, 2))
    assert listed(s.conv(line(sites, [2**60, 1], 2), weight, [1])) == [2**60 + 3]
    assert listed(s.conv(line(sites, [1, 2], 2), weight, np.array([0.5]))) == [5.5]
    assert listed(s.conv(line(sites, [1j, 2], 2), weight * 1j, [1j])) == [-1 + 5j]
    assert listed(s.max_pool(line(sites, [2**60, 2**60 + 1], 2), 2)) == [2**60 + 1]
    halves = line([[0] * 3, [0, 1, 2]], np.array([2048, 1, 1], "float16"), 3)
    for y, expected in ((s.conv(halves, taps(1.0, 1.0, 1.0)), 2050), (s.max_pool(halves, 3), 2048)):
        assert (y.dtype, listed(y)) == ("float16", [expected])


@pytest.mark.parametrize("size", [10**6, 2**40, 2**63 - 9])
def test_the_size_of_the_grid_costs_nothing(size, rng):
    near = cloud(rng, (2, 6, 6, 6), 40, 3)
    far = np.array([[0], *[[size - size % 2 - 10]] * 3])
    x = sr.Coo(
        np.hstack([near.indices, near.indices + far]),
        np.tile(near.values, (2, 1)),
        (2, *[size] * 3, 3),
    )
    weight = rng.standard_normal((3, 3, 3, 3, 3))
    for window in ({"submanifold": True}, {"stride": 2, "padding": 2}):
        expected = networks.conv(x.indices, x.values, x.shape[:-1], weight, **window)
        assert_entries(s.conv(x, weight, **window), expected)


@pytest.mark.parametrize("shape", [(2, 5, 5, 3), (0, 5, 5, 3), (1, 0, 0, 3)])
def test_an_empty_cloud_is_ordinary(shape, torch):
    given = [torch.ones(n, requires_grad=True) for n in ((0, 3), (3, 3, 3, 3), (3,))]
    x, (_, weight, bias) = sr.Coo(np.zeros((3, 0), int), given[0], shape), given
    down = s.conv(s.conv(x, weight, bias, submanifold=True), weight, bias, stride=2)
    results = s.conv_transpose(down, weight, bias, like=x, stride=2), s.max_pool(x, 2)
    assert [y.values.shape for y in results] == [(0, 3)] * 2
    gradients = torch.autograd.grad(sum(y.values.sum() for y in results), given)
    assert not any(gradient.any() for gradient in gradients)


def test_a_stride_may_miss_every_site_and_channels_may_be_none(anywhere):
    x = line([[0], [1]], [1.0], 3, host=anywhere)
    assert s.conv(x, taps(1), stride=2).nnz == s.max_pool(x, 1, stride=2).nnz == 0
    none = s.conv(x, on(anywhere, np.ones((1, 1, 0))))
    assert listed(s.conv(none, on(anywhere, np.ones((1, 0, 2))), [3.0, 4.0])) == [3, 4]


def test_a_site_that_nothing_reaches_gets_the_bias():
    nothing, fine = line(np.zeros((2, 0), int), [], 2), line([[0], [3]], [1.0], 4)
    assert listed(s.conv_transpose(nothing, taps(1, 1), [5.0], like=fine, stride=2)) == [5]


def test_a_peer_comes_back_as_it_came(rng, torch):
    x, weight = cloud(rng, (2, 5, 5), 20, 3, "float32"), np.ones((2, 2, 3, 4), "float32")
    expected = s.max_pool(s.conv(x, weight), 2).to_dense()
    for host in ("torch", "paddle"):
        need(host)
        given = x.to(host).to_native()
        y = s.max_pool(s.conv(given, on(host, weight)), 2)
        assert type(y) is type(given)
        np.testing.assert_array_equal(to_numpy(y.to_dense()), expected)
    np.testing.assert_array_equal(s.max_pool(s.conv(x.to_csr(), weight), 2).to_dense(), expected)


def test_a_map_is_built_once_for_a_pattern(rng, torch, monkeypatch):
    built = []
    for name in ("matching_pairs", "reaching_pairs"):
        build = getattr(cpu, name)
        monkeypatch.setattr(cpu, name, lambda *given, f=build: built.append(f) or f(*given))
    x = cloud(rng, (1, 8, 8), 30, 4).to("torch")
    weight = torch.ones(3, 3, 4, 4, dtype=torch.float64, requires_grad=True)

    def network():
        fine = s.conv(s.relu(s.conv(x, weight, submanifold=True)), weight, submanifold=True)
        coarse = s.conv(s.conv(fine, weight, stride=2), weight, submanifold=True)
        return s.conv_transpose(coarse, weight, like=fine, stride=2).values.sum()

    with torch.inference_mode():
        first = network()
    network().backward()
    assert (len(built), network()) == (3, first)


def test_maps_are_bounded_and_go_with_their_pattern(rng, monkeypatch):
    monkeypatch.setattr(neighbours, "MOST_MAPS", 4)
    x = y = cloud(rng, (1, 9), 5, 1)
    maps = []
    gc.disable()
    try:
        for _ in range(6):
            s.conv(y, taps(1, 1, 1), submanifold=True)
            source, y = y._pattern, s.conv(y, taps(1))
            maps += map(weakref.ref, source.maps.own.values())
        np.testing.assert_array_equal(y.values, x.values)
        del y, source
        assert sum(kept() is not None for kept in maps) == 4
        del x
        assert not any(kept() for kept in maps)
    finally:
        gc.enable()


def test_edited_indices_cannot_crash_it(rng, torch):
    for _ in range(10):
        x = cloud(rng, (2, 9, 9), 60, 4).to("torch")
        x.indices[...] = torch.tensor(rng.integers(-(2**31), 2**31, (3, 60)) >> rng.integers(31))
        weight = torch.ones(3, 3, 4, 4, dtype=torch.float64, requires_grad=True)
        for y in (s.conv(x, weight, submanifold=True), s.conv(x, weight), s.max_pool(x, 2)):
            assert y.values.shape[1] == 4
            (y.values.sum() + weight.sum()).backward()


X, W = sr.Coo([[0], [1], [2]], np.ones((1, 4)), (1, 5, 5, 4)), np.ones((3, 3, 4, 6))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: s.conv(X, W[:, :, :3]), ValueError, r"in = 4, .* has shape \(3, 3, 3, 6\)"),
        (lambda: s.conv(X, W, groups=2), ValueError, "in / groups = 2, as x has 4 channels"),
        (lambda: s.conv(X, W, groups=3), ValueError, "groups must divide the 4 channels.* is 3"),
        (lambda: s.conv(X, W[0]), ValueError, r"conv: weight must .* has shape \(3, 4, 6\)"),
        (lambda: s.conv(X, W[:0]), ValueError, "2 positive sizes"),
        (lambda: s.conv(X, W, np.ones(4)), ValueError, r"bias must have shape \(6,\).* \(4,\)"),
        (lambda: s.conv(X, W, stride=2, submanifold=True), ValueError, "stride must be 1 .* is 2"),
        (lambda: s.conv(X, W, padding=2, submanifold=True), ValueError, r"0 or \(1, 1\) .* is 2"),
        (lambda: s.conv(X, W, stride=(1, 0)), ValueError, r"stride\[1\] must be at least 1"),
        (lambda: s.conv(X, W, stride=(1, 1, 1)), ValueError, "stride must be one int, or 2"),
        (lambda: s.conv(X, W, stride=2**63), ValueError, "stride must be below"),
        (lambda: s.conv(X, W, padding=-1), ValueError, "padding must be at least 0, but is -1"),
        (lambda: s.conv(X, W, padding=2**62), ValueError, r"below 2\*\*63 with its padding"),
        (lambda: s.conv(X, W, padding="same"), TypeError, "padding must be an int, but is str"),
        (lambda: s.conv(X, W, dilation=3), ValueError, r"must fit in x, but it spans \(7, 7\)"),
        (lambda: s.conv(X.to_dense(), W), ValueError, "x must be sparse"),
        (lambda: s.conv(sr.Coo.from_dense(X.to_dense()), W), ValueError, "the channels dense"),
        (lambda: s.conv_transpose(X, W, like=X), ValueError, r"be \(1, 3, 3\).* are \(1, 5, 5\)"),
        (lambda: s.conv_transpose(X, W, like=s.eye(2)), ValueError, "like must have 3 sparse"),
        (lambda: s.max_pool(X, 0), ValueError, "max_pool: kernel must be at least 1, but is 0"),
        (lambda: s.max_pool(X * 1j, 2), TypeError, "real numbers"),
        (lambda: s.max_pool(X, 10**12, padding=10**12), MemoryError, "needs"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
