"""Attention from other primitives: a list of the pairs of a query and a key that it sees."""

from __future__ import annotations

import functools
import operator
from typing import Generic, NamedTuple, TypeVar

from serrate.base.dtypes import INT32, INT64, DType
from serrate.base.view import Array, Arrays, TracedView
from serrate.expressions import table
from serrate.expressions.expr import Expr, where
from serrate.expressions.scrambling import scrambled
from serrate.primitives.blocks import Concat, Split
from serrate.primitives.counting import CountRanges
from serrate.primitives.elementwise import converted, mapped
from serrate.primitives.extremes import Extreme
from serrate.primitives.numbering import (
    in_words,
    numbered,
    shifted_within,
    with_numbers,
    words_at_elements,
)
from serrate.primitives.ordering import Transposition
from serrate.primitives.primitive import Primitive, Run
from serrate.primitives.reductions import Broadcast, Dots, LookUp, Sum, Terms
from serrate.primitives.rowwise import RunningSum, Softmax, SoftmaxSlope

T = TypeVar("T")


class Scoring(Primitive):
    """The settings that attention's primitives share. It is a `Primitive` only to be stored.

    A query sees `left` keys before its place and `right` after it, and `reach` at the most.
    """

    dtype: DType
    scale: float
    left: int
    right: int
    reach: int
    softcap: float = 0.0
    has_slopes: bool = False
    dropout: float = 0.0

    @property
    def floats(self) -> int:
        """How many of the operands have gradients. They come first."""
        return 3 + self.has_slopes

    @property
    def threshold(self) -> int:
        """A pair is dropped if its two marks, xor-ed and scrambled, are below this."""
        return int(self.dropout * 2**32) - 2**31


class Operands(NamedTuple, Generic[T]):
    """`slopes` and `query_marks` are `[queries, heads]`, and `key_marks` is `[keys]`.

    The marks are random int32, for dropout.
    """

    q: T
    k: T
    v: T
    slopes: T
    query_offsets: T
    key_offsets: T
    query_marks: T
    key_marks: T


def operands(how: Scoring, inputs: Arrays) -> Operands[Array]:
    """The inputs by name, with `None` for those that the settings leave out."""
    slopes = inputs[3] if how.has_slopes else None
    rest = *inputs[how.floats :], None, None
    return Operands(inputs[0], inputs[1], inputs[2], slopes, rest[0], rest[1], rest[2], rest[3])


def _place(query: Expr, query_stop: Expr, key_stop: Expr) -> Expr:
    return query - query_stop + key_stop


def _distance(a: Expr, b: Expr) -> Expr:
    return table.ABS(a - b)


def _minus_product(a: Expr, b: Expr) -> Expr:
    return -(a * b)


def _lowered(score: Expr, slope: Expr, distance: Expr) -> Expr:
    return score - slope * distance


def _capped(score: Expr, cap: Expr) -> Expr:
    return table.TANH(score / cap) * cap


def _through_cap(g: Expr, score: Expr, cap: Expr) -> Expr:
    t = table.TANH(score / cap)
    return g * (1 - t * t)


def _is_kept(a: Expr, b: Expr, threshold: Expr) -> Expr:
    kept: Expr = scrambled(a ^ b) >= threshold
    return kept


def _dropped(x: Expr, is_kept: Expr, boost: Expr) -> Expr:
    return x * where(is_kept, boost, 0)


def _unless_empty(x: Expr, total: Expr) -> Expr:
    return where(total.equals(0), 0, x)


