import itertools
import os
import re
from pathlib import Path

import numpy as np
import pytest

import serrate as sr
from serrate.cli import main
from tests.support.peers import need

ROWS = [[1, 2, 3], [], [4], [5, 6, 7, 8, 9]]


@pytest.fixture(autouse=True)
def _files(serrate):
    sr.io.write_ragged("rows.txt", ROWS)
    Path("features.txt").write_text("1 qid:2 0:0.1\n0 qid:2 2:4\n")


def test_info_checks_each_back_end(serrate, monkeypatch):
    monkeypatch.setattr("serrate.cli.info._opencl_devices", lambda: 1 / 0)
    printed = serrate("info")
    assert f"serrate {sr.__version__}" in printed
    assert f"numpy {np.__version__}" in printed
    assert re.search(rf"threads +{sr.get_num_threads()}\n", printed)
    assert re.search(r"cpu .*passed\nportable .*passed\nopencl +not available: division", printed)
    monkeypatch.setattr(sr.ragged, "sum", lambda x: x.lengths)
    assert "the self-check failed on cpu and portable" in serrate("info", 1)


def test_show_ragged_rows(serrate):
    words = [
        line.replace("█", "").replace("#", "").split()
        for line in serrate("show rows.txt").splitlines()
    ]
    assert words[1] == ["4", "rows,", "9", "elements"]
    assert words[4:9] == [["0", "1"], ["1", "1"], ["2", "0"], ["3-4", "1"], ["5-8", "1"]]
    assert ["2", "37.5%", "50.00%", "44.44%"] in words
    assert words[-1] == ["5", "55.0%", "0.00%", "0.00%"]


def test_show_a_sparse_pattern(serrate):
    sr.io.write_sparse("x.mtx", sr.Csr.from_edges([0, 47], [95, 0], shape=(48, 96)))
    printed = serrate("show x.mtx")
    picture = [line[1:-1] for line in printed.splitlines() if line.startswith("|")]
    marks = [(i, j) for i, line in enumerate(picture) for j, cell in enumerate(line) if cell != " "]
    assert (marks, "48 x 96, 2 stored entries" in printed) == ([(0, 47), (23, 0)], True)
    assert "2 distinct labels, indices from 0, 1 quer" in serrate("show features.txt")


def test_show_files_with_nothing(serrate):
    sr.io.write_ragged("none.parquet", [])
    sr.io.write_sparse("none.mtx", sr.Csr.from_dense(np.zeros((2, 0))))
    assert "0 rows, 0 elements" in serrate("show none.parquet")
    assert "2 x 0, 0 stored" in serrate("show none.mtx")


def test_plot(serrate):
    image = need("matplotlib.image")
    serrate("show rows.txt --plot a.png")
    pixels = image.imread("a.png")
    assert (
        np.abs(pixels[..., :3] - [0x2A / 255, 0x7F / 255, 0x9E / 255]).sum(-1) < 0.01
    ).mean() > 0.1
    assert "--force" in serrate("show features.txt --plot a.png", 1)
    serrate("show features.txt --plot a.png --force")
    assert not np.array_equal(image.imread("a.png"), pixels)


def test_convert_through_every_format(serrate):
    names = ["rows.txt", "a.parquet", "b.jsonl.gz", "c.arrow", "d.csv"]
    for source, target in itertools.pairwise(names):
        assert "4 rows (lists of int64)" in serrate(f"convert {source} {target}")
    assert Path("d.csv").read_text() == "1,2,3\n\n4\n5,6,7,8,9\n"
    serrate("convert features.txt a.svm")
    assert Path("a.svm").read_text() == Path("features.txt").read_text()
    assert "without the labels" in serrate("convert a.svm b.npz")
    serrate("convert b.npz c.mtx")
    assert sr.io.read_sparse("c.mtx").to_dense().tolist() == [[0.1, 0, 0], [0, 0, 4]]


