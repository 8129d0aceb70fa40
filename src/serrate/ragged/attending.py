"""Attention within each row."""

from __future__ import annotations

import math
import operator
from typing import Any

from serrate.base import checks, dtypes
from serrate.base.dtypes import INT32, DType, accumulator
from serrate.base.view import Array, View
from serrate.containers.casting import as_dtype
from serrate.containers.foreign import in_kind_of
from serrate.containers.plans import Plan
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import host_of
from serrate.dispatch.running import run_all, run_on, runner
from serrate.dispatch.seeding import seed_word
from serrate.expressions.expr import Expr
from serrate.expressions.scrambling import scrambled
from serrate.primitives.attention import Attend
from serrate.primitives.blocks import Concat
from serrate.primitives.numbering import with_numbers
from serrate.primitives.pairs import Scoring
from serrate.primitives.reductions import Broadcast
from serrate.ragged.arithmetic import with_same_rows
from serrate.ragged.factors import factor
from serrate.ragged.rows import Rows

FAR = 1 << 40  # a side of a window that is beyond any row


@public("attention")
def attention(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: tuple[int | None, int | None] | None = None,
    softcap: float | None = None,
    slopes: Any = None,
    dropout: float = 0.0,
    seed: Any = None,
) -> Any:
    """Scaled dot-product attention within each row, for values of `[total, heads, d]`.

    Where a row has more keys than queries, its last query stands at its last key. `window` counts
    the keys seen to the left and to the right of that place. A query that sees no key gives 0.

    >>> import numpy as np
    >>> zeros, v = [np.zeros((3, 1, 1))], [np.reshape([3.0, 9.0, 18.0], (3, 1, 1))]
    >>> attention(zeros, zeros, v, causal=True).values.ravel()
    array([ 3.,  6., 10.])
    """
    queries, keys, values = _checked(Rows(q, "q"), Rows(k, "k"), Rows(v, "v"))
    host, dtype, depth = queries.host, queries.float_type(), queries.values.shape[2]
    left, right = _sides(window, checks.flag(causal, "causal"))
    how = Scoring(
        accumulator(dtype),
        float(max(depth, 1)) ** -0.5 if scale is None else _real(scale, "scale"),
        left,
        right,
        _reach(left + right + 1, keys.longest),
        0.0 if softcap is None else _positive(softcap, "softcap"),
        slopes is not None,
        _chance(dropout, "dropout"),
    )
    if dtype.is_half and (fused := _by_the_host(how, queries, keys, values)) is not None:
        return in_kind_of(q, queries.per_element(fused))
    floats = [as_dtype(x.host, factor(x), how.dtype, x.argument) for x in (queries, keys, values)]
    if slopes is not None:
        floats.append(_for_each_query(queries, slopes, how.dtype))
    marks = _marks(queries, keys, seed) if how.dropout else ()
    result = run_all(host, Attend(how), *floats, queries.offsets, keys.offsets, *marks)[0]
    return in_kind_of(q, queries.per_element(queries.converted(result, dtype)))


def _by_the_host(how: Scoring, q: Rows, k: Rows, v: Rows) -> Array | None:
    longest = q.level._rows.longest
    if longest is None or q.offsets.owner is not k.offsets.owner:
        return None
    return q.host.own_attention(how, (q.values, k.values, v.values, q.offsets), longest)


def _checked(q: Rows, k: Rows, v: Rows) -> tuple[Rows, Rows, Rows]:
    """`v` comes back with its values where `k` has its own."""
    for rows in (q, k, v):
        name, shape, dtype = rows.argument, tuple(rows.values.shape), rows.values.dtype
        arguments.require_one_host(rows.host, q.host, name, "q")
        if len(shape) != 3 or not shape[1]:
            rule = "have values of [total, heads, d], with at least one head"
            raise ValueError(f"{name} must {rule}, but they have shape {shape}")
        if dtype.kind == "complex":
            raise TypeError(f"{name} must hold real numbers, but holds {dtype}")
        if rows.float_type() is not q.float_type():
            arguments.require_same_dtype(rows.values, q.values, name, "q")
    if k.level._rows is not v.level._rows or k.level is not k.whole:
        v = Rows(with_same_rows(k.whole, v.whole, ("k", "v")), "v")
    if q.level is not q.whole or k.level is not k.whole:
        levels = [len(rows.whole._levels()) for rows in (q, k)]
        _require_equal(levels[0], levels[1], "ragged levels", "q and k")
        with_same_rows(q.whole, k.whole, ("q", "k"), -1)
    (_, heads, depth), (_, key_heads, key_depth) = q.values.shape, k.values.shape
    _require_equal(q.count, k.count, "rows", "q and k")
    _require_equal(depth, key_depth, "numbers in a head", "q and k")
    _require_equal(key_heads, v.values.shape[1], "heads", "k and v")
    if heads % key_heads:
        found = f"q has {heads} and k has {key_heads}"
        raise ValueError(f"the heads of q must be a multiple of those of k, but {found}")
    return q, k, v


