import copy
import pickle

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import assert_same, host_of, numpy_dtype, on, to_numpy
from tests.support.peers import need

ROWS = [[], [1, 2, 3], [], [4, 5], []]


def test_it_holds_the_callers_arrays(host):
    values, offsets = on(host, np.arange(1, 6)), on(host, np.array([0, 0, 3, 3, 5, 5], np.int32))
    x = sr.Ragged(values, offsets)
    assert x.values is values
    assert x.offsets is offsets
    assert (len(x), x.max_length, x.dtype) == (5, 3, values.dtype)
    assert (x.lengths.tolist(), x.row_ids.tolist()) == ([0, 3, 0, 2, 0], [1, 1, 1, 3, 3])
    assert x.tolist() == [row.tolist() for row in x] == ROWS


def test_offsets_are_rebased_over_a_view(host):
    values, offsets = on(host, np.arange(9)), np.array([2, 4, 7])
    x = sr.Ragged(values, offsets)
    assert (x.offsets.tolist(), x.values.tolist()) == ([0, 2, 5], [2, 3, 4, 5, 6])
    assert np.shares_memory(to_numpy(x.values), to_numpy(values))
    assert host_of(x.offsets) == host
    assert offsets.tolist() == [2, 4, 7]


def test_unused_values_get_no_gradient(torch):
    values = torch.ones(4, requires_grad=True)
    sr.ragged.pad(sr.Ragged(values, [1, 3])).sum().backward()
    assert values.grad.tolist() == [0, 1, 1, 0]


def test_levels_nest_and_rebase():
    x = sr.Ragged(sr.asragged(ROWS), [1, 3, 4])
    assert x.tolist() == [row.tolist() for row in x] == [[[1, 2, 3], []], [[4, 5]]]
    assert x.values.offsets.tolist() == [0, 3, 3, 5]
    assert sr.Ragged.from_rows(list(x)).tolist() == x.tolist()


def test_lists_give_levels_and_arrays_give_trailing_axes():
    rows = [[[1, 2], [3, 4]], [[5, 6]]]
    assert isinstance(sr.asragged(rows).values, sr.Ragged)
    assert sr.asragged([np.array(row) for row in rows]).values.shape == (3, 2)


def test_an_empty_row_has_no_say_in_the_dtype(host):
    x = sr.Ragged.from_rows([[], on(host, np.ones((2, 3), np.int16)), on(host, np.ones(0))])
    assert (host_of(x.values), x.lengths.tolist()) == (host, [0, 2, 0])
    assert_same(x.values, np.ones((2, 3), np.int16))


def test_rows_keep_their_gradients(torch):
    rows = [torch.ones(2, requires_grad=True), torch.ones(1, requires_grad=True)]
    (sr.ragged.pad(rows) * torch.tensor([[1, 2], [3, 4]])).sum().backward()
    assert [row.grad.tolist() for row in rows] == [[1, 2], [3]]


def test_rows_take_a_dtype_and_may_come_from_a_generator():
    assert_same(sr.Ragged.from_rows(iter([[1.0], [2]]), "int8").values, np.array([1, 2], np.int8))
    assert_same(sr.Ragged.from_rows([np.ones(1), [2]], np.float32).values, np.float32([1, 2]))
    assert_same(sr.Ragged.from_rows([[], []], int).values, np.zeros(0, int))
    assert sr.Ragged.from_rows([[2**64 - 1], [0]], "uint64").tolist() == [[2**64 - 1], [0]]


def test_with_values_may_change_dtype_and_trailing_axes():
    x = sr.asragged(ROWS)
    y = x.with_values(np.ones((5, 2), bool))
    assert y.offsets is x.offsets
    assert sr.ragged.pad(y).shape == (5, 3, 2)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint16"])
def test_hosts_share_memory(dtype, torch):
    x = sr.Ragged(np.ones(3, numpy_dtype(dtype)), [0, 3])
    there = x.to("torch")
    assert str(there.dtype) == f"torch.{dtype}"
    assert np.shares_memory(there.to("numpy").values, x.values)
    assert "values=[1" in repr(there)


def test_it_pickles_under_its_public_name(host):
    x = sr.asragged([[[1], []], [[2, 3]]]).to(host)
    stored = pickle.dumps(x)
    assert b"containers" not in stored
    assert pickle.loads(stored).tolist() == copy.deepcopy(x).tolist() == x.tolist()


