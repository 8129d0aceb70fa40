"""Data as people have it: the columns of pandas, Polars and Hugging Face, and others' arrays."""

import pickle

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import on, to_numpy
from tests.support.peers import need

pa, pd, pl, ak, datasets = map(need, ("pyarrow", "pandas", "polars", "awkward", "datasets"))
r, ROWS = sr.ragged, [[4, 7], [], [9]]


def _backward(items):
    return range(len(items), 0, -1)


def _selected(items):
    table = datasets.Dataset.from_dict({"clicks": [*items[::-1], items[0]]})
    return table.select(range(len(items))[::-1])["clicks"]


def _in_a_struct(items):
    return datasets.Dataset.from_dict({"a": [{"b": 1, "clicks": x} for x in items]})["a"]["clicks"]


def _objects(items):
    if not isinstance(items, list):
        return items
    array = np.empty(len(items), object)
    for i, item in enumerate(items):
        array[i] = _objects(item)
    return array


class _Capsule:
    """A library that offers nothing else."""

    def __init__(self, items):
        self.array = pa.array(items)

    def __arrow_c_array__(self, requested_schema=None):
        return self.array.__arrow_c_array__(requested_schema)


NAMED = {
    "pandas": lambda x: pd.Series(x, _backward(x), object, "clicks"),
    "pandas, Arrow": lambda x: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(x)), name="clicks"),
    "Polars, sliced": lambda x: pl.Series("clicks", [x[-1], *x])[1:],
    "Polars, chunked": lambda x: pl.Series("clicks", pa.array(x))[:1].append(
        pl.Series(pa.array(x))[1:]
    ),
    "Hugging Face, selected": _selected,
    "Hugging Face, in a struct": _in_a_struct,
}
COLUMNS = NAMED | {
    "pandas, from Parquet": lambda x: pa.array(x).to_pandas(),
    "pandas' array": lambda x: pd.arrays.ArrowExtensionArray(pa.array(x)),
    "Awkward's Arrow": lambda x: ak.to_arrow(ak.Array(x)),
    "a capsule": _Capsule,
}
every_column = pytest.mark.parametrize("make", COLUMNS.values(), ids=COLUMNS)
every_named_column = pytest.mark.parametrize("make", NAMED.values(), ids=NAMED)


@pytest.mark.parametrize("make", [*COLUMNS.values(), _objects], ids=[*COLUMNS, "objects"])
@pytest.mark.parametrize("rows", [ROWS, [[[1.5], []], [], [[2.5, 3.5]]], [[], []], [[1], [2]]])
def test_a_column_of_lists_is_rows_by_position(make, rows):
    assert sr.asragged(make(rows)).tolist() == rows
    assert sr.asragged(sr.concat([make(rows), sr.asragged(rows)])).tolist() == rows * 2


@every_column
def test_operators_take_columns_of_lists_and_of_numbers(make):
    assert r.sum(make(ROWS), weights=make([[1, 2], [], [3]])).tolist() == [18, 0, 27]
    x = r.group(make([7, 9, 4]), make([0, 2, 0]))
    assert r.sort(x, by=make([5, 3, 1])).tolist() == ROWS
    assert r.window(x, make([1, 0, 0]), 0).tolist() == [[], [], []]
    assert x[make([True, False, True])].tolist() == [[7, 4], [9]]


@every_named_column
def test_a_fault_names_the_column_and_the_first_bad_row(make):
    with pytest.raises(ValueError, match=r"^pad: column 'clicks': rows must not be null.* x\[1\] "):
        r.pad(make([[1], None, None]))
    with pytest.raises(ValueError, match=r"column 'clicks': elements .* null, but obj\[1\]\[1\] "):
        sr.asragged(make([[1], [2, None]]))
    with pytest.raises(TypeError, match=r"column 'clicks': .*(row 0|obj\[0\]).* 'ab'"):
        sr.asragged(make(["ab", "c"]))
    with pytest.raises(TypeError, match=r"column 'clicks': .*(row 1|obj\[1\]\[0\]) is .*'ab'"):
        sr.asragged(make([[], ["ab"]]))
    with pytest.raises(TypeError, match=r"column 'clicks': ids must hold numbers.*0\]? is .*'ab'"):
        r.group([1], make(["ab"]))
    with pytest.raises((TypeError, ValueError), match=r"column 'clicks': .*ids\[1\] is"):
        r.group([1, 2], make([0, None]))
    assert sr.asragged(make([[1], None]), nulls="empty").tolist() == [[1], []]


