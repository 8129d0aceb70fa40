"""Every operator on every host and in every compiler, as the table in docs/hosts.md has it.

Values are checked against the loops and dense maths, and gradients against torch's eager ones,
which the other tests check numerically.
"""

import functools
import itertools
import os
import re
import zlib

import numpy as np
import pytest

import serrate as sr
from tests.support import attention, modes, networks
from tests.support.arrays import to_numpy
from tests.support.peers import ROOT, need
from tests.support.programs import PROGRAMS, drawn

pytestmark = pytest.mark.filterwarnings("ignore")  # the compilers' own

TRIALS = int(os.environ.get("SERRATE_TRIALS", "1"))
_SPARSE = "sparse {}".format

# The programs for each line of the table, by how it starts.
LINES = {
    "`unzip`": ["unzip", "split", "concat", "strided_slice", "slice_layer"],
    "`pad`": ["pad"],
    "`unpad`": ["unpad", "from_mask", "take", "window", "filter_", "cut_and_pick"],
    "`sum`": [
        "sum",
        "weighted_sum",
        "mean",
        "var",
        "std",
        "logsumexp",
        "argmax",
        "argmin",
        "embedding_bag",
        "padded_bags",
    ],
    "`max`": ["max", "min", "ends"],
    "`softmax`": ["softmax", "log_softmax", "cumsum", "reverse", "shift", "broadcast", "places"],
    "`logcumsumexp`": ["logcumsumexp"],
    "A `Ragged`": ["arithmetic", "index", "two_levels", "split_and_join"],
    "`group`": ["group", "scatter"],
    "`sort`": ["sort", "sort_by", "argsort", "argsort descending", "sample"],
    "`topk`": ["topk", "topk indices", "topk_by", "unique"],
    "`pack`": ["pack", "row_mask"],
    "`Coo`": ["shuffled_to_dense", "from_edges", "sparse layouts"],
    "The sparse unary": [*map(_SPARSE, ["unary", "add", "subtract", "multiply", "scale"])],
    "`matmul`": [
        *map(_SPARSE, ["sparse_times_dense", "dense_times_sparse", "heads_sum", "heads_mean"]),
        *map(_SPARSE, ["heads_max", "masked_matmul", "edge_dot", "mask_as", "broadcast"]),
    ],
    "Sparse `softmax`": [
        *map(_SPARSE, ["softmax", "total", "mean", "greatest", "by columns", "spread"])
    ],
    "`transpose`": [*map(_SPARSE, ["transpose", "reshape", "block_diag", "concat"])],
    "Two different": [
        *map(_SPARSE, ["union", "sparse_times_sparse", "slices_and_ints", "one_index_array"]),
        *map(_SPARSE, ["pairs", "split", "topk", "topk_of_product"]),
    ],
    "`Edges`": ["graph aggregates", "graph attention", "graph leaky"],
    "`attention`": [f"ragged {row.__name__}" for row in attention.ROWS],
    "`conv`": [_SPARSE(row.__name__) for row in networks.ROWS],
    "`from_dense`": ["sparse from_dense", "sparse prune"],
}
NEED_SIZES = (
    "logcumsumexp",  # it runs without, but Paddle takes a minute to build its 62 passes
    "cumsum",
    "split",
    "slice_layer",
    "strided_slice",
    "index",
    "two_levels",
    "split_and_join",
    "graph aggregates",
    "graph attention",
    "graph leaky",
    "ragged attention",
    "ragged matmul",
)
NEGATING = ("arithmetic", "sparse layouts")
# The mode, its column of the table, and the dtype. JAX has 64-bit types only for float64.
MODES = {
    "paddle": (modes.paddle_eager, None, "float64"),
    "paddle static": (modes.paddle_static, 3, "float32"),
    "jax": (modes.jax_eager, None, "float32"),
    "jax constants": (modes.jax_constants, 0, "float64"),
    "jax jit": (modes.jax_jit, 1, "float32"),
    "jax portable": (functools.partial(modes.jax_jit, backend="portable"), 1, "float32"),
    "torch compile": (modes.torch_compile, 2, "float32"),
    "torch export": (modes.torch_export, 2, "float64"),
}


