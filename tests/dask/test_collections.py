"""On Dask's local schedulers."""

import functools
import os
import pickle
import weakref

import numpy as np
import pytest

import serrate as sr
from tests.support.peers import need

dask, da, sd = need("dask"), need("dask.array"), need("serrate.dask")
pa, pq = need("pyarrow"), need("pyarrow.parquet")


@pytest.fixture
def x(rng):
    lengths = rng.integers(0, 7, 50)
    return sr.Ragged.from_lengths(rng.integers(1, 20, lengths.sum()), lengths)


@pytest.fixture
def rows(x, tmp_path):
    table = pa.table({"ids": x.to_native(), "weights": (x * 0.5).to_native()})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=8)
    return sd.read_parquet(tmp_path / "in.parquet", "ids", blocksize=1)


def test_partitions_are_runs_of_row_groups(rows, x, tmp_path):
    assert repr(rows) == "serrate.dask.Ragged(rows=50, npartitions=7, dtype=int64)"
    assert [len(part) for part in dask.compute(*rows.to_delayed())] == [8] * 6 + [2]
    for same in (rows, rows.persist(), pickle.loads(pickle.dumps(rows)), *dask.optimize(rows)):
        assert same.compute().tolist() == x.tolist()
    assert sd.read_parquet(tmp_path, "ids", blocksize="1MB").npartitions == 1


def test_names_follow_the_data(rows, x, tmp_path):
    def token():
        return dask.base.tokenize(sd.read_parquet(tmp_path / "in.parquet", "ids", blocksize=1))

    assert token() == dask.base.tokenize(rows)
    sr.io.write_ragged(tmp_path / "in.parquet", x[:3], "ids")
    assert token() != dask.base.tokenize(rows)
    sums = [
        sd.from_ragged(y, 2).map_partitions(sr.ragged.sum, empty=e)
        for y in (x, x + 1)
        for e in (0, 1)
    ]
    assert len({tuple(result) for result in dask.compute(*sums)}) == 4


@pytest.mark.parametrize(
    "operator",
    [
        sr.ragged.sum,
        sr.ragged.mean,
        sr.ragged.argmax,
        sr.ragged.softmax,
        sr.ragged.sort,
        sr.ragged.positions,
        lambda x: sr.ragged.max(x, empty=-1),
        lambda x: sr.ragged.topk(x, 2).indices,
        lambda x: sr.ragged.filter(x, x > 9),
        lambda x: sr.ragged.mask(x, 6),
        lambda x: x[:, -2:] * 2,
    ],
)
def test_row_operators_equal_those_in_memory(rows, x, operator):
    lazy, expected = rows.map_partitions(operator), operator(x)
    assert isinstance(lazy, sd.Ragged if isinstance(expected, sr.Ragged) else da.Array)
    assert (lazy.dtype, lazy.compute().tolist()) == (expected.dtype, expected.tolist())


def test_collections_among_the_arguments_are_aligned(rows, x, rng):
    table, weights = rng.random((20, 3)), sd.from_ragged(x * 0.5, 3)
    lazy = rows.map_partitions(
        lambda i, t, w: sr.ragged.embedding_bag(t, i, weights=w), table, w=weights
    )
    assert lazy.compute().tolist() == sr.ragged.embedding_bag(table, x, weights=x * 0.5).tolist()
    numbered = rows.map_partitions(lambda x, n: sr.ragged.broadcast(n, x), da.arange(50, chunks=9))
    assert numbered.compute().values.tolist() == x.row_ids.tolist()
    for other in (sd.from_ragged(x[1:], 7), da.arange(49)):
        with pytest.raises(ValueError, match="equal rows, but have 50 and 49"):
            rows.map_partitions(lambda a, b: a, other)


def test_dropping_rows_must_be_declared(rows, x, tmp_path):
    def long(x):
        return x[x.lengths > 5]

    with pytest.raises(ValueError, match="same_rows=False"):
        rows.map_partitions(long).compute()
    kept = rows.map_partitions(long, same_rows=False)
    assert kept.pad(6).compute().tolist() == long(x).tolist()
    kept.pack_to_parquet(tmp_path / "out", 6, window=2)
    assert sr.io.read_ragged(tmp_path / "out", "values").tolist() == long(x).tolist()


def test_results_that_cannot_be_joined_are_refused(rows):
    with pytest.raises(ValueError, match=r"one form, but pad gave .* \(\d,\), but .* \(0,\)"):
        rows.map_partitions(sr.ragged.pad).compute()
    with pytest.raises(TypeError, match="func must return a Ragged"):
        rows.map_partitions(sr.ragged.topk, 2)


def test_pad(rows, x):
    assert rows.pad().shape == (50, 6)
    options = {"fill": -1, "side": "left", "overlong": "keep_last", "multiple_of": 2}
    assert rows.pad(3, **options).compute().tolist() == sr.ragged.pad(x, 3, **options).tolist()
    with pytest.raises(ValueError, match="row 3 has 2 elements, more than 1"):
        sd.from_ragged([[1], [], [], [1, 2]], 2).pad(1).compute()
    assert sd.from_ragged([[[1], []], []], 2).pad((2, 1)).compute().tolist() == [
        [[1], [0]],
        [[0], [0]],
    ]


