"""The table of operators that move data. A new row gets every check in `test_operators.py`.

A row draws a random `Case`: float arrays in, a list of arrays out.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import serrate as sr
from tests.support import loops
from tests.support.arrays import moved, random_array, random_offsets, scattered


class Case(NamedTuple):
    inputs: list
    call: Callable  # (*inputs) -> a list of arrays
    expected: list
    into: Callable | None = None  # (outputs, *inputs)


def _single(inputs, call, expected):
    return Case(inputs, lambda *x: [call(*x)], [expected], lambda out, *x: call(*x, out=out[0]))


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
    return _single(
        [values], lambda x, **k: sr.unzip(x, given, length, **k), loops.pad(values, lod, length)
    )


def pad(rng, dtype):
    offsets = random_offsets(rng, rng.integers(7))
    values = random_array(rng, (offsets[-1], *_shape(rng, most=_choice(rng, 1, 3))), dtype)
    length = int(rng.integers(9))
    options = {
        "fill": _choice(rng, 0, 1),
        "side": _choice(rng, "left", "right"),
        "overlong": _choice(rng, "keep_first", "keep_last"),
    }

    def call(x, **out):
        return sr.ragged.pad(sr.Ragged(x, offsets), length, **options, **out)

    return _single([values], call, loops.pad(values, offsets, length, **options))


def unpad(rng, dtype):
    padded = random_array(rng, _shape(rng, 2, 4), dtype)
    lengths = rng.integers(0, padded.shape[1] + 1, len(padded))
    side = _choice(rng, "left", "right")
    expected = loops.unpad(padded, lengths, side)
    return Case([padded], lambda x: [sr.ragged.unpad(x, lengths, side=side).values], [expected])


def from_mask(rng, dtype):
    padded = random_array(rng, _shape(rng, 2), dtype)
    mask = rng.random(padded.shape[:2]) < 0.6
    return Case([padded], lambda x: [sr.Ragged.from_mask(x, mask).values], [padded[mask]])


def split(rng, dtype):
    x = random_array(rng, _shape(rng, 1, 4), dtype)
    axis = int(rng.integers(-x.ndim, x.ndim))
    sizes = _sizes(rng, x.shape[axis])
    how = _choice(rng, {"sizes": sizes}, {"sections": np.cumsum(sizes)[:-1]})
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
    return Case([values], lambda v: [sr.Coo(indices, v, expected.shape).to_dense()], [expected])


def _ragged(rng, dtype):
    """Values, a function that makes them a `Ragged`, and each row's element numbers."""
    offsets = random_offsets(rng, rng.integers(7), _choice(rng, 4, 4, 30))
    values = random_array(rng, (offsets[-1], *_shape(rng, most=_choice(rng, 0, 2))), dtype)
    rows = [list(range(*ends)) for ends in itertools.pairwise(offsets)]
    return values, lambda v: sr.Ragged(v, offsets), rows


def _picked(values, picks):
    """The values at `picks`, where -1 picks a 1."""
    return np.concatenate([values, np.ones((1, *values.shape[1:]), values.dtype)])[
        np.array(picks, int)
    ]


def _rows_case(values, call, picks):
    """`call` gives a `Ragged` whose rows hold the elements `picks`."""

    def flat(v):
        result = call(v)
        assert result.lengths.tolist() == [len(row) for row in picks]
        return [result.values]

    return Case([values], flat, [_picked(values, [e for row in picks for e in row])])


def _slice(rng):
    bounds = (_choice(rng, None, int(rng.integers(-6, 7))) for _ in "ab")
    return slice(*bounds, _choice(rng, None, None, 2, -1, -3))


def take(rng, dtype):
    values, ragged, rows = _ragged(rng, dtype)
    ids = rng.integers(-len(rows), len(rows), rng.integers(9)) if rows else np.zeros(0, int)
    return _rows_case(values, lambda v: sr.ragged.take(ragged(v), ids), [rows[i] for i in ids])


def index(rng, dtype):
    values, ragged, rows = _ragged(rng, dtype)
    outer, inner = _choice(rng, _slice(rng), rng.random(len(rows)) < 0.5), _slice(rng)
    picks = [rows[i][inner] for i in np.arange(len(rows))[outer]]
    return _rows_case(values, lambda v: sr.concat([ragged(v)[outer, inner]]), picks)


