"""URLs wherever a path goes."""

import errno
import gzip
import pickle
import socket
import sys
import traceback
import uuid

import numpy as np
import pytest

import serrate as sr
from serrate.io import atomic, overlap, uploads, writers
from serrate.io.formats import as_path
from tests.support import stores
from tests.support.peers import need

pa, pq = need("pyarrow"), need("pyarrow.parquet")
ROWS = [[4, 7], [], [9]]
DENSE = [[0, 2.5], [3, 0]]


@pytest.fixture(params=["s3", "memory"])
def store(request):
    """An object store, and one that renames."""
    if request.param == "s3":
        return request.getfixturevalue("s3")
    fs = need("fsspec").filesystem("memory")
    fs.mkdir(name := uuid.uuid4().hex)
    return stores.Bucket(f"memory://{name}", {}, {}, fs)


def names_in(store):
    return [name.removeprefix(store.url.partition("//")[2] + "/") for name in store.names()]


def read(store, name, **options):
    return sr.io.read_ragged(store / name, storage_options=store.options, **options).tolist()


def test_every_format_goes_to_a_store_and_back(store, tmp_path, sp):
    given, matrix = {"storage_options": store.options}, sr.Csr.from_dense(DENSE)
    for name in ("x.parquet", "x.arrow", "x.jsonl.gz", "x[1].csv"):
        sr.io.write_ragged(store / name, ROWS, **given)
        sr.io.write_ragged(tmp_path / name, ROWS)
        assert store.fs.cat_file(store / name) == (tmp_path / name).read_bytes()
        assert read(store, name) == ROWS
    assert next(sr.io.iter_ragged(store / "x.arrow", rows=2, **given)).tolist() == ROWS[:2]
    for name in ("x.npz", "x.mtx.xz"):
        sr.io.write_sparse(store / name, matrix, **given)
        assert sr.io.read_sparse(store / name, **given).to_dense().tolist() == DENSE
    sr.io.write_libsvm(store / "x.svm", matrix, [1, 0], **given)
    assert sr.io.read_libsvm(store / "x.svm", **given).features.to_dense().tolist() == DENSE
    sr.io.write_ragged(store / "none.txt", [], **given)
    assert (read(store, "none.txt"), len(store.names())) == ([], 8)


def test_folders_and_globs_mean_what_they_do_on_a_disk(store, tmp_path):
    names = ["p.10.parquet", "p.9.parquet", "y=2/0_0", "_tmp/a.parquet", ".a.parquet", "y=2/.b"]
    for number, name in enumerate(names):
        (path := tmp_path / "d" / name).parent.mkdir(exist_ok=True)
        sr.io.write_ragged(path, [[number]], format="parquet")
        store.fs.pipe_file(store / f"d/{name}", path.read_bytes())
    store.fs.pipe_file(store / "d/_SUCCESS", b"")
    for pattern in ("d", "d/", "d/*", "d/**", "d/p.?.parquet", "d/**/*.parquet", "d/_t*", "*/y=2"):
        assert read(store, pattern) == sr.io.read_ragged(f"{tmp_path}/{pattern}").tolist()
    store.fs.pipe_file(store / "d/z.parquet", path.read_bytes())  # no listing is kept
    assert read(store, "d") == [[1], [0], [2], [5]]
    with pytest.raises(FileNotFoundError, match=f"No file matches: '{store.url}/d/q"):
        read(store, "d/q*")


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_web_server(web, tmp_path, has_ranges):
    web.has_ranges = has_ranges
    for name in ("x.parquet", "x.arrow", "x.jsonl.gz", "y.parquet"):
        sr.io.write_ragged(tmp_path / name, ROWS)
        assert sr.io.read_ragged(web / f"{name}?token=a/b*").tolist() == ROWS
    assert all(path.endswith("?token=a/b*") for _, path, _ in web.requests)
    assert sr.io.read_ragged(web / "*.parquet").tolist() == ROWS * 2
    assert sr.io.read_ragged(web / "").tolist() == ROWS * 2
    sr.io.read_ragged(web / "x.arrow", storage_options={"headers": {"X-Key": "k"}})
    assert {("X-Key", "k"), ("Accept-Encoding", "identity")} <= web.requests[-1][2].items()
    with pytest.raises(OSError, match="can only be read from"):
        sr.io.write_ragged(web / "x.parquet", ROWS)


def test_only_the_column_of_a_parquet_file_is_fetched_and_once(web, tmp_path, rng):
    ids, other = (sr.Ragged.from_lengths(rng.random(n * 1000), [n] * 1000) for n in (50, 400))
    table = pa.table({"other": other.to_native(), "ids": ids.to_native()})
    pq.write_table(table, path := tmp_path / "x.parquet", row_group_size=500)
    footer = pq.read_metadata(path)
    size = sum(footer.row_group(i).column(1).total_compressed_size for i in range(2))
    assert sr.io.read_ragged(web / "x.parquet", "ids").tolist() == ids.tolist()
    assert size < web.sent < size + 140_000 < path.stat().st_size / 5  # a footer takes 64 KiB


