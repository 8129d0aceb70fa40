"""Attention for one tile: the tokens of one head and row that fit in a vector's lanes.

Those are the tile's own tokens, which are queries, or keys for the keys' gradients. The others are
read where they lie, a number at a time. So a softmax needs no sum across lanes, any head width
fits, and each result has one writer. A hidden token is left out of a sum, and not multiplied by 0,
so that its NaN cannot spread.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from serrate.backends.cpu.compiler.intrinsics import Address, memcpy, unrolled, will_read
from serrate.backends.cpu.compiler.lanes import (
    among_first,
    computed,
    convert,
    lane_numbers,
    lanes_of,
    load_lanes,
    multiply_add,
    repeated,
)
from serrate.backends.cpu.compiler.tuning import LINE
from serrate.backends.cpu.kernels.memory import clamp
from serrate.backends.cpu.kernels.tiles import (
    Tiling,
    multiplied,
    put_vector,
    spread,
    tile_rows,
    transpose,
    vector_at,
    with_term,
    zero_tile,
)
from serrate.base.dtypes import FLOAT32, INT32, INT64
from serrate.expressions.exponential import exp_of_negative, tanh
from serrate.expressions.scrambling import scrambled

# The other tokens are taken this many at a time, so that their scores stay in the first cache.
BLOCK = 48
LOWEST32, LOWEST64 = -3.4028234663852886e38, -1.7976931348623157e308


class Cells(NamedTuple):
    """An array of `[tokens, heads, ...]`, with its steps in bytes. The address of `None` is 0."""

    address: int
    pitch: int
    step: int


class Job(NamedTuple):
    """The arrays, and the addresses of four numbers. `totals` holds `g · result`."""

    q: Cells
    k: Cells
    v: Cells
    g: Cells
    result: Cells
    peaks: Cells
    shares: Cells
    totals: Cells
    slopes: Cells
    query_marks: Cells
    key_marks: Cells
    to_q: Cells
    to_k: Cells
    to_v: Cells
    to_slopes: Cells
    scale: Address
    softcap: Address
    boost: Address
    threshold: Address


ARRAYS = Job._fields.index("scale")


class Sizes(NamedTuple):
    """A token sees the others from `left` before its place to `right` after it."""

    depth: int
    value_depth: int
    group: int  # the query heads for each key head
    left: int
    right: int
    has_cap: int


class Tile(NamedTuple):
    """The first of its `length` tokens stands at `place` in the others' row, `start:stop`.

    The tile after it will probably start at `next_token` and `next_head`.
    """

    token: int
    length: int
    head: int
    next_token: int
    next_head: int
    place: int
    start: int
    stop: int


class Room(NamedTuple):
    """A thread's panels."""

    scored: Address  # its own q or k
    mixed: Address  # its own g or v
    to_scored: Address
    to_mixed: Address
    scores: Address
    moves: Address
    spare: Address


def room_at(at: Tiling, first: Address, depth: int) -> Room:
    """For heads no wider than `depth`. The last field is followed by one vector."""
    wide, long = (depth + at.rows) * at.pitch, (BLOCK + at.rows) * at.pitch
    scores = first + 4 * wide
    return Room(
        first, first + wide, first + 2 * wide, first + 3 * wide, scores, scores + long,
        scores + 2 * long,
    )  # fmt: skip


def _cell(x: Cells, token: int, head: int) -> Address:
    return x.address + token * x.pitch + head * x.step


def _take(at: Tiling, panel: Address, x: Cells, tile: Tile, depth: int) -> None:
    transpose(at, panel, at.pitch, _cell(x, tile.token, tile.head), x.pitch, tile.length, depth)


def _give(at: Tiling, x: Cells, panel: Address, tile: Tile, depth: int) -> None:
    transpose(at, _cell(x, tile.token, tile.head), x.pitch, panel, at.pitch, depth, tile.length)


def _own(at: Tiling, dtype: Any, spare: Address, x: Cells, tile: Tile) -> Any:
    """A number for each of the tile's tokens."""
    for lane in range(tile.length if x.address else 0):
        memcpy(spare + lane * dtype.size, _cell(x, tile.token + lane, tile.head), dtype.size)
    return load_lanes(dtype, dtype, at.lanes, spare, 0, None)