def test_a_header_that_could_be_data(serrate, capsys):
    Path("x.csv").write_text("0,1\n5,7\n")
    for flag, expected in [("--header", [[5, 7]]), ("--no-header", [[0, 1], [5, 7]])]:
        serrate(f"pad x.csv x.npy --force {flag}")
        assert np.load("x.npy").tolist() == expected
    assert main(["pad", "x.csv", "y.npy"]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert re.fullmatch("serrate pad: warning: x.csv: .* pass --header or --no-header", line)
    serrate("convert x.csv x.arrow --header")
    assert "--header is for text" in serrate("show x.arrow --header", 1)


@pytest.mark.parametrize("text", ["Baskets exported at 10:30\n5,7\n", "at;ids\n10:30;[5, 7]\n"])
def test_a_time_is_no_libsvm_feature(serrate, text):
    Path("x.csv").write_text(text)
    assert "1 rows, 2 elements" in serrate("show x.csv")


def test_weights_stay_with_their_labels(serrate):
    Path("x.txt").write_text("1:0.5 2:3 4:6\n0:2 3:7\n")
    assert "pass --weighted" in serrate("show x.txt", 1)
    assert "2 x 4, 3 stored" in serrate("show x.txt --weighted")
    serrate("convert x.txt y.svm --weighted")
    assert Path("y.svm").read_text() == Path("x.txt").read_text()


@pytest.mark.parametrize("output", ["out.npy", "out.parquet", "out.arrow", "out"])
def test_pad(serrate, monkeypatch, output):
    monkeypatch.setattr("serrate.cli.stream.GROUP_NUMBERS", 12)
    fill = 2**53 + 1
    flags = f"--length 3 --multiple-of 2 --side left --overlong keep_last --fill {fill}"
    assert "Kept 8 elements, cut 1, filled 8 (50.00%" in serrate(f"pad rows.txt {output} {flags}")
    padded = np.load(output) if output == "out.npy" else sr.io.read_ragged(output)
    assert padded.tolist() == [[fill, 1, 2, 3], [fill] * 4, [fill] * 3 + [4], [6, 7, 8, 9]]
    if output in ("out", "out.parquet"):
        assert need("pandas").read_parquet(output)["lengths"].tolist() == [3, 0, 1, 4]


def test_pad_to_the_longest_row_with_trailing_axes(serrate):
    sr.io.write_ragged("x.parquet", sr.Ragged(np.float32([[1, 2], [3, 4], [5, 6]]), [0, 1, 3]))
    serrate("pad x.parquet x.npy --fill -0.5")
    expected = np.float32([[[1, 2], [-0.5, -0.5]], [[3, 4], [5, 6]]])
    np.testing.assert_array_equal(np.load("x.npy"), expected, strict=True)


def test_tensors_keep_their_shape(serrate):
    pyarrow, tensors = need("pyarrow"), np.arange(12).reshape(3, 2, 2)
    table = pyarrow.table({"t": pyarrow.FixedShapeTensorArray.from_numpy_ndarray(tensors)})
    need("pyarrow.parquet").write_table(table, "x.parquet")
    serrate("convert x.parquet x.arrow")
    serrate("pad x.arrow x.npy")
    np.testing.assert_array_equal(np.load("x.npy"), tensors, strict=True)


@pytest.mark.parametrize("output", ["out.parquet", "out"])
def test_pack_loses_no_token(serrate, rng, output):
    rows = [rng.integers(1, 99, n).tolist() for n in rng.integers(0, 20, 130)]
    sr.io.write_ragged("x.jsonl", rows)
    printed = serrate(f"pack x.jsonl {output} --capacity 8 --overlong split --window 11")
    frame, found = need("pandas").read_parquet(output), [[] for _ in rows]
    names = "row_ids", "segments", "positions", "values"
    cells = sorted(zip(*(np.concatenate(frame[name]).tolist() for name in names)))
    for row, _, _, value in cells:
        if row >= 0:
            found[row].append(value)
    assert found == rows
    kept = sum(map(len, rows))
    assert f"Kept {kept:,} elements, cut 0, filled {len(cells) - kept} " in printed
    windows = [sr.ragged.pack(rows[i : i + 11], 8, overlong="split") for i in range(0, 130, 11)]
    assert np.stack(frame["values"]).tolist() == [b for w in windows for b in w.values.tolist()]


def test_no_rows_make_an_empty_output(serrate):
    Path("none.txt").touch()
    for output in ("a.parquet", "b"):
        assert "0 rows as 0 bins" in serrate(f"pack none.txt {output} --capacity 4")
        assert len(sr.io.read_ragged(output, "positions")) == 0
    serrate("pad none.txt c.npy --length 3")
    assert np.load("c.npy").shape == (0, 3)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "required: COMMAND"),
        ("pack rows.txt out", 2, "required: --capacity"),
        ("pad rows.txt out --length 0", 2, "must be from 1"),
        ("pad rows.txt out --fill x", 2, "must be a number"),
        ("pad rows.txt out --fill 1e999", 2, "within the range of float64"),
        ("show absent.mtx", 1, "serrate show: No such file or directory: absent.mtx"),
        ("show rows.txt --plot a.bmp", 1, "--plot must end in"),
        ("show rows.txt --format mtx", 1, "rows.txt, line 1: the file must start with"),
        ("show features.txt --format text", 1, "pass --format libsvm"),
        ("show features.txt --column a", 1, "--column is for"),
        ("show features.txt --format libsvm --header", 1, "--header is for ragged rows"),
        ("show rows.txt --weighted", 1, "--weighted is for libsvm"),
        ("show *.txt --format libsvm", 1, r"from one file, but \*.txt is a glob"),
        ("pad rows.txt features.txt out", 2, "put a glob or JSON in quotes"),
        ("convert rows.txt out.mtx", 1, "the extension must be one of .parquet"),
        ("convert rows.txt rows.txt --force", 1, "is the input"),
        ("convert rows.txt absent/out.csv", 1, "No folder exists"),
        ("pad features.txt out.npy", 1, "holds a sparse matrix"),
        ("pad rows.txt out.npy --fill 0.5", 1, "fill = 0.5 does not fit in int64"),
        ("pack rows.txt out --capacity 4 --window 2", 1, "row 3 has 5 .* set --overlong"),
        ("pack rows.txt out.npy --capacity 9", 1, "the extension must be"),
        ("pack rows.txt . --capacity 9 --force", 1, "is the input or holds it"),
        ("pack rows.txt out --capacity 9 --scheduler unused", 1, "a cluster reads only Parquet"),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(serrate, line, status, message):
    assert re.search(message, serrate(line, status))
    assert sorted(os.listdir()) == ["features.txt", "rows.txt"]