def _require_equal(first: int, second: int, what: str, of: str) -> None:
    if first != second:
        raise ValueError(f"{of} must have equally many {what}, but have {first} and {second}")


def _sides(window: Any, causal: bool) -> tuple[int, int]:
    if window is None:
        return FAR, 0 if causal else FAR
    if not isinstance(window, tuple | list) or len(window) != 2:
        found = repr(window) if isinstance(window, tuple | list) else checks.describe(window)
        raise TypeError(f"window must be (left, right), each a count or None, but is {found}")
    left, right = (
        FAR if side is None else min(int(checks.count(side, f"window[{i}]")), FAR)
        for i, side in enumerate(window)
    )
    return left, 0 if causal else right


def _reach(width: int, longest: Any) -> int:
    """`min` would compare torch's symbol, and so tie a graph to sizes on one side of `width`."""
    least = getattr(type(longest), "__sym_min__", min)
    reach: int = least(longest, width)
    return reach


def _real(value: Any, argument: str) -> float:
    number = value if type(value) is float else dtypes.as_number(value, argument)
    if isinstance(number, complex) or not abs(number) < math.inf:
        raise ValueError(f"{argument} must be a finite real number, but is {number}")
    return float(number)


def _positive(value: Any, argument: str) -> float:
    if (number := _real(value, argument)) <= 0:
        raise ValueError(f"{argument} must be above 0, or None, but is {number}")
    return number


def _chance(value: Any, argument: str) -> float:
    if not 0 <= (number := _real(value, argument)) < 1:
        raise ValueError(f"{argument} must be at least 0 and below 1, but is {number}")
    return number


def _for_each_query(q: Rows, slopes: Any, dtype: DType) -> View:
    given, heads = arguments.beside(q.host, slopes, "slopes", "q"), q.values.shape[1]
    if tuple(given.shape) != (heads,):
        rule = f"one number for each of the {heads} heads of q"
        raise ValueError(f"slopes must have {rule}, but has shape {tuple(given.shape)}")
    per_head = as_dtype(q.host, given, dtype, "slopes").owner
    in_rows = run_on(q.host, Concat(0), q.offsets.owner[:1], q.offsets.owner[-1:])
    return q.view(run_on(q.host, Broadcast(q.total, dtype), per_head[None], in_rows))


def _salted(x: Expr, salt: Expr) -> Expr:
    mark: Expr = scrambled(scrambled(x) ^ salt)
    return mark


def _marks(q: Rows, k: Rows, seed: Any) -> tuple[View, View]:
    """A random int32 for each query and head, and for each key.

    A traced seed is an input of the graph, so that each run of it can drop other pairs.
    """
    host, at, heads = q.host, q.at, q.values.shape[1]
    if seed is None and at.traced:
        seed = host.operators.random_seed()
    if host_of(seed) is host and host.is_traced(seed):
        view = arguments.integer_array(host, seed, "seed", ndim=0)
        low, high = host.operators.astype(view.owner, INT32), 0
    else:
        word = seed_word(host, seed)  # a symbol, once a compiled function has seen it change
        high, low = word // 2**32, (word + 2**31) % 2**32 - 2**31

    def marked(numbers: Plan, side: int) -> Array:
        places = with_numbers(runner(host), _salted, [at.sent_as(numbers, INT32)], side)
        return with_numbers(runner(host), _salted, [host.compute(operator.xor, places, low)], high)

    by_query = host.reshaped(marked(at.arange(q.total * heads), 0), (q.total, heads))
    return q.view(by_query), q.view(marked(at.arange(k.total), -1))