def _give_own(at: Tiling, x: Cells, spare: Address, tile: Tile, numbers: Any) -> None:
    put_vector(at, spare, 0, numbers)
    for lane in range(tile.length if x.address else 0):
        memcpy(_cell(x, tile.token + lane, tile.head), spare + lane * at.dtype.size, at.dtype.size)


def _mark(at: Tiling, address: Address) -> Any:
    return repeated(load_lanes(INT32, INT32, 1, address, 0, None), at.lanes)


def _clear(at: Tiling, panel: Address, depth: int) -> None:
    for i in range(depth):
        put_vector(at, panel, i, lanes_of(at.dtype, at.lanes, 0))


def _multiply(at: Tiling, panel: Address, depth: int, factor: Any) -> None:
    for i in range(depth):
        put_vector(at, panel, i, vector_at(at, panel, i) * factor)


def _seen(sizes: Sizes, tile: Tile) -> tuple[int, int]:
    """The others that any lane sees."""
    first = clamp(tile.place - sizes.left, tile.start, tile.stop)
    return first, clamp(tile.place + tile.length + sizes.right, first, tile.stop)


def _has_hidden(sizes: Sizes, tile: Tile, low: int, count: int) -> int:
    too_early = low < tile.place + tile.length - 1 - sizes.left
    return too_early | (low + count - 1 > tile.place + sizes.right)


def _sees(at: Tiling, sizes: Sizes, tile: Tile, other: int) -> Any:
    """Which lanes do, for one of the others that `_seen` gives."""
    ahead = other - tile.place
    too_early = among_first(at.lanes, max(ahead - sizes.right, 0))
    return too_early ^ among_first(at.lanes, ahead + sizes.left + 1)


def _distances(at: Tiling, tile: Tile, other: int) -> Any:
    ahead = convert(lanes_of(INT64, 1, other - tile.place), INT64, at.dtype)
    apart = convert(lane_numbers(at.lanes), INT64, at.dtype) - repeated(ahead, at.lanes)
    return max(apart, -apart)


def _fetch(at: Tiling, x: Cells, token: int, head: int, depth: int) -> None:
    """One head's cells are too far apart for the hardware to foresee."""
    line = _cell(x, token, head)
    end = line + depth * at.dtype.size
    while line < end:
        will_read(line)
        will_read(line + LINE)
        line += 2 * LINE


def _upcoming(first: int, stop: int, low: int, head: int) -> tuple[int, int]:
    """The likely start and head of the block after `low`."""
    return (low + BLOCK, head) if low + BLOCK < stop else (first, head + 1)


def _dots(
    at: Tiling, out: Address, first: Address, pitch: int, count: int, panel: Address, depth: int
) -> None:
    """For each of `count` others, its dot products with the tokens of `panel`."""
    for low in range(0, count, at.rows):
        lefts = tile_rows(at, first + low * pitch, pitch, count - low)
        products = multiplied(at, zero_tile(at), lefts, at.dtype.size, panel, depth)
        for row in unrolled(at.rows):
            put_vector(at, out, low + row, products[row])


def _mix(
    at: Tiling, sizes: Sizes, tile: Tile, sums: Address, factor: Any, x: Cells, head: int,
    weights: Address, low: int, count: int, depth: int,
) -> None:  # fmt: skip
    """`sums` times `factor`, plus the others `low:low + count` times their `weights`."""
    size, has_hidden = at.dtype.size, _has_hidden(sizes, tile, low, count)
    for column in range(0, depth, at.rows):
        lefts = tile_rows(at, _cell(x, low, head) + column * size, size, depth - column)
        part = zero_tile(at)
        if has_hidden:
            for i in range(count):
                more = with_term(at, part, lefts, i * x.pitch, vector_at(at, weights, i))
                sees = _sees(at, sizes, tile, low + i)
                part = tuple(more[row] if sees else part[row] for row in unrolled(at.rows))
        else:
            part = multiplied(at, part, lefts, x.pitch, weights, count)
        for row in unrolled(at.rows):
            total = multiply_add(vector_at(at, sums, column + row), factor, part[row])
            put_vector(at, sums, column + row, total)


