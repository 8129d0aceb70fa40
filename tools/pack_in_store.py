"""Runs `serrate pack` from one S3 prefix to another, as a new user would. `make store` calls it.

It installs a wheel outside the checkout, measures the peak memory at two sizes, and then packs
on a Dask cluster, where it kills a worker. It exits with an error if a result is wrong.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet
import s3fs
from with_store import HOST, free_ports, is_listening

ROOT = Path(__file__).resolve().parents[1]
FILES, CAPACITY = 4, 2048
SIZES = {"small": 100_000, "large": 1_000_000}  # rows
MOST_GROWTH = 1.25  # of the peak memory, for ten times the input
WAIT_SECONDS = 1200
FLAGS = ["--capacity", str(CAPACITY), "--columns", "input_ids,labels"]
# A process inherits its parent's peak, so a small parent measures it. Linux counts in KiB.
MEASURED = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak >> (20 if sys.platform == "darwin" else 10))"""


def check(holds: Any, what: str) -> None:
    if not holds:
        sys.exit(f"Failed: {what}")


def wait_for(condition: Callable[[], Any], what: str) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while not condition():
        check(time.monotonic() < deadline, what)
        time.sleep(0.2)


def lengths_of(rows: int) -> Any:
    return np.random.default_rng(0).lognormal(4.6, 0.8, rows).astype(int).clip(0, CAPACITY)


def columns_at(rows: Any, positions: Any) -> dict[str, Any]:
    """Each number follows from its place, so the output can be checked without the input."""
    ids = ((rows * CAPACITY + positions + 1) * 48271 % (2**31 - 1)) ** 2 % (2**31 - 1) % 50257
    return {"input_ids": ids, "labels": np.where(positions < rows % 50, -100, ids)}


def upload(store: Any, folder: str, rows: int) -> None:
    """The number of files is fixed, so a reader that held a whole file would show it."""
    lengths = lengths_of(rows)
    schema = pyarrow.schema((name, pyarrow.list_(pyarrow.int32())) for name in columns_at(0, 0))
    for number, in_file in enumerate(np.split(np.arange(rows), FILES)):
        with (
            store.open(f"{folder}/{number}.parquet", "wb") as file,
            pyarrow.parquet.ParquetWriter(file, schema) as writer,
        ):
            for group in in_file.reshape(-1, 25_000):
                counts = lengths[group]
                offsets = np.append(0, counts.cumsum())
                positions = np.arange(offsets[-1]) - offsets[:-1].repeat(counts)
                columns = columns_at(group.repeat(counts), positions).values()
                lists = [pyarrow.ListArray.from_arrays(offsets, values) for values in columns]
                writer.write_table(pyarrow.table(lists, schema=schema))