def test_a_file_that_is_replaced_while_it_is_read_is_noticed(store):
    sr.io.write_ragged(store / "x.parquet", [[1]], storage_options=store.options)
    batches = sr.io.iter_ragged(store / "x.parquet", storage_options=store.options)
    sr.io.write_ragged(store / "x.parquet", [[2]], storage_options=store.options)
    with pytest.raises(ValueError, match=r"x\.parquet.*has changed"):
        next(batches)


def test_a_failed_write_leaves_the_old_object(store, monkeypatch):
    def parts():
        yield sr.Ragged(np.zeros(800_000), [0, 800_000])  # more than a part of an upload
        raise KeyboardInterrupt

    options = store.options and store.options | {"default_block_size": 5 << 20}
    sr.io.write_ragged(store / "x.arrow", ROWS, storage_options=options)
    for name in ("x.arrow", "new.arrow"):
        with pytest.raises(KeyboardInterrupt):
            writers.write_rows(as_path(store / name, options), "arrow", "a", parts())
    assert (names_in(store), read(store, "x.arrow")) == (["x.arrow"], ROWS)
    assert not options or not store.uploads()


def test_an_upload_whose_connection_drops_is_aborted(s3, monkeypatch):
    def dropped(file, final=False):
        raise ConnectionResetError(errno.ECONNRESET, f"Reset at {with_secrets(s3.url)}")

    monkeypatch.setattr(need("s3fs").S3File, "_upload_chunk", dropped)
    options, url = s3.options | {"default_block_size": 5 << 20}, s3 / "x.arrow"
    for rows in (ROWS, [np.zeros(800_000)]):
        assert url in refusal(
            ConnectionError, sr.io.write_ragged, url, rows, storage_options=options
        )
    assert (s3.names(), s3.uploads()) == ([], [])


def write_folder(store, parts, overwrite=True):
    with atomic.writing_folder(as_path(store / "out", store.options), overwrite) as folder:
        for number, rows in enumerate(parts):
            sent = pickle.loads(pickle.dumps(folder))  # as to a worker
            sr.io.write_ragged(atomic.part_in(sent, number), rows)


def test_a_folder_appears_whole_or_not_at_all(store):
    write_folder(store, [[[1]], [[2]], [[3]]], overwrite=False)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_folder(store, [[[4]]], overwrite=False)
    with pytest.raises(TypeError, match="complex"):
        write_folder(store, [[[4]], [[1j]]])
    assert (read(store, "out"), len(store.names())) == ([[1], [2], [3]], 3)
    write_folder(store, [[[4]], [[5]]])
    assert (read(store, "out"), len(store.names())) == ([[4], [5]], 2)


def test_no_reader_takes_a_folder_whose_parts_were_half_moved(store, monkeypatch):
    def move(old, new, move=uploads._move):
        if old.name == "part.00000002.parquet":
            raise OSError(errno.EIO, "Dropped")
        move(old, new)

    write_folder(store, [[[1]], [[2]], [[3]]])
    monkeypatch.setattr(uploads, "_move", move)
    with pytest.raises(OSError, match=r"Dropped; the new parts are kept in .*/\.out\.\w+\.draft"):
        write_folder(store, [[[4]], [[5]], [[6]]])
    with pytest.raises(ValueError, match=r"part\.00000000\.parquet: the file is cut off"):
        read(store, "out")
    with pytest.raises(pa.ArrowInvalid, match="magic bytes"):
        pq.read_table(store.fs._strip_protocol(store / "out"), filesystem=store.fs)
    assert read(store, ".out.*/*2.parquet") == [[6]]


@pytest.mark.parametrize(
    ("output", "source", "message"),
    [
        ("d/", "d", "is the input"),
        ("d", "d/*.parquet", "holds it"),
        ("d", "*/x.parquet", "holds it"),
        ("d/packed", "d", "lies within"),
        ("d/packed", "d/*", "would be matched"),
        ("d/packed", "**/*.parquet", "would be matched"),
        ("d/packed", "d/*.parquet", None),
        ("d2", "d", None),
    ],
)
def test_an_output_is_kept_apart_from_its_input(output, source, message):
    need("fsspec").filesystem("memory").pipe_file("/apart/d/x.parquet", b"")
    output, source = (as_path(f"memory://apart/{name}") for name in (output, source))
    if message is None:
        assert overlap.require_apart(output, source, is_folder=True) is None
        return
    with pytest.raises(ValueError, match=message):
        overlap.require_apart(output, source, is_folder=True)


