"""Several columns at once."""

import numpy as np
import pytest

import serrate as sr
from serrate.io.ragged import open_columns
from tests.support.peers import need

pa, pq, pandas = need("pyarrow"), need("pyarrow.parquet"), need("pandas")
PEERS = {
    "x.parquet": pandas.read_parquet,
    "x.arrow": pandas.read_feather,
    "x.jsonl.gz": lambda p: pandas.read_json(p, lines=True),
    "x.json": pandas.read_json,
    "x.csv": pandas.read_csv,
    "x.tsv.zip": lambda p: pandas.read_csv(p, sep="\t"),
}


def lists(columns):
    return {name: column.tolist() for name, column in columns.items()}


@pytest.mark.parametrize("name", PEERS)
def test_columns_come_back_whole_and_in_batches(tmp_path, rng, monkeypatch, name):
    monkeypatch.setattr("serrate.io.writers.GROUP_NUMBERS", 400)
    monkeypatch.setattr("serrate.io.tables.BATCH_NUMBERS", 100)
    monkeypatch.setattr("serrate.io.text.BLOCK_BYTES", 2000)
    lengths = rng.integers(0, 5, 60)
    given = {
        "ids": sr.Ragged.from_lengths(rng.integers(-(2**63), 2**63, lengths.sum()), lengths),
        'a "b", c': rng.random(60),
        "deep": sr.asragged([[[0.5] * n, []] for n in lengths]),
        "label": rng.integers(0, 9, 60, "int8"),
        "flag": rng.random(60) < 0.5,
        "point": rng.random((60, 2), "float32"),
    }
    sr.io.write_columns(path := tmp_path / name, given)
    found = sr.io.read_columns(path)
    assert list(lists(found).items()) == list(lists(given).items())
    assert (type(found["ids"]), type(found["label"])) == (sr.Ragged, np.ndarray)
    if name in ("x.parquet", "x.arrow"):
        assert (found["label"].dtype, found["point"].shape) == (np.int8, (60, 2))
    assert PEERS[name](path)["label"].tolist() == given["label"].tolist()
    assert list(sr.io.read_columns(path, ["label", "ids"])) == ["label", "ids"]
    batches = list(open_columns(path, None, "error", None).batches())
    assert all(len(set(map(len, batch))) == 1 for batch in batches)
    rows = [[row for part in parts for row in part.tolist()] for parts in zip(*batches)]
    assert rows == list(lists(given).values())


@pytest.mark.parametrize("name", ["x.parquet", "x.arrow"])
def test_times_and_no_rows(tmp_path, name):
    times = np.array(["2024-05-01T12:00", "1969-12-31"], "datetime64[ms]")
    given = {"at": times, "day": times.astype("datetime64[D]"), "wait": times - times[0]}
    for rows in (2, 0):
        sr.io.write_columns(tmp_path / name, {key: x[:rows] for key, x in given.items()})
        for key, found in sr.io.read_columns(tmp_path / name).items():
            np.testing.assert_array_equal(found, given[key][:rows], strict=True)


def test_columns_of_any_host_or_peer_are_written(tmp_path, torch):
    given = {
        "tensor": torch.tensor([1.5, 2], dtype=torch.bfloat16, requires_grad=True),
        "numbers": [1, 2],
        "even": [[1, 2], [3, 4]],
        "series": pandas.Series([5, 6], [1, 0]),
        "arrow": pa.array([[1], []]),
        "category": pandas.Series([7, 3], dtype="category"),
    }
    sr.io.write_columns(path := tmp_path / "x.parquet", given)
    expected = [[1.5, 2], [1, 2], [[1, 2], [3, 4]], [5, 6], [[1], []], [7, 3]]
    assert list(pq.read_table(path).to_pydict().values()) == expected
    assert isinstance(sr.io.read_columns(path, "even")["even"], sr.Ragged)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": [1, 2], "b": [[1]]}, "equally many rows, but 'a' has 2 and 'b' has 1"),
        ({}, "there are none"),
        ([[1]], "must be a dict by names"),
        ({"a": ["x"]}, r"columns\['a'\]"),
        ({"a": [[1], None]}, r"columns\['a'\]\[1\]"),
        ({"a": pa.array([1, None])}, r"null, but columns\['a'\]\[1\] is"),
        ({"a": pandas.Series([1, None], dtype="Int64")}, r"columns\['a'\]"),
        ({"a": pa.array([[1], [None]], pa.list_(pa.int8(), 1))}, r"columns\['a'\]"),
        ({"a": 5}, r"columns\['a'\]"),
        ({"a": np.zeros(1, "datetime64[s]")}, "jsonl cannot hold datetime64"),
    ],
)
def test_bad_columns_are_not_written(tmp_path, columns, message):
    with pytest.raises((TypeError, ValueError), match=f"^write_columns: .*{message}"):
        sr.io.write_columns(tmp_path / "x.jsonl", columns)
    assert not list(tmp_path.iterdir())