def test_pandas_objects_keep_nan_as_a_number_and_as_a_missing_row():
    column = pd.Series([[1.0, np.nan], np.nan, pd.NA])
    np.testing.assert_equal(sr.asragged(column, nulls="empty").tolist(), [[1, np.nan], [], []])
    np.testing.assert_equal(r.group(pd.Series([np.nan]), pd.Index([0])).values, [np.nan])
    assert column[2] is pd.NA


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1], [2, [3]]], r"obj\[1\]\[1\] is a list, and follows a number"),
        ([[[1]], [2]], r"obj\[1\]\[0\] must be a list or an array, but is int 2"),
        ([[1], 2], r"obj\[1\] must be a list or an array, but is int 2"),
        ([[1], [2, "3"]], r"obj\[1\]\[1\] is str '3'"),
        ([[1], [pd.NA]], r"obj\[1\]\[0\] is an object of type NAType"),
    ],
)
def test_rows_of_mixed_depth_or_kind_are_named(rows, message):
    with pytest.raises((TypeError, ValueError), match=f"column 'a': .*{message}"):
        sr.asragged(pd.Series(rows, name="a"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sr.asragged(pl.DataFrame({"a": ROWS})), "pass one of their columns, such as 'a'"),
        (lambda: sr.asragged(pd.DataFrame({"a": ROWS})), "pass one of their columns, such as 'a'"),
        (lambda: sr.asragged(pd.Series([5, 6])), "lists of numbers, but holds int64: row 0 is 5"),
        (lambda: sr.asragged(pl.Series([[1]], dtype=pl.List(pl.Int128))), "Arrow cannot take"),
        (lambda: r.group(pl.Series([0], dtype=pl.Date), [0]), "date.*convert it to integers"),
        (lambda: r.group(pl.Series(ROWS), [0] * 3), "values must be dense.*sr.asragged"),
        (lambda: r.pad(sr.Coo([[0]], [1], (1,))), r"sr.assparse\(x\).to_csr\(\)"),
        (lambda: sr.scatter(sr.asragged(ROWS), [0]), "values must be an array.* type Ragged"),
    ],
)
def test_what_is_not_taken_says_why(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_groups_categories_and_arrays_of_a_fixed_size():
    table = {"user": [1, 1, 3], "item": [4, 7, 9]}
    for groups in (pd.DataFrame(table).groupby("user"), pl.DataFrame(table).group_by("user")):
        rows = sr.asragged([group["item"] for _, group in groups])
        assert sorted(rows.tolist()) == [[4, 7], [9]]
    vectors = pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Int8, 2))
    assert r.group(vectors, pd.Series([1, 1], dtype="category")).values.tolist() == [[1, 2], [3, 4]]
    for column in (pl.Series(ROWS), pd.Series(ROWS)):
        assert sr.Ragged.from_rows(column, "int8").dtype == np.int8


def test_from_rows_copies_the_lists_that_a_column_gives():
    narrow = pa.array(ROWS, pa.list_(pa.int8()))
    array = pd.arrays.ArrowExtensionArray(narrow)
    for column in (array, pd.Series(array), datasets.Dataset(pa.table({"a": narrow}))["a"]):
        x = sr.Ragged.from_rows(column)
        assert (x.tolist(), x.dtype, x.values.flags.writeable) == (ROWS, np.int64, True)
        assert sr.asragged(column).dtype == np.int8
    assert sr.Ragged.from_rows(pd.Series([], dtype=float)).tolist() == []


def test_few_rows_and_many_of_a_data_set():
    table = datasets.Dataset.from_dict({"a": [[i] * (i % 3) for i in range(100)]})
    for order in ([98, 2, 2], range(99, 0, -2)):
        assert sr.asragged(table.select(order)["a"]).tolist() == [[i] * (i % 3) for i in order]