def _score(
    at: Tiling, plain: bool, job: Job, sizes: Sizes, tile: Tile, other: int, dot: Any, slopes: Any
) -> tuple[Any, Any]:
    """The score, and the slope of its cap."""
    score, slope = dot * spread(at, job.scale), lanes_of(at.dtype, at.lanes, 1)
    if not plain and sizes.has_cap:
        cap = spread(at, job.softcap)
        capped = computed(tanh, at.dtype, score / cap)
        score, slope = capped * cap, 1 - capped * capped
    if not plain and job.slopes.address:
        score -= slopes * _distances(at, tile, other)
    return score, slope


def _boosts(at: Tiling, job: Job, marks: Any, other: Address) -> Any:
    """What dropout multiplies each lane's share by."""
    is_kept = scrambled(marks ^ _mark(at, other)) >= _mark(at, job.threshold)
    return spread(at, job.boost) if is_kept else lanes_of(at.dtype, at.lanes, 0)


def attend(at: Tiling, plain: bool, job: Job, sizes: Sizes, room: Room, tile: Tile) -> None:
    """An online softmax: the sums so far shrink whenever a block raises the greatest score."""
    head, zeros = tile.head // sizes.group, lanes_of(at.dtype, at.lanes, 0)
    slopes = zeros if plain else _own(at, at.dtype, room.spare, job.slopes, tile)
    marks = None if plain else _own(at, INT32, room.spare, job.query_marks, tile)
    _take(at, room.scored, job.q, tile, sizes.depth)
    _clear(at, room.to_mixed, sizes.value_depth)
    peak, total = zeros + (LOWEST32 if at.dtype == FLOAT32 else LOWEST64), zeros
    first, stop = _seen(sizes, tile)
    for low in range(first, stop, BLOCK):
        count, top, part = min(BLOCK, stop - low), peak, zeros
        has_hidden = _has_hidden(sizes, tile, low, count)
        _dots(
            at, room.scores, _cell(job.k, low, head), job.k.pitch, count, room.scored, sizes.depth
        )
        for i in range(count):
            dot = vector_at(at, room.scores, i)
            score = _score(at, plain, job, sizes, tile, low + i, dot, slopes)[0]
            if has_hidden:
                score = score if _sees(at, sizes, tile, low + i) else -math.inf
            put_vector(at, room.scores, i, score)
            top = max(top, score)
        soon, next_head = _upcoming(first, stop, low, head)
        for i in range(count):
            _fetch(at, job.k, soon + i, next_head, sizes.depth)
            _fetch(at, job.v, soon + i, next_head, sizes.value_depth)
            if low - first + i < at.lanes:
                _fetch(at, job.q, tile.next_token + i, tile.next_head, sizes.depth)
            share = computed(exp_of_negative, at.dtype, vector_at(at, room.scores, i) - top)
            part += share
            if not plain and job.key_marks.address:
                share *= _boosts(at, job, marks, _cell(job.key_marks, low + i, 0))
            put_vector(at, room.scores, i, share)
        shrink = computed(exp_of_negative, at.dtype, peak - top)
        peak, total = top, total * shrink + part
        _mix(
            at, sizes, tile, room.to_mixed, shrink, job.v, head, room.scores, low, count,
            sizes.value_depth,
        )  # fmt: skip
    blind = clamp(tile.start - sizes.right - tile.place, 0, at.lanes) if first < stop else at.lanes
    is_blind = among_first(at.lanes, blind)
    shares = zeros if is_blind else 1 / total
    _multiply(at, room.to_mixed, sizes.value_depth, shares)
    _give(at, job.result, room.to_mixed, tile, sizes.value_depth)
    _give_own(at, job.peaks, room.spare, tile, zeros if is_blind else peak)
    _give_own(at, job.shares, room.spare, tile, shares)


def _totals(at: Tiling, job: Job, sizes: Sizes, room: Room, tile: Tile) -> Any:
    """Each query's `g · result`, which the keys' pass reads as well."""
    _take(at, room.to_mixed, job.result, tile, sizes.value_depth)
    totals = lanes_of(at.dtype, at.lanes, 0)
    for i in range(sizes.value_depth):
        totals = multiply_add(vector_at(at, room.mixed, i), vector_at(at, room.to_mixed, i), totals)
    _give_own(at, job.totals, room.spare, tile, totals)
    return totals


def _of_query(at: Tiling, by_keys: bool, own: Any, x: Cells, other: int, head: int) -> Any:
    return spread(at, _cell(x, other, head)) if by_keys else own


