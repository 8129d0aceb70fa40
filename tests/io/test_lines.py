"""Ragged rows from text and from JSON Lines."""

import sys
import time

import pytest

import serrate as sr
from serrate.io import text


@pytest.fixture(params=["with PyArrow", "without"])
def any_parser(request, monkeypatch):
    if request.param == "without":
        monkeypatch.setitem(sys.modules, "pyarrow", None)


def assert_reads(path, expected, dtype, **options):
    x, batches = (
        sr.io.read_ragged(path, **options),
        list(sr.io.iter_ragged(path, rows=2, **options)),
    )
    assert (x.tolist(), {b.dtype.name for b in [x, *batches]}) == (expected, {dtype})
    assert [b.tolist() for b in batches] == [expected[i : i + 2] for i in range(0, len(x), 2)]


@pytest.mark.parametrize(
    ("content", "expected", "dtype"),
    [
        (" / 1 2 /  / # no row / 3 /  / ", [[], [1, 2], [], [3], []], "int64"),
        (
            "100 200 / 300 400 / 500 600 / 0.5",
            [[100, 200], [300, 400], [500, 600], [0.5]],
            "float64",
        ),
        (f"100 200 / 300 400 / {2**64 - 1}", [[100, 200], [300, 400], [2**64 - 1]], "uint64"),
        (f"{2**70} / 300 400 / 0.5", [[2**70], [300, 400], [0.5]], "float64"),
        (f"-1 {2**63} / 300 400 / 0.5", [[-1, 2**63], [300, 400], [0.5]], "float64"),
        ("#TODO: x / % a,#b / 1,2,# c / 3 #d", [[1, 2], [3]], "int64"),
        ('"1","2","" / "-3"', [[1, 2], [-3]], "int64"),
        ("1,2,, / ,,, / 3, 4 5", [[1, 2], [], [3, 4, 5]], "int64"),
        (" /  / ", [[], []], "float64"),
        ("", [], "float64"),
    ],
)
def test_text(saved, any_blocks, content, expected, dtype):
    assert_reads(saved(content, "x.txt"), expected, dtype)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b / c,d", "line 1: 'a' is not a number"),
        ("a,1 / 1,2", "line 1: 'a' is not a number; .* header=True"),
        ("l 2 / 1 2", "line 1: 'l' is not a number"),
        ("abc 4 7 / 1 2", "line 1: 'abc' is not a number"),
        ("NA,NA / 1,2", "line 1: 'NA' is not a number"),
        ("4kg / 1", "line 1: '4kg' is not a number"),
        ("1 / a,b / 1", "line 2: 'a' is not a number"),
        ('12,"1,500",3', "line 1: '1,500' has a comma in quotes; .* no thousands separator"),
        ("1 / 1,,2", "line 2: a number is missing beside ','"),
        ("1 / ,2", "line 2: a number is missing beside ','"),
        ("1 / 1,5;2,5", "line 2: commas and other separators are mixed"),
        ('1 / "2,000"', "line 2: '2,000' has a comma in quotes"),
        ("1 / 1,5;", "line 2: commas and other separators are mixed"),
        ("1 / 1 2,000", "line 2: commas and other separators are mixed"),
        ("1 / 1,#N/A,3", "line 2: '#N/A' is not a number"),
        ("1 / 1,#NV,3", "line 2: '#NV' is not a number"),
        ("1 / #NV;3", "line 2: '#NV' is not a number"),
        ("1 / 1 #SPILL! 3", "line 2: '#SPILL!' is not a number"),
        ("1 / 1,####,3", "line 2: '####' is not a number"),
        ("1 / 50 % 60 %", "line 2: '%' is not a number"),
        ("1 / 1 2:3", "line 2: there is a colon .* libsvm"),
        (f"1 / {2**53 + 1} / 100 200 / 0.5", "line 2: .* float64, which cannot hold the integer"),
        (f"1 / -1 / 100 200 / {2**63}", "line 2: .* must fit in uint64, but is '-1'"),
        (f"1 / {2**64}", "line 2: .* must fit in uint64"),
    ],
)
def test_bad_text(saved, any_blocks, content, message):
    path = saved(content, "x.csv")
    for read in (sr.io.read_ragged, lambda path: next(sr.io.iter_ragged(path, rows=1))):
        with pytest.raises(ValueError, match=rf"x\.csv, {message}"):
            read(path)


