"""Every row of the operator table against its loop, over dtypes, strides, hosts and threads."""

import numpy as np
import pytest

from tests.support.arrays import DTYPES, assert_same, host_of, on, scattered, to_numpy
from tests.support.devices import CHECK, trials
from tests.support.operators import OPERATORS, WITH_OUT


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("row", OPERATORS)
def test_equals_a_loop(row, dtype, anywhere, rng, set_threads):
    host = anywhere
    for trial in range(trials(16, host)):
        set_threads([1, 2, 3, 7][trial % 4])
        case = row(rng, dtype)
        inputs = [scattered(rng, x, host) for x in case.inputs]
        results = case.call(*inputs)
        for result, expected in zip(results, case.expected, strict=True):
            assert host_of(result) == host
            assert result.is_contiguous() if "torch" in host else result.flags.c_contiguous
            assert_same(result, expected)
            assert not any(np.shares_memory(to_numpy(result), to_numpy(x)) for x in inputs)
        for given, original in zip(inputs, case.inputs):
            assert_same(given, original)


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
@pytest.mark.parametrize("row", WITH_OUT)
def test_fills_strided_outputs_and_nothing_around_them(row, dtype, host, rng, set_threads):
    for trial in range(40):
        set_threads(1 + trial % 3)
        case = row(rng, dtype)
        views = [scattered(rng, np.full_like(expected, 9)) for expected in case.expected]
        views = [v if host == "numpy" or min(v.strides) >= 0 else v.copy() for v in views]
        case.into([on(host, v) for v in views], *(scattered(rng, x, host) for x in case.inputs))
        for view, expected in zip(views, case.expected):
            assert_same(view, expected)
            view[...] = 0
            assert view.base is None or not view.base.any()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("row", OPERATORS)
def test_gradients_to_second_order_and_forward_mode(row, dtype, autograd, torch, rng):
    checked = 0
    while checked < trials(6, autograd):
        case = row(rng, dtype)
        if not 0 < sum(x.size for x in case.inputs) < 200 or not any(x.size for x in case.expected):
            continue
        inputs = [scattered(rng, x, autograd) for x in case.inputs]
        inputs = [(x if x.numel() else x.new_empty(x.shape)).requires_grad_() for x in inputs]

        def cubed(*xs, case=case):  # so that the second derivative is not zero
            return torch.cat([(y * y * y).flatten() for y in case.call(*xs)])

        assert torch.autograd.gradcheck(cubed, inputs, check_forward_ad=True, **CHECK)
        assert torch.autograd.gradgradcheck(cubed, inputs, **CHECK)
        checked += 1


@pytest.mark.parametrize("row", OPERATORS)
def test_takes_read_only_unaligned_and_mapped_arrays(row, rng, tmp_path):
    for trial in range(10):
        case, inputs = row(rng, "float64"), []
        for i, x in enumerate(case.inputs):
            path = tmp_path / f"{trial}-{i}"
            path.write_bytes(b"x" + x.tobytes() + b"x")
            inputs.append(np.memmap(path, x.dtype, "r", offset=1, shape=x.shape))
        for result, expected in zip(case.call(*inputs), case.expected, strict=True):
            assert type(result) is np.ndarray
            assert_same(result, expected)
