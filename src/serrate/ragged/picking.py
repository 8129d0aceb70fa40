"""Elements by their places in their rows, given or drawn."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from serrate.base import checks
from serrate.base.dtypes import BOOL, FLOAT64, INT32, INT64, DType
from serrate.base.errors import UnfitValue
from serrate.base.tracing import NeedsData
from serrate.base.view import Array
from serrate.containers.foreign import to_batch
from serrate.containers.plans import planner, sent
from serrate.containers.ragged import Ragged
from serrate.containers.spans import count_spans
from serrate.dispatch import arguments
from serrate.dispatch.running import run, run_on
from serrate.dispatch.seeding import seed_word
from serrate.expressions.expr import Expr, checked, element, scalar, where
from serrate.expressions.program import Program
from serrate.expressions.scrambling import folded
from serrate.hosts.numpy.host import NUMPY
from serrate.primitives.elementwise import Map
from serrate.primitives.fused import Places
from serrate.primitives.reductions import LookUp
from serrate.ragged.arithmetic import with_same_rows
from serrate.ragged.ordering import sort, topk
from serrate.ragged.rows import Rows, row_operator
from serrate.ragged.selecting import filter


@functools.cache
def _place(dtype: DType) -> Program:
    """From an index, and its row's start plus 1 and its length. One in no row has zeros there."""
    index, after, length = element(0, dtype).to(INT64), element(1, INT64), element(2, INT64)
    # An unsigned index that has turned negative is huge, and does not count from the end.
    within = index if dtype.kind == "uint" else where(index < 0, index + length, index)
    fits = (within >= 0) & (within < length)
    place = checked(where(fits, after - 1 + within, -1), fits | (after < 1))
    return Program((dtype, INT64, INT64), place)


def _index_rows(rows: Rows, indices: Any) -> Rows:
    given = to_batch(indices, "indices")
    given = given._on(rows.host) if given._host is NUMPY else given
    arguments.require_one_host(given._host, rows.host, "indices", "x")
    depth, theirs = len(rows.whole._levels()), len(given._levels())
    if depth != theirs:
        raise ValueError(f"indices must have {depth} ragged levels, as x has, but has {theirs}")
    if depth > 1:
        given = with_same_rows(rows.whole, given, ("x", "indices"), depth - 1)
    picks = Rows(given, "indices")
    if picks.count != rows.count:
        raise ValueError(f"indices must have {rows.count} rows, as x has, but has {picks.count}")
    return picks


def _places(rows: Rows, picks: Rows) -> Array:
    host = rows.host
    is_guess = not picks.values.dtype.is_integer and not picks.total  # lists with nothing in them
    given = arguments.integer_array(host, [] if is_guess else picks.values.owner, "indices")
    if given.dtype in (INT32, INT64) and picks.level._rows.is_checked:
        for places in host.run(Places(), (rows.offsets, given, picks.offsets)):
            return places
    starts, lengths = rows.bounds()
    beside = (rows.view(picks.at_elements(sent(host, plan))) for plan in (starts + 1, lengths))
    rule = "take_along: an index is out of range for its row"
    try:
        return run(host, Map(_place(given.dtype), (), rule), given, *beside)
    except UnfitValue as error:
        row = picks.row_of_element(error.position)
        first, stop = rows.level._rows.numbers()[row : row + 2]
        found = f"{rows.name(row)}, which has {stop - first} elements"
        index = given.as_numpy()[error.position]
        raise IndexError(f"index {index} is out of range for {found}") from None


@row_operator
def take_along(x: Any, indices: Any) -> Any:
    """From each row, the elements at that row's `indices`. Negative ones count from its end.

    >>> take_along([[10, 20, 30], [40]], [[-1, 0, 0], []]).tolist()
    [[30, 10, 10], []]
    """
    rows = Rows(x)
    picks, look_up = _index_rows(rows, indices), LookUp(rows.values.dtype)
    return picks.per_element(run_on(rows.host, look_up, rows.values.owner, _places(rows, picks)))


