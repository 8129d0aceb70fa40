"""Every row of the sparse table against dense maths, over dtypes, layouts, hosts and threads."""

import numpy as np
import pytest

from tests.support import sparse as table
from tests.support.arrays import assert_same, host_of, to_numpy
from tests.support.devices import CHECK, trials
from tests.support.sparse import COMPUTING, MOVING, ORDERING, TO_FLOAT, Draw

REAL = ["bool", "int8", "uint64", "bfloat16", "float32", "float64"]
ROWS = [
    *((row, dtype) for row in MOVING for dtype in ("uint8", "bfloat16", "complex128")),
    *((row, dtype) for row in COMPUTING + ORDERING for dtype in REAL),
    *((row, "complex64") for row in COMPUTING),
]
ROWS.remove((table.subtract, "bool"))
TOLERANCE = {"bfloat16": 2**-8, "float16": 2**-11, "float64": 1e-14}


@pytest.mark.parametrize(("row", "dtype"), ROWS)
def test_equals_dense_maths(row, dtype, anywhere, set_threads):
    host = anywhere
    if "torch" in host:  # it has no arithmetic on uint64
        dtype = {"uint64": "int64", "bfloat16": "float16"}.get(dtype, dtype)
    rng = np.random.default_rng([2026, len(host) * (row in MOVING)])
    for trial in range(trials(40, host) if row in MOVING or dtype == "float64" else 5):
        set_threads(1 + trial % 3)
        case = row(Draw(rng, dtype))
        arrays = table.arrays_of(case, host)
        before = [to_numpy(array).copy() for array in arrays]
        result, wanted = (
            table.run(case, arrays, np.random.default_rng(trial).random(3) < 0.6),
            table.expected(case),
        )
        assert host_of(result) == host
        found = to_numpy(np.asarray(result) if host == "numpy" else result)
        assert found.shape == wanted.shape
        if found.dtype.kind in "biu":
            np.testing.assert_array_equal(found, wanted)
        else:
            tolerance = TOLERANCE.get(found.dtype.name, 3e-7)
            np.testing.assert_allclose(found.astype(complex), wanted, tolerance, tolerance)
        if "float" in dtype or "complex" in dtype or row not in (*TO_FLOAT, table.total):
            assert found.dtype.name == dtype
        for array, original in zip(arrays, before):
            assert_same(array, original)


@pytest.mark.parametrize(
    ("row", "dtype"),
    [
        *((row, "float64") for row in MOVING + COMPUTING + ORDERING),
        *(
            (row, "complex128")
            for row in (table.sparse_times_sparse, table.heads_sum, table.edge_dot, table.scale)
        ),
    ],
)
def test_gradients_to_second_order_and_forward_mode(row, dtype, autograd, torch, rng):
    checked = 0
    while checked < trials(4, autograd):
        case = row(Draw(rng, dtype, smooth=True))
        inputs, layouts = table.arrays_of(case, autograd), rng.random(3) < 0.6
        if not all(x.numel() for x in inputs) or not table.expected(case).any():
            continue

        def cubed(*xs, case=case, layouts=layouts):  # so that the second derivative is not zero
            y = table.run(case, xs, layouts)
            return y * y * y

        inputs = [x.requires_grad_() for x in inputs]
        assert torch.autograd.gradcheck(cubed, inputs, check_forward_ad=True, **CHECK)
        assert torch.autograd.gradgradcheck(cubed, inputs, **CHECK)
        checked += 1
