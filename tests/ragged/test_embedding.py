"""Weighted sums and `embedding_bag`."""

import itertools

import numpy as np
import pytest

import serrate as sr
from serrate.ragged import embedding_bag
from tests.support.arrays import (
    FLOATS,
    assert_same,
    numpy_dtype,
    on,
    random_offsets,
    scattered,
    to_numpy,
)

MODES = ["sum", "weighted", "mean", "max"]


def bag(table, ids, mode, weights):
    weighted = mode == "weighted"
    return embedding_bag(
        table, ids, "sum" if weighted else mode, weights=weights if weighted else None
    )


@pytest.mark.parametrize("dtype", [*FLOATS, "int32"])
@pytest.mark.parametrize("mode", MODES)
def test_equals_a_loop(mode, dtype, host, rng, set_threads):
    for trial, trailing in enumerate([(), (1,), (7,), (64,), (3, 50), (0,)] * 2):
        set_threads(1 + trial % 3)
        offsets = random_offsets(rng, rng.integers(7), [5, 200][trial % 2])
        table = (rng.random((11, *trailing)) * 9).astype(numpy_dtype(dtype))
        ids = rng.integers(0, 11, offsets[-1]).astype(rng.choice(["int32", "int64", "uint8"]))
        weights = rng.integers(0, 3, len(ids)).astype(table.dtype)
        expected = np.zeros((len(offsets) - 1, *trailing))
        for row, (start, stop) in enumerate(itertools.pairwise(offsets)):
            cells = [
                table[ids[e]].astype(float) * (weights[e] if mode == "weighted" else 1)
                for e in range(start, stop)
            ]
            expected[row] = (
                getattr(np, mode.replace("weighted", "sum"))(cells, axis=0) if cells else 0
            )
        given = scattered(rng, table, host), sr.Ragged(scattered(rng, ids), offsets)
        result = to_numpy(bag(*given, mode, scattered(rng, weights, host)))
        np.testing.assert_allclose(
            result.astype(float), expected, 8e-3 if "16" in dtype else 2e-6, strict=True
        )
        if mode == "weighted":
            looked_up = sr.Ragged(on(host, table[ids]), offsets)
            result = to_numpy(sr.ragged.sum(looked_up, weights=on(host, weights)))
            np.testing.assert_allclose(
                result.astype(float), expected, 8e-3 if "16" in dtype else 2e-6
            )


@pytest.mark.parametrize("mode", MODES)
def test_equals_torchs_with_its_gradients(mode, torch, rng):
    offsets = torch.from_numpy(random_offsets(rng, 500, 40)).long()
    ids = torch.cat([torch.randperm(900)[:n] for n in offsets.diff()])
    leaves = [torch.randn(1000, 64, requires_grad=True), torch.randn(len(ids), requires_grad=True)]
    theirs = torch.nn.functional.embedding_bag(
        ids, leaves[0], offsets, mode=mode.replace("weighted", "sum"), include_last_offset=True,
        per_sample_weights=leaves[1] if mode == "weighted" else None,
    )  # fmt: skip
    ours, upstream = bag(leaves[0], sr.Ragged(ids, offsets), mode, leaves[1]), torch.randn(500, 64)
    both = [
        (y, torch.autograd.grad(y, leaves, upstream, materialize_grads=True))
        for y in (ours, theirs)
    ]
    torch.testing.assert_close(*both, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("trailing", [(), (3,)])
@pytest.mark.parametrize("mode", [*MODES, "no ids", "complex"])
def test_gradients_to_second_order_and_forward_mode(mode, trailing, torch):
    ids = sr.asragged([[4, 0, 4], [], [1, 4], []]).to("torch")
    dtype = torch.complex128 if mode == "complex" else torch.float64
    leaves = torch.randn(5, *trailing, dtype=dtype), torch.randn(5, dtype=torch.float64)

    def function(table, weights):
        if mode in MODES:
            return bag(table, ids, mode, weights) ** 3
        return sr.ragged.sum(ids.with_values(table), weights=ids.with_values(weights)) ** 3

    leaves = [leaf.requires_grad_() for leaf in leaves]
    assert torch.autograd.gradcheck(function, leaves, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, leaves)


def test_float_weights_make_integers_floats_and_never_the_reverse(torch):
    assert_same(sr.ragged.sum([[1, 2]], weights=np.float32([0.5, 0.25])), np.float32([1]))
    assert_same(sr.ragged.sum([np.float32([1, 2])], weights=[[0.5, 1]]), np.float32([2.5]))
    weights = torch.ones(2, dtype=torch.float16, requires_grad=True)
    sr.ragged.sum([torch.tensor([3, 4])], weights=weights).backward()
    assert weights.grad.tolist() == [3, 4]


def test_no_ids_and_no_table():
    assert embedding_bag(np.ones((0, 2)), [[], []], "max").tolist() == [[0, 0]] * 2


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([[0], [], [1, 3]],), IndexError, "ids must be from 0 to 2.* but row 2 holds 3"),
        (([[-1]],), IndexError, "row 0 holds -1"),
        (([[0.0]],), TypeError, "ids must hold integers"),
        (([[0]], "min"), ValueError, "mode must be 'sum', 'mean' or 'max'"),
    ],
)
def test_bad_arguments(arguments, error, message, host):
    with pytest.raises(error, match=f"^embedding_bag: .*{message}"):
        embedding_bag(on(host, np.ones((3, 2))), *arguments)


def test_weights_go_only_with_sum():
    with pytest.raises(ValueError, match="weights go only with mode='sum'"):
        embedding_bag([[1.0]], [[0]], "mean", weights=[1.0])