def test_it_is_immutable_and_no_array():
    x = sr.asragged(ROWS)
    with pytest.raises(AttributeError):
        x.values = np.ones(5)
    with pytest.raises(TypeError, match=r"sr\.ragged\.pad"):
        np.asarray(x)
    assert len(repr(sr.Ragged.from_lengths(np.ones(10**5), [10] * 10**4))) < 150


def test_numpys_native_form_is_arrow():
    need("pyarrow")
    x = sr.Ragged(sr.Ragged(np.arange(6).reshape(3, 2), np.int32([0, 1, 3])), [0, 0, 2])
    native = x.to_native()
    native.validate(full=True)
    assert native.to_pylist() == x.tolist()


def test_nested_tensors_go_in_and_out_with_gradients(torch):
    values = torch.arange(10.0).reshape(5, 2).requires_grad_()
    nested = sr.Ragged(values, [0, 3, 3, 5]).to_native()
    assert nested.layout is torch.jagged
    assert nested.to_padded_tensor(0).shape == (3, 3, 2)
    back = sr.asragged(nested * 2)
    assert sr.asragged(nested).values.data_ptr() == values.data_ptr()
    sr.ragged.pad(back).sum().backward()
    assert values.grad.unique().tolist() == [2]


def test_strided_and_gapped_nested_tensors(torch):
    rows = [torch.tensor([1.0, 2.0]), torch.tensor([5.0])]
    gapped = torch.nested.nested_tensor_from_jagged(
        torch.arange(7.0), torch.tensor([1, 5, 7]), torch.tensor([2, 1])
    )
    for nested in (torch.nested.nested_tensor(rows), gapped):
        assert sr.ragged.pad(nested).tolist() == [[1, 2], [5, 0]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sr.Ragged([1], [0, 2]), ValueError, "^Ragged: offsets must not pass the end"),
        (lambda: sr.Ragged([1], [-1, 1]), ValueError, "offsets must not be negative"),
        (lambda: sr.Ragged(np.array(1), [0]), ValueError, "values must have at least one axis"),
        (lambda: sr.Ragged([[1], [2, 3]], [0]), ValueError, "must have equal lengths"),
        (lambda: sr.Ragged.from_lengths([1, 2], [1]), ValueError, "must sum to 2.* but sum to 1"),
        (lambda: sr.Ragged.from_lengths([1, 2], [3, -1]), ValueError, r"lengths\[0\] = 3"),
        (lambda: sr.Ragged.from_mask([[1]], [[1]]), TypeError, "mask must be bool"),
        (lambda: sr.Ragged.from_mask([[1]], [True]), ValueError, "mask must have the shape"),
        (lambda: sr.Ragged.from_rows("ab"), TypeError, "rows must be a sequence of rows"),
        (lambda: sr.Ragged.from_rows([[1], None]), ValueError, r"null, but rows\[1\] is"),
        (lambda: sr.Ragged.from_rows([[1, None]]), ValueError, r"but rows\[0\]\[1\] is"),
        (lambda: sr.Ragged.from_rows([["a"]]), TypeError, "rows must hold"),
        (lambda: sr.Ragged.from_rows([[1, [2]]]), ValueError, "must not mix numbers and lists"),
        (lambda: sr.Ragged.from_rows([[2**53 + 1], [0.5]]), ValueError, "holds both 9007199"),
        (lambda: sr.Ragged.from_rows([[2**63 + 1], [-1]]), ValueError, "no dtype holds"),
        (lambda: sr.Ragged.from_rows([[1], [300]], "int8"), ValueError, "300 does not fit in int8"),
        (lambda: sr.Ragged.from_rows([[1.5]], int), ValueError, "1.5 does not fit in int64"),
        (lambda: sr.Ragged.from_rows([[1]], "text"), TypeError, "dtype must be bool"),
        (lambda: sr.asragged([np.ones(1), np.ones(1, int)]), TypeError, r"obj\[1\] is int64"),
        (lambda: sr.asragged([np.ones((1, 2)), np.ones((1, 3))]), ValueError, "first axis"),
        (lambda: sr.asragged([1, 2]), TypeError, r"^asragged: obj\[0\] must be a list or an array"),
        (lambda: sr.asragged(ROWS).with_values([1]), ValueError, "v must have 5 elements"),
        (lambda: sr.asragged(ROWS).to("tf"), ValueError, "host must be 'numpy', 'torch'"),
        (lambda: sr.asragged(ROWS).to("numpy", "cuda"), ValueError, "device must be None or"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