@pytest.mark.parametrize("output", ["out.parquet", "out"])
def test_an_output_is_replaced_only_on_request_and_only_by_a_whole_one(serrate, output):
    serrate(f"pack rows.txt {output} --capacity 5 --window 1")
    before = sr.io.read_ragged(output, "values").tolist()
    assert "pass --force" in serrate(f"pack rows.txt {output} --capacity 9", 1)
    serrate(f"pack rows.txt {output} --capacity 4 --window 1 --force", 1)
    assert sr.io.read_ragged(output, "values").tolist() == before
    serrate(f"pack rows.txt {output} --capacity 9 --force")
    assert sr.io.read_ragged(output, "values").tolist() == [[5, 6, 7, 8, 9, 1, 2, 3, 4]]
    assert sorted(os.listdir()) == ["features.txt", output, "rows.txt"]


def test_a_folder_of_other_things_is_never_replaced(serrate):
    os.makedirs("out/photos")
    assert "photos is in" in serrate("pad rows.txt out --force", 1)
    assert os.listdir("out") == ["photos"]


def test_no_spelling_of_a_name_replaces_a_file_unasked(serrate):
    Path("old.csv").write_text("7")
    for name in ("old.csv/", "old.csv/.", "absent/../old.csv"):
        assert "pass --force" in serrate(f"convert rows.txt {name}", 1)
    assert "Only a folder can be replaced" in serrate("pad rows.txt old.csv/ --force", 1)
    assert (Path("old.csv").read_text(), len(os.listdir())) == ("7", 3)


def test_a_folder_keeps_its_permissions_and_what_is_no_part(serrate, monkeypatch):
    os.mkdir("out", 0o700)
    with monkeypatch.context() as inside:
        inside.chdir("out")
        assert "working folder" in serrate("pad ../rows.txt .", 1)
    serrate("pad rows.txt out")
    assert os.stat("out").st_mode & 0o777 == 0o700
    os.mkdir("out/part.1.parquet")
    assert "part.1.parquet is in" in serrate("pad rows.txt out --force", 1)


def test_ctrl_c_between_the_renames_puts_the_old_folder_back(serrate, monkeypatch):
    serrate("pad rows.txt out")
    rename = os.rename

    def interrupted(source, target):
        rename(source, target)
        if target.endswith(".old"):
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "rename", interrupted)
    serrate("pad rows.txt out --length 9 --force", 130)
    assert (sr.io.read_ragged("out").max_length, len(os.listdir())) == (5, 3)


@pytest.mark.parametrize(
    ("dtype", "text", "fill"),
    [
        ("float32", "-inf", -np.inf),
        ("float32", "-1e10", -1e10),
        ("float32", "1e15", float(np.float32(1e15))),
        ("float64", "-0.0", -0.0),
        ("int64", f"{2**53 + 1}.0", 2**53 + 1),
    ],
)
def test_fills_are_exact(serrate, dtype, text, fill):
    sr.io.write_ragged("x.arrow", sr.Ragged(np.ones(1, dtype), [0, 0, 1]))
    serrate(f"pad x.arrow x.npy --fill {text}")
    assert repr(np.load("x.npy")[0, 0].item()) == repr(fill)
