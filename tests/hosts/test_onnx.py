"""`torch.onnx.export` gives standard operators, which ONNX Runtime runs on batches of any size.

The results are compared with those of the CPU's kernels on NumPy arrays, which the other tests
check against loops and dense maths.
"""

import inspect
import os
import re
import sys

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import on
from tests.support.peers import need

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporter's own

r, s = sr.ragged, sr.sparse


@pytest.fixture(autouse=True)
def _libraries():
    need("onnxscript")
    need("onnxruntime").set_default_logger_severity(4)


def module_of(function):
    class Module(need("torch").nn.Module):
        def forward(self, *arrays):
            return function(*arrays)

    return Module().eval()


def open_sizes(arrays):
    dynamic = need("torch").export.Dim.DYNAMIC
    return (tuple({0: dynamic} for _ in arrays),)


def running(program):
    """A function of NumPy arrays, from the bytes that a user would ship."""
    proto = program.model_proto
    need("onnx").checker.check_model(proto)
    assert {node.domain for node in proto.graph.node} == {""}
    assert not proto.functions
    session = need("onnxruntime").InferenceSession(proto.SerializeToString())
    names = [given.name for given in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def exported(function, arrays, optimize=True):
    tensors = tuple(on("torch", x) for x in arrays)
    options = {"dynamic_shapes": open_sizes(arrays), "optimize": optimize, "verbose": False}
    return running(need("torch").onnx.export(module_of(function), tensors, **options))


def flat(results):
    def parts(y):
        if isinstance(y, sr.Coo | sr.Csr):
            return [y.to_dense()]
        return [y.offsets, y.values] if isinstance(y, sr.Ragged) else [y]

    return [part for y in results for part in parts(y)]


def agree(function, batches, tolerance=1e-5):
    """Exports on the first batch, and runs on all.

    The exporter's optimiser takes nearly half of the time, so these large graphs get it only with
    `SERRATE_TRIALS`. The other tests and the example always do.
    """
    optimize = "SERRATE_TRIALS" in os.environ
    run = exported(lambda *arrays: flat(function(*arrays)), batches[0], optimize)
    for number, batch in enumerate(batches):
        found = iter(run(*batch))
        for place, wanted in enumerate(function(*batch)):
            where = f"result {place} on batch {number}"
            if isinstance(wanted, sr.Ragged):
                offsets, values = next(found), next(found)
                np.testing.assert_array_equal(offsets - offsets[0], wanted.offsets, where)
                got, wanted = values[offsets[0] : offsets[-1]], wanted.values
            else:
                got, (wanted,) = next(found), flat([wanted])
            assert got.shape == wanted.shape, where
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=where)
            else:
                np.testing.assert_array_equal(got, wanted, where)


def ragged_batches(rng, dtype="float32"):
    """Values, offsets and ids below 4. Ties, NaN and infinities stand in some rows."""
    shapes = [3, 0, 2, 4, 1], [0, 5, 0, 0, 70, 1, 2, 0], [1], [0, 0], []
    batches = []
    for lengths in shapes:
        values = rng.integers(-6, 6, (sum(lengths), 2)).astype(dtype)
        if len(values) > 70 and values.dtype.kind == "f":
            values[[1, 3, 75, 76], 0] = np.nan, np.inf, -np.inf, -0.0
        offsets = np.cumsum([0, *lengths], dtype=np.int64)
        batches.append((values, offsets, rng.integers(0, 4, len(values))))
    return batches


def pooling(values, offsets, ids):
    x = sr.Ragged(values, offsets)
    return [
        *(f(x) for f in (r.sum, r.mean, r.var, r.std, r.logsumexp, r.argmax, r.argmin)),
        *(f(x, empty=-9) for f in (r.max, r.min, r.first, r.last)),
        r.sum(x, weights=x.with_values(values[:, 1])),
    ]


def within_rows(values, offsets, ids):
    x = sr.Ragged(values, offsets)
    return [
        *(f(x) for f in (r.softmax, r.log_softmax, r.cumsum, r.reverse, r.positions)),
        *(r.shift(x, 1, fill=7), r.broadcast(r.sum(x), x), 1 - x * x, x.row_ids),
    ]


