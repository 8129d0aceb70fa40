"""Files as other libraries write them."""

import csv
import json
import warnings

import numpy as np
import pytest

import serrate as sr
from tests.support.peers import need

ROWS = [[4, 7], [], [9]]
TABLE = {"text": ["a", 'b,"c"\n# d', "e"], "ids": ROWS, "n": [1, 2, 3]}


def pandas(**changes):
    return need("pandas").DataFrame(TABLE | changes)


def polars():
    return need("polars").DataFrame(TABLE)


def dataset():
    return need("datasets").Dataset.from_dict(TABLE)


def awkward(function, path):
    getattr(need("awkward"), function)(need("awkward").Array(TABLE), path)


def saved_and_mapped(path):
    dataset().save_to_disk(path, num_shards=2)
    need("datasets").load_from_disk(path).map(lambda row: row)  # which leaves a cache there


WRITERS = {
    "fastparquet.parquet": lambda p: need("fastparquet").write(p, pandas(), row_group_offsets=2),
    "pandas.parquet.gzip": lambda p: pandas().set_axis([5, 3, 9]).to_parquet(p, compression="gzip"),
    "pandas.parquet.gz": lambda p: pandas().to_parquet(p, compression="gzip"),
    "pandas.feather": lambda p: pandas().to_feather(p),
    "pandas.csv": lambda p: pandas().to_csv(p),
    "pandas.csv.zip": lambda p: pandas().to_csv(p, sep=";", index=False),
    "arrays.tsv": lambda p: pandas(ids=[np.array(r, int) for r in ROWS]).to_csv(p, sep="\t"),
    "scalars.csv": lambda p: pandas(ids=[list(np.array(r)) for r in ROWS]).to_csv(p),
    "lines.json": lambda p: pandas().to_json(p, orient="records", lines=True),
    "indented.json": lambda p: pandas().to_json(p, orient="records", indent=2),
    **{
        f"{orient}.json": lambda p, orient=orient: pandas().to_json(p, orient=orient)
        for orient in ("columns", "index", "split", "table")
    },
    "polars.json": lambda p: polars().write_json(p),
    "polars.ndjson": lambda p: polars().write_ndjson(p),
    "polars.arrows": lambda p: polars().write_ipc_stream(p),
    "polars.parquet": lambda p: polars().write_parquet(p),
    "datasets.csv": lambda p: dataset().to_csv(p),
    "train.json": lambda p: dataset().to_json(p),
    "folder": saved_and_mapped,
    "awkward.feather": lambda p: awkward("to_feather", p),
    "awkward.parquet": lambda p: awkward("to_parquet", p),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_that_a_peer_wrote(tmp_path, name):
    with warnings.catch_warnings(action="ignore"):
        WRITERS[name](str(path := tmp_path / name))
    assert sr.io.read_ragged(path).tolist() == ROWS
    assert [x.tolist() for x in sr.io.iter_ragged(path, "ids", rows=2)] == [ROWS[:2], ROWS[2:]]
    columns = {key: x.tolist() for key, x in sr.io.read_columns(path).items() if key != "index"}
    assert columns == {"ids": ROWS, "n": [1, 2, 3]}
    with pytest.raises(ValueError, match=r"column 'text' holds \w*str.* first row"):
        sr.io.read_ragged(path, "text")


def test_fastparquet_in_many_groups_and_with_bad_rows(tmp_path, rng):
    def read(rows, **options):
        frame = need("pandas").DataFrame({"a": rows})
        need("fastparquet").write(path, frame, row_group_offsets=7, object_encoding="json")
        return sr.io.read_ragged(path, **options).tolist()

    path, rows = str(tmp_path / "x.parquet"), [list(range(n)) for n in rng.integers(0, 9, 30)]
    assert read([*rows, [0.5], None], nulls="empty") == [*rows, [0.5], []]
    assert read([[[]] * 9, [[1]]]) == [[[]] * 9, [[1]]]
    for bad, cause in [(None, "nulls='empty'"), ([[1]], r"is \[1\]"), (["x"], 'is "x"')]:
        with pytest.raises(ValueError, match=f"column 'a': row 30: .*{cause}"):
            read([*rows, bad])


def test_the_splits_of_a_saved_dataset_are_not_mixed(tmp_path):
    need("datasets").DatasetDict(train=dataset(), test=dataset()).save_to_disk(tmp_path)
    with pytest.raises(ValueError, match="holds the splits 'test', 'train'; add one"):
        sr.io.read_ragged(tmp_path)
    assert sr.io.read_ragged(tmp_path / "test").tolist() == ROWS
    next((tmp_path / "test").glob("*.arrow")).unlink()
    with pytest.raises(ValueError, match="lists a file that is missing: 'data-00000"):
        sr.io.read_ragged(tmp_path / "test")


@pytest.mark.parametrize("format", ["parquet", "arrow"])
@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [
        ("int32 int64", "int64"),
        ("uint8 int8", "int16"),
        ("float64 float32", "float64"),
        ("int32 float32", "float64"),
        ("int64 uint64", None),
        ("int64 float64", None),
        ("bool int8", None),
    ],
)
def test_shards_are_widened_where_that_is_exact(tmp_path, format, dtypes, expected):
    for number, dtype in enumerate(dtypes.split()):
        sr.io.write_ragged(tmp_path / f"{number}.{format}", [np.ones(2, dtype)])
    if not expected:
        with pytest.raises(ValueError, match="must have one type"):
            sr.io.read_ragged(tmp_path, format=format)
        return
    batches = list(sr.io.iter_ragged(tmp_path, rows=1, format=format))
    x = sr.io.read_ragged(tmp_path, format=format)
    assert (x.tolist(), {b.dtype.name for b in [x, *batches]}) == ([[1, 1]] * 2, {expected})