def window(rng, dtype):
    values, ragged, rows = _ragged(rng, dtype)
    starts = [int(rng.integers(len(row) + 1)) for row in rows]
    lengths = [int(rng.integers(len(row) - start + 1)) for row, start in zip(rows, starts)]
    picks = [row[start : start + n] for row, start, n in zip(rows, starts, lengths)]
    return _rows_case(values, lambda v: sr.ragged.window(ragged(v), starts, lengths), picks)


def filter_(rng, dtype):
    values, ragged, rows = _ragged(rng, dtype)
    keep = rng.random(len(values)) < 0.6
    picks = [[e for e in row if keep[e]] for row in rows]
    return _rows_case(values, lambda v: sr.ragged.filter(ragged(v), keep), picks)


def reverse(rng, dtype):
    values, ragged, rows = _ragged(rng, dtype)
    return _rows_case(values, lambda v: sr.ragged.reverse(ragged(v)), [row[::-1] for row in rows])


def shift(rng, dtype):
    (values, ragged, rows), by = _ragged(rng, dtype), int(rng.integers(-5, 6))
    picks = [[e - by if e - by in row else -1 for e in row] for row in rows]
    return _rows_case(values, lambda v: sr.ragged.shift(ragged(v), by, fill=1), picks)


def sort_by(rng, dtype):
    values, ragged, rows = _ragged(rng, dtype)
    keys, descending = rng.integers(0, 4, len(values)), bool(rng.integers(2))
    picks = [sorted(row, key=keys.__getitem__, reverse=descending) for row in rows]
    return _rows_case(
        values, lambda v: sr.ragged.sort(ragged(v), by=keys, descending=descending), picks
    )


def group(rng, dtype):
    values = _ragged(rng, dtype)[0]
    ids = rng.integers(0, 5, len(values)).astype(_choice(rng, "int64", "int32", "uint8"))
    picks = [[e for e in range(len(ids)) if ids[e] == row] for row in range(6)]
    return _rows_case(values, lambda v: sr.ragged.group(v, ids, 6), picks)


def broadcast(rng, dtype):
    values, _, _ = _ragged(rng, dtype)
    lengths = rng.integers(0, 4, len(values))
    picks = [[row] * length for row, length in enumerate(lengths)]

    def call(v):
        like = moved(sr.Ragged.from_lengths(np.zeros(lengths.sum()), lengths), v)
        return sr.ragged.broadcast(v, like)

    return _rows_case(values, call, picks)


def ends(rng, dtype):
    values, ragged, rows = _ragged(rng, dtype)
    expected = [_picked(values, [row[i] if row else -1 for row in rows]) for i in (0, -1)]
    functions = sr.ragged.first, sr.ragged.last
    return Case([values], lambda v: [f(ragged(v), empty=1) for f in functions], expected)


def split_and_join(rng, dtype):
    """The pieces are joined in reverse, so that neither step can hide the other's fault."""
    (values, ragged, rows), axis, cut = (
        _ragged(rng, dtype),
        int(rng.integers(2)),
        int(rng.integers(4)),
    )
    cut = cut if axis else min(cut, len(rows))
    picks = [row[cut:] + row[:cut] for row in rows] if axis else rows[cut:] + rows[:cut]
    return _rows_case(
        values, lambda v: sr.concat(sr.split(ragged(v), [cut], axis)[::-1], axis), picks
    )


def pack(rng, dtype):
    (values, ragged, rows), capacity = _ragged(rng, dtype), int(rng.integers(1, 12))
    pieces = [row[i : i + capacity] for row in rows for i in range(0, len(row), capacity)]
    bins = [[e for p in chosen for e in pieces[p]] for chosen in loops.best_fit(pieces, capacity)]
    picks = np.array([row + [-1] * (capacity - len(row)) for row in bins], int).reshape(
        -1, capacity
    )

    def call(v):
        packed = sr.ragged.pack(ragged(v), capacity, fill=1, overlong="split")
        return [packed.values, packed.unpack(packed.values).values]

    return Case([values], call, [_picked(values, picks), values])


OPERATORS = [
    *(take, index, window, filter_, reverse, shift, sort_by, group, broadcast, ends),
    *(split_and_join, pack),
    *(unzip, pad, unpad, from_mask),
    *(split, slice_layer, concat, strided_slice),
    shuffled_to_dense,
]
WITH_OUT = [row for row in OPERATORS if row(np.random.default_rng(0), "float32").into]
