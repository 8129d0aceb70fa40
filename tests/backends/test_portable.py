"""The portable back end's fused operators: their results, memory, waits and bounds.

Tensors in main memory stand for those on a device, and SciPy for cuSPARSE.
"""

import functools
import importlib.util
import sys
import tracemalloc
import types
import zlib

import numpy as np
import pytest

import serrate as sr
from serrate.backends import portable
from serrate.backends.portable import bags, operators
from serrate.base.dtypes import FLOAT32
from serrate.dispatch.running import run_on
from serrate.hosts.numpy.host import NUMPY
from serrate.primitives.extremes import Extreme
from serrate.primitives.padding import Pad, Unpad
from serrate.primitives.reductions import Broadcast, Dots, Sum
from serrate.primitives.rowwise import Softmax
from tests.support import modes, rows
from tests.support import sparse as sparse_table
from tests.support.arrays import on, random_offsets, to_numpy
from tests.support.peers import need
from tests.support.process import output_of
from tests.support.programs import PROGRAMS, drawn
from tests.support.stand_in import placed, require_valid_indices, watched

r, s = sr.ragged, sr.sparse


@pytest.fixture
def small_steps(monkeypatch):
    """Small arrays take many chunks, panels and pieces."""
    monkeypatch.setattr(operators, "CHUNK", 40)
    for module in (operators, bags, portable.reductions):
        monkeypatch.setattr(module, "PIECE", 2)


def assert_close(found, expected, tolerance=3e-5):
    for mine, other in zip(found, expected, strict=True):
        assert mine.shape == other.shape
        np.testing.assert_allclose(to_numpy(mine).astype(float), other, tolerance, tolerance)


