"""`voxelize` against a loop over points."""

import math

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import host_of, on, to_numpy
from tests.support.peers import need

voxelize = sr.sparse.voxelize


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_it_equals_a_loop(dims, anywhere, rng):
    offsets, size = [0, 0, 40, 40, 70, 70], [0.5, 1, 2.5][:dims]
    points, features = rng.standard_normal((70, dims)) * 2, rng.standard_normal((70, 2))
    clouds = sr.Ragged(on(anywhere, points), offsets)
    voxels, inverse, origin = voxelize(clouds, size, clouds.with_values(on(anywhere, features)))
    assert {host_of(x) for x in (voxels.values, inverse, origin)} == {anywhere}

    cells = [[math.floor(p / edge) for p, edge in zip(point, size)] for point in points]
    assert to_numpy(origin).tolist() == np.min(cells, 0).tolist()
    assert voxels.shape == (5, *np.ptp(cells, axis=0) + 1, 2)
    sites = [(1 if i < 40 else 3, *cell - to_numpy(origin)) for i, cell in enumerate(cells)]
    distinct = sorted(set(sites))
    assert list(map(tuple, to_numpy(voxels.indices).T)) == distinct
    assert [distinct[i] for i in to_numpy(inverse)] == sites
    means = [features[[other == site for other in sites]].mean(0) for site in distinct]
    np.testing.assert_allclose(to_numpy(voxels.values), means, 1e-12)


def test_negative_points_round_down():
    voxels, inverse, origin = voxelize([[-0.5], [0.5]], 1)
    assert (voxels.values.tolist(), inverse.tolist(), origin) == ([[-0.5], [0.5]], [0, 1], -1)


def test_integer_points_stay_exact():
    found = voxelize([[2**60 + 1], [2**60], [2**60 + 2]], 2, [1, 2, 5])
    assert (found.voxels.values.tolist(), found.origin) == ([[1.5], [5]], 2**59)


def test_a_batch_may_come_in_any_form():
    a, b = np.array([[0.0, 1.0], [0.5, 1.5]]), np.array([[3.0, 1.0], [0.0, -1.0]])
    forms = (
        [a, b],
        [a.tolist(), b.tolist()],
        np.stack([a, b]),
        sr.Ragged(np.vstack([a, b]), [0, 2, 4]),
    )
    for clouds in forms:
        for features in (None, clouds, np.vstack([a, b])):
            voxels = voxelize(clouds, 1, features).voxels
            assert voxels.indices.T.tolist() == [[0, 0, 2], [1, 0, 0], [1, 3, 2]]
            assert voxels.values.tolist() == [[0.25, 1.25], [0, -1], [3, 1]]
    assert voxelize([[], a.tolist()], 1).voxels.indices.T.tolist() == [[1, 0, 0]]


def test_an_empty_cloud_is_ordinary():
    voxels, inverse, origin = voxelize(np.zeros((0, 3), "float32"), 0.1)
    assert (voxels.shape, voxels.dtype) == ((1, 0, 0, 0, 3), "float32")
    assert (inverse.tolist(), origin.tolist()) == ([], [0, 0, 0])


def test_far_points_cost_no_memory():
    voxels = voxelize([[-1e15, 0, 1e15], [1e15, 1e15, -1e15]], 0.5).voxels
    assert sr.sparse.conv(voxels, np.ones((3, 3, 3, 3, 1)), submanifold=True).nnz == 2


@pytest.mark.parametrize("host", ["torch", "paddle", "jax"])
def test_points_and_features_have_gradients(host):
    points = np.array([[0.25], [1.5], [0.75]], "float32")
    for mean in (lambda x: voxelize(x, 1), lambda x: voxelize(points, 1, x)):
        if host == "jax":
            gradient = need("jax").grad(lambda x, f=mean: f(x).voxels.values.sum())(
                on(host, points)
            )
        else:
            need(host)
            x = on(host, points.copy())
            x.requires_grad = True
            mean(x).voxels.values.sum().backward()
            gradient = x.grad
        assert to_numpy(gradient).ravel().tolist() == [0.5, 1, 0.5]


POINTS = np.ones((2, 3))


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        (([[0, 1], [2, np.nan]], 1), ValueError, r"be finite, but points\[1, 1\] = nan"),
        (([[-np.inf, 1]], 1), ValueError, r"voxelize: points must be finite.* = -inf"),
        (
            ([[1e30]], 1),
            ValueError,
            r"2\*\*62 voxels of size 1 from 0, but points\[0, 0\] = 1e\+30",
        ),
        ((POINTS, 0), ValueError, "size must be positive and finite, but is 0"),
        ((POINTS, [1, -0.5, 1]), ValueError, r"size\[1\] must be positive and finite, but is -0.5"),
        ((POINTS, np.nan), ValueError, "but is nan"),
        ((POINTS, [1, 1]), ValueError, "size must be one number, or 3"),
        ((POINTS, "1"), TypeError, "size must be"),
        ((POINTS, True), TypeError, "size must be a real number"),
        ((POINTS * 1j, 1), TypeError, "points must hold real numbers"),
        ((np.ones((2, 6)), 1), ValueError, r"1 to 3 dims.* has shape \(2, 6\)"),
        (([-0.5, 0.5], 1), ValueError, r"\[n, dims\]"),
        (([[[1, 2], [3]]], 1), ValueError, "some have 1 numbers and some 2"),
        ((POINTS, 1, np.ones((3, 1))), ValueError, r"features must be \[2, channels\]"),
        (
            ([POINTS, POINTS[:1]], 1, [POINTS[:1], POINTS]),
            ValueError,
            r"\[2, 1\], but has \[1, 2\]",
        ),
    ],
)
def test_bad_input_is_named(given, error, words):
    with pytest.raises(error, match=words):
        voxelize(*given)
