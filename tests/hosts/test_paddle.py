"""Paddle. `test_modes.py` has every operator."""

import weakref

import numpy as np
import pytest

import serrate as sr
from tests.support import operators, rows
from tests.support.arrays import DTYPES, assert_same, numpy_dtype, on, random_array, to_numpy
from tests.support.peers import need
from tests.support.process import output_of
from tests.support.programs import drawn

paddle = need("paddle")
r, s = sr.ragged, sr.sparse
pytestmark = pytest.mark.filterwarnings("ignore")

HELD = [dtype for dtype in DTYPES if dtype not in ("uint16", "uint32", "uint64")]
DENSE = np.float32([[0, 4, 0], [0, 0, 0], [9, 0, -1]])
LAYOUTS = {
    "rows": lambda x: x.to_sparse_coo(1),
    "coo": lambda x: x.to_sparse_coo(x.ndim),
    "csr": lambda x: x.to_sparse_csr(),
}


def leaf(array):
    return paddle.to_tensor(array, stop_gradient=False)


@pytest.mark.parametrize("dtype", HELD)
def test_every_dtype_moves_exactly(dtype, rng):
    for row in operators.OPERATORS * 2:
        case = row(rng, dtype)
        results = case.call(*(on("paddle", x) for x in case.inputs))
        for result, expected in zip(results, case.expected, strict=True):
            assert_same(result, expected)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "float16", "bfloat16"])
def test_narrow_types_and_integers_compute_as_on_torch(dtype, torch, rng):
    values = (rng.random((9, 2)) * 9).astype(numpy_dtype(dtype))
    calls = [call for call, _, _ in rows.TABLE.values()]
    calls += [lambda x: x * x + 1, lambda x: x / 3, lambda x: 0.5 * x, lambda x: (x > 2) | (x == x)]
    for call in calls:
        ours, theirs = (call(sr.Ragged(on(h, values), [0, 4, 4, 9])) for h in ("paddle", "torch"))
        ours, theirs = to_numpy(rows.flat(ours)), to_numpy(rows.flat(theirs))
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), 1e-6)


def test_strided_tensors_shared_memory_and_out():
    x = paddle.arange(12.0).reshape([3, 4])
    for view in (x.T, x[:, 1:], x[::-1], x[1:, ::2]):
        assert_same(sr.concat([view]), view.numpy())
    array = np.arange(4.0)
    moved = sr.Ragged(array, [0, 4]).to("paddle")
    assert moved.values.data_ptr() == moved.to("numpy").values.ctypes.data == array.ctypes.data
    out = paddle.zeros([2, 2])
    assert sr.unzip(x, [0, 1, 3], 2, out=out).tolist() == [[0, 0], [1, 2]] == out.tolist()
    with pytest.raises(TypeError, match="Paddle has no tensors of uint16"):
        sr.Ragged(np.ones(1, "uint16"), [0, 1]).to("paddle")


@pytest.mark.parametrize("name", ["pad", "var", "softmax", "sparse heads_sum", "sparse unary"])
def test_second_order_gradients_equal_torchs(name, torch, rng):
    program, found = drawn(name, rng, "float64"), []
    for host, grad in (("paddle", paddle.grad), ("torch", torch.autograd.grad)):
        inputs = [on(host, x[1:-2] if name in rows.TABLE else x) for x in program.inputs]
        structure = [x - (name in rows.TABLE) for x in program.structure]
        for x in inputs:
            x.requires_grad = True
        (y,) = program.finish(program.function(*program.arguments(*inputs), *structure))
        (slope,) = grad((y * y * y).sum(), inputs[-1:], create_graph=True)
        found.append(to_numpy(grad((slope * slope).sum(), inputs[-1:])[0]))
    np.testing.assert_allclose(*found, 1e-10, 1e-12)