@pytest.mark.parametrize("npartitions", [1, 4, 50])
def test_packing_does_not_depend_on_the_partitions(x, tmp_path, npartitions):
    rows = sd.from_ragged(x, npartitions)
    totals = rows.pack_to_parquet(tmp_path / "out", 5, overlong="keep_first", window=4)
    windows = [sr.ragged.pack(x[i : i + 4], 5, overlong="keep_first") for i in range(0, 50, 4)]
    bins = [row for window in windows for row in window.values.tolist()]
    assert pq.read_table(tmp_path / "out")["values"].to_pylist() == bins
    kept = np.count_nonzero(bins)
    assert totals == (50, len(bins), kept, len(x.values) - kept, 5 * len(bins) - kept)


def test_a_folder_appears_whole_or_not_at_all(rows, x, tmp_path):
    rows.to_parquet(out := tmp_path / "out")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        rows.to_parquet(out)
    with pytest.raises(ValueError, match="more than 5"):
        rows.pack_to_parquet(out, 5, window=1, overwrite=True)
    assert sr.io.read_ragged(out).tolist() == x.tolist()
    sd.read_parquet(out).map_partitions(sr.ragged.reverse).to_parquet(out, overwrite=True)
    assert sr.io.read_ragged(out).tolist() == [row[::-1] for row in x.tolist()]
    assert sorted(os.listdir(tmp_path)) == ["in.parquet", "out"]


def test_no_rows(tmp_path):
    sr.io.write_ragged(tmp_path / "in.parquet", [])
    for rows in (sd.read_parquet(tmp_path / "in.parquet"), sd.from_ragged([], 3)):
        assert (len(rows.compute()), rows.pad(2).compute().shape) == (0, (0, 2))
        assert rows.pack_to_parquet(tmp_path / "out", 4, overwrite=True) == (0,) * 5


def test_a_sparse_matrix_times_a_dense_one(rng):
    dense = rng.integers(-3, 3, (30, 9)) * (rng.random((30, 9)) < 0.3)
    a, h = sd.from_sparse(sr.Coo.from_dense(dense), 4), rng.integers(0, 9, (9, 5)) / 2
    assert (a.shape, a.compute().to_dense().tolist()) == ((30, 9), dense.tolist())
    for other in (h, h[:, 0], da.from_array(h, (4, 2))):
        assert (a @ other).compute().tolist() == (dense @ np.asarray(other)).tolist()
    assert (a.map_partitions(sr.sparse.relu) @ h).compute().tolist() == (dense.clip(0) @ h).tolist()
    with pytest.raises(ValueError, match=r"matrix of 9 rows, but has shape \(5, 9\)"):
        a @ h.T


def test_tasks_get_one_thread_and_give_the_others_back(rows, set_threads, monkeypatch):
    monkeypatch.delenv("SERRATE_NUM_THREADS", raising=False)
    set_threads(3)
    seen = rows.map_partitions(lambda x: np.full(len(x), sr.get_num_threads())).compute()
    assert (set(seen), sr.get_num_threads()) == ({1}, 3)


def test_a_file_that_was_replaced_is_not_read_by_its_old_footer(tmp_path):
    pq.write_table(pa.table({"a": [[1, 2]]}), path := tmp_path / "x.parquet")
    rows = sd.read_parquet(path)
    pq.write_table(pa.table({"a": [[3, 4], [5]]}), path, row_group_size=1)
    with pytest.raises(ValueError, match=r"x\.parquet, column 'a': the file has changed"):
        rows.compute()


def test_an_array_and_its_transpose_give_different_names():
    a, h = sd.from_sparse(sr.Csr.from_dense(np.eye(2)), 2), np.arange(4.0).reshape(2, 2)
    assert (a @ h - a @ h.T).compute().tolist() == [[0, -1], [1, 0]]
    bound = [a.map_partitions(functools.partial(sr.sparse.matmul, y=y)) for y in (h, h.T)]
    assert [y.tolist() for y in dask.compute(*bound)] == [h.tolist(), h.T.tolist()]
    assert (a @ h).name == (a @ h.copy()).name


@pytest.mark.parametrize("least", [6, 99])
def test_arrays_of_unknown_length_are_aligned(rows, x, least):
    kept = rows.map_partitions(lambda x: x[x.lengths >= least], same_rows=False)
    sums = kept.map_partitions(sr.ragged.sum)
    lazy = kept.map_partitions(lambda x, s: sr.ragged.broadcast(s, x), sums)
    assert lazy.compute().tolist() == [[sum(r)] * len(r) for r in x.tolist() if len(r) >= least]


def test_the_right_operand_may_have_an_unknown_length_but_no_mask():
    a, h = sd.from_sparse(sr.Csr.from_dense([[0, 1], [2, 0]]), 2), da.arange(3, chunks=2)
    assert (a @ h[h > 0]).compute().tolist() == [2, 2]
    with pytest.raises(TypeError, match="mask would be lost"):
        a @ np.ma.masked_array([1, 2], [True, False])