@pytest.mark.parametrize(
    ("name", "value", "options", "expected"),
    [
        ("x.json", ROWS, {}, ROWS),
        ("x.json", ROWS, {"format": "jsonl"}, ROWS),
        ("x.jsonl", ROWS, {}, [ROWS]),  # its name promises a row for each line
        ("x.jsonl", [{"a": row} for row in ROWS], {}, ROWS),
        ("x.json", [], {}, []),
        ("x.json", [4, 7], {}, [[4, 7]]),
        ("x.json", {"a": [4, 7]}, {}, [[4, 7]]),
        ("x.json", {"a": ROWS}, {"format": "json"}, ROWS),
        ("x.json", {"a": ROWS}, {"format": "jsonl"}, [ROWS]),
        ("x.json", {"v": 1, "data": [{"a": r} for r in ROWS]}, {"format": "json"}, ROWS),
        ("x.json", {"0": [4, 7], "1": [], "2": [9]}, {}, ROWS),
    ],
)
def test_a_json_document(saved, any_blocks, name, value, options, expected):
    assert sr.io.read_ragged(saved(json.dumps(value), name), **options).tolist() == expected


def test_a_doubtful_or_bad_json_document(saved, any_blocks):
    assert sr.io.read_ragged(saved(json.dumps({"a": ROWS}, indent=1), "x.json")).tolist() == ROWS
    with pytest.warns(UserWarning, match="as a table of 3 rows; .* format='jsonl'"):
        assert sr.io.read_ragged(saved(json.dumps({"a": ROWS}), "x.json")).tolist() == ROWS
    for content, message in [
        ('[{"a": [1]}, {"a": [2]}, {"a": [[3]]}]', r"row 2: column 'a': .* but is \[3\]"),
        ("[ / [1], / [2", "line 3: the file is not whole JSON"),
    ]:
        with pytest.raises(ValueError, match=rf"x\.json, {message}"):
            sr.io.read_ragged(saved(content, "x.json"))


