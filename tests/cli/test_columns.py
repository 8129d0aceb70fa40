"""`serrate pack --columns`: several columns through one plan."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import serrate as sr
from serrate.cli import main
from tests.support.peers import need

pa, pq = need("pyarrow"), need("pyarrow.parquet")


@pytest.fixture
def columns(serrate, rng):
    ids = [rng.integers(1, 99, n).tolist() for n in rng.integers(0, 12, 40)]
    columns = {
        "mask": [[token % 2 == 0 for token in row] for row in ids],
        "input_ids": ids,
        "labels": [[-100 if token < 30 else token for token in row] for row in ids],
        "boxes": [[[token, -token] for token in row] for row in ids],
    }
    kinds = pa.bool_(), pa.int32(), pa.int64(), pa.list_(pa.float32(), 2)
    table = pa.table(columns, pa.schema(zip(columns, map(pa.list_, kinds))))
    pq.write_table(table.append_column("text", [["a"] * 40]), "in.parquet", row_group_size=9)
    return columns


def pieces_of(bins):
    """Each piece's row and elements, found as a collator must: by `position_ids`."""
    pieces = []
    for record in bins:
        for place in (dict(zip(record, cells)) for cells in zip(*record.values())):
            if place["position_ids"] == 0:
                pieces.append([])
            assert place["position_ids"] == len(pieces[-1])
            pieces[-1].append(place)
    return sorted(pieces, key=lambda piece: (piece[0]["row_ids"], piece[0]["segments"]))


@pytest.mark.parametrize(
    ("overlong", "kept"),
    [("split", slice(None)), ("keep_first", slice(8)), ("keep_last", slice(-8, None))],
)
def test_every_column_comes_back_row_by_row(serrate, columns, overlong, kept):
    flags = f"--capacity 8 --window 7 --overlong {overlong} --fill 99"
    serrate(f"pack in.parquet out --columns {','.join(columns)} --fill boxes=-0.5 {flags}")
    table = pq.read_table("out")
    assert table.column_names == [*columns, "position_ids", "segments", "row_ids"]
    places = [place for piece in pieces_of(table.to_pylist()) for place in piece]
    for (name, rows), fill in zip(columns.items(), [False, 99, -100, [-0.5, -0.5]]):
        filler, *found = ([p[name] for p in places if p["row_ids"] == i] for i in range(-1, 40))
        assert found == [row[kept] for row in rows]
        assert filler == [fill] * max(len(filler), 1)
    serrate(f"pack in.parquet alone --column input_ids {flags}")
    alone = pq.read_table("alone")
    assert alone.column_names == ["values", "positions", "segments", "row_ids"]
    assert alone.columns == table.drop_columns(["mask", "labels", "boxes"]).columns


def test_json_lines_and_a_single_file(serrate):
    records = [{"ids": [5, 6], "labels": [-100, 6]}, {"labels": [7], "ids": [7]}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
    serrate("pack in.jsonl out.arrow --capacity 4 --columns labels --columns ids --fill 1")
    found = [sr.io.read_ragged("out.arrow", name).tolist() for name in ("ids", "labels")]
    assert found == [[[5, 6, 7, 1]], [[-100, 6, 7, -100]]]


def test_the_last_of_two_columns_counts_with_a_warning(serrate, capsys):
    sr.io.write_columns("in.jsonl", {"a": [[1]], "b": [[2]]})
    assert main(["convert", "in.jsonl", "out.txt", "--column", "a", "--column", "b"]) == 0
    assert "warning: only the last --column is read, and not 'a'" in capsys.readouterr().err
    assert Path("out.txt").read_text() == "2\n"


def test_unsigned_labels_are_widened_to_hold_their_fill(serrate):
    sr.io.write_ragged("in.parquet", sr.Ragged(np.uint16([65535]), [0, 1]), "labels")
    serrate("pack in.parquet out --capacity 2 --columns labels")
    assert sr.io.read_ragged("out", "labels").tolist() == [[65535, -100]]


def test_no_rows_keep_their_columns(serrate, columns):
    pq.write_table(pq.read_table("in.parquet")[:0], "none.parquet")
    assert "0 rows as 0 bins" in serrate("pack none.parquet out --capacity 2 --columns labels,mask")
    assert pq.read_table("out").column_names[:3] == ["labels", "mask", "position_ids"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--columns a,b --window 2", 1, "but row 2 has 1 elements in 'a' and 2 in 'b'"),
        ("--columns a,deep", 1, "column 'deep' must have one ragged level"),
        ("--columns a,n", 1, "column 'n' must have one ragged level, but holds int64"),
        ("--columns a,c", 1, "there is no column 'c'"),
        ("--columns a,a", 1, "column 'a' is named twice"),
        ("--columns a,segments", 1, "column 'segments' cannot be carried"),
        ("--columns a,b --fill c=1", 1, "a fill for 'c', but the columns are 'a', 'b'"),
        ("--columns a,b --fill b=0.5 --window 1", 1, "the fill of column 'b' = 0.5 does not fit"),
        ("--columns a,b --fill b=", 2, "must be a number"),
        ("--column a --fill a=1", 1, "only with --columns"),
        ("--column a --columns b", 1, "but not both"),
    ],
)
def test_bad_columns_are_named(serrate, flags, status, message):
    a, b = [[1], [2], [3], [4, 5]], [[1], [2], [3, 4], [5]]
    pq.write_table(pa.table({"a": a, "b": b, "deep": [[[1]]] * 4, "n": [1] * 4}), "in.parquet")
    assert message in serrate(f"pack in.parquet out --capacity 4 {flags}", status)
    assert os.listdir() == ["in.parquet"]


def test_dask_writes_the_same_however_each_column_is_cut(serrate, columns):
    sd = need("serrate.dask")
    flags = "--capacity 8 --window 7 --overlong split --fill mask=1"
    serrate(f"pack in.parquet out --columns input_ids,labels,mask {flags}")
    lazy = {
        "input_ids": sd.read_parquet("in.parquet", "input_ids", blocksize=1),
        "labels": sd.from_ragged(columns["labels"], 3).map_partitions(lambda x: x, same_rows=False),
        "mask": sd.read_parquet("in.parquet", "mask"),
    }
    sd.pack_to_parquet(lazy, "lazy", 8, window=7, overlong="split", fill={"mask": 1})
    ours, theirs = ({p.name: p.read_bytes() for p in Path(f).iterdir()} for f in ("out", "lazy"))
    assert (len(ours), ours) == (6, theirs)
    with pytest.raises(ValueError, match="is the input"):
        sd.pack_to_parquet({"a": lazy["labels"], "b": lazy["mask"]}, ".", 99, overwrite=True)
