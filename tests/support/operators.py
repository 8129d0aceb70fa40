"""The table of operators that move data. A new row gets every check in `test_operators.py`.

A row draws a random `Case`: values and index arrays in, a list of arrays out.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import serrate as sr
from tests.support import loops
from tests.support.arrays import moved, random_array, random_offsets, scattered

r, R = sr.ragged, sr.Ragged


class Case(NamedTuple):
    inputs: list
    function: Callable  # of the inputs and the structure. It is what a compiler gets.
    expected: list
    into: Callable | None = None  # (outputs, *inputs)
    structure: tuple = ()
    finish: Callable = list  # takes the function's result to a list of arrays

    def call(self, *inputs):
        return self.finish(self.function(*inputs, *self.structure))


def _single(inputs, call, expected, *structure):
    def into(out, *x):
        return call(*x, *structure, out=out[0])

    return Case(inputs, lambda *x: [call(*x)], [expected], into, structure)


def used(x):
    """The values of a `Ragged` that has come out of traced code."""
    return sr.Ragged(x.values, x.offsets).values


def _shape(rng, least=0, most=3):
    return tuple(rng.choice([0, 1, 2, 3, 3, 4, 5, 5, 9], rng.integers(least, most + 1)).tolist())


def _choice(rng, *options):
    return options[rng.integers(len(options))]


def _sizes(rng, size):
    return np.diff([0, *sorted(rng.integers(0, size + 1, rng.integers(4))), size]).tolist()


def unzip(rng, dtype):
    lod = random_offsets(rng, rng.integers(9), _choice(rng, 5, 40)) + int(rng.integers(3))
    values = random_array(rng, lod[-1] + rng.integers(3), dtype)
    length, given = int(rng.integers(_choice(rng, 6, 45))), scattered(rng, lod)
    expected = loops.pad(values, lod, length)
    return _single([values], lambda x, lod, **k: sr.unzip(x, lod, length, **k), expected, given)


def pad(rng, dtype):
    offsets = random_offsets(rng, rng.integers(7))
    values = random_array(rng, (offsets[-1], *_shape(rng, most=_choice(rng, 1, 3))), dtype)
    length = int(rng.integers(9))
    options = {
        "fill": _choice(rng, 0, 1),
        "side": _choice(rng, "left", "right"),
        "overlong": _choice(rng, "keep_first", "keep_last"),
    }

    def call(x, offsets, **out):
        return sr.ragged.pad(sr.Ragged(x, offsets), length, **options, **out)

    return _single([values], call, loops.pad(values, offsets, length, **options), offsets)


def unpad(rng, dtype):
    padded = random_array(rng, _shape(rng, 2, 4), dtype)
    lengths = rng.integers(0, padded.shape[1] + 1, len(padded))
    side = _choice(rng, "left", "right")
    expected, size = loops.unpad(padded, lengths, side), int(lengths.sum()) + 2

    def call(x, lengths):
        return sr.ragged.unpad(x, lengths, side=side, size=size)

    return Case([padded], call, [expected], None, (lengths,), lambda x: [used(x)])


def from_mask(rng, dtype):
    padded = random_array(rng, _shape(rng, 2), dtype)
    mask = rng.random(padded.shape[:2]) < 0.6
    size = int(mask.sum()) + 2

    def call(x, mask):
        return sr.Ragged.from_mask(x, mask, size=size)

    return Case([padded], call, [padded[mask]], None, (mask,), lambda x: [used(x)])


def split(rng, dtype):
    x = random_array(rng, _shape(rng, 1, 4), dtype)
    axis = int(rng.integers(-x.ndim, x.ndim))
    sizes = _sizes(rng, x.shape[axis])
    how = _choice(rng, {"sizes": sizes}, {"sections": np.cumsum(sizes)[:-1].tolist()})
    return Case(
        [x],
        lambda x: sr.split(x, axis=axis, **how),
        loops.split(x, sizes, axis),
        lambda out, x: sr.split(x, axis=axis, out=out, **how),
    )


def slice_layer(rng, dtype):
    x = random_array(rng, (*_shape(rng, most=2), 6, *_shape(rng, most=1)), dtype)
    axis, sizes = x.shape.index(6), _choice(rng, [2, 2, 2], [1, 4, 1], [5, 1])
    layer = sr.SliceLayer(axis, None if sizes[0] == 2 else np.cumsum(sizes)[:-1])
    expected = loops.split(x, sizes, axis)
    return Case([x], lambda x: layer(x, len(sizes)), expected, lambda out, x: layer.forward(x, out))


def concat(rng, dtype):
    x = random_array(rng, _shape(rng, 1, 4), dtype)
    axis = int(rng.integers(-x.ndim, x.ndim))
    pieces = loops.split(x, _sizes(rng, x.shape[axis]), axis)
    return _single(pieces, lambda *xs, **out: sr.concat(xs, axis, **out), x)


def strided_slice(rng, dtype):
    x = random_array(rng, _shape(rng, 1, 4), dtype)
    axes = rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)].tolist()
    starts, ends = (
        [_choice(rng, None, None, int(rng.integers(-7, 8))) for _ in axes] for _ in "ab"
    )
    steps = [_choice(rng, 1, 1, 2, -1, -3) for _ in axes]
    positions = [list(range(size)) for size in x.shape]
    for axis, *window in zip(axes, starts, ends, steps):
        positions[axis] = positions[axis][slice(*window)]

    def call(x, **out):
        return sr.strided_slice(x, starts=starts, ends=ends, axes=axes, steps=steps, **out)

    return _single([x], call, loops.select(x, positions))


def shuffled_to_dense(rng, dtype):
    sizes, trailing = _shape(rng, 1), _shape(rng, most=1)
    cells = rng.permutation(int(np.prod(sizes)))[: rng.integers(12)]
    indices = np.array([np.unravel_index(c, sizes) for c in cells], int).reshape(-1, len(sizes)).T
    values = random_array(rng, (len(cells), *trailing), dtype)
    expected = loops.dense(indices, values, sizes + trailing)
    shape = expected.shape
    return Case(
        [values], lambda v, i: [sr.Coo(i, v, shape).to_dense()], [expected], None, (indices,)
    )


def _ragged(rng, dtype):
    """Values, offsets that may leave some out, and each row's element numbers."""
    offsets = random_offsets(rng, rng.integers(7), _choice(rng, 4, 4, 30)) + int(rng.integers(3))
    shape = offsets[-1] + rng.integers(3), *_shape(rng, most=_choice(rng, 0, 2))
    rows = [list(range(*ends)) for ends in itertools.pairwise(offsets)]
    return random_array(rng, shape, dtype), offsets, rows