def test_commas_among_lines_with_semicolons_are_refused(saved, any_blocks):
    for content, line in [("10;20 / 30;40 / 50 / 3,5", 4), ("50 / 3,5 / 70 / 100 / 10;20", 2)]:
        with pytest.raises(ValueError, match=f"line {line}: commas and other separators are mixed"):
            sr.io.read_ragged(saved(content, "x.csv"))
    matrix = "%%MatrixMarket matrix coordinate real general / 2 2 2 / 1;1;0.125 / 2,2,0.125"
    with pytest.raises(ValueError, match="line 4: commas and other separators are mixed"):
        sr.io.read_sparse(saved(matrix, "x.mtx"))


@pytest.mark.parametrize(
    ("content", "options", "expected", "dtype"),
    [
        ("[] / [1, 2] /  / [3]", {}, [[], [1, 2], [3]], "int64"),
        ("[100] / [200] / [0.5, Infinity]", {}, [[100], [200], [0.5, float("inf")]], "float64"),
        (f"[100] / [{2**63 + 1}]", {}, [[100], [2**63 + 1]], "uint64"),
        (f"[{2**70}] / [300, 400] / [0.5]", {}, [[2**70], [300, 400], [0.5]], "float64"),
        ("[null] / [null] / [[1]]", {"nulls": "empty"}, [[[]], [[]], [[1]]], "int64"),
        ("[true] / [false, true]", {}, [[True], [False, True]], "bool"),
        ("[    ] / [[], [1]] / [[ ]]", {}, [[], [[], [1]], [[]]], "int64"),
        ('{"t": "x", "n": ["y"], "a": [1]} / {"a": [2], "t": 5}', {}, [[1], [2]], "int64"),
        ('{"a": [1], "b": [0.5]}', {"column": "b"}, [[0.5]], "float64"),
        ('{"a": null} / {"a": [1]} / {}', {"nulls": "empty"}, [[], [1], []], "int64"),
        ("null / [[1], null]", {"nulls": "empty"}, [[], [[1], []]], "int64"),
        ("", {"column": "a"}, [], "float64"),
    ],
)
def test_json_lines(saved, any_blocks, any_parser, content, options, expected, dtype):
    assert_reads(saved(content, "x.jsonl"), expected, dtype, **options)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": [1, 2', "not whole JSON"),
        ('{"a": [1]} {"a": [2]}', "not whole JSON"),
        ('{"a": [1, null]}', "an element must be a number, but is null"),
        ('{"a": ["1"]}', 'an element must be a number, but is "1"'),
        ('{"a": [[1]]}', r"an element must be a number, but is \[1\]"),
        ('{"a": [true]}', "cannot hold true"),
        ('{"a": 5}', "a row must be a list, but is 5"),
        ('{"b": 5}', "null or missing; .* nulls='empty'"),
        ('{"a": [1], "a": [2]}', "'a' stands twice"),
        ('{"a": [0.5, 9007199254740993]}', "float64, which cannot hold 9007199254740993"),
        ('{"a": [1e999]}', "beyond the range"),
        ("null", "must be an object"),
        ("[" * 200_000, "(recursion|Stack overflow)"),  # the second from Python 3.14
    ],
    ids=lambda text: text[:30],
)
def test_bad_json_lines(saved, any_blocks, any_parser, line, message):
    path = saved('{"a": [1]} / ' * 3 + line, "x.jsonl")
    with pytest.raises(ValueError, match=rf"x\.jsonl, line 4: .*{message}"):
        sr.io.read_ragged(path)


@pytest.mark.parametrize(
    ("first", "line", "message"),
    [
        ('{"a":[1]}', '{"a":[2]}{"a":[3]}', "not whole JSON"),
        ('{"a":[1]}', '{"a": / [2]}', "not whole JSON"),
        ('{"a":[1]}', '{"a":[2] / }{"a":[3]}', "not whole JSON"),
        ('{"a":[1]}', '{"a":[2],"b":{"c":1,"c":2}}', "'c' stands twice"),
        ('{"a":[1]}', '{"a":[2],"b":[9e308]}', "beyond the range"),
        ('{"a":[1],"b1":0,"b2":0}', '{"a":[2],"b1":0,"b1":0}', "'b1' stands twice"),
        ('{"a":[1],"b":null}', '{"a":[2],"b":null1}', "not whole JSON"),
        ('{"a":[1],"b":0}', '{"a":[2],"b":1.2.3}', "not whole JSON"),
        ('{"a":[0.5]}', '{"a":[-NaN]}', "not whole JSON"),
        ('{"a":[1]}', "null", "must be an object"),
        ("[1]", '[2]}{"":[3]', "not whole JSON"),
    ],
)
@pytest.mark.parametrize("place", [2, 1101])
def test_a_json_line_is_refused_wherever_it_stands(saved, first, line, message, place):
    path = saved(f"{first} / " * (place - 1) + f"{line} / {first}", "x.jsonl")
    with pytest.raises(ValueError, match=f"line {place}: .*{message}"):
        sr.io.read_ragged(path, nulls="empty")