def test_the_gradient_of_one_input_among_several():
    values, weights = leaf([1.0, 2.0]), leaf([3.0, 4.0])
    for x, other in ((values, weights), (weights, values)):
        (gradient,) = paddle.grad(r.sum(sr.Ragged(values, [0, 2]), weights=weights), x)
        assert (gradient.tolist(), other.grad) == (other.tolist(), None)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_an_unused_result_has_a_gradient_of_zero(dtype):
    x = leaf(np.ones(3, "float32")).astype(dtype)
    _, used, _ = sr.split(x, [1, 3])  # the last is empty
    (gradient,) = paddle.grad(used, x, paddle.ones_like(used))
    assert_same(gradient, np.array([0, 1, 1], numpy_dtype(dtype)))


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_a_sparse_tensor_with_no_entries_has_an_empty_gradient(layout):
    x = LAYOUTS[layout](paddle.zeros([2, 2]))
    x.stop_gradient = False
    (gradient,) = paddle.grad(s.sum(s.sin(x)), x)
    assert (gradient.shape, gradient.nnz()) == ([2, 2], 0)


@pytest.mark.parametrize("layout", [None, "coo"])
def test_a_second_backward_pass_is_an_error_and_no_crash(layout):
    x = leaf(DENSE)
    y = s.sin(LAYOUTS[layout](x)).values() if layout else sr.split(x, 3)[2]
    first, second = (paddle.grad(y.sum(), x, retain_graph=True)[0] for _ in range(2))
    y.sum().backward(retain_graph=True)
    assert first.tolist() == second.tolist() == x.grad.tolist()
    with pytest.raises(OSError, match=r"backward\(\) can pass a serrate operator only once"):
        y.sum().backward()


@pytest.mark.parametrize("layout", [None, "coo", "csr"])
def test_a_graph_is_freed_without_a_backward_pass(layout):
    class Start(paddle.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            contexts.append(weakref.ref(ctx))
            return x * 1

    contexts = []
    x = Start.apply(leaf(DENSE.ravel()))
    if layout:
        s.sin(s.sin(getattr(sr.Csr([0, 9], range(9), x, (1, 9)), f"to_{layout}")().to_native()))
    else:
        r.softmax(sr.Ragged(x, [0, 9]))
    del x
    assert contexts[0]() is None


def test_editing_a_saved_result_is_caught():
    y = r.softmax(sr.Ragged(leaf([1.0, 2.0]), [0, 2])).values
    y.scale_(2)
    with pytest.raises(Exception, match="changed in place"):
        y.sum().backward()


def test_a_bool_coo_and_narrow_indices():
    x = paddle.sparse.cast(LAYOUTS["coo"](paddle.to_tensor(DENSE)), "int16", "float32")
    assert s.isnan(s.sqrt(x)).to_dense().tolist() == (DENSE < 0).tolist()


def test_editing_a_saved_input_is_caught():
    values, lod = leaf(np.ones(2)), paddle.to_tensor([0, 2])
    result = sr.unzip(values, lod, 2)
    lod[1] = 1
    with pytest.raises(Exception, match=r"changed in place|inplace"):
        result.sum().backward()


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["relu", "tanh", "sqrt", "sin"])
def test_sparse_functions_equal_paddles(name, layout, batch):
    dense = np.stack([DENSE, np.eye(3, dtype="float32")[::-1] * [1, 0, 0]]) if batch else DENSE
    x = LAYOUTS[layout](paddle.to_tensor(dense, "float32"))
    peer = paddle.sparse.nn.functional if name == "relu" else paddle.sparse
    ours, theirs = getattr(s, name)(x), getattr(peer, name)(x)
    assert (ours.shape, ours.dtype, ours.is_sparse_csr()) == (x.shape, x.dtype, layout == "csr")
    for part in ("crows", "cols") if layout == "csr" else ("indices",):
        assert_same(getattr(ours, part)(), getattr(theirs, part)())
    np.testing.assert_allclose(ours.values().numpy(), theirs.values().numpy(), 1e-6)
    assert_same(sr.assparse(x).to_native().to_dense(), x.to_dense())


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_sparse_gradients(layout):
    weights, stored = np.float32([[1, 2, 3], [4, 5, 6], [7, 8, 9]]), DENSE != 0
    for function, slopes in [
        (
            lambda x: s.matmul(s.sin(x), paddle.ones([3])) * paddle.to_tensor(weights[:, 0]),
            weights[:, :1],
        ),
        (lambda x: s.sum(s.multiply(s.sin(s.transpose(x)), weights.T.tolist())), weights),
    ]:
        x = LAYOUTS[layout](paddle.to_tensor(DENSE))
        x.stop_gradient = False
        function(x).sum().backward()
        np.testing.assert_allclose(x.grad.to_dense(), np.cos(DENSE) * slopes * stored, 1e-6)