@pytest.mark.parametrize(
    ("source", "output"),
    [("ds", "ds/out"), ("ds", "link/out"), ("d*", "dz"), ("ds/part.00000000.parquet", "ds")],
)
def test_no_output_lands_in_the_input(x, tmp_path, monkeypatch, source, output):
    sd.from_ragged(x, 1).to_parquet(tmp_path / "ds")
    (tmp_path / "link").symlink_to("ds")
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(tmp_path)
        rows = sd.read_parquet(source)
    beside = sd.from_ragged(x, 3).map_partitions(lambda a, b: a + b, rows)
    for y in (rows, rows.map_partitions(sr.ragged.reverse).persist(), beside):
        for write in (y.to_parquet, functools.partial(y.pack_to_parquet, capacity=9)):
            with pytest.raises(ValueError, match=r"the input.*; choose another output"):
                write(tmp_path / output, overwrite=True)
    with pytest.raises(ValueError, match="is the input"):
        rows.pack_to_parquet(tmp_path / "ds", 9, overwrite=True)
    assert sr.io.read_ragged(tmp_path / "ds").tolist() == x.tolist()
    assert sorted(os.listdir(tmp_path)) == ["ds", "link"]


@pytest.mark.parametrize("outer", [np.int32, np.int64])
@pytest.mark.parametrize("inner", [np.int32, np.int64])
def test_recutting_and_joining_keep_the_width_of_offsets(outer, inner):
    x = sr.Ragged(sr.Ragged(np.arange(7), inner([0, 1, 1, 3, 6, 7])), outer([0, 1, 3, 3, 5]))
    a = sr.Csr(outer([0, 1, 3, 3, 4]), inner([0, 0, 1, 1]), np.ones(4), (4, 2))
    for cut, whole, lengths in [
        (sd.from_ragged, x, [1, 2, 0, 2]),
        (sd.from_sparse, a, [1, 2, 0, 1]),
    ]:
        lazy = cut(whole, 2).map_partitions(lambda _, y: np.diff(y.offsets), cut(whole, 3))
        np.testing.assert_array_equal(lazy.compute(), outer(lengths), strict=True)
        assert cut(whole, 3).compute().offsets.dtype == outer
    back = sd.from_ragged(x, 3).compute()
    assert (back.tolist(), back.values.offsets.dtype) == (x.tolist(), inner)


def test_tensors_keep_their_shape(tmp_path):
    tensors = np.arange(12).reshape(3, 2, 2)
    table = pa.table({"t": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors)})
    pq.write_table(table, tmp_path / "x.parquet", row_group_size=2)
    rows = pickle.loads(pickle.dumps(sd.read_parquet(tmp_path, blocksize=1)))
    np.testing.assert_array_equal(rows.pad().compute(), tensors, strict=True)


def test_a_footer_is_parsed_once_and_not_for_each_partition(rows, x, monkeypatch):
    opened, parsed = pq.ParquetFile, []

    def counted(path, metadata=None, **options):
        parsed.append(metadata is None)
        return opened(path, metadata=metadata, **options)

    monkeypatch.setattr(pq, "ParquetFile", counted)
    assert rows.compute(scheduler="sync").tolist() == x.tolist()
    assert sum(parsed) == 1


def test_columns_that_cannot_be_packed_together_are_named(tmp_path):
    a, b = sd.from_ragged([[1], [2], [3]], 2), sd.from_ragged([[1], [2], []], 3)
    for columns, kind, message in [
        ({"a": a, "b": b}, ValueError, "row 2 has 1 elements in 'a' and 0 in 'b'"),
        ({"a": a, "b": sd.from_ragged([[1]], 1)}, ValueError, "'a' has 3 and 'b' has 1"),
        ({}, ValueError, "at least one column"),
        ({"a": a, "b": [[1]]}, TypeError, "but maps 'b' to"),
        ([a, b], TypeError, "columns must be a dict"),
    ]:
        with pytest.raises(kind, match=f"^dask.pack_to_parquet: .*{message}"):
            sd.pack_to_parquet(columns, tmp_path / "out", 4, window=2)
    assert not os.listdir(tmp_path)


def test_writing_holds_few_partitions_and_runs_no_task_twice(tmp_path):
    held, calls, most = weakref.WeakValueDictionary(), [], 0

    def made(x, shift, numbers):
        nonlocal most
        calls.append(int(numbers[0]))
        held[calls[-1]] = values = x.values + shift
        most = max(most, len(held))
        return x.with_values(values)

    x, shift = (
        sr.Ragged(np.arange(400), np.arange(401)),
        dask.delayed(lambda: calls.append(-1) or 1),
    )
    rows = sd.from_ragged(x, 40).map_partitions(made, shift(), da.arange(400, chunks=7), meta=x)
    with dask.config.set(num_workers=1):
        rows.pack_to_parquet(tmp_path / "out", 1, window=6)
    assert sr.io.read_ragged(tmp_path / "out", "values").values.tolist() == list(range(1, 401))
    assert sorted(calls) == [-1, *range(0, 400, 10)]
    assert most <= 7  # a round has 48 rows
