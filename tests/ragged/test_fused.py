"""A fused kernel gives the bits of its operator's own steps, and threads share long rows."""

import numpy as np
import pytest

import serrate as sr
from serrate import ragged as r
from serrate.backends.cpu import backend as cpu
from serrate.backends.cpu.kernels import long_rows, streaming
from serrate.dispatch import prepared
from serrate.primitives.fused import Fused
from tests.support import loops
from tests.support.arrays import assert_same, on, random_array, random_offsets, to_numpy
from tests.support.rows import TABLE, by_loop, flat

CALLS = {
    "sum": lambda x: r.sum(x, empty=3),
    "mean": r.mean,
    "var": lambda x: r.var(x, correction=1.5),
    "std": lambda x: r.std(x, empty=2),
    "max": lambda x: r.max(x, empty=0),
    "min": lambda x: r.min(x, empty=-1),
    "first": lambda x: r.first(x, empty=1),
    "last": lambda x: r.last(x, empty=0),
    "reverse": r.reverse,
    "shift": lambda x: sr.concat([r.shift(x, by, fill=7) for by in (1, -1, 0, 3, -40, 10**30)]),
    "mask": lambda x: (
        r.mask(x, 45, side="left", overlong="keep_last") | r.mask(x, 45, overlong="keep_last")
    ),
    "slice": lambda x: sr.concat([x[:, -2:], x[:, 1:-1], x[:, -5:3], x[:, 4:2]]),
    "take": lambda x: x[[-1, 0, 0, 2]],
    "window": lambda x: r.window(x, x.lengths // 3, x.lengths // 2),
    "take_along": lambda x: x[r.reverse(r.positions(x, -1))[:, ::2]],
    "scatter": lambda x: sr.scatter(
        x.values.reshape(-1)[: len(x.row_ids)], x.row_ids, reduce="max"
    ),
}
FUSED = [kind for kind in cpu.RUN if issubclass(kind, Fused)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("name", CALLS)
def test_a_fused_kernel_equals_the_steps(name, dtype, host, rng, set_threads, monkeypatch):
    monkeypatch.setattr(long_rows, "PIECE_COST", 1)
    launched = []

    def counted(kernel):
        return lambda primitive, inputs, outputs: launched.append(
            kernel(primitive, inputs, outputs)
        )

    for trial, longest in enumerate([4, 40, 900, 4, 900]):
        set_threads(1 + trial % 3)
        offsets = random_offsets(rng, 9, longest)
        values = (rng.standard_normal((offsets[-1], *[3] * (trial > 2))) * 9).astype(dtype)
        x, results = sr.Ragged(on(host, values), offsets), []
        for change in (
            lambda p, k: p.setitem(cpu.RUN, k, counted(cpu.RUN[k])),
            lambda p, k: p.delitem(cpu.RUN, k),
        ):
            with pytest.MonkeyPatch.context() as patch:
                for kind in FUSED:
                    change(patch, kind)
                result = CALLS[name](x)
            results.append((to_numpy(flat(result)), getattr(result, "max_length", 0)))
        np.testing.assert_array_equal(results[0][0], results[1][0], strict=True)
        assert results[0][1] == results[1][1]
    assert launched


def test_options_that_are_equal_in_python_are_told_apart():
    x = sr.asragged([[1.0], []])
    assert [np.signbit(r.max(x, empty=zero)[1]) for zero in (0, -0.0, 0.0)] == [False, True, False]
    r.shift(x, 1)
    with pytest.raises(TypeError, match="by must be an int"):
        r.shift(x, True)
    with pytest.raises(TypeError, match="positional"):
        r.max(x, 0)


def test_a_prepared_call_follows_the_default_dtype(torch):
    x = sr.asragged([[1, 2]]).to("torch")
    assert r.mean(x).dtype is torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert r.mean(x).dtype is torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_few_calls_are_kept():
    chosen = []
    call = prepared.prepared(lambda host, dtype, n: chosen.append(n))
    views = [sr.asragged([[1.0]])._host.view(np.ones(1), "x")]
    for n in (0, 0, *range(1, prepared.MOST_KEPT + 1), 0):
        call(None, views, (n,), {})
    assert chosen.count(0) == 2


@pytest.mark.parametrize("trailing", [(), (3,)])
@pytest.mark.parametrize("dtype", ["float32", "uint64"])
@pytest.mark.parametrize(
    "name", ["mean", "var", "max", "argmax", "argmin", "cumsum", "log_softmax"]
)
def test_long_rows_in_pieces_equal_a_loop(name, dtype, trailing, rng, set_threads, monkeypatch):
    monkeypatch.setattr(long_rows, "PIECE_COST", 1)
    offsets = np.cumsum([0, 5000, 3, 257, 0, 256, 700, 2])
    values = rng.integers(1, 40, (offsets[-1], *trailing)).astype(dtype)  # with many ties
    if "arg" in name or name == "max":
        values[[4500, 4990]] = np.nan if dtype == "float32" else 2**64 - 1
    x = sr.Ragged(values, offsets)
    results = [set_threads(n) or flat(TABLE[name][0](x)) for n in (1, 16, 64)]
    assert len({result.tobytes() for result in results}) == 1
    expected = by_loop(name, values.astype(float), offsets).astype(float)
    np.testing.assert_allclose(results[0].astype(float), expected, 5e-6, 5e-7)


def test_the_gradient_of_a_long_running_sum(torch, monkeypatch):
    monkeypatch.setattr(long_rows, "PIECE_COST", 1)
    values = torch.ones(1000, dtype=torch.float64, requires_grad=True)
    r.cumsum(sr.Ragged(values, [0, 700, 1000])).values.sum().backward()
    assert values.grad.tolist() == [*range(700, 0, -1), *range(300, 0, -1)]


def test_the_first_extreme_is_found_in_any_block_of_a_row(rng):
    for place in (0, 2047, 2048, 6001, 6999):
        values = rng.random(7000, np.float32)
        values[place::1500] = 2
        assert r.argmax(sr.Ragged(values, [0, 7000])).tolist() == [place]


def test_a_mask_of_many_tiles(rng, set_threads):
    for threads, total in ((1, 4096), (3, 9000), (64, 20_480)):
        set_threads(threads)
        offsets = np.sort([0, 0, 2048, 2048, total, total, *rng.integers(0, total, 50)])
        keep = rng.random(total) < 0.4
        kept = r.filter(sr.Ragged(np.arange(total), offsets), keep)
        assert_same(kept.values, np.flatnonzero(keep))
        assert_same(kept.offsets, np.append(0, keep.cumsum())[offsets])


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
def test_streamed_results_equal_a_loop(dtype, rng, set_threads, monkeypatch):
    monkeypatch.setattr(streaming, "STREAMED_FROM", 1)
    monkeypatch.setattr(streaming, "is_zen", lambda: True)
    for trial, cell in enumerate([(), (3,), (300,), ()]):
        set_threads(1 + trial)
        offsets = random_offsets(rng, 40, 60)
        values = random_array(rng, (offsets[-1], *cell), dtype)
        options = {"fill": 1, "side": ["left", "right"][trial % 2], "overlong": "keep_last"}
        padded = r.pad(sr.Ragged(values, offsets), 37, **options)
        assert_same(padded, loops.pad(values, offsets, 37, **options))
        for x, axis in ((padded, 0), (padded, 1)):
            pieces = sr.split(x, [1, 5], axis)
            for piece, expected in zip(pieces, np.split(x, [1, 5], axis)):
                assert_same(piece, expected)
            assert_same(sr.concat(pieces, axis), x)


def test_streamed_functions_give_the_same_bits(rng, set_threads, monkeypatch):
    x = sr.Coo(np.arange(5003)[None], rng.standard_normal(5003) * 9, (5003,))
    calls = sr.sparse.sin, sr.sparse.isnan, lambda x: sr.sparse.cast(x, "int8")
    plain = [call(x).values for call in calls]
    monkeypatch.setattr(streaming, "STREAMED_FROM", 1)
    monkeypatch.setattr(streaming, "is_zen", lambda: True)
    set_threads(3)
    for call, expected in zip(calls, plain):
        assert_same(call(x).values, expected)
