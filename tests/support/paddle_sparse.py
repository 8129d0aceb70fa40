"""Compares `serrate.paddle.sparse` with Paddle's own, and with dense maths."""

import numpy as np

from tests.support.peers import need

paddle = need("paddle")
ours, theirs = need("serrate.paddle").sparse, paddle.sparse


def drawn(shape, sparse_dim=None, seed=0, share=0.5):
    """Floats from -0.9 to 0.9, in about `share` of the cells."""
    rng = np.random.default_rng(seed)
    stored = rng.random(shape[:sparse_dim]) < share
    stored = stored.reshape(stored.shape + (1,) * (len(shape) - stored.ndim))
    return (rng.uniform(-0.9, 0.9, shape) * stored).astype("float32")


def leaf(array, layout="dense"):
    """`layout` is "dense", "csr", "coo", or a COO's number of sparse axes."""
    x = paddle.to_tensor(array)
    if layout != "dense":
        x = (
            x.to_sparse_csr()
            if layout == "csr"
            else x.to_sparse_coo(x.ndim if layout == "coo" else layout)
        )
    x.stop_gradient = False
    return x


def dense(x):
    return (x if x.is_dense() else x.detach().to_dense()).numpy()


def structure(x):
    if x.is_dense():
        return "dense", x.shape, x.dtype
    parts = [x.indices()] if x.is_sparse_coo() else [x.crows(), x.cols()]
    return x.shape, x.dtype, [(part.dtype, part.reshape([-1]).tolist()) for part in parts]


def outcome(function, inputs):
    """The result, and the inputs' dense gradients for random weights at its stored entries."""
    y = function(*inputs)
    if not y.is_floating_point():
        return y, []
    weights = paddle.to_tensor(drawn(tuple(y.shape), seed=9, share=1)).astype(y.dtype)
    y.backward(weights if y.is_dense() else theirs.mask_as(weights, y.detach()))
    return y, [None if x.grad is None else dense(x.grad) for x in inputs]


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def check_against_paddle(call, *operands, gradients=True):
    """`call(sparse, *tensors)` gives the same layout, entries, values and gradients."""
    y, found = outcome(lambda *xs: call(ours, *xs), [leaf(*x) for x in operands])
    inputs = [leaf(*x) for x in operands]
    z, expected = (
        outcome(lambda *xs: call(theirs, *xs), inputs) if gradients else (call(theirs, *inputs), [])
    )
    assert structure(y) == structure(z)
    assert_close(*(x.values().numpy().ravel() for x in (y, z)))
    for gradient, wanted in zip(found, expected):
        assert_close(gradient, wanted)


def stored_in(x):
    """1 at the stored entries, and 0 elsewhere."""
    ones = paddle.ones(x.shape, x.dtype)
    return ones if x.is_dense() else theirs.mask_as(ones, x.detach()).to_dense()


def check_against_dense(call, formula, *operands, stored_only=False):
    """A sparse operand has a gradient only at its entries. So may the result be compared."""
    inputs = [leaf(*x) for x in operands]
    y, found = outcome(lambda *xs: call(ours, *xs), inputs)
    plain = [leaf(array) for array, _ in operands]
    whole = formula(*plain)
    z, expected = outcome(lambda *_: whole * stored_in(y), plain)
    assert_close(dense(y), dense(z if stored_only else whole))
    for gradient, wanted, x in zip(found, expected, inputs, strict=True):
        if wanted is not None:
            assert_close(gradient, wanted * stored_in(x).numpy())
    return y
