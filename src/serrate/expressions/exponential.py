"""Branch-free formulas built on exp and log, for float32 and float64."""

from __future__ import annotations

import math

from serrate.base.dtypes import FLOAT32, FLOAT64
from serrate.expressions.expr import Expr, fabs, fma, sqrt, trunc, where
from serrate.expressions.floats import (
    at_least,
    at_most,
    bits,
    fitted,
    fraction_bits,
    nearest,
    odd_series,
    pick,
    polynomial,
    power_of_two,
    small_integer_as_float,
    times_sign,
    two_product,
    two_sum,
)

# Below this, expm1(x) and log1p(x) round to x in both precisions.
_TINY = 2.0**-60


def _exp_parts(x: Expr, tail: Expr | None = None) -> tuple[Expr, Expr, Expr]:
    """`exp(x + tail) = 2**k * (1 + p)`: gives `p`, then `k` as `nearest` does."""
    k, low_bits = nearest(x, 1 / math.log(2))
    high, low = fitted(x, "ln2")
    r = fma(k, -high, x)
    r = fma(k, -low, r) if tail is None else r + fma(k, -low, tail)
    return fma(r * r, polynomial(r, "expm1"), r), k, low_bits


def exp(x: Expr, tail: Expr | None = None, *, doublings: int = 0) -> Expr:
    """`exp(x + tail) * 2**doublings`."""
    limit = pick(x, 110, 760)  # past overflow and underflow
    p, k, _ = _exp_parts(at_least(at_most(x, limit), -limit), tail)
    # 2**k may be out of range where the result is not, so it is applied in two halves.
    half, half_bits = nearest(k, 0.5)
    _, rest_bits = nearest(k - half + doublings, 1)
    scale = power_of_two(half_bits, x)
    return fma(p, scale, scale) * power_of_two(rest_bits, x)


def exp_of_negative(x: Expr) -> Expr:
    """`exp` in half the steps, for a softmax's `x <= 0`. A result that would be subnormal is 0."""
    p, _, k = _exp_parts(x)
    scale = power_of_two(k, x)
    return where(x < pick(x, -87, -708), 0, fma(p, scale, scale))


def expm1(x: Expr) -> Expr:
    p, _, k = _exp_parts(at_least(at_most(x, pick(x, 89, 710)), -40))
    half = power_of_two(k - 1, x)  # 2**k itself overflows just before the result does
    return where(fabs(x) < _TINY, x, fma(p, half, half - 0.5) * 2)


def tanh(x: Expr) -> Expr:
    """With `|x| = k ln(2) / 2 + r`, tanh(|x|) follows from tanh(r) by the addition theorem.

    One float of ln(2) is enough: the error in `r` grows as `k`, but its effect falls as `2**-k`.
    """
    a = at_most(fabs(x), 20)  # tanh(20) rounds to 1
    k, biased = nearest(a, 2 / math.log(2), bias=pick(x, 126, 1022))
    t = odd_series(fma(k, -fitted(x, "ln2")[0] / 2, a), "tanh")
    half = (biased << fraction_bits(x)).reinterpret(x.dtype)  # 2**k / 2
    below, above = half - 0.5, half + 0.5
    return times_sign(fma(above, t, below) / fma(below, t, above), x)


def sinh(x: Expr) -> Expr:
    a = fabs(x)
    half = exp(a, doublings=-1)
    return times_sign(where(a < 1, odd_series(a, "sinh"), half - 0.25 / half), x)


def cosh(x: Expr) -> Expr:
    half = exp(fabs(x), doublings=-1)
    return half + 0.25 / half


def _log_parts(u: Expr) -> tuple[Expr, Expr]:
    """`u = 2**k * (1 + f)` with `1 + f` within a factor of sqrt(2) of 1, for a normal `u`."""
    k = (bits(u) - bits(u.like(math.sqrt(0.5)))) >> fraction_bits(u)
    f = (bits(u) - (k << fraction_bits(u))).reinterpret(u.dtype) - 1
    return f, small_integer_as_float(k, u)