def verify(store: Any, folder: str, rows: int) -> None:
    counts, sums = np.zeros(rows, int), np.zeros(rows)
    for path in store.find(folder):
        table = pyarrow.parquet.read_table(pyarrow.BufferReader(store.cat(path)))
        found = {
            name: table[name].combine_chunks().values.to_numpy() for name in table.schema.names
        }
        used = found["row_ids"] >= 0
        row_ids, positions = found["row_ids"][used], found["position_ids"][used]
        for name, expected in columns_at(row_ids, positions).items():
            check(np.array_equal(found[name][used], expected), f"{name} in {path} are the input's")
        check((found["labels"][~used] == -100).all(), f"the filler of {path} has no labels")
        counts += np.bincount(row_ids, minlength=rows)
        sums += np.bincount(row_ids, positions, rows)
    lengths = lengths_of(rows)
    is_whole = (counts == lengths) & (sums == lengths * (lengths - 1) // 2)
    check(is_whole.all(), f"{folder} has every token once")


def digests(store: Any, folder: str) -> dict[str, str]:
    paths = store.find(folder)
    return {p.removeprefix(folder): hashlib.sha256(store.cat(p)).hexdigest() for p in paths}


def install() -> None:
    """Into `venv` in the working folder."""
    pip = ["venv/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "venv", "venv"], check=True)
    subprocess.run([*pip, "wheel", "--no-deps", str(ROOT)], check=True)
    (wheel,) = Path().glob("serrate-*.whl")
    subprocess.run([*pip, "install", "--no-compile", f"{wheel}[dask,s3]"], check=True)
    code = "import serrate; print(serrate.__file__)"
    place = subprocess.check_output(["venv/bin/python", "-c", code], text=True)
    check(place.startswith(os.getcwd()), f"the wheel is what runs, and not {place}")


def peak_of(name: str, login: dict[str, str]) -> int:
    """In MiB. This run gets its login as AWS's own tools do."""
    settings = {
        "AWS_ENDPOINT_URL": login["endpoint_url"],
        "AWS_ACCESS_KEY_ID": login["key"],
        "AWS_SECRET_ACCESS_KEY": login["secret"],
    }
    command = ["venv/bin/serrate", "pack", f"s3://{name}/*.parquet", f"s3://{name}/packed", *FLAGS]
    print("$", *command, flush=True)
    measured = [sys.executable, "-c", MEASURED, *command]
    printed = subprocess.check_output(measured, env=os.environ | settings, text=True)
    *said, peak = printed.splitlines()
    print(*said, sep="\n")
    return int(peak)


@contextlib.contextmanager
def running(*command: str, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def pack_and_kill(store: Any, name: str, login: dict[str, str], parts: int) -> int:
    """Returns how many parts were there at the kill. Only the command is told the login."""
    (port,) = free_ports(1)
    address, before = f"tcp://{HOST}:{port}", len(store.find(name))
    local = "--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"
    worker = "venv/bin/dask", "worker", address, "--nthreads", "1", "--no-nanny", *local
    Path("login.json").write_text(json.dumps(login))
    command = ["venv/bin/serrate", "pack", f"s3://{name}/*.parquet", f"s3://{name}/survived"]
    command += [*FLAGS, "--storage-options", "login.json", "--scheduler", address]
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(open("dask.log", "w"))

        def start(*words: str) -> subprocess.Popen[bytes]:
            return stack.enter_context(running(*words, stderr=log))

        start("venv/bin/dask", "scheduler", "--port", str(port), *local)
        wait_for(lambda: is_listening(port), "the scheduler starts")
        victim, _ = start(*worker), start(*worker)
        wait_for(lambda: Path(log.name).read_text().count("Registered to") == 2, "workers start")
        print("$", *command, flush=True)
        packing = stack.enter_context(running(*command))

        def written() -> int:
            return len(store.find(name)) - before

        wait_for(lambda: packing.poll() is not None or written() > parts // 3, "parts are written")
        check(victim.poll() is None, "the worker lives until it is killed")
        victim.kill()
        count = written()
        check(packing.poll() is None and count < parts, "the kill comes part-way")
        check(packing.wait(WAIT_SECONDS) == 0, "the command ends well")
    check(login["secret"] not in Path(log.name).read_text(), "Dask's log has no secret")
    return count


def main() -> None:
    if "SERRATE_TEST_S3" not in os.environ:
        sys.exit("This needs a store: run make store")
    variables = {"endpoint_url": "", "key": "_KEY", "secret": "_SECRET"}
    login = {key: os.environ[f"SERRATE_TEST_S3{end}"] for key, end in variables.items()}
    store, peaks = s3fs.S3FileSystem(**login, use_listings_cache=False), []
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        socket.socket() as closed,
    ):
        # A client that has lost its options is refused here, and does not go on to AWS.
        closed.bind((HOST, 0))
        os.environ["AWS_ENDPOINT_URL"] = f"http://{HOST}:{closed.getsockname()[1]}"
        os.environ |= {"AWS_ACCESS_KEY_ID": "nobody", "AWS_SECRET_ACCESS_KEY": "nothing"}
        os.environ.pop("PYTHONPATH", None)
        install()
        for name, rows in SIZES.items():
            store.mkdir(name)
            upload(store, name, rows)
            size = store.du(name) >> 20
            peaks.append(peak_of(name, login))
            verify(store, f"{name}/packed", rows)
            tokens = lengths_of(rows).sum()
            print(f"{tokens:,} tokens in {size} MiB of Parquet: a peak of {peaks[-1]} MiB\n")
        check(peaks[1] < MOST_GROWTH * peaks[0], "memory does not grow with the input")
        expected = digests(store, "large/packed")
        count = pack_and_kill(store, "large", login, len(expected))
        check(digests(store, "large/survived") == expected, "the cluster writes the same bytes")
        check(len(store.find("large")) == FILES + 2 * len(expected), "no draft is left")
        print(f"A worker was killed at {count} objects of {len(expected)}; the bytes are the same")


if __name__ == "__main__":
    main()
