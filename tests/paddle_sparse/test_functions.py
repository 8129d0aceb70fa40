"""Each function of `serrate.paddle.sparse` but the convolutions."""

import inspect
import operator
import pickle

import numpy as np
import pytest

from tests.support.paddle_sparse import (
    assert_close,
    check_against_dense,
    check_against_paddle,
    dense,
    drawn,
    leaf,
    ours,
    paddle,
    structure,
    theirs,
)

pytestmark = pytest.mark.filterwarnings("ignore")  # Paddle's own

A, B, CUBE = drawn((4, 5)), drawn((4, 5), seed=1), drawn((2, 4, 5))
ROWS = drawn((3, 4, 5), 2)
each_layout = pytest.mark.parametrize("layout", ["coo", "csr"])


def parameters(obj):
    return [(p.name, p.kind, p.default) for p in inspect.signature(obj).parameters.values()]


@pytest.mark.parametrize("path", ["", "nn", "nn.functional"])
def test_no_name_or_parameter_is_missing(path):
    own, peer = (operator.attrgetter(path)(x) if path else x for x in (ours, theirs))
    assert sorted(own.__all__) == sorted(peer.__all__)
    for name in peer.__all__:
        obj, model = getattr(own, name), getattr(peer, name)
        assert parameters(obj) == parameters(model), name
        assert (obj.__name__, obj.__module__) == (name, own.__name__)
        assert pickle.loads(pickle.dumps(obj)) is obj
        if inspect.isclass(obj):
            assert obj.forward is not model.forward
            assert parameters(obj.forward) == parameters(model.forward), name


_PLAIN = "abs asin asinh atan atanh deg2rad expm1 isnan log1p neg rad2deg sin sinh square tan tanh"
ON_VALUES = {
    **{name: lambda s, x, name=name: getattr(s, name)(x, name="f") for name in _PLAIN.split()},
    "sqrt": lambda s, x: s.sqrt(s.abs(x)),
    "pow": lambda s, x: s.pow(x, factor=3),
    "negative pow": lambda s, x: s.pow(s.abs(x), -0.5),
    "times a number": lambda s, x: s.multiply(x, 2.5),
    "over a number": lambda s, x: s.divide(x, 4),
    "relu": lambda s, x: s.nn.functional.relu(x),
    "relu6": lambda s, x: s.nn.functional.relu6(s.multiply(x, 10)),
    "leaky_relu": lambda s, x: s.nn.functional.leaky_relu(x, negative_slope=0.2),
    "softmax": lambda s, x: s.nn.functional.softmax(x),
    "ReLU": lambda s, x: s.nn.ReLU()(x),
    "ReLU6": lambda s, x: s.nn.ReLU6()(s.multiply(x, 10)),
    "LeakyReLU": lambda s, x: s.nn.LeakyReLU(0.3)(x),
    "Softmax": lambda s, x: s.nn.Softmax()(x),
}


@pytest.mark.parametrize("name", ON_VALUES)
def test_functions_of_values_equal_paddles(name):
    for operand in [(A, "coo"), (A, "csr"), (CUBE, "csr"), (ROWS, 2)]:
        check_against_paddle(ON_VALUES[name], operand)


@each_layout
def test_cast(layout):
    check_against_paddle(lambda s, x: s.cast(x, value_dtype="float64"), (A, layout))
    check_against_paddle(lambda s, x: s.cast(x, "int32", paddle.int64), (A * 9, layout))
    check_against_dense(lambda s, x: s.neg(s.cast(x, "int16")), operator.neg, (A, layout))


@each_layout
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide"])
def test_arithmetic_equals_paddles(name, layout):
    for other in (B, A * 3):
        operands = lambda s, *xs: getattr(s, name)(*xs), (A, layout), (other, layout)
        # Paddle's gradient of a difference writes past its arrays.
        check_against_paddle(*operands, gradients=name != "subtract")
        if name != "divide":
            check_against_dense(operands[0], getattr(paddle, name), *operands[1:])


def test_a_bias_is_added_at_the_stored_entries():
    check_against_paddle(lambda s, x, y: s.add(x, y), (ROWS, 2), (B[0] + 1, "dense"))


@pytest.mark.parametrize("operand", [(A, "coo"), (A, "csr"), (CUBE, "csr"), (ROWS, 2)])
def test_mask_as_equals_paddles(operand):
    x = drawn(operand[0].shape, seed=3, share=1)
    check_against_paddle(lambda s, x: s.mask_as(x, leaf(*operand).detach()), (x, "dense"))


