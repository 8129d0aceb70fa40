"""Indexing, operators, `split` and `concat` on `Ragged`."""

import operator

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import assert_same, on

ROWS = [[1, 2, 3], [4], [5, 6]]
DOCUMENTS = [[[1, 2], [], [3]], [[4, 5, 6]], [[7], [8, 9]]]


@pytest.mark.parametrize("rows", [ROWS, DOCUMENTS])
def test_indexing_acts_on_the_outermost_level(rows, host):
    x = sr.asragged(rows).to(host)
    assert x[-1].tolist() == x[on(host, 2)].tolist() == rows[-1]
    assert x[1:].tolist() == rows[1:]
    assert x[2:1].tolist() == x[[]].tolist() == []
    assert x[::-2].tolist() == rows[::-2]
    assert x[on(host, [2, -1, 0])].tolist() == [rows[2], rows[2], rows[0]]
    assert x[x.lengths > 1].tolist() == x[[True, False, True]].tolist() == rows[::2]
    assert x[:, -2:].tolist() == [row[-2:] for row in rows]
    assert x[1:, ::-1].tolist() == [row[::-1] for row in rows[1:]]
    assert x[:, -1].tolist() == [row[-1] for row in rows]
    assert x[0, ::-1].tolist() == rows[0][::-1]
    assert x[...].tolist() == x[()].tolist() == x[:, : 10**30].tolist() == rows


def test_deeper_axes(host):
    x = sr.asragged(DOCUMENTS).to(host)
    assert x[:, :2, 1:].tolist() == [[s[1:] for s in document[:2]] for document in DOCUMENTS]
    assert x[1:, :, 0].tolist() == [[4], [7, 8]]
    assert x[2, 1, 0] == 8
    wide = sr.Ragged(on(host, np.arange(12).reshape(3, 4)), [0, 1, 3])
    assert wide[:, :, None].values.shape == (3, 1, 4)
    assert wide[..., -1].tolist() == [[3], [7, 11]]
    assert wide[:, 0, None, ::-2].tolist() == [[[3, 1]], [[7, 5]]]


def test_a_range_of_rows_is_a_view():
    x = sr.asragged(ROWS)
    assert np.shares_memory(x[1:].values, x.values)


@pytest.mark.parametrize(
    "operation",
    [
        getattr(operator, name)
        for name in [
            "add",
            "sub",
            "mul",
            "truediv",
            "and_",
            "or_",
            "lt",
            "le",
            "gt",
            "ge",
            "eq",
            "ne",
        ]
    ],
)
def test_operators_equal_the_hosts(operation, host):
    x = sr.asragged(DOCUMENTS).to(host)
    y = sr.ragged.reverse(sr.asragged(DOCUMENTS).to(host))
    a, b = x.values.values, y.values.values
    for scalar, native in [(3, 3), (np.int64(3), 3), (np.array(3), 3), (on(host, 3),) * 2]:
        assert_same(operation(x, scalar).values.values, operation(a, native))
        assert_same(operation(scalar, x).values.values, operation(native, a))
    assert_same(operation(x, y).values.values, operation(a, b))
    assert operation(x, y).values.offsets is x.values.offsets


def test_unary_operators(host):
    x = sr.asragged(ROWS).to(host)
    assert ((-x).tolist()[1], (~(x > 4)).tolist()[1:]) == ([-4], [[True], [False, False]])


def test_trailing_axes_never_broadcast_against_the_elements(host):
    scalars = sr.Ragged(on(host, [1, 10]), [0, 2])
    vectors = scalars.with_values(on(host, [[1, 2], [3, 4]]))
    assert (
        (vectors * scalars).tolist()
        == (scalars[:, :, None] * vectors).tolist()
        == [[[1, 2], [30, 40]]]
    )


def test_an_integer_beyond_the_dtype_does_not_wrap(host):
    x = sr.Ragged(on(host, np.uint8([44, 255])), [0, 2])
    assert (x == 300).tolist() == (x < -1).tolist() == [[False, False]]
    assert (x / 256).tolist() == [[44 / 256, 255 / 256]]
    with pytest.raises(ValueError, match="300 does not fit in uint8"):
        x + 300


def test_operators_have_gradients_for_a_scalar_too(torch):
    values, scale = (
        torch.tensor([1.0, 2.0], requires_grad=True),
        torch.tensor(3.0, requires_grad=True),
    )
    x = sr.Ragged(values, [0, 2])
    (scale * x * x).values.sum().backward()
    assert (values.grad.tolist(), scale.grad.item()) == ([6, 12], 5)