def test_dotted_fields_in_json(saved, any_blocks):
    chats = [{"ids": [1], "turns": [{"n": 5}, {"n": 6}]}, None, {"ids": [2, 3], "turns": []}]
    path = saved(" / ".join(json.dumps({"chat": chat, "a": [0]}) for chat in chats), "x.jsonl")
    assert sr.io.read_ragged(path).tolist() == [[0]] * 3
    found = {name: x.tolist() for name, x in sr.io.read_columns(path, nulls="empty").items()}
    assert found == {
        "chat.ids": [[1], [], [2, 3]],
        "chat.turns.n": [[5, 6], [], []],
        "a": [[0]] * 3,
    }
    with pytest.raises(ValueError, match=r"line 2: column 'chat\.ids': .* null or missing"):
        sr.io.read_ragged(path, "chat.ids")
    with pytest.raises(ValueError, match=r"line 2: column 'a\.b': an object with 'b' is due"):
        sr.io.read_ragged(saved('{"a": {"b": [1]}} / {"a": 5}', "x.jsonl"))
    assert sr.io.read_ragged(saved('{"a": {"b": [1]}, "a.b": [2]}', "x.jsonl")).tolist() == [[2]]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("first,second / 4,7 / , / 9,", {}),
        ("Baskets 2024 / 4 7 /  / 9", {}),
        ('Baskets, 1 May 2024 /  / # note / "item 1";"item 2" / 4;7 /  / 9', {}),
        ("sep=; / Baskets; / a;b / 4;7 / ; / 9;", {}),
        (",0,1 / 0,4,7 / 1,, / 2,9,", {}),
        ('"","V1","V2" / "a,b",4,7 / "c",, / "d",9,', {}),
        (",Baskets, / 4,7, / ,, / 9,,", {}),
        ("0,1 / 4,7 / , / 9,", {"header": True}),
        ("Baskets / 0,1 / 4,7 / , / 9,", {"header": True}),
        ("2023,2024 / 4,7 / , / 9,", {"header": True}),
        ('a,"[4, 7]" / b,[] / c,[9]', {}),
        ('a,"[4, 7]" / b, / c,[9]', {"column": "1", "nulls": "empty"}),
        ('0,1 / a,"[4, 7]" / b,[] / c,[9]', {}),
        ('Baskets, /  / who,ids / a,"[4, 7]" /  / b,[] / c,[9]', {"column": "ids"}),
        ("Baskets / ids / [4, 7] / [] / [9]", {"column": "ids"}),
        ('who,ids / a,"[4, 7]" /   / b,[] / c,[9] / , / ,', {}),
        ("[4, 7] / [] / [9]", {}),
        ("who;ids / a;[4, 7] / b;[] / c;[9]", {}),
    ],
)
def test_titles_headers_and_lists_in_csv(saved, any_blocks, content, options):
    assert sr.io.read_ragged(saved(content, "x.csv"), **options).tolist() == ROWS


def test_a_doubtful_first_line_warns(saved, any_blocks):
    path = saved("0,1,2 / 0.5,7,2", "x.csv")
    with pytest.warns(UserWarning, match="header=True"):
        assert sr.io.read_ragged(path).tolist() == [[0, 1, 2], [0.5, 7, 2]]
    assert [len(sr.io.read_ragged(path, header=h)) for h in (True, False)] == [1, 2]
    assert len(sr.io.read_ragged(saved("0,1,2 / 5", "x.csv"))) == 2
    path = saved("Baskets /  / 4", "x.csv")
    with pytest.warns(UserWarning, match="blank lines below its title .* header=True"):
        assert sr.io.read_ragged(path).tolist() == [[4]]
    assert sr.io.read_ragged(path, header=True).tolist() == [[], [4]]
    with pytest.raises(ValueError, match="line 1: 'Baskets' is not a number"):
        sr.io.read_ragged(path, header=False)


@pytest.mark.parametrize("above", ["", "Baskets / "])
@pytest.mark.parametrize(
    "line", ["x5", "O", "x5,,", "1,x5,3", "x5,3 4", "x5 4 # a b", "x5,NA", "l0 2O", "ab#1,5"]
)
def test_a_first_row_with_a_slip_is_no_header(saved, above, line):
    with pytest.raises(ValueError, match=rf"line {1 + bool(above)}: .* is not a number"):
        sr.io.read_ragged(saved(f"{above}{line} / 1,2", "x.csv"))