def refusal(kind, call, *arguments, **options):
    """The error's text, once it is clear that no error in its chain shows a secret."""
    with pytest.raises(kind) as caught:
        call(*arguments, **options)
    error, shown = caught.value, "".join(traceback.format_exception(caught.value, limit=0))
    while error:
        shown += f"{error!r} {error} {vars(error)}"
        error = error.__cause__ or error.__context__
    assert "hush" not in shown
    assert stores.SECRET not in shown
    return str(caught.value)


def with_secrets(url):
    return url.replace("://", "://hush:hush%40@") + "?sig=hush"


def test_a_missing_bucket(s3):
    url, given = f"{s3.url}-absent", {"storage_options": s3.options}
    for name in ("x.parquet", "*.parquet", ""):
        assert url in refusal(FileNotFoundError, sr.io.read_ragged, f"{url}/{name}", **given)
    message = refusal(FileNotFoundError, sr.io.write_ragged, f"{url}/x.txt", ROWS, **given)
    assert f"(NoSuchBucket): '{url}/x.txt'" in message
    output = as_path(f"{url}/out", s3.options)
    assert f"{url}/out" in refusal(FileNotFoundError, atomic.require_parent, output)
    assert not s3.fs.exists(url)
    assert s3 / "x.txt" in refusal(OSError, sr.io.read_ragged, with_secrets(s3 / "x.txt"), **given)


def test_a_refused_login(web, s3):
    web.status, given = 403, {"storage_options": stores.options_for(web.url)}
    message = refusal(PermissionError, sr.io.read_ragged, with_secrets(web / "x.parquet"))
    assert message.endswith(f"(HTTP 403): '{web.url}/x.parquet'")
    for url in (s3 / "x.parquet", s3 / "*.parquet"):
        assert url in refusal(PermissionError, sr.io.read_ragged, url, **given)
    assert s3.url in refusal(PermissionError, sr.io.write_ragged, s3 / "x.txt", ROWS, **given)


def test_a_server_that_is_down_is_not_a_missing_file(web):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}/x.txt"
        assert url in refusal(ConnectionRefusedError, sr.io.read_ragged, with_secrets(url))
    assert "HTTP 404" in refusal(FileNotFoundError, sr.io.read_ragged, with_secrets(web / "x.txt"))


@pytest.mark.parametrize("name", ["x.parquet", "x.arrow", "x.txt.gz", "x.npz"])
def test_a_dropped_connection_is_not_a_damaged_file(web, tmp_path, rng, sp, name):
    x, is_matrix = sr.Csr.from_dense(rng.random((30, 400))), name == "x.npz"
    write, read = sr.io.write_ragged, sr.io.read_ragged
    write, read = (sr.io.write_sparse, sr.io.read_sparse) if is_matrix else (write, read)
    write(tmp_path / name, x if is_matrix else sr.Ragged(x.values, x.offsets))
    read(web / name)
    for budget in (20, web.sent - 20):
        web.sent, web.budget = 0, budget
        assert web / name in refusal(OSError, read, with_secrets(web / name))


def test_bad_content_and_arguments_show_no_secret(web, saved):
    saved(gzip.compress(b"1\nx"), "x.txt")
    url = with_secrets(web / "x.txt")
    assert f"{web.url}/x.txt, line 2: 'x'" in refusal(ValueError, sr.io.read_ragged, url)
    assert "the extension must be" in refusal(ValueError, sr.io.read_sparse, url)
    assert "must be a dict" in refusal(TypeError, sr.io.read_ragged, url, storage_options="hush")
    unknown = {"storage_options": {"pasword": "hush"}}
    assert "x.txt" in refusal((TypeError, OSError), sr.io.read_ragged, url, **unknown)
    assert "no protocol 'nope'" in refusal(ValueError, sr.io.read_ragged, "nope://a:hush@b/x.txt")
    assert as_path("s3://key:hu/sh@bucket/p-?.txt") == "s3://bucket/p-?.txt"
    assert as_path("https://host:8/a@b/x.txt?hush") == "https://host:8/a@b/x.txt"
    for login in ("", "me@", "me:hush@", "me:h@u/sh@", "me:h?u=sh@", "a@b.c:hush@"):
        for rest in ("host/x.txt", "host"):
            assert as_path(f"https://{login}{rest}?to=a@b.c&key=hush") == f"https://{rest}"


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    for url, words in {"s3": "extra 's3'", "https": "extra 'http'", "gs": "needs fsspec"}.items():
        assert words in refusal(ImportError, sr.io.read_ragged, f"{url}://127.0.0.1/x.txt?a=hush")
    sr.io.write_ragged((path := tmp_path / "a b.txt").as_uri(), ROWS)
    assert sr.io.read_ragged(path).tolist() == sr.io.read_ragged(f"file://{path}").tolist() == ROWS
