"""Inputs that peers get wrong, one test for each kind of fault."""

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import on


def test_an_integer_fill_is_exact(host):
    x = sr.asragged([[1, 2], [3]]).to(host)
    assert sr.ragged.pad(x, fill=2**53 + 1).tolist() == [[1, 2], [3, 9007199254740993]]


def test_the_default_width_is_the_longest_row(host):
    x = sr.Ragged(on(host, np.arange(1, 6)), [0, 3, 3, 5])
    assert sr.ragged.pad(x).tolist() == [[1, 2, 3], [0, 0, 0], [4, 5, 0]]


def test_a_batch_may_have_no_elements():
    assert sr.ragged.pad([[], []]).shape == (2, 0)


def test_decreasing_offsets_are_refused(host):
    values, offsets = on(host, np.arange(3)), [0, 2, 1, 3]
    with pytest.raises(ValueError, match=r"Ragged: offsets must not decrease.*\[2\] = 1"):
        sr.Ragged(values, offsets)
    with pytest.raises(ValueError, match="unzip: lod must not decrease"):
        sr.unzip(values, offsets, 2)
    with pytest.raises(ValueError, match="Csr: offsets must not decrease"):
        sr.Csr(offsets, [0, 1, 2], values, (3, 3))


def test_addresses_are_64_bit():
    x = sr.Ragged(np.array([1, 2, 3], np.int8), np.arange(4, dtype=np.int32))
    out = sr.ragged.pad(x, 2**30 + 1)
    assert out[:, 0].tolist() == [1, 2, 3]
    assert np.count_nonzero(out) == 3
    assert sr.ragged.unpad(out, [1, 0, 2]).tolist() == [[1], [], [3, 0]]
    assert sr.strided_slice(out, starts=[2, 0], ends=[3, 1]).tolist() == [[3]]
    assert sr.unzip(out, [2**31 + 2, 2**31 + 4], 3).tolist() == [[3, 0, 0]]


def test_unpadding_has_a_gradient(torch):
    padded = torch.ones(3, 3, 2, requires_grad=True)
    sr.ragged.unpad(padded, [3, 1, 2]).values.sum().backward()
    assert padded.grad.tolist() == [
        [[kept] * 2 for kept in row] for row in ([1, 1, 1], [1, 0, 0], [1, 1, 0])
    ]


@pytest.fixture(params=["Coo", "Csr", "SciPy COO", "SciPy CSR", "torch COO"])
def one_cell(request, sp, torch):
    """Stores two values in the one cell of a matrix."""
    return {
        "Coo": lambda v: sr.Coo([[0, 0], [0, 0]], v, (1, 1)),
        "Csr": lambda v: sr.Csr([0, 2], [0, 0], v, (1, 1)),
        "SciPy COO": lambda v: sp.coo_array((v, ([0, 0], [0, 0])), (1, 1)),
        "SciPy CSR": lambda v: sp.csr_array((v, [0, 0], [0, 2]), (1, 1)),
        "torch COO": lambda v: torch.sparse_coo_tensor([[0, 0], [0, 0]], v, (1, 1)),
    }[request.param]


def stored(x):
    return sr.assparse(x).values.tolist()


def test_duplicates_are_added_before_a_function(one_cell):
    x = one_cell([3.0, -5.0])
    assert sr.assparse(x).to_dense().tolist() == [[-2]]
    assert stored(sr.sparse.abs(x)) == [2]
    assert stored(sr.sparse.relu(x)) == [0]


def test_duplicates_are_added_before_a_cast(one_cell):
    assert stored(sr.sparse.cast(one_cell([0.6, 0.6]), "int64")) == [1]


def test_the_input_keeps_its_duplicates(sp):
    x = sp.coo_array(([3.0, -5.0], ([0, 0], [0, 0])), (1, 1))
    assert sr.sparse.tanh(x).data.tolist() == pytest.approx([np.tanh(-2)])
    assert (x.data.tolist(), x.row.tolist(), x.has_canonical_format) == ([3, -5], [0, 0], False)


def test_sparse_sqrt_has_a_gradient(torch):
    values = torch.tensor([4.0, 1.0], requires_grad=True)
    sr.sparse.sqrt(sr.Csr([0, 2], [0, 2], values, (1, 3))).values.sum().backward()
    assert values.grad.tolist() == [0.25, 0.5]


@pytest.mark.parametrize("function", ["relu", "relu6", "leaky_relu"])
def test_relu_keeps_nan(function, host):
    x = sr.Coo([[0]], on(host, [np.nan]), (1,))
    assert np.isnan(getattr(sr.sparse, function)(x).values.item())


def test_a_cut_point_past_the_axis_is_refused():
    with pytest.raises(ValueError, match=r"below 6.*slice_indices\[0\] = 9"):
        sr.SliceLayer(0, [9])(np.arange(6))
    with pytest.raises(ValueError, match=r"sections\[0\] = 9"):
        sr.split(np.arange(6), [9])


def test_equal_parts_must_divide_the_axis():
    with pytest.raises(ValueError, match="num_outputs must divide the axis, of size 6, but is 4"):
        sr.SliceLayer(0)(np.arange(6), 4)
    with pytest.raises(ValueError, match="sections must divide the axis, of size 6, but is 4"):
        sr.split(np.arange(6), 4)


def test_a_start_past_the_end_gives_nothing():
    assert sr.strided_slice([10, 20, 30, 40], starts=[6], ends=[9]).tolist() == []


def test_adding_duplicates_keeps_small_terms(host):
    values = on(host, np.array([2**24, 1, 1, 1, 1], np.float32))
    assert sr.Coo([[0] * 5], values, (1,)).values.tolist() == [16777220]


