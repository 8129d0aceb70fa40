"""Samples of what `make accuracy` checks in full, and the other float types."""

import numpy as np
import pytest

from tests.support.accuracy import FUNCTIONS, LIMIT, on_values, ulps, worst
from tests.support.arrays import numpy_dtype
from tests.support.peers import need


def hard_arguments(dtype):
    """The edges of the type, and the neighbours of places where a formula changes or cancels."""
    info = np.finfo(dtype)
    points = [
        0,
        info.smallest_subnormal,
        info.tiny,
        info.max,
        np.inf,
        np.nan,
        6,
        20,
        2.0**17,
        2.0**44,
    ]
    points += [2.0**-60, 0.5, 1, 2, 2.0**60, np.log(info.max), np.log(info.max) + np.log(2)]
    points += [np.cbrt(info.max), np.sqrt(info.max)]
    points += [*np.arange(1, 60) * np.log(2) / 4, *np.arange(1, 90_000) * (np.pi / 2)]
    with np.errstate(all="ignore"):
        x = np.array(points, dtype)
        x = np.concatenate([x, np.nextafter(x, dtype(0)), np.nextafter(x, dtype(np.inf))])
    return np.concatenate([x, -x])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_float32(name):
    spread = np.arange(0, 2**32, 1021, dtype=np.uint32).view(np.float32)
    error, argument = worst(name, np.concatenate([spread, hard_arguments(np.float32)]), np.float64)
    assert error <= LIMIT, argument


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="needs a wider type than float64")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_float64(name, rng):
    spread = rng.integers(0, 2**64, 100_000, np.uint64).view(np.float64)
    usual = rng.standard_normal(400_000) * rng.lognormal(0, 3, 400_000)
    x = np.concatenate([spread, usual, hard_arguments(np.float64)])
    error, argument = worst(name, x, np.longdouble)
    assert error <= LIMIT, argument


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_half_precision_number(name, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(numpy_dtype(dtype))
    error, argument = worst(name, x, np.float64, need("ml_dtypes").finfo(x.dtype))
    assert error <= 0.501, argument


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["sin", "tanh"])
def test_bounded_functions_never_pass_one(name, dtype):
    near_peaks = np.linspace(-1e-3, 1e-3, 100_001) + np.pi / 2 * np.array([[1], [3], [12]])
    x = np.concatenate([near_peaks.ravel(), np.linspace(5, 25, 200_000)]).astype(dtype)
    assert np.abs(on_values(FUNCTIONS[name], x)).max() == 1


def test_the_measure_sees_errors():
    exact = np.array([1, 1, 0, 2.0**-149, np.inf, np.nan])
    result = np.array([1 + 2.0**-21, np.nan, -0.0, 0, 3e38, 1], np.float32)
    assert ulps(result, exact, 23, -126).tolist() == [4, np.inf, np.inf, 1, np.inf, np.inf]
