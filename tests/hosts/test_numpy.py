from fractions import Fraction

import numpy as np
import pytest

import serrate as sr
from tests.support.process import output_of


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.array(["a"]), "input must hold bool, .* but holds <U1"),
        (np.array([None]), "but holds object"),
        (np.zeros(1, "datetime64[s]"), "but holds datetime64"),
        (np.zeros(1, "i4,i4"), "input must hold"),
        (np.ma.masked_array([1], [True]), "mask would be lost"),
        ("text", "input must be an array of NumPy, torch, .* or a list, but is str 'text'"),
        ({1: 2}, "but is an object of type dict"),
    ],
)
def test_what_is_not_plain_numbers_is_refused(x, message):
    with pytest.raises(TypeError, match=message):
        sr.unzip(x, [0, 1], 1)


def test_broadcast_arrays_and_aliased_dtypes_work():
    assert sr.unzip(np.broadcast_to(7, 5), np.array([0, 2], np.longlong), 3).tolist() == [[7, 7, 0]]


def test_importing_loads_no_host_and_no_compiler():
    heavy = {"llvmlite", "torch", "scipy", "pyarrow"}
    assert output_of(f"import sys; print({heavy} & set(sys.modules))") == "set()"


def test_a_missing_extra_is_named():
    printed = output_of("""
        import sys
        sys.modules["scipy"] = None
        try:
            sr.Coo([[0]], [1], (1,)).to_native()
        except ImportError as error:
            print(error)
    """)
    assert printed == "to_native: a SciPy sparse array needs scipy: pip install scipy"


def test_numbers_wider_than_a_float_stay_exact_or_are_refused():
    assert sr.ragged.pad([[1], []], fill=Fraction(2**53 + 1)).tolist() == [[1], [2**53 + 1]]
    assert sr.unzip([np.float16(1)], [0, 1], 1).dtype == np.float16
    for call in (
        lambda: sr.ragged.pad([[1.0], []], fill=Fraction(10**400)),
        lambda: sr.Ragged.from_rows([[2**24 + 1]], "float32"),
        lambda: sr.sparse.leaky_relu(sr.Coo([[0]], np.float32([0]), (1,)), 1e39),
        lambda: sr.unzip([1], [0, 2**63], 1),
    ):
        with pytest.raises(ValueError, match="fit in"):
            call()


def test_an_empty_list_has_no_say_in_the_dtype():
    assert sr.concat([[], [1, 2], []]).dtype == np.int64