def differentiate(
    at: Tiling, plain: bool, by_keys: bool, job: Job, sizes: Sizes, room: Room, tile: Tile
) -> None:
    """The gradients of a tile of queries, or of keys and values. Each computes the shares again."""
    scored, mixed = (job.q, job.g) if by_keys else (job.k, job.v)  # the others'
    their_marks = job.query_marks if by_keys else job.key_marks
    own_scored, own_mixed = (job.k, job.v) if by_keys else (job.q, job.g)
    _take(at, room.scored, own_scored, tile, sizes.depth)
    _take(at, room.mixed, own_mixed, tile, sizes.value_depth)
    zeros = lanes_of(at.dtype, at.lanes, 0)
    peaks = shares = totals = slopes = to_slopes = zeros
    if by_keys:
        heads = tile.head * sizes.group, (tile.head + 1) * sizes.group
        _clear(at, room.to_mixed, sizes.value_depth)
    else:
        heads = tile.head // sizes.group, tile.head // sizes.group + 1
        peaks = _own(at, at.dtype, room.spare, job.peaks, tile)
        shares = _own(at, at.dtype, room.spare, job.shares, tile)
        slopes = zeros if plain else _own(at, at.dtype, room.spare, job.slopes, tile)
        totals = _totals(at, job, sizes, room, tile)
    own_marks = job.key_marks if by_keys else job.query_marks
    marks = None if plain else _own(at, INT32, room.spare, own_marks, tile)
    _clear(at, room.to_scored, sizes.depth)
    first, stop = _seen(sizes, tile)
    for head in range(heads[0], heads[1]):
        for low in range(first, stop, BLOCK):
            count, part = min(BLOCK, stop - low), zeros
            others, more = _cell(scored, low, head), _cell(mixed, low, head)
            _dots(at, room.scores, others, scored.pitch, count, room.scored, sizes.depth)
            _dots(at, room.moves, more, mixed.pitch, count, room.mixed, sizes.value_depth)
            soon, next_head = _upcoming(first, stop, low, head)
            for i in range(count):
                _fetch(at, scored, soon + i, next_head, sizes.depth)
                _fetch(at, mixed, soon + i, next_head, sizes.value_depth)
                if low - first + i < at.lanes:
                    token = tile.next_token + i
                    _fetch(at, own_scored, token, tile.next_head, sizes.depth)
                    _fetch(at, own_mixed, token, tile.next_head, sizes.value_depth)
                    if not by_keys:
                        _fetch(at, job.result, token, tile.next_head, sizes.value_depth)
                other, dot = low + i, vector_at(at, room.scores, i)
                if not plain and job.slopes.address:
                    slopes = _of_query(at, by_keys, slopes, job.slopes, other, head)
                score, slope = _score(at, plain, job, sizes, tile, other, dot, slopes)
                below = score - _of_query(at, by_keys, peaks, job.peaks, other, head)
                share = computed(exp_of_negative, at.dtype, below)
                share *= _of_query(at, by_keys, shares, job.shares, other, head)
                weight, move = share, vector_at(at, room.moves, i)
                if not plain and their_marks.address:
                    boosts = _boosts(at, job, marks, _cell(their_marks, other, head))
                    weight, move = weight * boosts, move * boosts
                move = share * (move - _of_query(at, by_keys, totals, job.totals, other, head))
                if not plain and not by_keys and job.slopes.address:
                    lowered = part - move * _distances(at, tile, other)
                    part = lowered if _sees(at, sizes, tile, other) else part
                put_vector(at, room.moves, i, move * slope)
                if by_keys:
                    put_vector(at, room.scores, i, weight)
            to_slopes += part
            _mix(
                at,
                sizes,
                tile,
                room.to_scored,
                1,
                scored,
                head,
                room.moves,
                low,
                count,
                sizes.depth,
            )
            if by_keys:
                _mix(
                    at, sizes, tile, room.to_mixed, 1, mixed, head, room.scores, low, count,
                    sizes.value_depth,
                )  # fmt: skip
    _multiply(at, room.to_scored, sizes.depth, spread(at, job.scale))
    _give(at, job.to_k if by_keys else job.to_q, room.to_scored, tile, sizes.depth)
    if by_keys:
        _give(at, job.to_v, room.to_mixed, tile, sizes.value_depth)
    elif not plain:
        _give_own(at, job.to_slopes, room.spare, tile, to_slopes)
