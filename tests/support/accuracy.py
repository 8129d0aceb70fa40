"""Errors in units of the last place. `python -m tests.support.accuracy` tries every float32."""

import functools
import sys

import numpy as np

import serrate as sr

LIMIT = 3

# Each gets an array of a wider type. NumPy's own errors are far below an ULP of the narrower one.
REFERENCES = {
    "relu": lambda x: np.where(x <= 0, 0, x),
    "relu6": lambda x: np.where(x <= 0, 0, np.minimum(x, 6)),
    "leaky_relu": lambda x: np.where(x > 0, x, x * 0.01),
    "abs": np.abs,
    "neg": np.negative,
    "square": np.square,
    "deg2rad": np.deg2rad,
    "rad2deg": np.rad2deg,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "tan": np.tan,
    "asin": np.arcsin,
    "atan": np.arctan,
    "sinh": np.sinh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "atanh": np.arctanh,
    "expm1": np.expm1,
    "log1p": np.log1p,
}
FUNCTIONS = {name: getattr(sr.sparse, name) for name in REFERENCES}
for _p in (0.1, 1.5, 3, 7, 100.25):
    # An array of exponents keeps NumPy from shortcuts that treat -0 and -inf unlike C's pow.
    REFERENCES[f"pow {_p}"] = lambda x, p=_p: np.power(x, np.full_like(x, p))
    FUNCTIONS[f"pow {_p}"] = functools.partial(sr.sparse.pow, p=_p)


def on_values(function, values):
    """A sparse function's results for a plain array, as the dense part of one entry."""
    return function(sr.Coo([[0]], values[None], (1, *values.shape))).values[0]


def ulps(result, exact, digits, least_exponent):
    """A wrong NaN, infinity or sign of zero counts as infinitely wrong."""
    with np.errstate(all="ignore"):
        rounded, result = exact.astype(result.dtype).astype(exact.dtype), result.astype(exact.dtype)
        exponent = np.maximum(np.frexp(exact)[1] - 1, least_exponent)
        errors = np.ldexp(np.abs(result - exact), digits - exponent)
    errors[np.isnan(errors)] = np.inf
    errors[np.isinf(rounded) & (result == rounded) | np.isnan(result) & np.isnan(exact)] = 0
    errors[(exact == 0) & ((result != 0) | (np.signbit(result) != np.signbit(exact)))] = np.inf
    return errors


def worst(name, x, wider, info=None):
    """The greatest error, and the argument that has it."""
    info = info or np.finfo(x.dtype)
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](x.astype(wider))
        result, rounded = on_values(FUNCTIONS[name], x), exact.astype(x.dtype)
        bits = f"u{x.itemsize}"
        differs = (result.view(bits) != rounded.view(bits)) & ~(np.isnan(result) & np.isnan(exact))
    if not differs.any():
        return 0.5, np.nan  # correctly rounded
    errors = ulps(result[differs], exact[differs], info.nmant, info.minexp)
    return float(errors.max()), float(x[differs][errors.argmax()])


def sweep(name, step=1 << 15):
    """`worst` over all 2**32 bit patterns."""
    patterns = np.arange(step, dtype=np.uint32)
    batches = ((patterns + np.uint32(start)).view(np.float32) for start in range(0, 2**32, step))
    return max(worst(name, batch, np.float64) for batch in batches)


if __name__ == "__main__":
    failed = False
    for name in sys.argv[1:] or FUNCTIONS:
        error, argument = sweep(name)
        print(f"{name:12} {error:5.2f} ULP at {argument!r}", flush=True)
        failed |= error > LIMIT
    sys.exit(failed)