MOVES = {
    "transpose": (lambda s, x: s.transpose(x, [2, 0, 1]), lambda x: x.transpose([2, 0, 1])),
    "reshape": (lambda s, x: s.reshape(input=x, shape=[0, -1]), lambda x: x.reshape([2, 20])),
    "slice": (lambda s, x: s.slice(x, [-1, 1], [1, -3], [99, 3]), lambda x: x[:, 1:3, 1:]),
}


@each_layout
@pytest.mark.parametrize("name", MOVES)
def test_moves(name, layout):
    call, formula = MOVES[name]
    y = check_against_dense(call, formula, (CUBE, layout))
    assert y.is_sparse_csr() == (layout == "csr")
    if (name, layout) == (
        "transpose",
        "coo",
    ):  # Paddle's is unsorted, and has no gradient once sorted
        check_against_paddle(lambda s, x: s.coalesce(call(s, x)), (CUBE, layout), gradients=False)
    else:
        check_against_paddle(call, (CUBE, layout))


def test_coalesce_has_a_gradient():
    check_against_dense(lambda s, x: s.coalesce(x), lambda x: x, (ROWS, 2))


def test_a_dense_axis_is_sliced():
    check_against_dense(*MOVES["slice"], (ROWS, 2))


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_sums_equal_paddles(axis, keepdim):
    def call(s, x):
        return s.sum(x, axis, keepdim=keepdim)

    operands = [
        (CUBE, "coo"),
        (ROWS, 2),
        (drawn((5, 3), 1), 1),
        *[(A, "csr")] * (axis in (None, -1)),
    ]
    for operand in operands:  # Paddle's gradient of a CSR's row sums is wrong after an empty row
        check_against_paddle(call, operand, gradients=(operand[1], axis) != ("csr", -1))


@pytest.mark.parametrize("axis", [None, 0, 1, -1, [0, 2], (1, 2)])
@pytest.mark.parametrize("operand", [(CUBE, "coo"), (CUBE, "csr"), (ROWS, 2)])
def test_sums_equal_dense_ones(operand, axis):
    check_against_dense(
        lambda s, x: s.sum(x, axis, keepdim=True), lambda x: x.sum(axis, keepdim=True), operand
    )


def test_the_types_of_sums():
    x = ours.sparse_coo_tensor([[0, 1]], np.int32([2**31 - 1, 1]))
    for y, dtype, total in [
        (ours.sum(x), paddle.int64, 2**31),
        (ours.sum(ours.cast(x, value_dtype="bool")), paddle.int64, 2),
        (ours.sum(x, dtype="float64"), paddle.float64, 2**31),
    ]:
        assert (y.dtype, y.values().item()) == (dtype, total)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("operand", [(CUBE, "coo"), (CUBE, "csr"), (ROWS, 2)])
def test_softmax_along_any_axis(operand, axis):
    def call(s, x):
        return s.nn.functional.softmax(x, axis)

    def formula(x):
        return paddle.nn.functional.softmax(x - 99 * (x == 0).astype(x.dtype), axis)

    check_against_dense(call, formula, operand, stored_only=True)
    if operand[1] != "csr":
        check_against_paddle(call, operand)


@each_layout
@pytest.mark.parametrize("batch", [(), (2,)])
def test_products_equal_dense_ones(layout, batch):
    x, y, z = (drawn((*batch, *s), seed=i) for i, s in enumerate([(4, 5), (5, 3), (4, 3)]))
    for other in ("dense", layout):
        results = [
            check_against_dense(
                lambda s, *xs: s.matmul(*xs), paddle.matmul, (x, layout), (y, other)
            ),
            check_against_dense(
                lambda s, *xs: s.addmm(*xs, beta=0.5, alpha=-2),
                lambda z, x, y: 0.5 * z - 2 * (x @ y),
                *((z, other), (x, layout), (y, other)),
            ),
        ]
        for result in results:
            assert (result.is_dense(), result.is_sparse_csr()) == (other == "dense", other == "csr")
    check_against_dense(lambda s, *xs: s.mv(*xs), paddle.matmul, (x, layout), (B[0], "dense"))
    mask = leaf(z, layout).detach()
    result = check_against_dense(
        lambda s, x, y: s.masked_matmul(x, y, mask),
        paddle.matmul,
        (x, "dense"),
        (y, "dense"),
        stored_only=True,
    )
    assert structure(result) == structure(mask)


