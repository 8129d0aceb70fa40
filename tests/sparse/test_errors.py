"""Bad input names the argument, what was found and the rule."""

import re

import numpy as np
import pytest

import serrate as sr

s = sr.sparse
X = sr.Csr.from_dense([[1.0, 0, 2], [0, 3, 0]])
HEADS = X.with_values(np.ones((3, 4)))
BATCH = sr.Coo.from_dense(np.ones((2, 2, 3)))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: X @ np.ones((2, 2)), ValueError, "(2, 3) and (2, 2): 3 != 2"),
        (lambda: X @ X, ValueError, "inner axis"),
        (lambda: X @ np.array(2), ValueError, "an axis each"),
        (lambda: BATCH @ np.ones((3, 3, 1)), ValueError, "batch axes of x and y must broadcast"),
        (lambda: HEADS @ np.ones((3, 4)), ValueError, "y must have shape (3, 4, d)"),
        (lambda: np.ones(2) @ HEADS, ValueError, "y must have one number at each entry"),
        (lambda: HEADS @ X.T, ValueError, "x must have one number at each entry"),
        (lambda: s.matmul(X, X.T, reduce="max"), ValueError, "matmul: reduce must be 'sum' if"),
        (lambda: s.matmul(X, [1] * 3, reduce="min"), ValueError, "'mean' or 'max', but is 'min'"),
        (lambda: s.matmul(X, [1j] * 3, reduce="max"), TypeError, "real numbers"),
        (lambda: s.matmul([[1]], [[1]]), ValueError, "from_dense"),
        (lambda: s.topk(X, -1), ValueError, "topk: k must be at least 0, but is -1"),
        (lambda: s.topk(X, 1.0), TypeError, "k must be an int"),
        (lambda: s.topk(HEADS, 1), ValueError, "x must have one number at each entry"),
        (lambda: s.topk(X * 1j, 1), TypeError, "x must hold real numbers"),
        (lambda: s.matmul(X, X.T, topk=-1), ValueError, "matmul: topk must be at least 0"),
        (lambda: s.matmul(X, X.T * 1j, topk=1), TypeError, "y must hold real numbers"),
        (lambda: s.matmul(X, np.eye(3), topk=1), ValueError, "y must be sparse beside topk"),
        (lambda: s.matmul(np.eye(2), X, topk=1), ValueError, "x must be sparse beside topk"),
        (lambda: s.matmul(X, X.T, topk=1, reduce="max"), ValueError, "'sum' beside topk"),
        (lambda: s.matmul(X[0], X[1], topk=1), ValueError, "x and y are both vectors"),
        (lambda: X + 1, ValueError, "y must be sparse, or the result would be dense"),
        (lambda: 1 / X, ValueError, "x must be sparse"),
        (lambda: X + X.T, ValueError, "(2, 3) with 2 sparse and (3, 2)"),
        (lambda: X * HEADS, ValueError, "the same axes"),
        (lambda: X / X[::-1], ValueError, "only x stores (0, 0)"),
        (lambda: X * np.ones(2), ValueError, "y must broadcast"),
        (lambda: HEADS * np.ones(3), ValueError, "trailing axes must broadcast"),
        (lambda: X[[0, 2]], IndexError, "index[1] = 2 is out of range for axis 0, of size 2"),
        (lambda: X[0, -4], IndexError, "index -4 is out of range for axis 1"),
        (lambda: HEADS[0, 0, 4], IndexError, "a trailing axis"),
        (lambda: X[[0, 1], [0, 1, 2]], IndexError, "x[rows][:, columns]"),
        (lambda: X[[True]], IndexError, "must have shape (2,)"),
        (lambda: X[[0.5]], TypeError, "must hold integers"),
        (lambda: X[True], TypeError, "must be an int"),
        (lambda: X[0, 0, 0], IndexError, "x has 2 axes"),
        (lambda: X[None], IndexError, "None can add an axis only after"),
        (lambda: BATCH[0, :, [1]], IndexError, "index in steps"),
        (lambda: HEADS[[0], :, 0], IndexError, "index in steps"),
        (lambda: X == 0, TypeError, "cannot be compared"),
        (lambda: 1 in X, TypeError, "iterable"),
        (lambda: BATCH[[0], [1]], IndexError, "index in steps"),
        (lambda: s.masked_matmul([[1]], [[1]], X), ValueError, "(2, 3), but has shape (1, 1)"),
        (lambda: s.edge_dot([[1]] * 2, [[1]] * 2, X), ValueError, "(2, ..., d) and (3, ..., d)"),
        (lambda: s.mask_as([1, 2, 3], X), ValueError, "sparse axes of mask"),
        (lambda: s.broadcast([1, 2], X, axis=1), ValueError, "dense must have 3 items"),
        (lambda: s.sum(X, 2), ValueError, "axis = 2 is out of range"),
        (lambda: s.sum(X, (0, -2)), ValueError, "an axis twice"),
        (lambda: s.max(X[:0], 0), ValueError, "axis = 0 has none"),
        (lambda: s.transpose(HEADS, (2, 0, 1)), ValueError, "sparse axes in front"),
        (lambda: s.transpose(X, (0, 0)), ValueError, "an axis twice"),
        (lambda: s.reshape(X, (4, -1)), ValueError, "the 6 cells of x"),
        (lambda: s.reshape(HEADS, (8, 3)), ValueError, "trailing axes (4,)"),
        (lambda: s.eye(-1), ValueError, "n must be at least 0"),
        (lambda: s.block_diag([]), ValueError, "at least one"),
        (lambda: s.block_diag([X, s.cast(X, "int8")]), TypeError, "xs[1] is int8"),
        (lambda: sr.concat([X, X.T]), ValueError, "may differ only on axis 0"),
        (lambda: sr.concat([X, np.ones(3)]), ValueError, "xs must have as many axes"),
        (lambda: sr.split(X, 2, out=[]), TypeError, "out must be None"),
    ],
)
def test_bad_input(call, kind, words):
    with pytest.raises(kind, match=re.escape(words)):
        call()


def test_hosts_do_not_mix(torch):
    for call in (
        lambda: X @ torch.ones(3),
        lambda: X.to("torch") @ np.ones(3),
        lambda: X + X.to("torch"),
    ):
        with pytest.raises(TypeError, match="one library"):
            call()
