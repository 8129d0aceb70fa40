"""The sparse operators, each beside its meaning in dense NumPy.

A row draws a case: its operands, our call, and the dense maths. For each sparse operand, the maths
gets the dense array; `stored` says which of its cells hold an entry.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import serrate as sr
from tests.support.arrays import numpy_dtype, on, to_numpy

s = sr.sparse


class Entries(NamedTuple):
    """Shuffled, with duplicates, stored zeros and empty rows."""

    indices: np.ndarray
    values: np.ndarray
    shape: tuple

    @property
    def stored(self):
        flags = np.zeros(self.shape[: len(self.indices)], bool)
        flags[tuple(self.indices)] = True
        return flags

    def dense(self):
        dense = np.zeros(self.shape, self.values.dtype)
        np.add.at(dense, tuple(self.indices), self.values)
        return dense

    def built(self, values, as_csr):
        x = sr.Coo(self.indices, values, self.shape)
        return x.to_csr() if as_csr and x.sparse_dim > 1 else x


class Case(NamedTuple):
    operands: list
    call: Callable
    maths: Callable


class Draw:
    """Small whole numbers, which every dtype adds exactly; or else `smooth` ones, with no ties.

    A `traceable` case merges no patterns.
    """

    def __init__(self, rng, dtype, smooth=False, traceable=False):
        self.rng, self.dtype = rng, numpy_dtype(dtype)
        self.smooth, self.traceable = smooth, traceable

    def sizes(self, count, least=0):
        return tuple(int(self.pick(least, 1, 2, 3, 3, 4, 4, 5, 5, 6)) for _ in range(count))

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def dense(self, *shape):
        low = 0 if self.dtype.kind in "ub" else -2
        parts = self.rng.integers(low, 3, (2, *shape))
        parts = self.rng.standard_normal((2, *shape)) if self.smooth else parts
        x = parts[0] + 1j * parts[1] if self.dtype.kind == "c" else parts[0]
        return np.asarray(x).astype(self.dtype)

    def sparse(self, sizes, trailing=()):
        count = int(math.prod(sizes) * self.pick(0, 0.3, 0.6, 0.6, 1, 2))
        indices = np.array([self.rng.integers(0, max(size, 1), count) for size in sizes])
        indices = indices.astype(self.pick("int32", "int64"))
        return Entries(indices, self.dense(count, *trailing), (*sizes, *trailing))

    def any_sparse(self, least=0):
        return self.sparse(self.sizes(self.pick(1, 2, 2, 3), least), self.trailing(least))

    def trailing(self, least=0):
        return self.sizes(self.pick(0, 0, 1, 2), least)

    def product_shapes(self):
        batch, (m, k, n) = self.sizes(self.pick(0, 0, 1, 2)), self.sizes(3)
        left, right = (
            tuple(self.pick(size, size, 1) for size in batch)[self.pick(0, 0, 1) :] for _ in "lr"
        )
        return self.pick(*[(*left, m, k)] * 4, (k,)), self.pick(*[(*right, k, n)] * 4, (k,))


def _where(stored, dense):
    return np.where(stored.reshape(stored.shape + (1,) * (dense.ndim - stored.ndim)), dense, 0)


def sparse_times_dense(draw):
    left, right = draw.product_shapes()
    return Case([draw.sparse(left), draw.dense(*right)], s.matmul, np.matmul)


def dense_times_sparse(draw):
    left, right = draw.product_shapes()
    return Case([draw.dense(*left), draw.sparse(right)], s.matmul, np.matmul)


def sparse_times_sparse(draw):
    return Case(list(map(draw.sparse, draw.product_shapes())), s.matmul, np.matmul)


def only_greatest(dense, stored, k):
    """Each row's `k` greatest stored cells, by a loop."""
    out = np.zeros_like(dense)
    for row in np.ndindex(dense.shape[:-1]):
        numbers = dense[row].tolist()
        best = sorted(np.flatnonzero(stored[row]), key=lambda j: -numbers[j])[:k]
        out[row][best] = dense[row][best]
    return out


