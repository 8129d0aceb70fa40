"""Plain sums and means of short rows take one fused operator, with the general steps' results."""

import functools
import itertools
import zlib

import numpy as np
import pytest

import serrate as sr
from serrate.backends.portable.operators import PIECE
from tests.support import modes
from tests.support.arrays import on, random_offsets, to_numpy
from tests.support.programs import PROGRAMS, drawn
from tests.support.stand_in import placed, require_valid_indices, watched

r = sr.ragged
each_place = pytest.mark.parametrize("where", ["near", "device"])
each_type = pytest.mark.parametrize(
    ("dtype", "index"), [(f, i) for f in ("float32", "float64") for i in ("int32", "int64")]
)


def _arrays(rng, offsets, dtype="float32", index="int64"):
    """Offsets, ids that rise within each row, weights, a table, and the ids' rows of that."""
    table = rng.standard_normal((2 * PIECE, 3)).astype(dtype)
    picked = [np.sort(rng.choice(len(table), n, replace=False)) for n in np.diff(offsets)]
    ids = np.concatenate(picked).astype(index)
    return np.array(offsets, index), ids, rng.random(len(ids)).astype(dtype), table, table[ids]


def _calls(offsets, ids, weights, table, values):
    """By whether each is weighted, and whether it is a mean."""
    x, a = sr.Ragged(values, offsets), sr.Csr(offsets, ids, weights, (len(offsets) - 1, len(table)))
    bag = functools.partial(r.embedding_bag, table, x.with_values(ids))
    return {
        (False, False): [lambda: r.sum(x), bag],
        (False, True): [lambda: r.mean(x), lambda: bag("mean")],
        (True, False): [
            lambda: r.sum(x, weights=weights),
            lambda: bag(weights=weights),
            lambda: a @ table,
        ],
    }


def _every_call(arrays):
    return [call for calls in _calls(*arrays).values() for call in calls]


def _operators_of(call):
    names = []
    with watched(lambda name, arguments, results: names.append(name)):
        call()
    return [name for name in names if name not in ("", "detach")]


@each_place
@each_type
def test_results_equal_a_loop_under_autocast(where, dtype, index, rng, torch):
    offsets, _, weights, _, values = arrays = _arrays(rng, [0, 0, 3, 4, 4, 30, 30], dtype, index)
    values[3], arrays[3][arrays[1][3]] = np.nan, np.nan
    rows = [slice(*ends) for ends in itertools.pairwise(offsets)]
    with placed(where), torch.autocast("cpu"):
        for (is_weighted, is_mean), calls in _calls(*(on("torch", x) for x in arrays)).items():
            terms = values * weights[:, None] if is_weighted else values
            expected = [terms[row].sum(0) / max(is_mean * len(terms[row]), 1) for row in rows]
            for call in calls:
                np.testing.assert_allclose(call().numpy(), np.array(expected), 0, 1e-5, strict=True)


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_operator_on_a_device_with_short_rows(name):
    program = drawn(name, np.random.default_rng(zlib.crc32(name.encode())), "float32")
    _, wanted = modes.torch_eager(program)
    with placed("device"):
        results, gradients = modes.torch_eager(program)
    for found, expected in zip([*results, *gradients], [*program.expected, *wanted], strict=True):
        np.testing.assert_allclose(to_numpy(found).astype(float), expected, 3e-5, 3e-5)


@each_place
@pytest.mark.parametrize(("longest", "stages"), [(PIECE, 1), (PIECE + 1, 2)])
def test_only_a_long_row_takes_two_stages(longest, stages, where, rng):
    tensors = [on("torch", x) for x in _arrays(rng, [0, 2, 2 + longest])]
    with placed(where):
        for call in _every_call(tensors):
            names = _operators_of(call)
            assert sum(name.startswith("_embedding_bag") for name in names) == stages
            assert ("searchsorted" in names) == (stages == 2)


@each_type
@pytest.mark.parametrize("where", ["cpu", "near", "device"])
@pytest.mark.parametrize("bad", [-1, -2, 2 * PIECE, 2**31 - 1])
def test_an_id_out_of_range_is_named(bad, where, dtype, index, rng):
    offsets, ids, weights, table, _ = (
        on("torch", x) for x in _arrays(rng, [0, 2, 5], dtype, index)
    )
    ids[3] = bad
    words = f"embedding_bag: ids must be from 0 to {2 * PIECE - 1}, .* row 1 holds {bad}$"
    place = sr.use_backend("cpu") if where == "cpu" else placed(where)
    with place, watched(functools.partial(require_valid_indices, where)):
        for options in ({}, {"mode": "mean"}, {"weights": weights}):
            with pytest.raises(IndexError, match=words):
                r.embedding_bag(table, sr.Ragged(ids, offsets), **options)


@each_place
@pytest.mark.parametrize("index", ["int32", "int64"])
def test_edited_offsets_never_reach_the_operator(index, where, rng):
    bounds = np.iinfo(index)
    for at in range(5):
        for wild in (bounds.min, bounds.max, -1, 0, 4, 21):
            arrays = _arrays(rng, [0, 3, 8, 8, 20], index=index)
            with placed(where), watched(functools.partial(require_valid_indices, where)):
                calls = _every_call([on("torch", x) for x in arrays])
                arrays[0][at] = wild
                assert all(call().shape == (4, 3) for call in calls)


@each_place
def test_rows_that_were_planned_or_have_unused_values(where, rng, torch):
    """Their offsets have only a bound on the longest row, or nothing at all."""
    offsets = random_offsets(rng, 7, 9)
    values = rng.standard_normal((offsets[-1], 2))

    def results(values):
        x = sr.Ragged(values, offsets)
        planned = x[[5, 0, 5]], x[:, 1:], x[2:5], r.take(x, [1, 2], size=40)
        return [f(y) for y in (*planned, sr.Ragged(values, offsets[1:-1])) for f in (r.sum, r.mean)]

    expected = results(values)
    with placed(where):
        for found, wanted in zip(results(on("torch", values)), expected):
            np.testing.assert_allclose(found.numpy(), wanted, 1e-12, 1e-12)


@each_place
def test_a_parameter_takes_the_same_operators_as_a_tensor(where, rng, torch):
    tensors = [on("torch", x) for x in _arrays(rng, [0, 2, 5])]
    trained = [*tensors[:2], *map(torch.nn.Parameter, tensors[2:])]
    with placed(where), torch.no_grad():
        for plain, call in zip(_every_call(tensors), _every_call(trained)):
            assert _operators_of(call) == _operators_of(plain)
            assert type(call()) is torch.Tensor


@each_place
@pytest.mark.parametrize("which", range(5))
def test_a_subclass_gives_a_plain_result_that_may_be_changed(which, where, rng, torch):
    arrays = _arrays(rng, [0, 2, 5])
    tensors = [on("torch", x).requires_grad_(x.dtype.kind == "f") for x in arrays]
    tensors[which] = tensors[which].as_subclass(type("Marked", (torch.Tensor,), {}))
    with placed(where):
        for call, expected in zip(_every_call(tensors), _every_call(arrays)):
            np.testing.assert_allclose(to_numpy(call().mul_(2).detach()), 2 * expected(), 0, 1e-5)
        with torch.no_grad():
            assert type(_every_call(tensors)[0]()) is torch.Tensor