def test_a_datasets_format_and_transform_apply(torch):
    table = datasets.Dataset.from_dict({"a": ROWS})
    assert sr.asragged(table.with_format("torch")["a"]).dtype is torch.int64
    backward = table.with_transform(lambda batch: {"a": [row[::-1] for row in batch["a"]]})
    assert sr.asragged(backward["a"]).tolist() == [[7, 4], [], [9]]


@pytest.mark.parametrize("make", [pa.array, pa.chunked_array, pl.Series, pd.Series.from_arrow])
def test_memory_is_shared_both_ways(make):
    x = sr.asragged(ROWS)
    back = sr.asragged(column := make(x))
    assert (len(column), back.tolist()) == (3, ROWS)
    assert np.shares_memory(back.values, x.values) or make == pd.Series.from_arrow


def test_a_flat_column_and_a_dataset_are_not_copied():
    values = np.arange(4)
    for column in (pl.Series(values), pd.Series(values, copy=False), pa.array(values)):
        assert np.shares_memory(sr.Ragged(column, [0, 4]).values, values)
    table = datasets.Dataset.from_dict({"a": ROWS})
    assert np.shares_memory(sr.asragged(table["a"]).values, table.data["a"].chunk(0).values)


def test_a_file_from_awkward_is_read_in_a_process_that_knows_its_types(tmp_path):
    ak.to_feather(ak.Array({"a": ROWS}), tmp_path / "x.arrow")
    assert sr.io.read_ragged(tmp_path / "x.arrow").tolist() == ROWS
    ak.to_parquet(ak.Array({"a": ROWS}), tmp_path / "x.parquet")
    assert sr.io.read_ragged(tmp_path / "x.parquet").tolist() == ROWS


def test_a_csrs_stored_values_are_rows():
    a = sr.Csr.from_dense([[4, 0, 7], [0, 0, 0], [0, 9, 0]])
    assert sr.asragged(a).tolist() == ROWS
    assert sr.asragged(a).values is a.values


def test_jaxs_sparse_arrays_lose_their_padding_and_come_back_in_kind():
    jax, sparse = need("jax"), need("jax.experimental.sparse")
    dense = np.float32([[0, -2], [5, 0]])
    padded = sparse.BCOO((np.float32([-2, 5, 8]), np.int32([[0, 1], [1, 0], [2, 2]])), shape=(2, 2))
    by_rows = sparse.BCSR((padded.data, np.int32([1, 0, 2]), np.int32([0, 1, 2])), shape=(2, 2))
    for given in (padded, by_rows):
        assert sr.assparse(given).values.tolist() == [-2, 5]
        for result, expected in (
            (sr.sparse.relu(given), dense.clip(0)),
            (sr.sparse.transpose(given), dense.T),
            (sr.assparse(given).to_native(), dense),
        ):
            assert type(result) is type(given)
            assert sr.assparse(result).to_dense().tolist() == expected.tolist()
    batch = sparse.BCOO((padded.data[None], padded.indices[None]), shape=(3, 2, 2))
    assert sr.assparse(batch).to_dense().tolist() == [dense.tolist()] * 3
    gradient = jax.grad(lambda v: sr.sparse.sum(sparse.BCOO((v, padded.indices), shape=(2, 2))))
    assert gradient(padded.data).tolist() == [1, 1, 0]


@pytest.mark.parametrize("lengths", [(2, 1), (4, 4)])
def test_a_transposed_nested_tensor_has_its_rows_along_its_ragged_axis(torch, lengths):
    rows = [torch.arange(6.0 * n).reshape(n, 2, 3) for n in lengths]
    turned = torch.nested.nested_tensor(rows, layout=torch.jagged).transpose(1, 2)
    assert sr.asragged(turned).tolist() == [row.tolist() for row in rows]
    for found, row in zip(r.cumsum(turned).unbind(), turned.unbind(), strict=True):
        assert torch.equal(found, row.cumsum(1))
    for axis in (1, 2):
        joined = sr.concat([turned, turned], axis), sr.split(turned, [1], axis)[0]
        for twice, first, row in zip(*(z.unbind() for z in (*joined, turned)), strict=True):
            assert torch.equal(twice, torch.cat([row, row], axis - 1))
            assert torch.equal(first, row.narrow(axis - 1, 0, 1))


