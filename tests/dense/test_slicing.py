import pickle

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import assert_same, host_of, on

X = np.arange(12).reshape(2, 6)


@pytest.mark.parametrize("sections", [1, 3, np.int64(2), [], [0, 0, 6], [2, -1], (-6, 3), range(6)])
def test_split_equals_numpys(sections):
    for ours, theirs in zip(sr.split(X, sections, 1), np.split(X, sections, 1), strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("sizes", [[4, 1, 80], [1] * 85, [0, 85, 0], [17, 33, 35]])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_large_splits_and_joins_cross_tiles_and_chunks(sizes, dtype, rng):
    x = rng.integers(0, 255, (7, 1501, 85)).astype(dtype)
    pieces = sr.split(x, sizes=sizes, axis=-1)
    for ours, theirs in zip(pieces, np.split(x, np.cumsum(sizes)[:-1], -1), strict=True):
        assert_same(ours, theirs)
    assert_same(sr.concat(pieces, -1), x)


def test_slice_bounds_may_be_huge():
    big = 2**70
    assert sr.strided_slice(
        X, starts=[-big, big], ends=[big, -big], steps=[big, -big]
    ).tolist() == [[5]]


def test_a_scalar_can_be_copied(host):
    assert sr.strided_slice(on(host, 3), starts=[], ends=[]).tolist() == 3


def test_the_layer_allocates_where_x_lives_and_takes_sizes_from_outputs(host):
    x = on(host, X)
    outputs = sr.SliceLayer(-1, [1, 4]).allocate(x)
    assert [(host_of(y), y.shape, y.dtype) for y in outputs] == [
        (host, (2, n), x.dtype) for n in (1, 3, 2)
    ]
    sr.SliceLayer(1, []).forward(x, outputs)
    assert [y[1].tolist() for y in outputs] == [[6], [7, 8, 9], [10, 11]]


def test_the_layer_pickles():
    layer = pickle.loads(pickle.dumps(sr.SliceLayer(-1, np.array([2]))))
    assert repr(layer) == "SliceLayer(axis=-1, slice_indices=[2])"
    layer = pickle.loads(pickle.dumps(sr.SliceLayer(uneven=True)))
    assert repr(layer) == "SliceLayer(axis=1, slice_indices=None, uneven=True)"
    assert [y.shape[1] for y in layer(X, 4)] == [2, 2, 2, 0]


def test_ragged_and_sparse_arrays_are_cut_unevenly_too():
    rows = sr.split(sr.asragged([[1], [], [2, 3]]), 2, uneven=True)
    assert [x.tolist() for x in rows] == [[[1], []], [[2, 3]]]
    columns = sr.split(sr.Csr.from_dense(X[:, :5]), 2, 1, uneven=True)
    assert [x.to_dense().tolist() for x in columns] == [X[:, :3].tolist(), X[:, 3:5].tolist()]


def test_an_exported_uneven_split_takes_other_sizes(torch):
    class Thirds(torch.nn.Module):
        def forward(self, x):
            return sr.split(x, 3, uneven=True)

    any_size = ({0: torch.export.Dim.AUTO},)
    model = torch.export.export(Thirds(), (torch.arange(11),), dynamic_shapes=any_size).module()
    for size in (11, 12, 16):
        pieces = torch.arange(size).split(-(-size // 3))
        assert [y.tolist() for y in model(torch.arange(size))] == [y.tolist() for y in pieces]


def test_a_sparse_piece_anywhere_makes_the_join_sparse():
    joined = sr.concat([X, X, sr.Csr.from_dense(X)], 1)
    assert isinstance(joined, sr.Csr)
    assert_same(joined.to_dense(), np.tile(X, 3))


def test_outputs_must_not_overlap_each_other():
    out = np.zeros((2, 3), int)
    with pytest.raises(ValueError, match=r"out\[0\] must not share memory with out\[1\]"):
        sr.split(X, 2, 1, out=[out, out])


def _slice(**arguments):
    return sr.strided_slice(X, **({"starts": [0], "ends": [1]} | arguments))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: sr.split(X), ValueError, "split: pass sections or sizes"),
        (lambda: sr.split(X, 2, sizes=[1, 1]), ValueError, "not both"),
        (lambda: sr.split(X, 0), ValueError, "sections must be at least 1, but is 0"),
        (lambda: sr.split(X, 4, 1), ValueError, "of size 6, but is 4; uneven=True makes"),
        (lambda: sr.split(X, 5, 1, uneven=True), ValueError, "4 parts of 2 are already more"),
        (lambda: sr.split(X, 2, uneven="no"), TypeError, "uneven must be True or False"),
        (lambda: sr.SliceLayer(uneven=1), TypeError, "uneven must be True or False"),
        (lambda: sr.split(X, 2.0), TypeError, "sections must be an int"),
        (lambda: sr.split(X, [1.5]), TypeError, r"sections\[0\] must be an int"),
        (lambda: sr.split(X, [4, 2], 1), ValueError, r"sections\[1\] = 2 lies before"),
        (lambda: sr.split(X, sizes=[1, 2]), ValueError, "sizes must sum to 2, .* but sum to 3"),
        (lambda: sr.split(X, sizes=[3, -1]), ValueError, r"sizes\[1\] must be from 0"),
        (lambda: sr.split(X, 1, 2), ValueError, "axis = 2 is out of range for a 2-D array"),
        (lambda: sr.split(np.array(1), 1), ValueError, "it has no axes"),
        (lambda: sr.split(np.ones(0), 2**60), ValueError, "sections must be at most"),
        (lambda: sr.split(X, 2, out=[X.copy()]), ValueError, "out must hold 2 arrays"),
        (lambda: sr.split(X, 2, out=X.copy()), TypeError, "out must be a list of arrays"),
        (lambda: sr.concat([]), ValueError, "concat: xs must hold at least one array"),
        (lambda: sr.concat(X), TypeError, "xs must be a list of arrays"),
        (lambda: sr.concat([X, X.T]), ValueError, r"xs\[1\] has \(6, 2\) and xs\[0\] has \(2, 6\)"),
        (lambda: sr.concat([X, X[:, 0]], 1), ValueError, "shapes may differ only on axis 1"),
        (lambda: sr.concat([X, X / 2]), TypeError, r"xs\[1\] is float64 and xs\[0\] is int64"),
        (lambda: _slice(steps=[0]), ValueError, "strided_slice: steps must not be 0"),
        (lambda: _slice(ends=[1, 2]), ValueError, "ends must have 1 items"),
        (lambda: _slice(starts=[0.0]), TypeError, r"starts\[0\] must be an int"),
        (lambda: _slice(starts=0), TypeError, "starts must be a sequence"),
        (lambda: _slice(axes=[2]), ValueError, r"axes\[0\] = 2 is out of range"),
        (lambda: _slice(starts=[0, 0], ends=[1, 1], axes=[1, -1]), ValueError, "repeats axis 1"),
        (lambda: _slice(starts=[0] * 3, ends=[1] * 3), ValueError, "at most 2 items"),
        (lambda: sr.SliceLayer(1, [0]), ValueError, "SliceLayer: slice_indices must be positive"),
        (lambda: sr.SliceLayer(1, [2, 2]), ValueError, "must strictly increase"),
        (lambda: sr.SliceLayer(1, [1.5]), TypeError, r"slice_indices\[0\] must be an int"),
        (lambda: sr.SliceLayer(1, [6])(X), ValueError, "must be below 6"),
        (lambda: sr.SliceLayer(1, [2])(X, 3), ValueError, "num_outputs must be 2, .* but is 3"),
        (lambda: sr.SliceLayer().allocate(X), ValueError, "num_outputs must be given"),
        (lambda: sr.SliceLayer()(X, 0), ValueError, "num_outputs must be at least 1"),
        (lambda: sr.SliceLayer(2)(X, 1), ValueError, "axis = 2 is out of range"),
        (lambda: sr.SliceLayer().forward(X, [X[:, :5].copy()]), ValueError, "must sum to 6"),
        (lambda: sr.SliceLayer().forward(X, [X[0].copy()]), ValueError, "must be 2-D"),
        (lambda: sr.SliceLayer().forward(X, []), ValueError, "must sum to 6"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