def _picked(values, picks):
    """The values at `picks`, where -1 picks a 1."""
    return np.concatenate([values, np.ones((1, *values.shape[1:]), values.dtype)])[
        np.array(picks, int)
    ]


def _rows_case(values, call, picks, *structure):
    """`call` gives a `Ragged` whose rows hold the elements `picks`."""

    def finish(result):
        assert result.lengths.tolist() == [len(row) for row in picks]
        return [used(result)]

    expected = _picked(values, [e for row in picks for e in row])
    return Case([values], call, [expected], None, structure, finish)


def _room(picks):
    return sum(map(len, picks)) + 2


def _slice(rng):
    bounds = (_choice(rng, None, int(rng.integers(-6, 7))) for _ in "ab")
    return slice(*bounds, _choice(rng, None, None, 2, -1, -3))


def take(rng, dtype):
    values, offsets, rows = _ragged(rng, dtype)
    ids = rng.integers(-len(rows), len(rows), rng.integers(9)) if rows else np.zeros(0, int)
    size = _room(picks := [rows[i] for i in ids])
    return _rows_case(values, lambda v, o, i: r.take(R(v, o), i, size=size), picks, offsets, ids)


def index(rng, dtype):
    (values, offsets, rows), outer, inner = _ragged(rng, dtype), _slice(rng), _slice(rng)
    picks = [row[inner] for row in rows[outer]]
    return _rows_case(values, lambda v, o: sr.concat([R(v, o)[outer, inner]]), picks, offsets)


