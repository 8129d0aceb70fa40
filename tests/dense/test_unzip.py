import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import host_of, on


def test_paddles_example(host):
    result = sr.unzip(on(host, [1, 2, 3, 1, 2, 4]), on(host, [0, 3, 3, 3, 4, 6]), 4)
    assert result.tolist() == [[1, 2, 3, 0], [0] * 4, [0] * 4, [1, 0, 0, 0], [2, 4, 0, 0]]


def test_input_is_read_flat_in_row_major_order(host):
    x = on(host, np.arange(6).reshape(2, 3).T)
    assert sr.unzip(x, [1, 4, 5], np.int32(2)).tolist() == [[3, 1], [2, 0]]
    assert sr.unzip(on(host, 7), [0, 1], 2).tolist() == [[7, 0]]


def test_a_list_of_tensors_keeps_its_host_and_gradient(torch):
    items = [torch.tensor(1.0, requires_grad=True), torch.tensor(2.0)]
    result = sr.unzip(items, [0, 2], 3)
    assert (host_of(result), result.tolist()) == ("torch", [[1, 2, 0]])
    result.sum().backward()
    assert items[0].grad == 1


@pytest.mark.parametrize(
    ("lod", "length", "error", "message"),
    [
        ([0, 3, 1], 2, ValueError, r"lod must not decrease, but lod\[2\] = 1 follows lod\[1\] = 3"),
        ([], 2, ValueError, "lod must hold at least one offset"),
        ([-1, 2], 2, ValueError, r"lod must not be negative, but lod\[0\] = -1"),
        ([0, 2, -(2**63)], 2, ValueError, r"lod must not be negative, but lod\[2\]"),
        ([0, 5], 2, ValueError, r"lod must not pass the end .* 4 elements, but lod\[1\] = 5"),
        ([5], 2, ValueError, "lod must not pass the end"),
        ([0, 2**63 - 1], 2, ValueError, "lod must not pass the end"),
        ([0, 2**64], 2, ValueError, "no dtype holds"),
        ([[0, 2]], 2, ValueError, r"lod must be 1-D, but has shape \(1, 2\)"),
        ([0.0, 2.0], 2, TypeError, "lod must hold integers, but holds float64"),
        ([False, True], 2, TypeError, "lod must hold integers, but holds bool"),
        (None, 2, TypeError, "lod must be an array of NumPy, .* but is None"),
        ([0, 2], -1, ValueError, "len must be at least 0, but is -1"),
        ([0, 2], True, TypeError, "len must be an int, but is bool True"),
        ([0, 2], np.True_, TypeError, "len must be an int"),
        ([0, 2], 2.0, TypeError, "len must be an int, but is float 2.0"),
    ],
)
def test_bad_arguments(lod, length, error, message, host):
    with pytest.raises(error, match=f"^unzip: {message}"):
        sr.unzip(on(host, np.arange(4)), lod, length)


def test_one_bad_offset_is_found_wherever_the_job_is_cut(set_threads):
    set_threads(3)
    for bad in range(1, 99):
        lod = np.arange(100)
        lod[bad] += 2
        with pytest.raises(ValueError, match=rf"lod\[{bad + 1}\] = {bad + 1} follows"):
            sr.unzip(np.arange(200), lod, 1)


def test_overlap_is_seen_through_the_flattening_copy():
    x = np.arange(8.0).reshape(2, 4)
    with pytest.raises(ValueError, match="must not share memory"):
        sr.unzip(x[:, :2], [0, 4], 4, out=x[:1])