@pytest.mark.parametrize("layout", ["rows", "coo"])
def test_gradients_pass_through_paddles_own_conversions(layout):
    for read in (lambda y: y.to_dense(), lambda y: y.values()):
        dense = leaf(DENSE)
        read(s.tanh(LAYOUTS[layout](dense))).sum().backward()
        stored = (DENSE != 0).any(1, keepdims=True) if layout == "rows" else DENSE != 0
        np.testing.assert_allclose(dense.grad, stored / np.cosh(DENSE) ** 2, atol=1e-6)


def test_unsorted_and_repeated_entries_are_put_in_order():
    x = paddle.sparse.sparse_csr_tensor([0, 3], [2, 0, 2], [3.0, 1.0, -5.0], [1, 3])
    assert s.relu(x).to_dense().tolist() == [[1, 0, 0]]
    y = paddle.sparse.sparse_coo_tensor([[1, 0, 1]], [3.0, 1.0, -5.0], [2])
    assert s.abs(y).to_dense().tolist() == [1, 2]
    with pytest.raises(ValueError, match="must be sparse"):
        s.relu(paddle.ones([2]))


def test_gradients_of_unsorted_and_repeated_entries_keep_their_order():
    for indices, wanted in [
        ([[1, 0, 0], [0, 1, 0]], [1, 2, 3]),
        ([[0, 1, 1], [1, 0, 0]], [1, 5, 5]),
    ]:
        values = leaf([1.0, 2.0, 3.0])
        x = paddle.sparse.sparse_coo_tensor(indices, values, [2, 2], stop_gradient=False)
        s.sum(s.square(paddle.sparse.neg(x))).backward()
        assert (values.grad / 2).tolist() == wanted


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_a_sparse_tensor_may_be_used_twice(layout):
    x = LAYOUTS[layout](paddle.to_tensor(DENSE))
    x.stop_gradient = False
    for _ in range(2):
        y = s.neg(x)
        (s.sum(s.multiply(y, y)) + s.sum(x)).backward()
    assert_same(x.grad.to_dense(), (4 * DENSE + 2) * (DENSE != 0))


def test_a_matrix_of_zeros_and_the_half_types():
    assert not s.relu(paddle.zeros([2, 3]).to_sparse_csr()).crows().numpy().any()
    for dtype in ("float16", "bfloat16"):
        x = sr.Ragged(paddle.to_tensor([0.1, 1.0]).astype(dtype), [0, 2])
        assert ((x == 0.1).tolist(), x.tolist()[0][1]) == ([[True, False]], 1)


POOLS = [
    *(r.sum, lambda x: r.mean(x, empty=np.nan), r.var, r.std, r.logsumexp, r.argmax, r.argmin),
    *(lambda x, f=f: f(x, empty=-1) for f in (r.max, r.min, r.first, r.last)),
]


def pooled(values, lod):
    x = sr.Ragged(values, lod)
    left, right = sr.split(values, sizes=[1, 2], axis=1)
    return [sr.unzip(values, lod, 3), left, *sr.split(right, 2), *(pool(x) for pool in POOLS)]


class Pooled(paddle.nn.Layer):
    def forward(self, values, lod):
        return pooled(values, lod)


def batches(rng):
    for total, lod in [(6, [0, 2, 2, 6]), (10, [1, 4, 9]), (4, [0, 0, 1, 1, 2, 4]), (0, [0, 0])]:
        values = random_array(rng, (total, 3), "float32").round()  # with ties
        yield values, np.array(lod)


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), 1e-5, 1e-6)


def test_a_saved_model_takes_any_batch(rng, tmp_path):
    specs = [
        paddle.static.InputSpec([None, 3], "float32"),
        paddle.static.InputSpec([None], "int64"),
    ]
    model = paddle.jit.to_static(Pooled(), input_spec=specs, full_graph=True)
    paddle.jit.save(model, str(tmp_path / "model"))
    loaded = paddle.jit.load(str(tmp_path / "model"))
    loaded.train()
    for values, lod in batches(rng):
        gradients = []
        for function in (pooled, model, loaded):
            results = function(x := leaf(values), paddle.to_tensor(lod))
            assert_close(results, pooled(values, lod))
            if len(values):
                floats = (y.nan_to_num(0, 9, -9) for y in results if y.dtype == x.dtype)
                sum(y.square().sum() for y in floats).backward()
                gradients.append(x.grad)
        assert_close(gradients[1:], gradients[:1] * 2)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int32", "int64", "bool"])
