import numpy as np
import pytest

import serrate as sr
from tests.support import loops
from tests.support.arrays import assert_same, numpy_dtype, on, random_offsets, to_numpy

ROWS = [[1, 2, 3], [], [4]]


def test_the_length_is_rounded_up():
    assert sr.ragged.pad(ROWS, multiple_of=4).shape == (3, 4)
    assert sr.ragged.pad(ROWS, 5, multiple_of=4).shape == (3, 8)
    assert sr.ragged.pad(ROWS, 4, multiple_of=4).shape == (3, 4)


def test_no_rows():
    assert sr.ragged.pad([], 3).shape == sr.ragged.mask([], 3).shape == (0, 3)
    assert sr.ragged.unpad(np.ones((0, 3)), []).tolist() == []


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("overlong", ["keep_first", "keep_last"])
def test_the_mask_marks_the_elements(side, overlong, host, rng):
    offsets = random_offsets(rng, 40)
    x = sr.Ragged(on(host, np.zeros((offsets[-1], 2))), offsets)
    expected = loops.pad(np.ones(offsets[-1], bool), offsets, 4, False, side, overlong)
    assert_same(sr.ragged.mask(x, 3, side=side, overlong=overlong, multiple_of=2), expected)


@pytest.mark.parametrize("side", ["left", "right"])
def test_one_row_may_hold_most_of_a_large_batch(side, rng):
    offsets = np.cumsum([0, 3, 0, 400_000, 5, 1])
    values = rng.standard_normal(offsets[-1])
    padded = sr.ragged.pad(sr.Ragged(values, offsets), fill=0.5, side=side)
    assert_same(padded, loops.pad(values, offsets, 400_000, 0.5, side))
    assert_same(sr.ragged.unpad(padded, np.diff(offsets), side=side).values, values)


def test_each_level_gets_an_axis(host):
    x = sr.asragged([[[1, 2], [3]], [], [[4, 5, 6]]]).to(host)
    blank = [9, 9, 9]
    assert sr.ragged.pad(x, fill=9).tolist() == [
        [[1, 2, 9], [3, 9, 9]],
        [blank] * 2,
        [[4, 5, 6], blank],
    ]
    assert sr.ragged.pad(x, (1, 2), overlong="keep_last", side="left").tolist() == [
        [[0, 3]],
        [[0, 0]],
        [[5, 6]],
    ]
    assert sr.ragged.mask(x, (None, 4)).tolist() == (sr.ragged.pad(x, (2, 4)) != 0).tolist()
    with pytest.raises(
        ValueError, match=r"row \[2\]\[0\] has 3 elements, more than length\[1\] = 2"
    ):
        sr.ragged.pad(x, (2, 2))
    with pytest.raises(ValueError, match="one item for each ragged level of x, which has 2"):
        sr.ragged.pad(x, 3)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("uint64", 2**64 - 1),
        ("int64", -(2**63)),
        ("int8", -3.0),
        ("bool", True),
        ("float16", -np.inf),
        ("float16", 0.1),
        ("bfloat16", 0.1),
        ("float32", np.nan),
        ("float32", -0.0),
        ("float32", np.finfo(np.float32).min),
        ("complex64", 1 - 2j),
        ("complex128", 3),
    ],
)
def test_the_fill_has_the_right_bits(dtype, fill, host):
    x = sr.Ragged(on(host, np.zeros(0, numpy_dtype(dtype))), [0, 0])
    assert_same(
        to_numpy(sr.ragged.pad(x, 77, fill=fill)), np.full((1, 77), fill, numpy_dtype(dtype))
    )


def test_the_fill_may_be_a_scalar_tensor(torch):
    assert sr.ragged.pad([[1], []], fill=torch.tensor(2**53 + 1)).tolist() == [[1], [2**53 + 1]]


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        ("uint8", -1),
        ("int8", 128),
        ("int64", 0.5),
        ("int64", np.nan),
        ("int32", -np.inf),
        ("bool", 2),
        ("float16", -1e9),
        ("float32", 1e-60),
        ("float32", 2**24 + 1),
        ("float64", 10**400),
        ("float64", 1j),
    ],
)
def test_a_fill_that_the_dtype_cannot_hold_is_refused(dtype, fill):
    with pytest.raises(ValueError, match=f"pad: fill = .* does not fit in {dtype}"):
        sr.ragged.pad(sr.Ragged(np.zeros(1, dtype), [0, 1]), fill=fill)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: sr.ragged.pad(ROWS, 2),
            ValueError,
            "^pad: row 0 has 3 elements, more than length",
        ),
        (lambda: sr.ragged.mask(ROWS, 2), ValueError, "^mask: row 0 has 3 elements"),
        (lambda: sr.ragged.pad(ROWS, -1), ValueError, "length must be at least 0"),
        (lambda: sr.ragged.pad(ROWS, 3.0), TypeError, "length must be an int"),
        (lambda: sr.ragged.pad(ROWS, side="up"), ValueError, "side must be 'right' or 'left'"),
        (lambda: sr.ragged.pad(ROWS, overlong=True), ValueError, "overlong must be 'error', "),
        (lambda: sr.ragged.pad(ROWS, multiple_of=0), ValueError, "multiple_of must be at least 1"),
        (lambda: sr.ragged.pad(ROWS, fill="0"), TypeError, "fill must be a number"),
        (lambda: sr.ragged.pad(np.ones(2)), TypeError, "x must be a Ragged.*unpad"),
        (
            lambda: sr.ragged.unpad([1, 2], [1, 1]),
            ValueError,
            "^unpad: padded must have at least 2",
        ),
        (lambda: sr.ragged.unpad([[1, 2]], [3]), ValueError, r"from 0 to 2.*lengths\[0\] = 3"),
        (lambda: sr.ragged.unpad([[1, 2]], [-1]), ValueError, r"lengths\[0\] = -1"),
        (lambda: sr.ragged.unpad([[1, 2]], [1, 1]), ValueError, "lengths must have 1 items"),
        (lambda: sr.ragged.unpad([[1, 2]], [1.0]), TypeError, "lengths must hold integers"),
        (lambda: sr.ragged.unpad([[1, 2]], [2], size=1), ValueError, "size must be at least 2"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_out_must_not_overlap_an_inner_level():
    memory = np.arange(8)
    x = sr.Ragged(sr.Ragged(memory[:3], [0, 1, 3]), [0, 2])
    with pytest.raises(ValueError, match="out must not share memory"):
        sr.ragged.pad(x, out=memory[:4].reshape(1, 2, 2))
