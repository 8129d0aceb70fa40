"""The command and Dask on a store. `make store` runs these against SeaweedFS too."""

import json
import os
import socket
from pathlib import Path

import pytest

import serrate as sr
from tests.support.peers import need
from tests.support.stores import SECRET

ROWS = [[1, 2, 3], [], [4], [5, 6, 7, 8, 9]]
FLAGS = "--storage-options login.json"


@pytest.fixture
def store(s3, serrate, monkeypatch):
    """With `ROWS` in `in/`. A client that loses its options meets a closed port."""
    need("pyarrow")
    os.mkdir("in")
    for number in range(2):
        sr.io.write_ragged(name := f"in/{number}.parquet", ROWS[2 * number :][:2])
        s3.fs.put_file(name, s3 / name)
    Path("login.json").write_text(json.dumps(s3.options))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        yield s3


def written(store):
    return {name: store.fs.cat(store / name) for name in store.names() if name[:3] != "in/"}


def local(name):
    paths = Path(name).iterdir() if os.path.isdir(name) else [Path(name)]
    return {str(path): path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    "line",
    [
        "pack {0}in/*.parquet {0}out --capacity 5 --window 3 --columns values",
        "pack {0}in/ {0}out.arrow --capacity 5",
        "pad {0}in {0}out.npy",
        "convert {0}in/1.parquet {0}out.csv.gz",
    ],
)
def test_a_store_gets_the_bytes_that_a_disk_gets(serrate, store, line):
    said = serrate(f"{line.format(store / '')} {FLAGS}")
    assert said.replace(store / "", "") == serrate(line.format(""))
    assert written(store) == local(line.format("").split()[2])


def test_input_and_output_each_have_their_options(serrate, store, web):
    Path("x.txt").write_text("1 0:0.5\n0 2:4\n")
    reading = """--storage-options {"headers":{"X-Login":"a"}}"""
    serrate(f"convert {web / 'x.txt'} {store / 'x.svm'} {reading} --output-{FLAGS[2:]}")
    assert written(store) == {"x.svm": Path("x.txt").read_bytes()}
    assert {headers.get("X-Login") for *_, headers in web.requests} == {"a"}
    assert "2 x 3, 2 stored" in serrate(f"show {store / 'x.svm'} {FLAGS}")


def test_show_draws_to_a_store(serrate, store):
    need("matplotlib.figure")
    assert "2 files" in serrate(f"show {store / 'in/*'} --plot {store / 'a.png'} {FLAGS}")
    assert written(store)["a.png"].startswith(b"\x89PNG")


@pytest.mark.parametrize("output", ["out", "out.parquet"])
def test_only_a_whole_output_replaces_another_and_only_on_request(serrate, store, output):
    line = f"pack in {store / output} {FLAGS} --window 1 --capacity"
    assert "row 3 has 5" in serrate(f"{line} 4", 1)
    assert (written(store), store.uploads()) == ({}, [])
    serrate(f"{line} 5")
    before = written(store)
    assert f"{store / output} exists; pass --force" in serrate(f"{line} 9", 1)
    serrate(f"{line} 4 --force", 1)
    assert written(store) == before
    serrate(f"{line} 9 --force --window 9")
    serrate(f"pack in {output} --capacity 9")
    assert written(store) == local(output)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pad {0}/in {0}/in/out", "lies within the input"),
        ("pad {0}/in/ {0}//in", "is the input"),
        ("pad {0}/in/0.parquet {0}/in", "is the input or holds it"),
        ("pad {0}/*/*.parquet {0}/out", "would be matched"),
        ("convert {0}/in/*.parquet {0}/in/2.parquet", "would be matched"),
        ("pad {0}/in/*.arrow {0}/out", "No file matches: {0}/in/*.arrow"),
        ("show {0}-absent/x.parquet", ": {0}-absent/x.parquet"),
        ("pad in {0}-absent/out", "{0}-absent"),
        ("pad in {0}", "A bucket cannot be replaced"),
    ],
)
def test_an_error_names_the_url_and_leaves_nothing(serrate, store, line, cause):
    assert cause.format(store.url) in serrate(f"{line.format(store.url)} {FLAGS} --force", 1)
    assert store.names() == ["in/0.parquet", "in/1.parquet"]