def _log(f: Expr, k: Expr, tail: Expr | float = 0) -> Expr:
    """`log(2**k * (1 + f)) + tail`, from `log(1 + f) = 2 atanh(s)` with `s = f / (2 + f)`."""
    s = f / (f + 2)
    z = s * s
    high, low = fitted(f, "ln2")
    return fma(k, high, f + fma(s, fma(z, polynomial(z, "log"), -f), fma(k, low, tail)))


def log1p(x: Expr, doublings: Expr | float = 0) -> Expr:
    """`log((1 + x) * 2**doublings)`."""
    u = x + 1
    f, k = _log_parts(u)
    y = _log(f, k + doublings, (x - (u - 1)) / u)  # the tail restores what `x + 1` rounded away
    y = where(x > -1, y, where(x.equals(-1), -math.inf, x.like(math.nan)))
    return where((fabs(x) < _TINY) | x.equals(math.inf), x, y)


def asinh(x: Expr) -> Expr:
    a = fabs(x)
    large = a > 2.0**60  # asinh(a) is log(2a) here, and a * a would soon overflow
    excess = fma(a, a / (1 + sqrt(fma(a, a, 1))), a)
    return times_sign(log1p(where(large, a, excess), where(large, 1, x.like(0))), x)


def atanh(x: Expr) -> Expr:
    a = fabs(x)
    y = log1p(fma(a + a, a / (1 - a), a + a)) * 0.5
    return times_sign(where(a > 1, math.nan, y), x)


def _long_log(a: Expr) -> tuple[Expr, Expr]:
    """`log(a)` as a sum of two float64s, good to 63 bits: `pow` multiplies its error by 745."""
    subnormal = a < 2.0**-1022
    f, k = _log_parts(where(subnormal, a * 2.0**54, a))
    k = where(subnormal, k - 54, k)
    divisor, divisor_low = two_sum(f.like(2), f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = fma(-s, divisor_low, fma(-s, divisor, f)) * inverse
    # 2 atanh(s) = 2s + (2/3) s**3 + s**5 P(s**2); only the first two terms need extra bits.
    z, z_low = two_product(s, s)
    cube, cube_low = two_product(z, s)
    cube_low = fma(z_low, s, fma(z * 3, s_low, cube_low))
    third, third_low = fitted(a, "two_thirds")
    term, term_low = two_product(cube, third)
    term_low = fma(cube_low, third, fma(cube, third_low, term_low))
    rest = fma(cube * z, polynomial(z, "long_log"), fma(s_low, fma(z * z, 2, 2), term_low))
    high, low = fitted(a, "ln2")
    whole, whole_low = two_product(k, high)
    total, first_error = two_sum(whole, s + s)
    total, second_error = two_sum(total, term)
    return two_sum(total, (fma(k, low, whole_low) + first_error + second_error) + rest)


def power(x: Expr, p: Expr) -> Expr:
    """`x**p` for a finite float64 `p`, with C's rules for signs, zeros and infinities."""
    a = fabs(x).to(FLOAT64)
    if x.dtype is FLOAT32:
        y = exp(p * _log(*_log_parts(a)))
    else:
        high, low = _long_log(a)
        t, t_low = two_product(p, high)
        y = exp(t, where(fabs(t) < 800, fma(p, low, t_low), 0))
    y = where(a.equals(0), where(p > 0, 0, p.like(math.inf)), y)
    y = where(a < math.inf, y, where(p > 0, a, 1 / a))
    y = where(p.equals(0), 1, y).to(x.dtype)
    whole = trunc(p).equals(p)
    odd = whole & ~trunc(p * 0.5).equals(p * 0.5)
    undefined = ~whole & (x < 0) & (x > -math.inf)
    return where(undefined, math.nan, where(odd, times_sign(y, x), y))