def test_columns_are_not_taken_for_rows(sp):
    x = sr.assparse(sp.csc_array([[0, 1], [2, 0]])).to_coo()
    assert (x.indices.tolist(), x.values.tolist()) == ([[0, 1], [1, 0]], [1, 2])


def ragged(rows, host, dtype=None):
    return sr.Ragged.from_rows(rows, dtype).to(host)


def test_equal_offsets_in_two_objects_match(host):
    rows = [[1, 2, 3], [], [4, 5]]
    assert (ragged(rows, host) + ragged(rows, host)).tolist() == [[2, 4, 6], [], [8, 10]]


def test_an_empty_row_does_not_take_its_neighbours_value(host):
    assert sr.ragged.sum(sr.Ragged(on(host, [1, 2, 3]), [0, 2, 2, 3])).tolist() == [3, 0, 3]


def test_an_empty_last_row(host):
    assert sr.ragged.argmin(ragged([[6, 4], []], host)).tolist() == [1, -1]


def test_offsets_that_start_above_zero(host):
    assert sr.ragged.argmax(sr.Ragged(on(host, [99, 1, 5, 7, 2]), [1, 3, 5])).tolist() == [1, 0]


def test_offsets_that_end_early_keep_the_gradient_right(torch):
    values = torch.tensor([2.0, 4.0, 9.0], requires_grad=True)
    mean = sr.ragged.mean(sr.Ragged(values, [0, 2]))
    mean.backward()
    assert (mean.tolist(), values.grad.tolist()) == ([3], [0.5, 0.5, 0])


def test_a_half_precision_sum_does_not_stall(torch):
    x = sr.Ragged(torch.ones(1000, dtype=torch.bfloat16), [0, 1000])
    assert sr.ragged.sum(x).tolist() == sr.ragged.cumsum(x).values[-1:].tolist() == [1000]


def test_softmax_does_not_overflow(host):
    assert sr.ragged.softmax(ragged([[1000, 1000], []], host)).tolist() == [[0.5, 0.5], []]


def test_minus_infinity_stays(host):
    result = sr.ragged.logsumexp(ragged([[-np.inf], [0, 0], []], host))
    assert result.tolist() == pytest.approx([-np.inf, np.log(2), -np.inf])


def test_no_finite_stand_in_wins_a_max(host):
    assert sr.ragged.max(ragged([[-np.inf], [1, 2]], host)).tolist() == [-np.inf, 2]


def test_ties_share_a_negative_gradient(torch):
    values = torch.tensor([2.0, 2.0, 1.0], requires_grad=True)
    sr.ragged.max(sr.Ragged(values, [0, 3])).backward(torch.tensor([-1.0]))
    assert values.grad.tolist() == [-0.5, -0.5, 0]


def test_packing_keeps_an_overlong_rows_tail(host):
    x = ragged([[7, 8, 9, 10, 11]], host)
    with pytest.raises(ValueError, match="row 0 has 5 elements, more than capacity = 3"):
        sr.ragged.pack(x, 3)
    assert sr.ragged.pack(x, 3, overlong="split").values.tolist() == [[7, 8, 9], [10, 11, 0]]


def test_positions_count_from_start(host):
    x = ragged([[0, 0], [0, 0, 0]], host)
    assert sr.ragged.positions(x, 2).tolist() == [[2, 3], [2, 3, 4]]


def test_the_values_gradient_takes_no_dense_memory(torch, rng):
    edges = torch.tensor(rng.integers(0, 10_000, (2, 50_000)))
    x = sr.Csr.from_edges(*edges, shape=(10_000, 10_000)).to_native().requires_grad_()
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        sr.sparse.matmul(x, torch.ones(10_000, 16)).sum().backward()
    events = profile.profiler.kineto_results.events()
    assert 0 < sum(max(e.nbytes(), 0) for e in events if e.name() == "[memory]") < 8 << 20
    assert x.grad.values().tolist() == [16] * x._nnz()


def test_softmax_takes_csr(host):
    x = sr.Csr.from_dense(on(host, [[0.0, 1, 2], [0, 0, 0], [3, 0, 4]]))
    assert sr.sparse.softmax(x).values.tolist() == pytest.approx([0.268941, 0.731059] * 2, abs=1e-6)


def test_matmul_takes_batched_csr(host):
    x = sr.Csr.from_dense(on(host, [[[1.0, 0], [0, 2]], [[0, 3], [4, 0]]]))
    for given in (x, x.to_native()) if host == "torch" else (x,):
        result = sr.sparse.matmul(given, on(host, np.ones((2, 1))))
        assert result.tolist() == [[[1], [2]], [[3], [4]]]


def test_the_gradient_of_sparse_times_sparse(torch):
    first = torch.tensor([2.0, 3.0], requires_grad=True)
    eye = sr.sparse.eye(2, like=first)
    sr.sparse.sum(eye.with_values(first) @ eye.with_values(torch.tensor([5.0, 7.0]))).backward()
    assert first.grad.tolist() == [5, 7]


def test_small_duplicates_survive_on_every_back_end(anywhere):
    for terms, total in (
        ([1e16, 1, -1e16], 1),
        ([2.0**53, 1, 1], 2**53 + 2),
        ([np.inf, 1j], np.inf + 1j),
    ):
        assert sr.Coo([[0] * len(terms)], on(anywhere, terms), (1,)).values.tolist() == [total]


def test_every_back_end_rounds_once(anywhere):
    x = sr.Coo([[0, 1]], on(anywhere, [65519.9999, 1 + 2**-11 + 2**-30]), (2,))
    assert sr.sparse.cast(x, "float16").values.tolist() == [65504, 1 + 2**-10]
    x = sr.Coo([[0]], on(anywhere, np.float32([-1])), (1,))
    assert sr.sparse.pow(x, 2**24 + 1).values.tolist() == [-1]