def topk(draw):
    x, k = draw.sparse(draw.sizes(draw.pick(1, 2, 2, 3))), draw.pick(0, 1, 1, 2, 2, 3)
    return Case([x], lambda x: s.topk(x, k), lambda a: only_greatest(a, x.stored, k))


def topk_of_product(draw):
    (x, y), k = map(draw.sparse, draw.product_shapes()), draw.pick(0, 1, 1, 2, 2, 3)
    if not (stored := x.stored @ y.stored).ndim:
        return topk_of_product(draw)
    return Case(
        [x, y], lambda x, y: s.matmul(x, y, topk=k), lambda a, b: only_greatest(a @ b, stored, k)
    )


def _product_with_heads(draw, reduce):
    batch, heads = draw.sizes(draw.pick(0, 0, 1)), draw.sizes(draw.pick(0, 1, 1, 2), 1)
    m, k, d = *draw.sizes(2), draw.pick(1, 2, 3, 8)
    x, y = draw.sparse((*batch, m, k), heads), draw.dense(*draw.pick(batch, ()), k, *heads, d)

    def maths(a, b):
        b = np.broadcast_to(b, (*batch, k, *heads, d))
        out = np.zeros(
            (*batch, m, *heads, d), np.result_type(a, 1.0) if reduce == "mean" else a.dtype
        )
        for row in np.ndindex(*batch, m):
            if len(terms := (a[row][..., None] * b[row[:-1]])[x.stored[row]]):
                out[row] = getattr(terms, reduce)(0)
        return out

    return Case([x, y], lambda x, y: s.matmul(x, y, reduce=reduce), maths)


def heads_sum(draw):
    return _product_with_heads(draw, "sum")


def heads_mean(draw):
    return _product_with_heads(draw, "mean")


def heads_max(draw):
    return _product_with_heads(draw, "max")


def masked_matmul(draw):
    left, right = (shape if len(shape) > 1 else None for shape in draw.product_shapes())
    if not left or not right:
        return masked_matmul(draw)
    a, b = draw.dense(*left), draw.dense(*right)
    mask = draw.sparse((*draw.sizes(draw.pick(0, 0, 1)), *np.matmul(a != 0, b != 0).shape))
    return Case(
        [a, b, mask],
        s.masked_matmul,
        lambda a, b, _: _where(mask.stored, np.broadcast_to(a @ b, mask.shape)),
    )


def edge_dot(draw):
    batch, (m, n), cell = draw.sizes(draw.pick(0, 0, 1)), draw.sizes(2), draw.sizes(draw.pick(1, 2))
    mask, k = draw.sparse((*batch, m, n)), len(batch)
    return Case(
        [draw.dense(*batch, m, *cell), draw.dense(*batch, n, *cell), mask],
        s.edge_dot,
        lambda a, b, _: _where(
            mask.stored, (np.expand_dims(a, k + 1) * np.expand_dims(b, k)).sum(-1, a.dtype)
        ),
    )


def _elementwise(draw, call, maths):
    x = draw.any_sparse()
    k = len(x.indices)
    y = draw.sparse(x.shape[:k], tuple(draw.pick(size, size, 1) for size in x.shape[k:]))
    alike = x._replace(values=draw.dense(*x.values.shape))
    return Case([x, alike if draw.traceable else draw.pick(y, y, alike)], call, maths)


def add(draw):
    return _elementwise(draw, s.add, np.add)


def subtract(draw):
    return _elementwise(draw, s.subtract, np.subtract)


def multiply(draw):
    return _elementwise(draw, s.multiply, np.multiply)


def scale(draw):
    x = draw.any_sparse()
    shape = [draw.pick(size, 1) for size in x.shape][draw.rng.integers(len(x.shape) + 1) :]
    return Case(
        [x, draw.dense(*shape)], draw.pick(s.multiply, lambda x, y: s.multiply(y, x)), np.multiply
    )