@functools.cache
def table():
    text = (ROOT / "docs" / "hosts.md").read_text().partition("## What compiles")[2]
    lines = re.findall(r"^\| (.*) \|$", text.partition("\n## ")[0], re.MULTILINE)[1:]
    return {operators: cells for operators, *cells in (line.split(" | ") for line in lines)}


@functools.cache
def dynamo_can_negate():
    """Older releases of torch cannot trace `-x` for an object of any class of a user's."""
    torch = need("torch")

    class Box:
        def __neg__(self):
            return 1

    try:
        torch.compile(lambda x, box: x + -box, backend="eager", fullgraph=True)(
            torch.ones(1), Box()
        )
    except torch._dynamo.exc.Unsupported:
        return False
    return True


def cells_for(start):
    (cells,) = (cells for operators, cells in table().items() if operators.startswith(start))
    return cells


def test_the_table_has_every_program_and_every_operator():
    assert sorted(name for names in LINES.values() for name in names) == sorted(PROGRAMS)
    assert len(table()) == len(list(map(cells_for, LINES)))
    unary = {name for name, f in vars(need("serrate.elementwise.unary")).items() if callable(f)}
    named = {*re.findall(r"`(\w+)`", " ".join(table())), *unary, "eye", "Packed"}
    assert {*sr.ragged.__all__, *sr.sparse.__all__} <= named


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("line", "name"), [(k, name) for k, v in LINES.items() for name in v])
def test_values_and_gradients(line, name, mode):
    run, column, dtype = MODES[mode]
    if name in NEGATING and mode.startswith("torch") and not dynamo_can_negate():
        pytest.skip("this release of torch cannot trace a unary minus on an object")
    if mode == "paddle static" and name not in NEED_SIZES and "sparse" not in name:
        run = functools.partial(run, is_open=True)
    rng = np.random.default_rng(zlib.crc32(f"{name} {mode}".encode()))
    for _ in range(TRIALS):
        program = drawn(name, rng, dtype)
        if column is not None and cells_for(line)[column] == "no":
            with pytest.raises(Exception, match=r"outside the trace|must pass size|static graph"):
                run(program)
            continue
        (results, gradients), (_, wanted) = run(program), modes.torch_eager(program)
        tolerance = 3e-5 if dtype == "float32" else 1e-12
        pairs = zip(
            [*map(to_numpy, results), *gradients], [*program.expected, *wanted], strict=True
        )
        for found, expected in pairs:
            assert found.shape == expected.shape
            assert found.dtype.kind != "f" or found.dtype == dtype
            np.testing.assert_allclose(found, expected, tolerance, tolerance)


r = sr.ragged
WITHOUT = {
    "`pad`": [r.pad, r.mask],
    "`unpad`": [
        lambda x: r.unpad(r.pad(x, 2), x.lengths),
        lambda x: sr.Ragged.from_mask(r.pad(x, 2), r.mask(x, 2)),
        lambda x: r.take(x, [0]),
        lambda x: r.window(x, 0, 1),
        lambda x: r.windows(x, 1),
        lambda x: r.filter(x, r.positions(x) > 0),
    ],
    "`max`": [r.max, r.min, r.first, r.last],
    "`group`": [lambda x: r.group(x.values, x.row_ids), lambda x: sr.scatter(x.values, x.row_ids)],
    "`topk`": [lambda x: r.topk(x, 1), r.unique],
}


TRACED = ["jax jit", "torch compile", "paddle static"]


def test_the_table_names_an_argument_only_where_one_is_needed():
    for line, mode in itertools.product(LINES, TRACED):
        cell = cells_for(line)[MODES[mode][1]]
        assert cell == "no" or (cell == "yes") == (line not in WITHOUT), (line, mode)


@pytest.mark.parametrize(
    ("line", "mode"),
    [(k, mode) for k in WITHOUT for mode in TRACED if cells_for(k)[MODES[mode][1]] != "no"],
)
def test_a_missing_argument_is_named(line, mode, rng):
    run, column, _ = MODES[mode]
    argument = cells_for(line)[column].strip("`")
    for call in WITHOUT[line]:
        program = drawn("sum", rng, "float32")._replace(
            function=lambda v, o, call=call: call(sr.Ragged(v, o))
        )
        with pytest.raises(Exception, match=f"traced code must pass {argument}="):
            run(program)