class Pairs:
    """Each query is a row of `offsets`, whose elements are the keys `ids`.

    Traced offsets hide the number of pairs, so there is then room for `reach` for each query.
    """

    def __init__(self, run: Run, how: Scoring, *inputs: Array) -> None:
        self.run, self.how, self.given = run, how, operands(how, inputs)
        q, k, v, slopes, _, _, query_marks, key_marks = self.given
        self.queries, self.heads = run.view(q).shape[:2]
        self.keys, self.key_heads = run.view(k).shape[:2]
        self.sum = Sum(how.dtype, how.dtype, True, True, Transposition(), strays=True)
        places = self._list_pairs()
        self.k, self.v = (self._repeated(x, self.heads // self.key_heads) for x in (k, v))
        self.raw = self.scores = with_numbers(run, operator.mul, [self._dots(self.k, q)], how.scale)
        if how.softcap:
            self.scores = with_numbers(run, _capped, [self.raw], how.softcap)
        if how.has_slopes:
            apart = in_words(run, _distance, [self._at_pairs(places), self.ids])
            self.distances = self._in_heads(converted(run, apart, INT64, how.dtype))
            self.scores = mapped(run, _lowered, self.scores, self._at_pairs(slopes), self.distances)
        if how.dropout:
            theirs = self._in_heads(run(LookUp(INT32), key_marks, self.ids)[0])
            self.kept = with_numbers(
                run, _is_kept, [self._at_pairs(query_marks), theirs], how.threshold
            )
        (self.shares,) = run(Softmax(how.dtype), self.scores, self.offsets)

    def _list_pairs(self) -> Array:
        """Gives each query's place among all the keys. One that is in no row sees none."""
        run, how, rows, keys = self.run, self.how, self.given.query_offsets, self.given.key_offsets
        ends = rows[1:], keys[:-1], keys[1:]
        stop, low, high = (words_at_elements(run, x, rows, self.given.q) for x in ends)
        numbers, one_row = numbered(run, stop)
        places = in_words(run, _place, [numbers, stop, high])
        first = in_words(run, shifted_within, [places, low, high], -how.left)
        last = in_words(run, shifted_within, [places, low, high], how.right + 1)
        counts = in_words(run, operator.sub, [last, first])
        (self.offsets,) = run(Concat(0), one_row[:1], *run(RunningSum(INT64), counts, one_row))
        view = run.view(self.offsets)
        self.total = self.queries * how.reach if type(view) is TracedView else view.index_at(-1)
        (self.ids,) = run(CountRanges(self.total, 1), self.offsets, first)
        return places

    def _at_pairs(self, per_query: Array) -> Array:
        spread = Broadcast(self.total, self.run.view(per_query).dtype)
        return self.run(spread, per_query, self.offsets)[0]

    def _in_heads(self, per_pair: Array) -> Array:
        return self.run(Concat(1), *[per_pair.reshape((self.total, 1))] * self.heads)[0]

    def _repeated(self, x: Array, times: int) -> Array:
        if times == 1:
            return x
        (joined,) = self.run(Concat(2), *[x] * times)
        return joined.reshape((self.keys, self.heads, self.run.view(x).shape[2]))

    def _dots(self, per_key: Array, per_query: Array) -> Array:
        return self.run(Dots(self.sum, (self.heads,)), per_key, per_query, self.offsets, self.ids)[
            0
        ]

    def _dropped(self, x: Array) -> Array:
        dropout = self.how.dropout
        return with_numbers(self.run, _dropped, [x, self.kept], 1 / (1 - dropout)) if dropout else x

    def _for_queries(self, per_key: Array, weights: Array) -> Array:
        return self.run(self.sum, per_key, weights, self.offsets, self.ids)[0]

    def _for_keys(self, per_query: Array, weights: Array) -> Array:
        run, group = self.run, self.heads // self.key_heads
        terms = Terms(per_query, weights, self.offsets, self.ids, ())
        sums, depth = self.sum.to_values(run, self.keys, terms), run.view(per_query).shape[2]
        if group == 1:
            return sums
        side_by_side = sums.reshape((self.keys, self.key_heads, group * depth))
        heads = run(Split(2, [depth] * group), side_by_side)
        return functools.reduce(functools.partial(mapped, run, operator.add), heads)

    def _added(self, per_pair: Array) -> Array:
        return self.run(Sum(self.how.dtype, self.how.dtype), per_pair, self.offsets)[0]

    def attended(self) -> Array:
        return self._for_queries(self.v, self._dropped(self.shares))

    def peaks(self) -> Arrays:
        """Each query's greatest score and its share, or 0 if it sees no key."""
        most, totals = Extreme("max", self.how.dtype), self._added(self.shares)
        found = (self.run(most, x, self.offsets)[0] for x in (self.scores, self.shares))
        return [mapped(self.run, _unless_empty, x, totals) for x in found]

    def gradients(self, g: Array) -> Arrays:
        """For `q`, `k`, `v` and any slopes, given the result's."""
        run, how = self.run, self.how
        to_shares, to_slopes = self._dropped(self._dots(self.v, g)), []
        (moves,) = run(SoftmaxSlope(how.dtype), self.shares, to_shares, self.offsets)
        if how.has_slopes:
            to_slopes = [self._added(mapped(run, _minus_product, moves, self.distances))]
        if how.softcap:
            moves = with_numbers(run, _through_cap, [moves, self.raw], how.softcap)
        moves = with_numbers(run, operator.mul, [moves], how.scale)
        to_v = self._for_keys(g, self._dropped(self.shares))
        return (
            self._for_queries(self.k, moves),
            self._for_keys(self.given.q, moves),
            to_v,
            *to_slopes,
        )