def mask_as(draw):
    mask = draw.any_sparse()
    dense = draw.dense(*mask.stored.shape, *draw.trailing())
    return Case([dense, mask], s.mask_as, lambda dense, _: _where(mask.stored, dense))


def broadcast(draw):
    like, trailing = draw.any_sparse(), draw.trailing()
    sizes = like.stored.shape
    axis = int(draw.rng.integers(len(sizes)))
    return Case(
        [draw.dense(sizes[axis], *trailing), like],
        lambda dense, like: s.broadcast(dense, like, axis=axis),
        lambda dense, _: _where(like.stored, dense[np.indices(sizes)[axis]]),
    )


def softmax(draw):
    x = draw.any_sparse()

    def maths(a):
        terms = _where(x.stored, np.exp(a * 1.0))
        sums = terms.sum(len(x.indices) - 1, keepdims=True)
        return terms / np.where(sums == 0, 1, sums)

    return Case([x], s.softmax, maths)


def _reduction(draw, name, least):
    x = draw.any_sparse(least)
    axes = tuple(map(int, draw.rng.permutation(len(x.shape)) - len(x.shape) * draw.pick(0, 1)))
    axis = draw.pick(None, axes[0], axes[0], axes[:2])
    keep = {"keepdims": draw.pick(False, False, True)}
    return Case(
        [x], lambda x: getattr(s, name)(x, axis, **keep), lambda a: getattr(a, name)(axis, **keep)
    )


def total(draw):
    return _reduction(draw, "sum", 0)


def mean(draw):
    return _reduction(draw, "mean", 1)


def greatest(draw):
    return _reduction(draw, draw.pick("max", "min"), 1)


def spread(draw):
    """`var` after `normalize`."""
    x, p = draw.any_sparse(1), draw.pick(1, 2, 2, 3, np.inf)
    if draw.smooth:  # alone in its row, a value near 0 would jump from -1 to 1
        x = x._replace(values=abs(x.values) + x.values.dtype.type(0.5))
    along, axis = (int(draw.rng.integers(-len(x.shape), len(x.shape))) for _ in "ab")
    axis, ddof = draw.pick(axis, axis, None), draw.pick(0, 0.5)

    def call(x):
        return s.var(s.normalize(x, axis=along, p=p), axis, correction=ddof, keepdims=True)

    def maths(a):
        norms = np.linalg.norm(a * 1.0, p, along, keepdims=True)
        return (a / np.where(norms == 0, 1, norms)).var(axis, ddof=ddof, keepdims=True)

    return Case([x], call, maths)


def transpose(draw):
    x = draw.any_sparse()
    k = len(x.indices)
    axes = np.r_[draw.rng.permutation(k), draw.rng.permutation(len(x.shape) - k) + k].tolist()
    if k > 1 and draw.pick(True, False):
        return Case([x], lambda x: x.T, lambda a: a.swapaxes(k - 1, k - 2))
    return Case([x], lambda x: s.transpose(x, axes), lambda a: a.transpose(axes))


def reshape(draw):
    x = draw.any_sparse()
    k, trailing = len(x.indices), x.values.shape[1:]
    sizes = draw.pick(x.shape[:k][::-1], (math.prod(x.shape[:k]),), (1, *x.shape[:k]))
    shape = (*sizes, *draw.pick(trailing, trailing[::-1]))
    return Case([x], lambda x: s.reshape(x, shape), lambda a: a.reshape(shape))


def prune(draw):
    return Case([draw.any_sparse()], s.prune, lambda a: a)


def block_diag(draw):
    trailing = draw.trailing()
    xs = [draw.sparse(draw.sizes(2), trailing) for _ in range(3)]

    def maths(*blocks):
        ends = np.cumsum([block.shape[:2] for block in blocks], 0)
        out = np.zeros((*ends[-1], *trailing), blocks[0].dtype)
        for block, (m, n) in zip(blocks, ends):
            out[m - block.shape[0] : m, n - block.shape[1] : n] = block
        return out

    return Case(xs, lambda *xs: s.block_diag(xs), maths)