@pytest.mark.parametrize("masks", [(), ("key_padding_mask",), ("key_padding_mask", "attn_mask")])
def test_attention_equals_dense(masks):
    pattern = drawn((6, 5, 5), share=0.7)
    pattern[0, 0] = 0
    given = {"key_padding_mask": drawn((2, 5), share=0.8), "attn_mask": drawn((5, 5), share=0.8)}
    seen = pattern.reshape(2, 3, 5, 5) != 0
    for name in masks:
        seen &= (given[name][:, None, None] if name[0] == "k" else given[name]) != 0
    options = {name: paddle.to_tensor(given[name]) for name in masks}

    def formula(q, k, v):
        weights = paddle.exp(q @ k.mT / 2) * paddle.to_tensor(seen, "float32")
        return weights / weights.sum(-1, keepdim=True).clip(1e-9) @ v

    check_against_dense(
        lambda s, *xs: s.nn.functional.attention(*xs, leaf(pattern, "csr").detach(), **options),
        formula,
        *((drawn((2, 3, 5, 4), seed=i, share=1), "dense") for i in range(3)),
    )


@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("shape", [(30, 12), (12, 30), (2, 12, 9)])
def test_pca_finds_a_matrix_of_low_rank(shape, center):
    *batch, rows, columns = shape
    x = drawn((*batch, rows, 3)) @ drawn((*batch, 3, columns), seed=1)
    centred = x - center * x.mean(-2, keepdims=True)
    paddle.seed(0)
    u, s, v = (y.numpy() for y in ours.pca_lowrank(leaf(x, "coo"), center=center))
    assert (u.shape, v.shape) == ((*batch, rows, 6), (*batch, columns, 6))
    assert_close(s, np.linalg.svd(centred)[1][..., :6])
    assert_close(u * s[..., None, :] @ v.mT, centred)


def test_the_gradient_of_pca():
    check_against_dense(
        lambda s, x: s.pca_lowrank(x, 4)[1],
        lambda x: paddle.linalg.svd(x - x.mean(0))[1],
        (drawn((7, 4)), "coo"),
    )


def test_constructors_equal_paddles():
    for call in (
        lambda s: s.sparse_coo_tensor([[2, 0], [1, 3]], [1.0, 2.0]),
        lambda s: s.sparse_coo_tensor([[2, 0]], [[1, 2], [3, 4]], [5, 2], "float64", "cpu"),
        lambda s: s.sparse_csr_tensor([0, 2, 2, 0, 0, 1], [2, 0, 1], [1.0, 2.0, 3.0], [2, 2, 3]),
        lambda s: s.coalesce(s.sparse_coo_tensor([[1, 0, 1]], [1.0, 2.0, 3.0])),
    ):
        x, y = call(ours), call(theirs)
        assert (structure(x), x.stop_gradient) == (structure(y), y.stop_gradient)
        assert x.values().tolist() == y.values().tolist()
        assert ours.is_same_shape(x, y.to_dense())
        assert not ours.is_same_shape(x, paddle.ones([9]))


def test_constructors_keep_the_gradient_of_their_values():
    for build in (
        lambda v, **options: ours.sparse_coo_tensor([[0, 0], [2, 1]], v, [1, 3], **options),
        lambda v, **options: ours.sparse_csr_tensor([0, 2], [2, 1], v, [1, 3], **options),
    ):
        weights = paddle.create_parameter([2], "float32")
        assert build(weights).stop_gradient
        assert not weights.stop_gradient
        for values in (weights, weights * 2):
            ours.mv(build(values, stop_gradient=False), paddle.arange(3.0)).sum().backward()
        assert weights.grad.tolist() == [6, 3]


KEEPING_ENTRIES = [
    lambda s, x: s.sin(x),
    lambda s, x: s.add(x, x),
    lambda s, x: s.mask_as(paddle.arange(9.0).reshape([3, 3]), x),
    lambda s, x: s.nn.functional.softmax(x),
]


@pytest.mark.parametrize("call", KEEPING_ENTRIES)
def test_unsorted_entries_keep_their_order(call):
    x = theirs.sparse_coo_tensor([[2, 0, 0], [1, 2, 0]], [4.0, 1.0, 2.0])
    y, z = call(ours, x), call(theirs, x)
    assert structure(y) == structure(z) == structure(x)
    assert_close(y.values().numpy(), z.values().numpy())