def row_mask(rng, dtype):
    values, offsets, rows = _ragged(rng, dtype)
    mask = rng.random(len(rows)) < 0.5
    picks = list(itertools.compress(rows, mask))
    return _rows_case(values, lambda v, o, mask: R(v, o)[mask], picks, offsets, mask)


def window(rng, dtype):
    values, offsets, rows = _ragged(rng, dtype)
    starts = np.array([rng.integers(len(row) + 1) for row in rows], int)
    lengths = np.array(
        [rng.integers(len(row) - start + 1) for row, start in zip(rows, starts)], int
    )
    size = _room(picks := [row[start : start + n] for row, start, n in zip(rows, starts, lengths)])
    return _rows_case(
        values,
        lambda v, o, *spans: r.window(R(v, o), *spans, size=size),
        picks,
        offsets,
        starts,
        lengths,
    )


def filter_(rng, dtype):
    values, offsets, rows = _ragged(rng, dtype)
    keep = rng.random(len(values)) < 0.6
    size = _room(picks := [[e for e in row if keep[e]] for row in rows])
    return _rows_case(
        values, lambda v, o, keep: r.filter(R(v, o), R(keep, o), size=size), picks, offsets, keep
    )


def reverse(rng, dtype):
    values, offsets, rows = _ragged(rng, dtype)
    return _rows_case(values, lambda v, o: r.reverse(R(v, o)), [row[::-1] for row in rows], offsets)


def shift(rng, dtype):
    (values, offsets, rows), by = _ragged(rng, dtype), int(rng.integers(-5, 6))
    picks = [[e - by if e - by in row else -1 for e in row] for row in rows]
    return _rows_case(values, lambda v, o: r.shift(R(v, o), by, fill=1), picks, offsets)


def sort_by(rng, dtype):
    values, offsets, rows = _ragged(rng, dtype)
    keys, descending = rng.integers(0, 4, len(values)), bool(rng.integers(2))
    picks = [sorted(row, key=keys.__getitem__, reverse=descending) for row in rows]

    def call(v, o, keys):
        return r.sort(R(v, o), by=R(keys, o), descending=descending)

    return _rows_case(values, call, picks, offsets, keys)


def topk_by(rng, dtype):
    values, offsets, rows = _ragged(rng, dtype)
    keys, k = rng.integers(0, 4, len(values)), int(rng.integers(5))
    size = _room(picks := [sorted(row, key=keys.__getitem__, reverse=True)[:k] for row in rows])

    def call(v, o, keys):
        return r.topk(R(v, o), k, by=R(keys, o), size=size).values

    return _rows_case(values, call, picks, offsets, keys)


def unique(rng, dtype):
    """The call makes the repeats, so that they stay equal when a gradient is checked."""
    dtype = {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)
    (elements, offsets, rows), values = _ragged(rng, dtype), random_array(rng, 5, dtype)
    ids, step = rng.integers(0, 5, len(elements)), _choice(rng, 1, -1)
    kept = [{values[ids[e]].item(): e for e in row[::-step]}.values() for row in rows]
    size = _room(picks := [ids[sorted(row)].tolist() for row in kept])

    def call(v, o, ids, each):
        x = R(r.take(R(v, each), ids, size=len(elements)).values, o)
        return r.unique(x, keep="first" if step == 1 else "last", size=size)

    return _rows_case(values, call, picks, offsets, ids, np.arange(6))


def group(rng, dtype):
    values = _ragged(rng, dtype)[0]
    ids = rng.integers(0, 5, len(values)).astype(_choice(rng, "int64", "int32", "uint8"))
    picks = [[e for e in range(len(ids)) if ids[e] == row] for row in range(6)]
    return _rows_case(values, lambda v, ids: r.group(v, ids, 6), picks, ids)


def broadcast(rng, dtype):
    values, _, _ = _ragged(rng, dtype)
    lengths = rng.integers(0, 4, len(values))
    picks = [[row] * length for row, length in enumerate(lengths)]

    def call(v, lengths, zeros):
        like = R.from_lengths(zeros, lengths)
        return r.broadcast(v, moved(like, v) if type(like.values) is np.ndarray else like)

    return _rows_case(values, call, picks, lengths, np.zeros(lengths.sum(), np.int32))