def test_bad_columns_are_named_with_their_row(tmp_path, saved):
    at = pa.array([1, 2, 3, None], pa.timestamp("s"))
    table = pa.table({"n": [1, 2, 3, None], "at": at, "ids": [[1]] * 4, "text": ["a"] * 4})
    pq.write_table(table, path := tmp_path / "x.parquet", row_group_size=2)
    for columns, message in [
        (None, "column 'n': row 3 is null"),
        (["ids", "at"], "column 'at': row 3 is null"),
        (["text"], "column 'text' holds string .* are 'n', 'at', 'ids'$"),
        (["ids", "other"], "there is no column 'other'"),
    ]:
        with pytest.raises(ValueError, match=rf"^read_columns: .*x\.parquet.*{message}"):
            sr.io.read_columns(path, columns, nulls="empty")
    with pytest.raises(TypeError, match="columns must be one or more names"):
        sr.io.read_columns(path, [0])
    with pytest.raises(ValueError, match="header= is for text"):
        sr.io.read_columns(path, header=True)
    for second, cause in [("null", "null or missing"), ("[2]", r"\[2\]"), ('"2"', '"2"')]:
        path = saved(f'{{"a": [1], "n": 1}} / {{"a": [], "n": {second}}}', "x.jsonl")
        with pytest.raises(ValueError, match=f"line 2: column 'n': .* but is {cause}"):
            sr.io.read_columns(path, nulls="empty")


def test_tables_of_several_files_may_order_their_columns_differently(saved, tmp_path):
    saved("a,b", "0.csv"), saved("a,b / 1,2", "1.csv"), saved("b;a / .5;+3", "2.csv")
    assert lists(sr.io.read_columns(tmp_path / "*.csv")) == {"a": [1, 3], "b": [2, 0.5]}
    saved("a / 1", "3.csv")
    with pytest.raises(ValueError, match=r"3\.csv: there must be one column 'b'"):
        sr.io.read_columns(tmp_path / "*.csv")


def test_a_bad_first_cell_does_not_hide_a_column(saved):
    for content, name in [("a,b / n/a,1 / 2,1 / 3,1", "x.csv"), ('{"a":"?"} / {"a":2}', "x.jsonl")]:
        with pytest.raises(ValueError, match=r"line \d: column 'a'"):
            sr.io.read_columns(saved(content, name))
    assert list(sr.io.read_columns(saved("a,b / 1984,1 / Emma,2 / Ulysses,3", "x.csv"))) == ["b"]
    assert lists(sr.io.read_columns(saved("a,b", "x.csv"))) == {"a": [], "b": []}
    assert sr.io.read_columns(saved("", "x.csv")) == {}


def test_a_wide_parquet_file_is_not_opened_for_each_column(tmp_path, monkeypatch):
    """Opening takes time for each column that the file has, so that would be quadratic."""
    given, opened, real = {f"c{i}": [i] for i in range(50)}, [], pq.ParquetFile
    sr.io.write_columns(path := tmp_path / "x.parquet", given)
    monkeypatch.setattr(pq, "ParquetFile", lambda *a, **k: opened.append(a) or real(*a, **k))
    assert lists(sr.io.read_columns(path)) == given
    assert 0 < len(opened) < 9