def test_no_row_is_lost_to_a_header(saved):
    assert len(sr.io.read_ragged(saved('"nan" "inf" / 1 2', "x.txt"))) == 2
    assert sr.io.read_ragged(saved('""\t% c / 4\t', "x.csv")).tolist() == [[4]]
    with pytest.warns(UserWarning, match="line 2: a second line of names is left out"):
        sr.io.read_ragged(saved("a,b / missing,missing / 1,2", "x.csv"))
    path = saved("# a,b / 1,2 / 3,4", "x.csv")
    assert sr.io.read_columns(path)["a"].tolist() == [1, 3]
    for read in (sr.io.read_ragged, sr.io.read_columns):
        with pytest.raises(ValueError, match="line 2: the header may be this line, or the comment"):
            read(path, header=True)


def test_no_column_of_numbers_is_left_out(saved):
    for content, message in [
        ("a,b / 1,NA / 2,#N/A / 3,4", "line 2: column 'b': 'NA' is not a number"),
        ("a;b / 1;[1,5 2,5]", "line 2: column 'b': .* is not a list of numbers"),
        ("a,b, / 1,2,3", "line 1: column 2 has numbers, but no name"),
    ]:
        with pytest.raises(ValueError, match=message):
            sr.io.read_columns(path := saved(content, "x.csv"))
    assert list(sr.io.read_columns(path, header=True)) == ["a", "b", "2"]


def test_keys_that_are_not_positions_warn(saved):
    path = saved('{"1": [5], "0": [6]}', "x.json")
    with pytest.warns(UserWarning, match="keys do not count up from 0"):
        assert sr.io.read_ragged(path).tolist() == [[5], [6]]
    assert sr.io.read_ragged(path, format="json").tolist() == [[5], [6]]


def test_a_long_cell_leaves_the_limit_of_csv_alone(saved):
    before = csv.field_size_limit(9)
    try:
        assert sr.io.read_ragged(saved(f'a / "{[1] * 50_000}"', "x.csv")).max_length == 50_000
    finally:
        assert csv.field_size_limit(before) == 9


def test_arrays_as_numpy_prints_them(tmp_path):
    rows = [np.arange(40) / 4, np.array([-np.inf, 1e-20]), np.array([])]
    deep = [[np.array([1, 2], "int8"), np.array([], int)], [], [np.array([3])]]
    flags = [[np.True_, False], [], []]
    need("pandas").DataFrame({"a": rows, "b": deep, "c": flags}).to_csv(path := tmp_path / "x.csv")
    found = [x.tolist() for x in sr.io.read_columns(path).values()]
    assert found == [[row.tolist() for row in rows], [[[1, 2], []], [], [[3]]], flags]
    need("pandas").DataFrame({"a": [np.arange(2000)]}).to_csv(path)
    with pytest.raises(ValueError, match=r"line 2: column 'a': .* NumPy left out its middle"):
        sr.io.read_ragged(path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2,", "column 'a': .* null or missing; .* nulls='empty'"),
        ("2,[[1]]", r"column 'a': an element must be a number, but is \[1\]"),
        ("2,5", "column 'a': a row must be a list, but is 5"),
        ("2,many", "column 'a': 'many' is not a list of numbers"),
        ('2,"[1], [2]"', "column 'a': .* is not a list of numbers"),
        ('"1,500",[1]', "column 'n': '1,500' is not a number; .* thousands"),
        (",[1]", "column 'n': .* null"),
        (", / 2,[1]", "column 'n': .* null"),
        ("2,[1, 2]", "the row has 3 cells, .* needs quotes"),
        ("2", "the row has 1 cells"),
        ('2,"[1', "the quotes are not in pairs"),
    ],
)
def test_a_bad_cell_is_named(saved, any_blocks, line, message):
    with pytest.raises(ValueError, match=rf"x\.csv, line 4: {message}"):
        sr.io.read_columns(saved(f'n,a / 1,"[1, / 2]" / {line}', "x.csv"))


def test_a_comma_in_a_tsv_file_is_refused(saved):
    assert sr.io.read_ragged(saved("a, b\tc / 1,\t2 # 3,4", "x.tsv")).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match=r"line 2: a \.tsv file has a comma"):
        sr.io.read_ragged(saved("1\t2 / 1,5", "x.tsv"))
