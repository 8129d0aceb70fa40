"""The table of operators that move data. A new row gets every check in `test_operators.py`.

A row draws a random `Case`: float arrays in, a list of arrays out.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import serrate as sr
from tests.support import loops
from tests.support.arrays import random_array, random_offsets, scattered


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


OPERATORS = [
    *(unzip, pad, unpad, from_mask),
    *(split, slice_layer, concat, strided_slice),
    shuffled_to_dense,
]
WITH_OUT = [row for row in OPERATORS if row(np.random.default_rng(0), "float32").into]
