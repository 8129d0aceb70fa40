"""Files as people save them give the same result as clean ones."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile

import pytest

import serrate as sr
from tests.support.peers import need


def zstd(content):
    return need("pyarrow").compress(content, "zstd", asbytes=True)


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def libsvm(path):
    features, labels, qids, _ = sr.io.read_libsvm(path)
    return features.to_dense().tolist(), labels.tolist(), qids.tolist()


CLEAN = {
    "x.mtx": (
        b"%%MatrixMarket matrix coordinate real general\n2 3 2\n1 3 150.0\n2 1 -1e-2\n",
        lambda path: sr.io.read_sparse(path).to_dense().tolist(),
        [[0, 0, 150], [-0.01, 0, 0]],
    ),
    "x.svm": (
        b"1 qid:4 1:150.0 3:-1e-2\n0 qid:5 2:7\n",
        libsvm,
        ([[150, 0, -0.01], [0, 7, 0]], [1, 0], [4, 5]),
    ),
    "x.txt": (
        b"1 150.0 3\n\n-1e-2 7\n",
        lambda path: sr.io.read_ragged(path).tolist(),
        [[1, 150, 3], [], [-0.01, 7]],
    ),
    "x.jsonl": (
        b'{"a": [1, 150.0]}\n{"a": []}\n{"a": [-1e-2]}\n',
        lambda path: sr.io.read_ragged(path).tolist(),
        [[1, 150], [], [-0.01]],
    ),
}
ANY_TEXT = {
    "clean": lambda b: b,
    "CRLF": lambda b: b.replace(b"\n", b"\r\n"),
    "CR": lambda b: b.replace(b"\n", b"\r"),
    "CR CR LF": lambda b: b.replace(b"\n", b"\r\r\n"),
    "BOM": lambda b: codecs.BOM_UTF8 + b,
    "UTF-16": lambda b: b.decode().encode("utf-16"),
    "tabs": lambda b: b.replace(b" ", b"\t"),
    "runs of spaces": lambda b: (
        b"  " + b.replace(b" ", b"   ").replace(b"\n", b" \t\n ").rstrip(b" ")
    ),
    "comment lines": lambda b: b"# caf\xe9\n" + b.replace(b"\n", b"\n # 1:2, x\n"),
    "upper case": bytes.upper,
    "no final newline": bytes.rstrip,
    "gzip": gzip.compress,
    "gzip in two members": lambda b: gzip.compress(b[:9]) + gzip.compress(b[9:]),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "Zstandard in two frames": lambda b: zstd(b[:9]) + zstd(b[9:]),
    "zip": lambda b: zipped({"d/": b"", "d/x": b, "__MACOSX/d/._x": b"?"}),
    "blank lines": lambda b: b"\n" + b.replace(b"\n", b"\n\t\n\n"),
}
NUMBERS = {
    "commas": lambda b: b.replace(b" ", b","),
    "commas and spaces": lambda b: b.replace(b" ", b", "),
    "semicolons": lambda b: b.replace(b" ", b";"),
    "a spreadsheet's empty cells": lambda b: b.replace(b" ", b",").replace(b"\n", b",,\n"),
    "plus": lambda b: b.replace(b"150.0", b"+150."),
    "Fortran": lambda b: b.replace(b"150.0", b"1.5D+02"),
    "trailing comments": lambda b: b.replace(b"2\n", b"2 # 5\n").replace(b"7\n", b"7#8\n"),
    "percent comments": lambda b: b.replace(b"\n", b"\n% 9\n"),
}
CASES = [
    (name, change)
    for name in CLEAN
    for change in (ANY_TEXT if name == "x.jsonl" else ANY_TEXT | NUMBERS)
    if (name, change) != ("x.txt", "blank lines")
]


@pytest.mark.parametrize(("name", "change"), CASES)
def test_the_result_is_that_of_the_clean_file(saved, any_blocks, name, change):
    content, read, expected = CLEAN[name]
    assert read(saved((ANY_TEXT | NUMBERS)[change](content), name)) == expected


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_cut_or_damaged_archive_is_refused(saved, name, module):
    content, read, _ = CLEAN[name]
    packed = module.compress(content)
    for broken in (b"", packed[:-3], packed[:20] + bytes([packed[20] ^ 16]) + packed[21:]):
        with pytest.raises(ValueError, match=rf"{name}\.GZ, line \d+: the file is cut off or dam"):
            read(saved(broken, f"{name}.GZ"))


@pytest.mark.parametrize("name", ["x.txt.zst", "x.txt.zip"])
def test_zstandard_and_zip_cut_off_anywhere_are_refused(saved, tmp_path, name):
    sr.io.write_ragged(tmp_path / "x.txt.zip", rows := [[1, 2]] * 9)
    with pytest.raises(ValueError, match=r"\.zst is only read"):
        sr.io.write_ragged(tmp_path / "x.txt.zst", rows)
    assert [path.name for path in tmp_path.iterdir()] == ["x.txt.zip"]
    (tmp_path / "x.txt.zst").write_bytes(zstd(b"1 2\n" * 9))
    assert sr.io.read_ragged(tmp_path / name).tolist() == rows
    whole = (tmp_path / name).read_bytes()
    for size in range(4, len(whole), 3):
        with pytest.raises(ValueError, match="cut off or damaged"):
            sr.io.read_ragged(saved(whole[:size], name))
    for broken in (zstd(b"1\n") + b"2\n", zipped({"a": b"1", "b": b"2"})):
        with pytest.raises(ValueError, match=r"cut off or damaged|must hold one file"):
            sr.io.read_ragged(saved(broken, name))


def test_paths_that_are_no_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.mtx"):
        sr.io.read_sparse(tmp_path / "absent.mtx")
    with pytest.raises(IsADirectoryError):
        sr.io.read_libsvm(tmp_path)
    with pytest.raises(TypeError, match="read_ragged: path must be a str or a Path, but is int 3"):
        sr.io.read_ragged(3)
    with pytest.raises(ValueError, match=r"x\.bin: the extension must be one of \.mtx.*format="):
        sr.io.read_sparse("x.bin")


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_no_later_stream_of_an_archive_is_left_out(saved, monkeypatch, module):
    monkeypatch.setattr("serrate.io.archives._READ_BYTES", 5)
    first, second = module.compress(b"1 2\n"), module.compress(b"3 4\n")
    padded = saved(first + bytes(12) + second + bytes(4), "x.txt")
    assert sr.io.read_ragged(padded).tolist() == [[1, 2], [3, 4]]
    for at in (0, len(second) // 2):
        damaged = second[:at] + bytes([second[at] ^ 8]) + second[at + 1 :]
        with pytest.raises(ValueError, match="cut off or damaged"):
            sr.io.read_ragged(saved(first + damaged, "x.txt"))