@pytest.mark.parametrize("column", [None, "a"])
@pytest.mark.parametrize("lacking", ["{}", '{"id": 1}', '{"a": null}'])
def test_a_column_may_start_late_where_rows_may_be_missing(saved, tmp_path, column, lacking):
    saved(lacking, "1.jsonl")
    saved(f"{lacking} / " * 1100 + '{"a": [7]}', "2.jsonl")
    rows = sr.io.read_ragged(tmp_path / "*.jsonl", column, nulls="empty").tolist()
    assert rows == [[]] * 1101 + [[7]]


def test_many_fields_take_linear_time(saved):
    """Comparing each field with each other, or looking for each in each record, takes minutes."""
    fields = [f'"k{i}":0' for i in range(200_000)]
    records = ('{"a":[1],' + ",".join(fields[i : i + 50]) + "}" for i in range(0, 50_000, 50))
    began = time.process_time()
    assert sr.io.read_ragged(saved(" / ".join(records), "x.jsonl")).tolist() == [[1]] * 1000
    assert time.process_time() - began < 10
    with pytest.raises(ValueError, match="line 1: the field 'k9' stands twice"):
        sr.io.read_ragged(saved("{" + ",".join([*fields, fields[9]]) + "}", "x.jsonl"))
    assert time.process_time() - began < 20


def test_an_error_lists_only_some_of_many_columns(saved):
    path = saved("{" + ",".join(f'"k{i}":[1]' for i in range(99)) + "}", "x.jsonl")
    with pytest.raises(ValueError, match=r"choose a column: .*'k19' and 79 more$"):
        sr.io.read_ragged(path)


def test_columns_are_refused_by_name(saved):
    path = saved('{"a": [1], "b": [2.0], "text": "x"}', "x.jsonl")
    for column, message in [
        (None, "choose a column"),
        ("text", "'text' holds str from its first row"),
        ("c", "no column 'c'"),
    ]:
        with pytest.raises(ValueError, match=f"{message}.* are 'a', 'b'$"):
            sr.io.read_ragged(path, column, nulls="empty")
    with pytest.raises(ValueError, match="no columns, but 'a' was asked for"):
        sr.io.read_ragged(saved("1 2", "x.txt"), "a")


def test_the_limits_of_a_line_and_of_memory(saved, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 8)
    monkeypatch.setattr(text, "LONGEST_LINE", 99)
    with pytest.raises(ValueError, match=r"line 2: .*shorter than"):
        sr.io.read_ragged(saved("1 / " + "2 " * 99, "x.txt"))
    monkeypatch.setattr("serrate.io.work.CHECKED_BYTES", 10)
    monkeypatch.setattr("serrate.base.machine.free_memory", lambda: 100)
    with pytest.raises(MemoryError, match=r"x\.txt: joining .* only 100 bytes"):
        sr.io.read_ragged(saved("1 2 / " * 99, "x.txt"))


@pytest.mark.parametrize("line", ["1\t\t3", "\t2", "1\t \t3"])
def test_an_empty_cell_between_tabs_is_refused_in_a_tsv_file(saved, any_blocks, line):
    whole = "1\t2\t\t / #\t\t5 / \t\t / 3\t\t# 4 / "
    assert_reads(saved(whole, "x.tsv"), [[1, 2], [], [3]], "int64")
    assert len(sr.io.read_ragged(saved(whole + line, "x.txt"))) == 4
    with pytest.raises(ValueError, match=r"x\.tsv, line 5: a number is missing"):
        sr.io.read_ragged(saved(whole + line, "x.tsv"))


def test_a_compressed_file_of_no_rows_has_any_column(tmp_path):
    sr.io.write_ragged(path := tmp_path / "x.jsonl.gz", [], "ids")
    assert sr.io.read_ragged(path, "ids").tolist() == []