def ends(rng, dtype):
    values, offsets, rows = _ragged(rng, dtype)
    expected = [_picked(values, [row[i] if row else -1 for row in rows]) for i in (0, -1)]

    def call(v, o):
        return [r.first(R(v, o), empty=1), r.last(R(v, o), empty=1)]

    return Case([values], call, expected, None, (offsets,))


def split_and_join(rng, dtype):
    """The pieces are joined in reverse, so that neither step can hide the other's fault."""
    (values, offsets, rows), axis = _ragged(rng, dtype), int(rng.integers(2))
    cut = int(rng.integers(4 if axis else min(4, len(rows) + 1)))
    picks = [row[cut:] + row[:cut] for row in rows] if axis else rows[cut:] + rows[:cut]
    return _rows_case(
        values, lambda v, o: sr.concat(sr.split(R(v, o), [cut], axis)[::-1], axis), picks, offsets
    )


def two_levels(rng, dtype):
    """The last row of each group of rows goes, and the rest are joined in reverse."""
    values, offsets, rows = _ragged(rng, dtype)
    outer = np.sort(rng.integers(0, len(rows) + 1, 4))
    picks = [row for a, b in list(itertools.pairwise(outer))[::-1] for row in rows[a:b][:-1]]
    case = _rows_case(
        values, lambda v, o, outer: R(R(v, o), outer)[::-1, :-1], picks, offsets, outer
    )
    return case._replace(finish=lambda x: case.finish(used(x)))


def cut_and_pick(rng, dtype):
    """`take_along`, then `split_where`, then the `windows` of each part."""
    values, offsets, rows = _ragged(rng, dtype)
    starts, length, step = rng.random(len(values)) < 0.3, *map(int, rng.integers(1, 4, 2))
    cuts = [[i for i, e in enumerate(row) if not i or starts[e]] for row in rows]
    places = rng.integers(-4, 4, len(values))
    for row in rows:
        places[row] = places[row].clip(-len(row), len(row) - 1)
    taken = [[row[places[e]] for e in row] for row in rows]
    parts = [row[a:b] for row, at in zip(taken, cuts) for a, b in itertools.pairwise([*at, None])]
    picks = [[p[i : i + length] for i in range(0, len(p) - length + 1, step)] for p in parts]
    size, flat = _room(picks), np.array([w for part in picks for w in part], int)

    def call(v, o, starts, places):
        x = r.split_where(R(v, o)[R(places, o)], R(starts, o))
        return r.windows(x, length, step=step, size=size)

    def finish(x):
        assert x.lengths.tolist() == list(map(len, cuts))
        assert used(x).lengths.tolist() == list(map(len, picks))
        return [used(used(x))]

    expected = [values[flat.reshape(-1, length)]]
    return Case([values], call, expected, None, (offsets, starts, places), finish)


def pack(rng, dtype):
    (values, offsets, rows), capacity = _ragged(rng, dtype), int(rng.integers(1, 12))
    pieces = [row[i : i + capacity] for row in rows for i in range(0, len(row), capacity)]
    bins = [[e for p in chosen for e in pieces[p]] for chosen in loops.best_fit(pieces, capacity)]
    picks = np.array([row + [-1] * (capacity - len(row)) for row in bins], int)

    def call(v, o):
        packed = r.pack(R(v, o), capacity, fill=1, overlong="split")
        return [packed.values, packed.unpack(packed.values).values]

    expected = [_picked(values, picks.reshape(-1, capacity)), values[offsets[0] : offsets[-1]]]
    return Case([values], call, expected, None, (offsets,))


OPERATORS = [
    *(take, index, window, filter_, reverse, shift, group, broadcast, ends),
    *(sort_by, topk_by, unique),
    *(row_mask, split_and_join, two_levels, pack),
    *(unzip, pad, unpad, from_mask),
    *(split, slice_layer, concat, strided_slice),
    shuffled_to_dense,
]
WITH_OUT = [row for row in OPERATORS if row(np.random.default_rng(0), "float32").into]