def concat(draw):
    x = draw.any_sparse()
    k = len(x.indices)
    axis = int(draw.rng.integers(k if draw.traceable else len(x.shape)))
    shapes = [(*x.shape[:axis], size, *x.shape[axis + 1 :]) for size in draw.sizes(2)]
    xs = [x, *(draw.sparse(shape[:k], shape[k:]) for shape in shapes)]
    return Case(xs, lambda *xs: sr.concat(xs, axis), lambda *xs: np.concatenate(xs, axis))


def split(draw):
    x = draw.any_sparse()
    axis, piece = int(draw.rng.integers(len(x.shape))), draw.pick(0, 1, 2)
    cuts = sorted(draw.rng.integers(0, x.shape[axis] + 1, 2).tolist())
    return Case(
        [x], lambda x: sr.split(x, cuts, axis)[piece], lambda a: np.split(a, cuts, axis)[piece]
    )


def _slice(draw, size):
    ends = (draw.pick(None, int(draw.rng.integers(-size - 1, size + 2))) for _ in "ab")
    return slice(*ends, draw.pick(None, None, 1, 2, -1, -2))


def slices_and_ints(draw):
    x = draw.any_sparse()
    key = tuple(
        int(draw.rng.integers(-size, size)) if size and draw.pick(0, 0, 1) else _slice(draw, size)
        for size in x.shape[: draw.rng.integers(1, len(x.shape) + 1)]
    )
    return Case([x], lambda x: x[key], lambda a: a[key])


def one_index_array(draw):
    x = draw.sparse(draw.sizes(draw.pick(2, 2, 3), 1), draw.trailing())
    key = [_slice(draw, size) for size in x.stored.shape]
    axis = draw.rng.integers(len(key))
    size = x.shape[axis]
    ids = draw.rng.integers(-size, size, draw.pick(0, 1, 4, 9))
    key[axis] = draw.pick(ids, ids.tolist(), draw.rng.random(size) < 0.6)
    return Case([x], lambda x: x[tuple(key)], lambda a: a[tuple(key)])


def pairs(draw):
    x = draw.any_sparse(1)
    key = tuple(draw.rng.integers(-n, n, draw.pick(7, 7, (2, 1), ())) for n in x.stored.shape)
    return Case([x], lambda x: x[key], lambda a: a[key])


MOVING = [
    *(mask_as, broadcast, transpose, reshape, prune, block_diag, concat, split),
    *(slices_and_ints, one_index_array, pairs),
]
COMPUTING = [
    *(sparse_times_dense, dense_times_sparse, sparse_times_sparse, heads_sum, heads_mean),
    *(masked_matmul, edge_dot, add, subtract, multiply, scale, total, mean),
]
ORDERING = [heads_max, softmax, greatest, topk, topk_of_product]  # for real numbers only
TO_FLOAT = [heads_mean, mean, softmax]


def arrays_of(case, host):
    return [on(host, x.values if isinstance(x, Entries) else x) for x in case.operands]


def run(case, arrays, layouts):
    """The call's result, as a dense array."""
    operands = (
        x.built(array, as_csr) if isinstance(x, Entries) else array
        for x, array, as_csr in zip(case.operands, arrays, layouts)
    )
    result = case.call(*operands)
    if not isinstance(result, sr.Coo | sr.Csr):
        return result
    assert_canonical(result)
    return result.to_dense()


def expected(case):
    """Half types are computed in float64."""
    dense = (x.dense() if isinstance(x, Entries) else x for x in case.operands)
    return case.maths(*(x.astype("float64") if "float" in x.dtype.name else x for x in dense))


def assert_canonical(x):
    cells = list(zip(*to_numpy(x.to_coo().indices).tolist()))
    assert cells == sorted(set(cells))
    assert len(cells) == x.nnz
    assert all(0 <= i < size for cell in cells for i, size in zip(cell, x.shape))
    if isinstance(x, sr.Csr):
        assert x.offsets.tolist()[-1] == x.nnz
        assert len(x.offsets) == math.prod(x.shape[: x.sparse_dim - 1]) + 1