@pytest.mark.parametrize("where", ["near", "device", "apple"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_operator_and_its_gradient(name, where, small_steps):
    program = drawn(name, np.random.default_rng(zlib.crc32(f"{name} {where}".encode())), "float32")
    _, wanted = modes.torch_eager(program)
    with placed(where):
        results, gradients = modes.torch_eager(program)
    assert_close([*results, *gradients], [*program.expected, *wanted])


@pytest.mark.parametrize("dtype", ["bool", "int16", "int64", "float16"])
@pytest.mark.parametrize("name", rows.TABLE)
def test_row_operators_on_other_dtypes_need_no_float64(name, dtype, rng):
    offsets = random_offsets(rng, 6)
    values = (rng.random((offsets[-1], 2)) * 5).astype(dtype)
    with placed("apple"):
        found = rows.flat(rows.TABLE[name][0](sr.Ragged(on("torch", values), offsets)))
    expected = rows.by_loop(name, values.astype(float), offsets).astype(float)
    assert_close([found], [expected], 1e-3 if dtype == "float16" else 1e-5)


@pytest.mark.parametrize("dtype", ["int8", "float16", "complex64"])
@pytest.mark.parametrize("row", sparse_table.COMPUTING)
def test_sparse_operators_on_other_dtypes_need_no_float64(row, dtype, rng):
    for _ in range(3):
        case = row(sparse_table.Draw(rng, dtype))
        with placed("apple"):
            found = sparse_table.run(case, sparse_table.arrays_of(case, "torch"), [True] * 3)
        tolerance = 2**-11 if dtype == "float16" else 3e-7
        np.testing.assert_allclose(
            to_numpy(found).astype(complex), sparse_table.expected(case), tolerance, tolerance
        )


def test_pythons_floats_and_powers_need_no_float64(torch):
    with placed("apple"):
        a = sr.Csr([0, 2], [0, 1], torch.tensor([2.0, -3.0]), (1, 2))
        assert (a @ [0.5, 1.0]).tolist() == [-2]
        assert r.sum(sr.Ragged(a.values, [0, 2]), weights=[0.5, 1.0]).tolist() == [-2]
        assert s.pow(a, 3).values.tolist() == [8, -27]
        assert s.pow(s.abs(a), 1.5).values.tolist() == pytest.approx([2**1.5, 3**1.5])
        with pytest.raises(ValueError, match="1e\\+300 does not fit in float32"):
            a @ [1e300, 1.0]
        with pytest.raises(TypeError, match=r"cast: .* is float64; use float32"):
            s.cast(a, "float64")


def _pattern(rng, count, inner, entries):
    """Offsets and columns, with as many entries in each row."""
    each = entries // count
    columns = np.arange(each) * (inner // each) + rng.integers(0, inner // each, (count, 1))
    return np.arange(count + 1) * each, columns.ravel()


def _products(offsets, columns, weights, table, per_row, values):
    """Sums and products, each as a call."""
    x, shape = sr.Ragged(values, offsets), (len(per_row), len(table))
    a = sr.Csr(offsets, columns, weights, shape)
    return {
        "sum": lambda: r.sum(x),
        "weighted sum": lambda: r.sum(x, weights=weights),
        "embedding bag": lambda: r.embedding_bag(table, x.with_values(columns), weights=weights),
        "matmul": lambda: a @ table,
        "masked matmul": lambda: s.edge_dot(per_row, table, a).values,
        "scatter": lambda: sr.scatter(values, columns, len(table)),
    }


PRODUCTS = ["sum", "weighted sum", "embedding bag", "matmul", "masked matmul", "scatter"]


def _operands(rng, count=40, inner=200, entries=4000, width=512, dtype="float32"):
    shapes = entries, (inner, width), (count, width), (entries, width)
    floats = [rng.standard_normal(shape, np.float32).astype(dtype) for shape in shapes]
    return [*_pattern(rng, count, inner, entries), *floats]


def _peak_of_torch(call):
    with need("torch").profiler.profile(profile_memory=True) as profile:
        call()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    return np.cumsum([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())]).max()


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("where", ["near", "device", "apple"])
def test_torch_makes_no_temporary_for_each_term(where, dtype, rng, monkeypatch):
    monkeypatch.setattr(operators, "CHUNK", 1 << 16)
    arrays = [on("torch", x) for x in _operands(rng, dtype=dtype)]
    wanted = [x.requires_grad_() for x in arrays[2:5]]
    with placed(where):
        for name, call in _products(*arrays).items():

            def step(call=call):
                if (result := call()).requires_grad:
                    need("torch").autograd.grad(result.sum(), wanted, allow_unused=True)

            assert 0 < _peak_of_torch(step) < 4000 * 512 * 4 / 3, name


def test_numpy_makes_no_temporary_for_each_term(rng, monkeypatch):
    monkeypatch.setattr(operators, "CHUNK", 1 << 14)
    with sr.use_backend("portable"):
        for name, call in _products(*_operands(rng, width=128)).items():
            tracemalloc.start()
            try:
                call()
                assert tracemalloc.get_traced_memory()[1] < 4000 * 128 * 4 / 2, name
            finally:
                tracemalloc.stop()


@pytest.mark.parametrize("name", PRODUCTS)
def test_xla_makes_no_temporary_for_each_term(name, rng, monkeypatch):
    jax, arrays = need("jax"), _operands(rng)
    monkeypatch.setattr(operators, "CHUNK", 1 << 16)
    with sr.use_backend("portable"):
        compiled = jax.jit(lambda *a: _products(*a)[name]()).lower(*arrays).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4000 * 512 * 4 / 3
    assert_close([compiled(*arrays)], [_products(*arrays)[name]()], 1e-4)


def test_xlas_loops_run_under_shard_map():
    need("jax")
    code = """
        import jax
        from jax.sharding import PartitionSpec as P
        from serrate.backends.portable import operators
        operators.CHUNK = 1
        mesh = jax.sharding.Mesh(np.array(jax.devices()), ("d",))
        def pooled(v):
            x = sr.Ragged(v, [0, 1, 5])
            return sr.ragged.sum(x, weights=v[:, 0]) + sr.ragged.max(x, empty=0)
        shared = jax.shard_map(pooled, mesh=mesh, in_specs=P("d"), out_specs=P("d"))
        with sr.use_backend("portable"):
            print(jax.jit(jax.grad(lambda v: shared(v).sum()))(np.ones((10, 2)))[4:6].tolist())
    """
    flags = "--xla_force_host_platform_device_count=2"
    assert output_of(code, XLA_FLAGS=flags) == "[[3.25, 1.25], [4.0, 2.0]]"


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64"])
@pytest.mark.parametrize("where", ["near", "device"])
def test_heads_and_strided_tables(where, dtype, rng, torch, small_steps):
    offsets, columns = _pattern(rng, 4, 30, 20)
    shapes = (20, 2), (30, 2, 9), (4, 2, 9), (9, 30)
    arrays = [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]

    def results():
        weights, table, per_row, turned = given = [on("torch", x).requires_grad_() for x in arrays]
        a, ids = sr.Csr(offsets, columns, weights, (4, 30, 2)), sr.Ragged(columns, offsets)
        found = a @ table, s.edge_dot(per_row, table, a).values, r.embedding_bag(turned.T, ids)
        found += (r.embedding_bag(turned.T.detach(), ids, "max"),)
        return *found, *torch.autograd.grad(sum(y.sum() for y in found), given)

    expected = list(map(to_numpy, results()))
    with placed(where):
        assert_close(results(), expected, 0)


@pytest.mark.parametrize("trailing", [(), (2,)])
@pytest.mark.parametrize("where", ["near", "device", "apple"])
def test_a_long_float32_row_is_added_in_pieces(where, trailing, torch):
    """Added in turn, it would be 1% off."""
    n = 1_000_000
    with placed(where):
        x = sr.Ragged(torch.full((n + 1, *trailing), 0.1), [0, 1, n + 1])
        assert r.sum(x).flatten()[[0, -1]].tolist() == pytest.approx([0.1, n * 0.1], rel=2e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [1, 20])
@pytest.mark.parametrize("where", ["near", "device"])
def test_nan_stays_in_its_row_and_passes_a_zero_weight(where, width, dtype, small_steps):
    values = np.ones((7, width), dtype)
    values[1], values[5] = np.nan, np.inf
    weights, offsets = np.array([1, 0, 1, 1, 1, 0, 1], dtype), np.array([0, 0, 3, 5, 6, 7, 7])
    arrays = offsets, np.arange(7), weights, values, np.ones((6, width), dtype), values

    def results(*given):
        x = sr.Ragged(given[-1], given[0])
        others = r.max(x, empty=0), r.min(x, empty=0), r.softmax(x).values
        return *others, *(call() for call in _products(*given).values())

    expected = results(*arrays)
    with placed(where):
        assert_close(results(*(on("torch", x) for x in arrays)), expected)


@pytest.mark.parametrize("where", ["near", "device"])
def test_edited_indices_never_reach_a_fused_operator(where, rng, torch, small_steps):
    for trial in range(16):
        arrays = _operands(rng, 5, 12, 20, [1, 3][trial % 2])
        arrays[:2] = (x.astype(["int32", "int64"][trial // 2 % 2]) for x in arrays[:2])
        tensors, bounds = [on("torch", x) for x in arrays], np.iinfo(arrays[0].dtype)
        wanted = [x.requires_grad_() for x in tensors[2:]]
        with placed(where), watched(functools.partial(require_valid_indices, where)):
            x, calls = sr.Ragged(tensors[-1], tensors[0]), [*_products(*tensors).values()]
            calls += [lambda x=x: r.softmax(x).values, lambda x=x: r.logsumexp(x)]
            calls += [lambda x=x: r.pad(x, 3, overlong="keep_last", side="left")]
            for indices in arrays[: 1 + trial // 4 % 2]:
                wild = [bounds.min, bounds.max, -1, 0, 3, 21]
                indices[rng.integers(0, len(indices), 2)] = rng.choice(wild, 2)
            for call in calls:
                try:
                    torch.autograd.grad(call().sum(), wanted, allow_unused=True)
                except IndexError as error:
                    words = str(error)
                    assert words.startswith(("embedding_bag: ids", "scatter: ids"))


@pytest.mark.parametrize("where", ["near", "device"])
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("column", "nearest"), [(-1, 0), (2, 1), (2**31 - 1, 1)])
def test_an_edited_column_is_bounded(column, nearest, dtype, width, where, torch):
    offsets, columns = torch.arange(3, dtype=torch.int32), torch.arange(2, dtype=torch.int32)
    table = np.array([[1] * width, [10] * width], dtype)
    with placed(where):
        x = sr.Csr(offsets, columns, on("torch", np.array([2, 3], dtype)), (2, 2))
        columns.numpy()[1] = column
        assert_close(x @ on("torch", table), np.stack([2 * table[0], 3 * table[nearest]]))


@pytest.mark.parametrize("where", ["near", "device", "apple"])
@pytest.mark.parametrize("ends", [[0, 0], [0, 9], [4, 4], [7, 8, 8, 11, 15], [3, 5, 16]], ids=str)
def test_elements_in_no_row_count_nowhere(ends, where, small_steps):
    """Compiled code hands such offsets on as they are, with the id -1 at those elements."""
    offsets, used = np.array(ends), slice(ends[0], ends[-1])
    values, weights, ids = (
        np.full((16, 2), np.nan, "f4"),
        np.full(16, np.nan, "f4"),
        np.full(16, -1),
    )
    values[used], weights[used], ids[used] = np.arange(32).reshape(16, 2)[used], 2, ends[0]
    by_id, per_row = Sum(FLOAT32, FLOAT32, True, True), np.ones((len(ends) - 1, 2), "f4")
    for primitive, part, *arrays in (
        (Sum(FLOAT32, FLOAT32), ..., values, offsets),
        (by_id, ..., values, weights, offsets, ids),
        (Dots(by_id), used, values, per_row, offsets, ids),
        (Extreme("max", FLOAT32), np.diff(offsets) > 0, values, offsets),
        (Softmax(FLOAT32), used, values, offsets),
        (Broadcast(16, FLOAT32), ..., per_row, offsets),
        (Pad(3, True, True), ..., values, offsets),
        (Unpad(16, True), ..., per_row, offsets),
    ):
        expected = run_on(NUMPY, primitive, *arrays)
        with placed(where) as host:
            found = run_on(host, primitive, *(on("torch", x) for x in arrays))
        assert_close([found.numpy()[part]], [expected[part]])


@pytest.mark.parametrize("where", ["near", "device"])
@pytest.mark.parametrize("name", ["weighted_sum", "embedding_bag"])
def test_an_exported_program_takes_the_results(name, where, rng):
    program = drawn(name, rng, "float32")
    _, wanted = modes.torch_eager(program)
    with placed(where):
        results, gradients = modes.torch_export(program)
    assert_close([*results, *gradients], [*program.expected, *wanted])


def test_fused_operators_serve_and_do_not_wait(rng, torch, monkeypatch):
    tensors, names = [on("torch", x) for x in _operands(rng, 5, 12, 20, 3)], set()
    wanted = [x.requires_grad_() for x in tensors[2:]]
    with placed("device") as host:
        x, calls = sr.Ragged(tensors[-1], tensors[0]), _products(*tensors)
        del calls["embedding bag"], calls["scatter"]  # they check their ids
        monkeypatch.setattr(host, "to_numpy", lambda _: pytest.fail("it waited for the device"))
        monkeypatch.setattr(torch.Tensor, "tolist", lambda _: pytest.fail("it waited"))
        with watched(lambda name, arguments, results: names.add(name)):
            for call in (*calls.values(), lambda: r.softmax(x).values, lambda: r.pad(x)):
                torch.autograd.grad(call().sum(), wanted, allow_unused=True)
    assert not names & {"_local_scalar_dense", "nonzero", "is_nonzero", "equal"}
    assert names >= {"_embedding_bag_forward_only", "segment_reduce"}


@pytest.mark.parametrize("message", [None, "MPS backend out of memory (MPS allocated: 9 GB)"])
def test_a_full_device_is_a_memory_error(message, rng, torch):
    tensors = [on("torch", x) for x in _operands(rng, 5, 12, 20, 3)]

    def fail(name, arguments, results):
        if name.startswith(("_embedding_bag", "index_add", "relu")):
            raise RuntimeError(message) if message else torch.OutOfMemoryError()

    with placed("device"):
        a = sr.Csr(*tensors[:3], (5, 12))
        for call in (*_products(*tensors).values(), lambda: s.relu(a)):
            words = r": a result of shape .* cuda:0 is out of memory; free some"
            with watched(fail), pytest.raises(MemoryError, match=words):
                call()


@pytest.mark.parametrize("where", ["near", "device"])
def test_results_are_the_callers_own_to_change(where, torch):
    values = torch.ones(4, 2, requires_grad=True)
    with placed(where):
        x, a = sr.Ragged(values, [0, 1, 2, 3, 4]), sr.Coo([range(4)], values, (4, 2))
        for result in (
            *(r.sum(x), r.pad(x), r.cumsum(x).values, s.pow(a, 1).values),
            *(*sr.split(values, 1), *sr.split(values, 2)),
        ):
            assert (result.storage_offset(), result.is_contiguous()) == (0, True)
            result.mul_(2).sum().backward(retain_graph=True)
    assert values.tolist() == [[1, 1]] * 4
    assert values.grad.tolist() == [[12, 12]] * 4


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["relu", "relu6", "leaky_relu", "tanh", "abs", "log1p"])
def test_one_operator_gives_our_values_and_slopes(name, dtype, torch):
    numbers = [np.nan, -np.inf, -0.5, 0, 0.25, 3, 6, 7, np.inf]

    def results():
        values = torch.tensor(numbers, dtype=getattr(torch, dtype), requires_grad=True)
        with torch.autocast("cpu"):
            y = getattr(s, name)(sr.Coo([range(9)], values, (9,))).values
        return y, *torch.autograd.grad(y.sum(), values)

    expected = results()
    with placed("near"):
        torch.testing.assert_close(results(), expected, equal_nan=True)


def test_csr_tensors_bring_no_warning():
    need("torch")
    code = """
        import torch, warnings
        warnings.simplefilter("error")
        with sr.use_backend("portable"):
            mask = sr.Csr([0, 1], [0], torch.ones(1), (1, 1))
            print(sr.sparse.edge_dot(torch.ones(1, 2), torch.ones(1, 2), mask).values.item())
    """
    assert output_of(code) == "2.0"


@pytest.fixture
def cusparse(sp, monkeypatch):
    """Puts CuPy's operators under NumPy's arrays, and lists the matrices that cuSPARSE gets."""
    matrices = []

    def spmm(a, b, transb):
        assert (a.has_canonical_format, b.flags.f_contiguous, transb) == (True, True, True)
        assert a.indices.dtype == a.indptr.dtype == np.int32
        assert a.dtype == b.dtype
        a.check_format(full_check=True)
        assert a.indptr[-1] == len(a.indices) <= a.shape[0] * a.shape[1]
        matrices.append(a)
        return np.asfortranarray(a @ b.T)

    cupy = types.ModuleType("cupy")
    vars(cupy).update({name: getattr(np, name) for name in np.__all__})
    cupy.cuda = types.SimpleNamespace(Device=lambda _: np.errstate(all="ignore"))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupyx.cusparse", types.SimpleNamespace(spmm=spmm))
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", sp)
    spec = importlib.util.find_spec("serrate.hosts.cupy.operators")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.setitem(NUMPY._backends, "portable", portable.Portable(module.CuPyOperators(0)))
    return matrices


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("longest", [None, 1], ids=["two stages", "one"])
def test_cupy_hands_cusparse_only_canonical_matrices(
    longest, dtype, cusparse, rng, small_steps, monkeypatch
):
    monkeypatch.setattr("serrate.base.view.View.longest", longest)  # as a device's view notes it
    arrays = _operands(rng, 5, 12, 20, 9, dtype)
    arrays[2:] = (x.round() for x in arrays[2:])
    expected = {name: call() for name, call in _products(*arrays).items()}
    with sr.use_backend("portable"):
        calls = _products(*arrays)
        for name, call in calls.items():
            cusparse.clear()
            np.testing.assert_array_equal(call(), expected[name], strict=True)
            assert bool(cusparse) == (name in ("sum", "weighted sum", "matmul"))
            for a in cusparse:
                assert type(a)((a.data, a.indices, a.indptr), a.shape).has_canonical_format
        arrays[0][2], arrays[1][3] = 10**9, -5
        calls["matmul"]()


@pytest.mark.parametrize("where", ["near", "device"])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_verdicts_on_indices_equal_the_cpus(dtype, where, rng):
    least, cpu = np.iinfo(dtype).min, NUMPY.backend
    for trial in range(60):
        count = [0, 1, 5, 300][trial % 4]
        cells = np.array(np.divmod(np.sort(rng.choice(600, count, replace=False)), 30), dtype)
        offsets = np.searchsorted(cells[0], np.arange(21))
        for _ in range(trial % 3 * bool(count)):
            cells[rng.integers(2), rng.choice([0, -1])] = rng.choice([least, -1, 0, 7, 20, 30])

        def verdicts(backend, view, cells=cells, offsets=offsets):
            by_rows = backend.compressed_verdict(view(offsets), view(cells[1]), 30)
            return by_rows, backend.coordinates_verdict(view(cells), (20, 30))

        with placed(where) as host:
            found = verdicts(host.chosen_backend(), lambda x: host.view(on("torch", x), "x"))
        assert found == verdicts(cpu, lambda x: NUMPY.view(x, "x"))


def test_a_graph_for_apples_gpu_has_no_float64(torch):
    from torch._subclasses import FakeTensorMode

    from serrate.base.dtypes import FLOAT64, INT64
    from serrate.primitives.text import as_text

    need("serrate.torch_ops")
    with FakeTensorMode():
        arrays = [torch.empty(3, dtype=torch.int64, device="mps")] * 2
        (sums,) = torch.ops.serrate.primitive(*as_text(Sum(INT64, FLOAT64)), arrays)
    assert sums.dtype is torch.float32