def padding(values, offsets, ids):
    x, size = sr.Ragged(values, offsets), values.shape[0]
    padded, mask = r.pad(x, 80, side="left", fill=-1), r.mask(x, 3, overlong="keep_last")
    return [
        *(padded, mask, sr.unzip(ids, offsets, 3), r.unpad(padded, x.lengths, size=size)),
        sr.Ragged.from_mask(padded[:, -3:], mask, size=size),
    ]


def selecting(values, offsets, ids):
    x, size = sr.Ragged(values, offsets), values.shape[0]
    return [
        r.take(x, x.row_ids, size=size * 70),
        r.window(x, x.lengths // 2, x.lengths // 3, size=size),
        r.filter(x, x.with_values(ids > 1), size=size),
        *(x[:, -2:], x[:, ::-2], sr.concat([x, x], axis=0), sr.concat([x, x], axis=1)),
        *sr.split(x, axis=2, sizes=[1, 1]),
    ]


def ordering(values, offsets, ids):
    x, size = sr.Ragged(values, offsets), values.shape[0]
    keys = x.with_values(values[:, 0])
    return [
        *(r.sort(x), r.argsort(x, descending=True), *r.topk(x, 2, by=keys, size=size)),
        r.unique(keys, keep="last", size=size),
    ]


def by_id(values, offsets, ids):
    table, bags = sr.scatter(values, ids, 4), sr.Ragged(ids, offsets)
    return [
        r.group(values, ids, 5),
        *(sr.scatter(values, ids, 5, reduce=way, empty=3) for way in ("mean", "max")),
        *(r.embedding_bag(table, bags, mode) for mode in ("sum", "mean", "max")),
    ]


def slicing(values, offsets, ids):
    return [
        *sr.split(values, 2, axis=1),
        *sr.SliceLayer(axis=1, slice_indices=[1])(values),
        sr.concat([values, values], axis=0),
        sr.strided_slice(values, starts=[0, 1], ends=[2**40, -3], steps=[2, -1]),
    ]


RAGGED = [pooling, within_rows, padding, selecting, ordering, by_id, slicing]


@pytest.mark.parametrize("function", RAGGED)
def test_ragged_operators_run_on_other_batches(function, rng):
    agree(function, ragged_batches(rng))


@pytest.mark.parametrize("dtype", ["int64", "uint8", "int16", "bool", "float16"])
def test_other_dtypes_stay_exact(dtype, rng):
    def function(values, offsets, ids):
        x = sr.Ragged(values, offsets)
        fill = 2**62 + 1 if dtype == "int64" else 1
        padded = r.pad(x, 2, fill=fill, overlong="keep_first")
        return (
            [padded, r.max(x, empty=fill), r.cumsum(x)]
            if dtype != "float16"
            else [padded, r.sum(x)]
        )

    batches = ragged_batches(rng, dtype)
    agree(function, [(v + 2**53 if dtype == "int64" else v, *rest) for v, *rest in batches], 0)


def test_attention_and_grouped_products_run_on_other_batches(rng):
    def model(x, offsets, weights):
        q = sr.Ragged(x, offsets)
        window = 2**39, 0  # room for that many keys would never fit
        mixed = r.attention(q, *[q.with_values(x[:, :1])] * 2, window=window, softcap=3)
        return [mixed, r.matmul(q.with_values(x[:, 0]), weights)]

    def batch(*lengths):
        shapes = (sum(lengths), 2, 3), (len(lengths), 3, 2)
        x, weights = (rng.standard_normal(shape, "float32") for shape in shapes)
        return x, np.cumsum([0, *lengths]), weights

    agree(model, [batch(3, 0, 4), batch(0, 9, 1, 0), batch(0)])


def test_the_composed_verbs_at_fixed_sizes(torch, rng):
    """They use the primitives of the tests above, so open sizes would only cost more time."""

    def function(values, offsets, indices):
        x, a = sr.Ragged(values, offsets), sr.Coo(indices, values, (3, 3))
        picks = r.take_along(x, x.with_values(-1 - r.positions(x).values))
        parts, windows = r.split_where(x, x > 0), r.windows(x, 2, size=2)
        return [
            *(y.values for y in (r.logcumsumexp(x), picks, windows, s.normalize(a))),
            *(parts.offsets, r.sum(r.sample(x, 2, seed=1)), s.min(a, 1), s.var(a), s.diagonal(a)),
        ]

    indices = np.array([[0, 0, 1, 2], [0, 2, 1, 0]])
    first, second = [
        (rng.standard_normal(4, "float32"), np.array(offsets), indices)
        for offsets in ([0, 2, 2, 4], [0, 0, 3, 4])
    ]
    tensors = tuple(on("torch", x) for x in first)
    run = running(torch.onnx.export(module_of(function), tensors, optimize=False, verbose=False))
    for found, wanted in zip(run(*second), function(*second), strict=True):
        np.testing.assert_allclose(found, wanted, 1e-5)


def test_attention_drops_the_pairs_that_its_seed_drops_eagerly(torch, rng):
    def function(values, offsets):
        x = sr.Ragged(values, offsets)
        return r.attention(x, x, x, dropout=0.3, seed=3).values

    first, second = [
        (rng.standard_normal((9, 2, 4), "float32"), np.array(offsets))
        for offsets in ([0, 4, 9], [0, 0, 9])
    ]
    tensors = tuple(on("torch", x) for x in first)
    run = running(torch.onnx.export(module_of(function), tensors, optimize=False, verbose=False))
    np.testing.assert_allclose(run(*second)[0], function(*second), 1e-5, 1e-6)


def graphs(rng):
    """Rows, columns, values and features, with other numbers of nodes and of distinct edges."""
    for nodes, edges in ((5, 9), (12, 40), (1, 1), (3, 0)):
        cells = rng.permutation(nodes * nodes)[:edges]
        features = rng.standard_normal((nodes, 3), np.float32)
        yield cells // nodes, cells % nodes, rng.standard_normal(edges, np.float32), features


def products(rows, columns, values, h):
    a = sr.Csr.from_edges(rows, columns, values, shape=(h.shape[0], h.shape[0]))
    return [
        *(s.matmul(a, h), s.matmul(h.T, a), s.matmul(a, h, reduce="max")),
        *(s.masked_matmul(h, h.T, a).values, s.edge_dot(h, h, a).values, s.softmax(a).values),
        *(s.sum(a, 0), s.mean(a, 1), s.max(a, 1)),
    ]


def structure(rows, columns, values, h):
    count = h.shape[0]
    a = sr.Coo(sr.concat([rows[None], columns[None]], axis=0), values, (count, count))
    b = s.add(s.multiply(a, a), s.subtract(a, s.divide(a, 2)))
    return [
        *(b.to_csr(), s.transpose(a), s.reshape(a, (count * count,)), s.block_diag([a, a])),
        *(s.mask_as(h @ h.T, a).values, s.broadcast(h[:, 0], a, axis=1).values),
    ]


def message_passing(rows, columns, values, h):
    g = sr.graph
    edges = g.Edges(columns // 2, rows, h.shape[0])  # with repeats
    return [
        *(g.aggregate(edges, h, reduce=way) for way in ("mean", "min")),
        g.aggregate(edges, h, weights=g.softmax(edges, values + g.dot(edges, h, h))),
    ]


@pytest.mark.parametrize("function", [products, structure, message_passing])
def test_sparse_operators_run_on_other_graphs(function, rng):
    agree(function, list(graphs(rng)))


def unary(values, indices):
    x = sr.Coo(indices[None], values, (100,))
    return [
        *(f(x) for f in (s.abs, s.asin, s.asinh, s.atan, s.atanh, s.deg2rad, s.expm1, s.isnan)),
        *(f(x) for f in (s.log1p, s.neg, s.rad2deg, s.relu, s.relu6, s.sin, s.sinh, s.sqrt)),
        *(f(x) for f in (s.square, s.tan, s.tanh, s.fuse(lambda v: s.relu(v) * 0.1 + v))),
        *(s.leaky_relu(x, 0.1), s.pow(x, 2.5), s.cast(s.tanh(x), "float16")),
    ]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
def test_unary_functions_keep_their_relative_accuracy(dtype, tolerance):
    sizes = [0, 1e-20, 1e-6, 0.01, 0.3, 0.999, 1, 1.25, 20, 80, np.inf]
    values = np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    arrays = values, np.arange(len(values))
    run = exported(lambda *given: [y.values for y in unary(*given)], arrays)
    for place, (found, wanted) in enumerate(zip(run(*arrays), unary(*arrays), strict=True)):
        assert found.dtype == wanted.dtype
        np.testing.assert_allclose(found, wanted.values, tolerance, err_msg=str(place))


def test_every_operator_is_tried():
    source = inspect.getsource(sys.modules[__name__])
    untraced = {"r.pack", "r.Packed", "r.batches", "s.topk", "s.prune", "s.eye", "s.triu", "s.tril"}
    untraced |= {"s.voxelize", "s.conv", "s.conv_transpose", "s.max_pool"}
    public = {*(f"r.{name}" for name in r.__all__), *(f"s.{name}" for name in s.__all__)}
    assert public - untraced <= set(re.findall(r"\b[rs]\.\w+", source))


def test_containers_are_arguments_and_results(torch):
    def function(a, x):
        return s.relu(a), r.reverse(x)

    a = sr.Csr.from_dense(torch.tensor([[0.0, -1, 2], [3, 0, 0]]))
    x = sr.Ragged(torch.arange(3), torch.tensor([0, 2, 3]))
    run = running(torch.onnx.export(module_of(function), (a, x), verbose=False))
    arrays = [part.numpy() for part in (a.values, a.offsets, a.columns, x.values, x.offsets)]
    assert [y.tolist() for y in run(*arrays)] == [
        *([0, 2, 3], [0, 2, 3], [1, 2, 0], 2, 3),
        *([1, 0, 2], [0, 2, 3]),
    ]


def test_a_program_that_was_exported_earlier_converts_too(torch, rng):
    def function(values, offsets, ids):
        return r.sum(r.filter(x := sr.Ragged(values, offsets), x.with_values(ids > 1), size=99))

    first, second, *_ = ragged_batches(rng)
    tensors = tuple(on("torch", x) for x in first)
    program = torch.export.export(module_of(function), tensors, dynamic_shapes=open_sizes(first))
    assert "serrate.primitive" in str(program.run_decompositions().graph)
    run = running(torch.onnx.export(program, verbose=False))
    np.testing.assert_array_equal(run(*second)[0], function(*second))


def test_checks_run_with_the_graph(rng):
    first, second, *_ = ragged_batches(rng)
    run = exported(lambda values, offsets: r.pad(sr.Ragged(values, offsets), 4), first[:2])
    assert run(*first[:2])[0].shape == (5, 4, 2)
    with pytest.raises(Exception, match="out of data bounds"):
        run(*second[:2])


def test_a_long_row_is_summed_accurately_on_many_threads():
    values = np.full((2_000_000, 2), 0.1, np.float32)
    run = exported(lambda v, o: r.sum(sr.Ragged(v, o)), (values[:5], np.array([0, 2, 5])))
    np.testing.assert_allclose(run(values, np.array([0, len(values)]))[0], [[2e5, 2e5]], 1e-6)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: r.sum(x.with_values(x.values * 1j)), "sum: values must be real for ONNX"),
        (lambda x: r.pack(x, 4).values, "pack: .* depends on traced data"),
        (lambda x: r.pad(x), "pad: traced code must pass length="),
    ],
)
def test_what_cannot_be_exported_is_named(function, message, rng):
    with pytest.raises(Exception, match=message):
        exported(lambda v, o: function(sr.Ragged(v, o)), ragged_batches(rng)[0][:2])