@pytest.mark.parametrize("lengths", [(2, 1), (4, 4)])
def test_a_transposed_strided_tensor_has_its_rows_along_axis_1(torch, lengths):
    rows = [torch.arange(3.0 * n).reshape(3, n) for n in lengths]
    turned = torch.nested.nested_tensor(rows).transpose(1, 2)
    assert r.sum(turned).tolist() == [row.sum(1).tolist() for row in rows]


def test_pygs_indices(torch):
    pyg = need("torch_geometric")
    edges, x = pyg.EdgeIndex([[0, 1], [1, 1]], sparse_size=(2, 2)), torch.tensor([3.0, 5.0])
    assert sr.graph.aggregate(sr.graph.Edges(*edges, 2), x).tolist() == [0, 8]
    assert sr.scatter(x, pyg.Index([1, 1])).tolist() == [0, 8]
    assert sr.Coo(edges, x, (2, 2)).to_dense().tolist() == [[0, 3], [0, 5]]


@pytest.mark.parametrize("host", ["numpy", "torch", "jax", "paddle"])
@pytest.mark.parametrize("dtype", ["uint32", "uint64", "int16", ">i4"])
def test_indices_of_any_integer_type(host, dtype):
    ids, x = np.array([[0, 1], [1, 1]], dtype), on(host, np.float32([3, 5]))
    assert to_numpy(sr.graph.aggregate(sr.graph.Edges(*ids, 2), x)).tolist() == [0, 8]
    assert to_numpy(sr.Csr.from_edges(*ids, x, shape=(2, 2)).values).tolist() == [3, 5]
    assert sr.Ragged(x, ids[0]).tolist() == [[3]]
    with pytest.raises(
        ValueError, match="senders must fit in int64, but holds 9223372036854775808"
    ):
        sr.graph.Edges(np.uint64([2**63]), [0], 2)


def test_big_endian_arrays_are_read_but_not_written():
    values = np.array([4, 7, 9], ">f8")
    for x in (
        sr.Ragged(values, np.array([0, 2, 2, 3], ">i8")),
        sr.asragged([values[:2], [], [9.0]]),
    ):
        assert pickle.loads(pickle.dumps(x)).tolist() == ROWS
        assert r.sum(x).tolist() == [11, 0, 9]
    with pytest.raises(TypeError, match="out must have this machine's byte order"):
        sr.concat([values], out=values.copy())


def test_equally_long_rows_may_come_as_an_array_except_to_a_reduction(host):
    batch = on(host, np.array([[0, 2], [1, 1]]))
    assert r.pad(batch, 3).tolist() == [[0, 2, 0], [1, 1, 0]]
    assert r.mask(batch, 3).tolist() == [[True, True, False]] * 2
    assert r.embedding_bag(on(host, np.eye(3)), batch).tolist() == [[1, 0, 1], [0, 2, 0]]
    with pytest.raises(TypeError, match=r"for a padded array, call sr\.ragged\.unpad"):
        r.mean(batch)


def test_a_tokenizers_tensors_must_lose_their_leading_axis(torch):
    with pytest.raises(ValueError, match="drop the leading axis"):
        r.pad([torch.ones(1, 3), torch.ones(1, 1)])


def test_dense_features_join_a_sparse_matrix_and_all_get_a_gradient(torch, sp):
    a, joined = sr.Csr.from_dense([[1.0, 0], [0, 2]]), [[1, 0, 3], [0, 2, 4]]
    assert sr.concat([a, [[3], [4]]], 1).to_dense().tolist() == joined
    assert sr.concat([a.to_native(), np.array([[3.0], [4]])], 1).toarray().tolist() == joined
    features = torch.tensor([[0.0], [4]], dtype=torch.float64, requires_grad=True)
    sr.sparse.sum(sr.concat([a.to_coo().to("torch"), features], 1)).backward()
    assert features.grad.tolist() == [[1], [1]]