def test_unzip_in_a_static_program(dtype, rng):
    values, lod = random_array(rng, 6, dtype), np.array([0, 3, 3, 3, 4, 6])
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            x, offsets = (
                paddle.static.data("x", [None], dtype),
                paddle.static.data("lod", [6], "int64"),
            )
            outputs = [
                sr.unzip(x, offsets, 4),
                sr.unzip(x, lod.tolist(), 2),
                sr.unzip(x, offsets, 0),
            ]
        feed = {"x": values.view("uint16") if dtype == "bfloat16" else values, "lod": lod}
        results = paddle.static.Executor().run(program, feed, outputs)
    finally:
        paddle.disable_static()
    for result, length in zip(results, (4, 2, 0)):
        assert_same(result.view(values.dtype), sr.unzip(values, lod, length))


def test_large_numbers_stay_exact_in_a_static_graph():
    count, big = 2**24 + 1, 2**62 + 1

    def function(ids, long, lod):
        x, flags = sr.Ragged(ids, lod), sr.Ragged(long, [0, count + 2])
        return [r.pad(x, 2, fill=big), (x - big).values, r.first(flags[:, -count:], empty=0)]

    long = np.zeros(count + 2, "int32")
    long[:4] = 1, 2, 3, 4
    arrays = [np.array([-big, 5]), long, np.array([0, 1, 2])]
    arrays[0][0] += 2
    static = paddle.jit.to_static(function, full_graph=True)
    for pair in zip(static(*map(paddle.to_tensor, arrays)), function(*arrays)):
        assert_same(*pair)


def test_an_uneven_split_of_an_open_size():
    def quarters(x):
        return sr.split(x, 4, uneven=True)

    specs = [paddle.static.InputSpec([None], "float32")]
    static = paddle.jit.to_static(quarters, input_spec=specs, full_graph=True)
    for size in (7, 8, 6):
        assert_close(static(paddle.arange(float(size))), quarters(np.arange(float(size))))
    with pytest.raises(Exception, match=r"(?i)split|sections"):
        static(paddle.ones([5]))


def test_static_graphs_refuse_what_they_cannot_do_right():
    def static(function):
        specs = [paddle.static.InputSpec([None], "float32")]
        return paddle.jit.to_static(function, input_spec=specs, full_graph=True)

    def halves(x):
        return sr.split(x, 2)

    def sized(x):
        return sr.split(x, sizes=[1, 2])

    def overlong(x):
        return r.pad(sr.Ragged(x, [0, 3]), 2)

    def unequal(x):
        return r.sum(sr.Ragged(x, [0, 3]), weights=x[2:])

    for function, message in [
        (halves, "divi|split"),
        (sized, "InputSpec"),
        (overlong, "index"),
        (unequal, "index"),
    ]:
        with pytest.raises(Exception, match=message):
            static(function)(paddle.ones([3]))


def test_to_static_by_bytecode_runs_the_calls_eagerly(tmp_path):
    (tmp_path / "model.py").write_text("""
import paddle, serrate as sr
def model(v, lod):
    x = sr.Ragged(v * 2, lod)
    return sr.ragged.sum(x * 2) + sr.SliceLayer(0, [2])(v)[0] + sr.unzip(v, lod, 1)[:, 0]
v = paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
for lod in ([0, 1, 3], [0, 2, 3]):
    print(paddle.jit.to_static(model, full_graph=False)(v, paddle.to_tensor(lod)).tolist())
""")
    printed = output_of(f"import runpy; runpy.run_path({str(tmp_path / 'model.py')!r})")
    assert printed.splitlines()[-2:] == ["[6.0, 24.0]", "[14.0, 17.0]"]


def test_to_static_by_bytecode_skips_all_of_serrate():
    skipped = tuple(need("serrate.hosts.paddle.bytecode")._SKIPPED)
    assert sr.__file__.startswith(skipped)
