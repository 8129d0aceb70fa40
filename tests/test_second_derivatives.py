"""Second derivatives of every operator, with absent cells, empty rows, unused values and ties.

The loss mixes all the results, and has a slope where one is 0. A power of each result alone would
hide whatever is wrongly credited to an absent cell or an empty row.
"""

import itertools
import zlib

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import host_of, on, to_numpy
from tests.support.devices import trials
from tests.support.peers import need
from tests.support.programs import NEED_DATA, NEED_VALUES, PROGRAMS, drawn

pytestmark = pytest.mark.filterwarnings("ignore")  # the compilers' own

r, s = sr.ragged, sr.sparse
DISCRETE = {"argmax", "argmin", "argsort", "argsort descending", "topk indices", "places"}
SMOOTH = sorted(set(PROGRAMS) - DISCRETE)


def dense(result):
    """Its arrays, made in a way that can be traced."""
    if isinstance(result, list):
        return [array for item in result for array in dense(item)]
    if isinstance(result, sr.Ragged):
        length = (7, 7) if isinstance(result.values, sr.Ragged) else 7
        return [r.pad(result, length, overlong="keep_first")]
    return [result.to_dense() if isinstance(result, sr.Coo | sr.Csr) else result]


def loss_of(result):
    rng, mixed = np.random.default_rng(0), 0
    for y in dense(result):
        host = host_of(y)
        module = need("jax.numpy" if host == "jax" else host.partition(":")[0])
        finite = module.where(y > -1e300, y, module.zeros_like(y))  # unlike an empty `logsumexp`
        mixed = mixed + (finite * on(host, rng.standard_normal(tuple(y.shape)))).sum()
    return (mixed + 1) * (mixed + 1)


def whole(program):
    return lambda *xs: loss_of(program.function(*program.arguments(*xs), *program.structure))


def dot(xs, ys):
    return sum((x * y).sum() for x, y in zip(xs, ys, strict=True) if x is not None)


def by_differences(program, u, v, step=1e-4):
    """`u @ hessian @ v` from four values of the loss on NumPy."""
    loss, total = whole(program), 0
    with sr.use_backend("cpu"):
        for a, b in itertools.product((1, -1), repeat=2):
            moved = (x + step * (a * du + b * dv) for x, du, dv in zip(program.inputs, u, v))
            total += a * b * loss(*moved)
    return total / (4 * step**2), 1e-15 * abs(loss(*program.inputs)) / step**2


def by_tape(host, gradients_of):
    def second(program, u, v):
        inputs = [on(host, x.copy()) for x in program.inputs]
        for x in inputs:
            x.requires_grad = True
        slopes = gradients_of(whole(program)(*inputs), inputs, create_graph=True, allow_unused=True)
        again = gradients_of(dot(slopes, [on(host, x) for x in u]), inputs, allow_unused=True)
        return float(dot(again, [on(host, x) for x in v]))

    return second


def torch_forward_over_reverse(program, u, v):
    torch = need("torch")
    inputs, u, v = (tuple(map(torch.tensor, xs)) for xs in (program.inputs, u, v))
    gradient = torch.func.grad(whole(program), tuple(range(len(inputs))))
    return float(dot(torch.func.jvp(gradient, inputs, u)[1], v))


def check(name, second, count=1):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    for _ in range(count):
        program = drawn(name, rng, "float64")
        u, v = ([rng.standard_normal(x.shape) for x in program.inputs] for _ in "uv")
        expected, noise = by_differences(program, u, v)
        assert second(program, u, v) == pytest.approx(expected, rel=1e-5, abs=1e-5 + 10 * noise)


@pytest.mark.parametrize("name", SMOOTH)
def test_on_torch_they_equal_differences(name, autograd, torch):
    check(name, by_tape(autograd, torch.autograd.grad), trials(6, autograd))


@pytest.mark.parametrize("name", SMOOTH)
def test_forward_over_reverse_equals_differences(name):
    check(name, torch_forward_over_reverse)


@pytest.mark.parametrize("name", SMOOTH)
def test_on_paddle_they_equal_differences(name):
    check(name, by_tape("paddle", need("paddle").grad))


@pytest.mark.parametrize("name", sorted(set(SMOOTH) - NEED_VALUES))
def test_under_jit_they_equal_differences(name):
    """Offsets and indices are traced too where they can be. Then the unused values are NaN."""
    jax = need("jax")

    def second(program, u, v):
        traced = (
            program if name in NEED_DATA else program._replace(function=jax.jit(program.function))
        )
        places = tuple(range(len(u)))
        along_u = jax.grad(lambda *xs: dot(jax.grad(whole(traced), places)(*xs), u), places)
        with jax.enable_x64(True):
            return dot(map(np.asarray, jax.jit(along_u)(*program.inputs)), v)

    check(name, second)