@pytest.mark.parametrize("axis", [0, 1, 2, 3, -1])
def test_split_and_concat_on_every_axis(axis, host):
    inner = sr.asragged(DOCUMENTS)
    x = sr.concat([inner[..., None], -inner[..., None]], 3).to(host)
    before = (slice(None),) * (axis % 4)
    pieces = sr.split(x, [1], axis)
    assert [p.tolist() for p in pieces] == [x[*before, :1].tolist(), x[*before, 1:].tolist()]
    assert sr.concat(pieces, axis).tolist() == x.tolist()


def test_rows_are_joined_with_lists_and_split_evenly():
    x = sr.asragged(ROWS)
    assert sr.concat([[[0]] * 3, x], 1).tolist() == [[0, *row] for row in ROWS]
    assert [piece.tolist() for piece in sr.split(x, 3)] == [[row] for row in ROWS]


X, OTHER = sr.asragged(ROWS), sr.asragged([[1, 2, 3], [4, 5], [6]])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: X[3], IndexError, "row 3 is out of range for 3 rows"),
        (lambda: X[[0, -4]], IndexError, r"index\[1\] = -4 is out of range"),
        (lambda: X[[True]], IndexError, "a mask must have 3 items"),
        (lambda: X[:, 1], IndexError, "index 1 is out of range for row 1 of those selected"),
        (lambda: X[:, :, 0], IndexError, "x has 2 axes"),
        (lambda: X[None], IndexError, "None can add an axis only after"),
        (lambda: X[:, [0]], TypeError, "an array can select only rows"),
        (lambda: X[1.0], TypeError, "must be an int"),
        (lambda: X[True], TypeError, "must be an int"),
        (lambda: X[:, ::0], ValueError, "step must not be 0"),
        (lambda: X + OTHER, ValueError, r"^Ragged \+: .*row 1 has 1 elements in the left.* and 2"),
        (lambda: X * X[:2], ValueError, "have 3 and 2 rows"),
        (lambda: X - sr.asragged(DOCUMENTS), ValueError, "1 and 2 ragged levels"),
        (lambda: np.ones(6) * X, TypeError, "must be a scalar or a Ragged.*broadcast"),
        (lambda: X + [1], TypeError, "must be a number"),  # noqa: RUF005
        (
            lambda: X.with_values(np.ones((6, 2))) + X.with_values(np.ones((6, 3))),
            ValueError,
            "must broadcast",
        ),
        (lambda: bool(X == X), ValueError, "neither true nor false"),
        (lambda: sr.split(X, 2), ValueError, "sections must divide"),
        (lambda: sr.split(X, 2, 1), ValueError, "axis 1 is ragged"),
        (lambda: sr.split(X, [1, -1], 1), ValueError, "in row 1 sections"),
        (lambda: sr.concat([X, X[:2]], 1), ValueError, r"xs\[1\] has 2 and xs\[0\] has 3"),
        (lambda: sr.concat([X, X / 2]), TypeError, "one dtype"),
        (lambda: sr.concat([X, np.ones(2)]), TypeError, r"xs\[1\] must be a Ragged"),
        (lambda: sr.concat([X[..., None], OTHER[..., None]], 2), ValueError, "the same rows"),
        (lambda: sr.concat([X], out=np.ones(6)), TypeError, "out must be None"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_hosts_do_not_mix(torch):
    with pytest.raises(TypeError, match="the right is torch's and the left operand is numpy's"):
        X + X.to("torch")


def test_typed_scalars_keep_their_dtype_and_their_tangent(torch):
    assert (sr.Ragged(np.int8([100]), [0, 1]) * np.int64(3)).tolist() == [[300]]
    assert (sr.Ragged(np.float32([0.1]), [0, 1]) == np.float64(0.1)).tolist() == [[False]]
    x, forward = sr.Ragged(torch.tensor([1.0, 2.0]), [0, 2]), torch.autograd.forward_ad
    with forward.dual_level():
        scale = forward.make_dual(torch.tensor(3.0), torch.tensor(1.0))
        assert forward.unpack_dual((x * scale).values).tangent.tolist() == [1, 2]
    with pytest.raises(ValueError, match="too large"):
        x + 2**70


def test_empty_pieces_change_no_dtype_and_lose_none(host):
    assert sr.concat([sr.asragged([[]]), sr.asragged([[1, 2]])], 1).dtype == np.int64
    empty = sr.Ragged(on(host, np.zeros((0, 3), np.int8)), [0])
    assert_same(sr.Ragged.from_rows([empty, empty]).values.values, empty.values)
    deep = sr.asragged(DOCUMENTS).to(host)
    assert sr.Ragged.from_rows([deep, deep[:0], deep[1:]]).tolist() == [
        DOCUMENTS,
        [],
        DOCUMENTS[1:],
    ]