def test_a_store_that_checks_logins_refuses_a_wrong_one(serrate, store):
    if "SERRATE_TEST_S3" not in os.environ:
        pytest.skip("moto takes any login; make store runs this")
    Path("login.json").write_text(json.dumps(store.options | {"secret": "hunter2"}))
    for line in (f"show {store / 'in'}", f"pad in {store / 'out'}"):
        error = serrate(f"{line} {FLAGS}", 1)
        assert ("Permission denied" in error, store.url in error) == (True, True), error
        assert "hunter2" not in error


def test_no_message_shows_a_secret(serrate, web):
    sr.io.write_ragged("x.parquet", ROWS)
    url = (web / "x.parquet?token=hunter2").replace("//", "//me:hunter2@")
    said = [serrate(f"show {url}"), serrate(f"show {url} --column absent", 1)]
    said.append(serrate(f"pad x.parquet {url}", 1))
    web.budget = web.sent + 10
    said.append(serrate(f"pad {url} out", 1))
    web.status = 403
    said += [serrate(f"pad {url} out", 1), serrate(url, 2)]
    assert all(web / "x.parquet" in each for each in said), said
    for words in [
        '--storage-options {"secret":"hunter2"',
        '--storage-options "hunter2"',
        "--storage-options secret=hunter2",
        '--storage-option={"secret":"hunter2"}',
        '--storage-options {} "hunter2"',
    ]:
        said.append(serrate(f"show x.parquet {words}", 2))
    assert "hunter2" not in "".join(said)
    assert os.listdir() == ["x.parquet"]


def test_dask_reads_and_writes_a_store(serrate, store):
    sd, options = need("serrate.dask"), {"storage_options": store.options}
    rows = sd.read_parquet(store / "in/*.parquet", blocksize=1, **options)
    assert (rows.npartitions, rows.compute().tolist()) == (2, ROWS)
    assert SECRET not in repr(dict(rows.__dask_graph__()))
    rows.pack_to_parquet(store / "one", 5, window=3, **options)
    sd.pack_to_parquet({"values": rows}, store / "named", 5, **options)
    serrate("pack in one --capacity 5 --window 3")
    serrate("pack in named --capacity 5 --columns values")
    assert written(store) == local("one") | local("named")
    rows = sd.read_parquet(store / "in", **options).map_partitions(sr.ragged.reverse)
    with pytest.raises(ValueError, match="lies within the input"):
        rows.to_parquet(store / "in/out", **options)
    with pytest.raises(ValueError, match="is the input"):
        rows.pack_to_parquet(store / "in", 5, overwrite=True, **options)


def test_dask_may_replace_the_folder_that_it_reads(store):
    sd, options = need("serrate.dask"), {"storage_options": store.options}
    sd.from_ragged(ROWS, 3).to_parquet(store / "out", **options)
    rows = sd.read_parquet(store / "out", **options).map_partitions(sr.ragged.reverse)
    rows.to_parquet(store / "out/", overwrite=True, **options)
    assert sr.io.read_ragged(store / "out", **options).tolist() == [row[::-1] for row in ROWS]


def test_a_task_that_outlives_a_failed_run_leaves_no_part(store):
    late = []

    def scheduler(graph, keys, **options):
        late.append(lambda: dask.get(graph, keys))
        raise ConnectionError

    dask, sd = need("dask"), need("serrate.dask")
    with dask.config.set(scheduler=scheduler), pytest.raises(ConnectionError):
        sd.from_ragged(ROWS, 1).pack_to_parquet(store / "out", 5, storage_options=store.options)
    with pytest.raises(FileNotFoundError, match="was removed while"):
        late[0]()
    assert written(store) == {}