def hessians(host, function, x):
    """By reverse mode twice, and by forward mode over reverse."""
    if host == "jax":
        jax = need("jax")
        both = [of(jax.grad(function)) for of in (jax.jacrev, jax.jacfwd)]
        with jax.enable_x64(True):
            return list(map(np.asarray, jax.jit(lambda v: [f(v) for f in both])(x)))
    torch = need("torch")
    twice = torch.autograd.functional.hessian(function, on(host, x))
    return [to_numpy(twice), to_numpy(torch.func.hessian(function)(on(host, x)))]


@pytest.mark.parametrize("host", ["torch", "jax"])
def test_an_absent_cell_is_credited_to_no_entry(host):
    def function(u):
        a = sr.Csr.from_dense([[1, 2], [0, 3]]).to(host)
        return a.with_values(u)[[0, 1], [1, 0]].sum() ** 2

    for found in hessians(host, function, np.array([1.0, 2.0, 3.0])):
        assert found.tolist() == [[0, 0, 0], [0, 2, 0], [0, 0, 0]]


OFFSETS, IDS = [0, 3, 3, 5, 6], [0, 1, 1, 4, 3, 5]
STORED = np.array([[1, 1, 1], [0, 0, 0], [1, 0, 1], [0, 1, 0]], bool)


def _csr(v):
    return sr.Csr(OFFSETS, STORED.nonzero()[1], v, STORED.shape)


def _each_row(torch, function, v):
    rows = [v[a:b] for a, b in itertools.pairwise(OFFSETS)]
    return torch.stack([function(row) if len(row) else v.new_zeros(()) for row in rows])


def _dense(torch, v):
    return v.new_zeros(STORED.shape).index_put(tuple(map(torch.tensor, STORED.nonzero())), v)


# Ours, and the same in dense torch, whose `amax` also shares a gradient among ties.
TIED = {
    "max": (
        lambda v: r.max(sr.Ragged(v, OFFSETS), empty=0),
        lambda torch, v: _each_row(torch, torch.amax, v),
    ),
    "min": (
        lambda v: r.min(sr.Ragged(v, OFFSETS), empty=0),
        lambda torch, v: _each_row(torch, torch.amin, v),
    ),
    "logsumexp": (
        lambda v: r.logsumexp(sr.Ragged(v, OFFSETS))[::2],
        lambda torch, v: _each_row(torch, lambda row: row.logsumexp(0), v)[::2],
    ),
    "std": (
        lambda v: r.std(sr.Ragged(v, OFFSETS))[:1],
        lambda torch, v: v[:3].std(correction=0)[None],
    ),
    "sort": (
        lambda v: r.sort(sr.Ragged(v, OFFSETS)).values,
        lambda torch, v: torch.cat([row.sort(stable=True)[0] for row in v.split([3, 2, 1])]),
    ),
    "embedding_bag": (
        lambda v: r.embedding_bag(v, sr.Ragged(IDS, OFFSETS), "max"),
        lambda torch, v: _each_row(torch, torch.amax, v[IDS]),
    ),
    "sparse max of rows": (lambda v: s.max(_csr(v), 1), lambda torch, v: _dense(torch, v).amax(1)),
    "sparse max of all": (lambda v: s.max(_csr(-v)), lambda torch, v: _dense(torch, -v).amax()),
    "matmul": (
        lambda v: s.matmul(_csr(v), v[:3], reduce="max"),
        lambda torch, v: _each_row(torch, torch.amax, v * v[STORED.nonzero()[1]]),
    ),
}


@pytest.mark.parametrize("host", ["torch", "jax"])
@pytest.mark.parametrize("name", TIED)
def test_at_ties_they_equal_those_of_dense_maths(name, host, torch):
    (ours, theirs), x = TIED[name], np.array([2.0, 2.0, -2.0, 0.0, 0.0, -1.0])
    expected = torch.func.hessian(lambda v: loss_of(theirs(torch, v)))(torch.tensor(x))
    assert expected.any()
    for found in hessians(host, lambda v: loss_of(ours(v)), x):
        np.testing.assert_allclose(found, expected, 1e-12, 1e-12)


@pytest.mark.parametrize("order", ["ff", "bff", "bfb"])
def test_func_composes_its_modes_in_any_order(order, torch, rng):
    """Outermost first: `f` is `jvp` and `b` is `grad`."""
    x, way = torch.tensor(rng.standard_normal((2, 4)))

    def ours(x):
        shares = sr.ragged.softmax(sr.Ragged(x, [0, 4])).values
        return sr.ragged.matmul(sr.Ragged(shares[:, None], [0, 4]), x[:1, None, None]).values

    def derivative(f, mode):
        if mode == "f":
            return lambda at: torch.func.jvp(f, (at,), (way,))[1]
        return lambda at: (torch.func.grad(f)(at) * way).sum()

    totals = [lambda x: (ours(x) ** 3).sum(), lambda x: ((x.softmax(0) * x[0]) ** 3).sum()]
    for mode in order[::-1]:
        totals = [derivative(f, mode) for f in totals]
    torch.testing.assert_close(totals[0](x), totals[1](x))