def by_ragged_key(x: Ragged, key: Ragged) -> Any:
    """`x[key]`."""
    if (picks := Rows(key, "index")).values.dtype is not BOOL:
        return take_along(x, key)
    if picks.host.is_traced(picks.values.owner) or not x._resolved()._rows.is_checked:
        raise NeedsData("traced code must pass size=, so use sr.ragged.filter(x, keep, size=...)")
    return filter(x, key)


def _mixed(word: Expr) -> Expr:
    """MurmurHash3's finaliser, in 32 bits, which every device has. It is one to one."""
    for bits, factor in ((16, 0x85EBCA6B - 2**32), (13, 0xC2B2AE35 - 2**32), (16, 1)):
        word = folded(word, bits) * factor
    return word


def _random_word(number: Expr) -> Expr:
    """The draw of that number, for the seed's two halves. Within 2**32 draws, none repeats."""
    first = _mixed(scalar(0, INT32))
    second = _mixed(_mixed(~first) + scalar(1, INT32))
    return _mixed(_mixed(number.to(INT32) + first) ^ second)


def _random_below(number: Expr, length: Expr) -> Expr:
    first, second = ((_random_word(n) & 2**31 - 1).to(FLOAT64) for n in (number, ~number))
    place = ((first + second * 2.0**-31) * 2.0**-31 * length.to(FLOAT64)).to(INT64)
    return where(place < length, place, length - 1)  # the fraction may be rounded up to 1


@functools.cache
def _program(draw: Callable[..., Expr], inputs: int) -> Program:
    return Program([INT64] * inputs, draw(*(element(i, INT64) for i in range(inputs))))


def _drawn(rows: Rows, draw: Callable[..., Expr], seed: int, *arrays: Array) -> Array:
    """`draw` at each element, which it knows by its number among those in rows."""
    offsets = rows.level._rows.plan(at := rows.at)
    firsts = offsets[:-1] - offsets[:1] if at.traced else offsets[:-1]
    numbers = count_spans(rows.host, firsts, offsets, 1, total=rows.total)
    halves = tuple((half + 2**31) % 2**32 - 2**31 for half in (seed, seed >> 32))
    return run_on(rows.host, Map(_program(draw, 1 + len(arrays)), halves), numbers, *arrays)


@row_operator
def sample(x: Any, k: int, *, replace: bool = False, seed: int | None = None) -> Any:
    """`k` elements of each row, drawn uniformly. An empty row stays empty.

    Without `replace` they keep their order, and a short row comes back whole. The same `seed`
    gives the same sample. Without one, it comes from the host's generator.

    >>> sample([[1, 2, 3, 4], [5]], 2, seed=0).lengths
    array([2, 1])
    >>> sample([[7], []], 3, replace=True).tolist()
    [[7, 7, 7], []]
    """
    rows, k, replace = Rows(x), checks.count(k, "k"), checks.flag(replace, "replace")
    host, at = rows.host, planner(rows.host, rows.offsets.owner)
    if at.traced:
        host.allow_unused_values()
        if seed is None:
            raise NeedsData("in a graph, every call would repeat one draw; pass seed= to accept it")
    word = seed_word(host, seed)
    if replace:
        lengths = rows.bounds(at)[1]
        total = k * (rows.count if at.traced else int((lengths > 0).sum()))
        host.require_room([((total,), INT64)] * 3)
        offsets = at.running_sums(at.where(lengths > 0, at.number(min(k, total)), 0))
        bounds = Rows(Ragged(count_spans(host, lengths, offsets, 0, 0, total), offsets))
        places = bounds.per_element(_drawn(bounds, _random_below, word, bounds.values.owner))
    else:
        keys = Ragged._of(_drawn(rows, _random_word, word), rows.level._rows)
        places = sort(topk(keys, k, size=rows.count * k if at.traced else None).indices)
    return rows.per_row(take_along(rows.level, places))