def test_unsorted_and_repeated_entries_have_dense_gradients():
    for columns, wanted in [([2, 0, 1], [2, 4, 6]), ([2, 0, 2], [8, 4, 8])]:
        for build in (
            lambda v, columns=columns: ours.sparse_coo_tensor(
                [[0] * 3, columns], v, stop_gradient=False
            ),
            lambda v, columns=columns: ours.sparse_csr_tensor(
                [0, 3], columns, v * 1, stop_gradient=False
            ),
        ):
            values = leaf(np.float32([1, 2, 3]))
            ours.sum(ours.square(build(values))).backward()
            assert values.grad.tolist() == wanted


@each_layout
def test_no_entries_are_ordinary(layout):
    calls = [*ON_VALUES.values(), *KEEPING_ENTRIES, lambda s, x: s.sum(x), lambda s, x: s.sum(x, 1)]
    for call in [*calls, lambda s, x: s.matmul(x, x), lambda s, x: s.transpose(x, [1, 0])]:
        x = ours.sparse_coo_tensor([[], []], [], [3, 3], stop_gradient=False)
        x = x if layout == "coo" else ours.sparse_csr_tensor([0] * 4, np.int64([]), [], [3, 3])
        assert not dense(call(ours, x)).any()


def _attend(x, query=(1, 1, 4, 2), key=(1, 1, 4, 2), mask=(1, 4, 4), **masks):
    tensors = map(paddle.ones, (query, key, query))
    masks = {name: paddle.ones(shape) for name, shape in masks.items()}
    return ours.nn.functional.attention(*tensors, paddle.ones(mask).to_sparse_csr(), **masks)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ours.sin(x.to_dense()), TypeError, "sin: x must be a sparse tensor .* is dense"),
        (lambda x: ours.mask_as(x.to_dense(), A), TypeError, "mask must be a sparse tensor"),
        (
            lambda x: ours.sparse_coo_tensor([[1, 5], [0, 9]], [1, 2], [7, 3]),
            IndexError,
            r"indices\[1\]\[1\] = 9",
        ),
        (
            lambda x: ours.sparse_csr_tensor([0, 1], [3], [1], [1, 3]),
            IndexError,
            r"columns\[0\] = 3",
        ),
        (lambda x: ours.cast(x, "float32"), TypeError, "index_dtype must be an integer type"),
        (
            lambda x: ours.cast(ours.sparse_coo_tensor([[300]], [1]), "int8"),
            ValueError,
            "300 does not fit",
        ),
        (lambda x: ours.add(x, paddle.ones([5])), ValueError, "add: y must be sparse"),
        (lambda x: ours.divide(x, leaf(A.T, "coo")), ValueError, r"have \(4, 5\) and \(5, 4\)"),
        (
            lambda x: ours.divide(*[ours.sparse_coo_tensor([[0]], [1.0], [2**50])] * 2),
            MemoryError,
            "divide",
        ),
        (lambda x: ours.sum(x, [0, -2]), ValueError, "axis must not name an axis twice"),
        (lambda x: ours.sum(x, 2), ValueError, "sum: axis = 2 is out of range"),
        (lambda x: ours.slice(x, [0, 1], [0], [1]), ValueError, "axes must have 1 items"),
        (lambda x: ours.transpose(leaf(ROWS, 2), [2, 1, 0]), ValueError, "sparse axes in front"),
        (lambda x: ours.mv(x, paddle.ones([5, 1])), ValueError, "vec must be 1-D"),
        (
            lambda x: ours.addmm(paddle.ones([1]), x, paddle.ones([5, 2])),
            ValueError,
            r"x @ y, \(4, 2\)",
        ),
        (lambda x: ours.addmm(x, x, paddle.ones([5, 5])), TypeError, "input must be a dense"),
        (lambda x: ours.pca_lowrank(x, 5), ValueError, "q must be at most 4"),
        (lambda x: ours.pca_lowrank(x, niter=-1), ValueError, "niter must be at least 0"),
        (lambda x: _attend(x, query=(4, 2)), ValueError, r"query must be \[batch"),
        (lambda x: _attend(x, key=(1, 1, 3, 2)), ValueError, r"key must be .* \(1, 1, 3, 2\)"),
        (lambda x: _attend(x, mask=(4, 4)), ValueError, r"sparse_mask must be .* \(1, 4, 4\)"),
        (lambda x: _attend(x, attn_mask=(1, 4)), ValueError, "attn_mask must be"),
        (lambda x: _attend(x, key_padding_mask=(4, 4)), ValueError, "key_padding_mask must be"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(leaf(A, "coo"))
