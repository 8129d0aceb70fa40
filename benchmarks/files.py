"""Reading files of about 100 MB beside their usual readers, and the memory of `serrate pack`."""

from __future__ import annotations

import argparse
import functools
import re
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow
import pyarrow.json
import pyarrow.parquet
import scipy.io
import scipy.sparse
from sklearn.datasets import load_svmlight_file

import serrate as sr
from benchmarks import inputs
from benchmarks.report import milliseconds, table, verdict

MOST_ROUNDS, SECONDS = 15, 6  # after three rounds, a workload that has had its seconds stops


def _matrix(nnz: int) -> sr.Csr:
    return sr.Csr(*inputs.csr(nnz, np.float64))


def _tokens(rows: int, median: int) -> sr.Ragged:
    offsets = inputs.offsets(rows, median).astype(np.int32)
    return sr.Ragged(inputs.values((offsets[-1],), np.int32), offsets)


def _market(path: Path) -> None:
    """Column by column, as the SuiteSparse collection has them."""
    scipy.io.mmwrite(path, _matrix(3_000_000).to_native().tocsc())


def _libsvm(path: Path) -> None:
    x = _matrix(7_000_000)
    sr.io.write_libsvm(path, x.with_values(x.values.round(4)), np.arange(x.shape[0]) % 2)


def _parquet(rows: int, median: int, group: int | None) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        column = pyarrow.table({"ids": _tokens(rows, median).to_native()})
        pyarrow.parquet.write_table(column, path, row_group_size=group)

    return write


def _arrow(rows_in_batch: int | None) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        column = pyarrow.table({"ids": _tokens(120_000, 150).to_native()})
        with pyarrow.ipc.new_file(path, column.schema) as writer:
            writer.write_table(column, rows_in_batch)

    return write


def _lines(path: Path) -> None:
    sr.io.write_ragged(path, _tokens(85_000, 150))


def _from_arrow(path: Path) -> Any:
    column = pyarrow.ipc.open_file(pyarrow.memory_map(str(path))).read_all()[0]
    return column if column.num_chunks == 1 else column.combine_chunks()


def _by_python(path: Path) -> list[list[int]]:
    with open(path, "rb") as file:
        return [list(map(int, line.split())) for line in file]


class Workload(NamedTuple):
    name: str
    extension: str
    write: Callable[[Path], None]
    ours: Callable[[Path], Any]
    peer: str
    theirs: Callable[[Path], Any]
    target: float | None


_READ, _TABLE = sr.io.read_ragged, ("`read_table`", lambda p: pyarrow.parquet.read_table(p)[0], 0.8)
WORKLOADS = [
    Workload(
        "Matrix Market", "mtx", _market, sr.io.read_sparse,
        "`mmread`", lambda p: scipy.io.mmread(p, spmatrix=False), 0.8,
    ),
    Workload(
        "libsvm", "libsvm", _libsvm, lambda p: sr.io.read_libsvm(p).features,
        "`load_svmlight_file`", lambda p: load_svmlight_file(p)[0], 3,
    ),
    Workload("Parquet, tokens", "parquet", _parquet(240_000, 150, 20_000), _READ, *_TABLE),
    Workload("Parquet, one row group", "parquet", _parquet(240_000, 150, None), _READ, *_TABLE),
    Workload("Parquet, short rows", "parquet", _parquet(4_200_000, 8, None), _READ, *_TABLE),
    Workload("Arrow, one batch", "arrow", _arrow(None), _READ, "`read_all`", _from_arrow, 0.8),
    Workload(
        "Arrow, 120 batches", "arrow", _arrow(1000), _READ,
        "`read_all`, `combine_chunks`", _from_arrow, 0.8,
    ),
    Workload(
        "JSON Lines", "jsonl", _lines, _READ,
        "`read_json`", lambda p: pyarrow.json.read_json(p)[0], 0.8,
    ),
    Workload("Text rows", "txt", _lines, _READ, "`split` and `int`", _by_python, None),
]  # fmt: skip


def _require_equal(ours: Any, theirs: Any) -> None:
    if isinstance(ours, sr.Csr):
        same = not (ours.to_native() != theirs).nnz
    else:
        lists = pyarrow.array(theirs) if isinstance(theirs, list) else theirs
        lists = lists.combine_chunks() if isinstance(lists, pyarrow.ChunkedArray) else lists
        pairs = (ours.values, lists.values), (ours.offsets, lists.offsets)
        same = all(np.array_equal(*pair) for pair in pairs)
    if not same:
        raise AssertionError("our result differs from the peer's")


def _measure(number: int, rounds: int) -> list[str]:
    work = WORKLOADS[number]
    pyarrow.set_cpu_count(sr.get_num_threads())
    with tempfile.TemporaryDirectory() as folder:
        work.write(path := Path(folder) / f"data.{work.extension}")
        _require_equal(work.ours(path), work.theirs(path))  # which is also the warm-up
        samples: dict[Any, list[float]] = {work.ours: [], work.theirs: []}
        for turn in range(min(rounds, MOST_ROUNDS)):
            for read in list(samples)[:: 1 if turn % 2 else -1]:
                samples[read].append(timeit.timeit(functools.partial(read, path), number=1))
            if turn >= 2 and sum(map(sum, samples.values())) > SECONDS:
                break
        times = dict(zip(("ours", "peer"), map(statistics.median, samples.values())))
        megabytes = path.stat().st_size / 1e6
    ratio = times["peer"] / times["ours"]
    return [
        *(work.name, f"{megabytes:.0f}", milliseconds(times["ours"])),
        *(f"{work.peer} {milliseconds(times['peer'])}", f"{ratio:.2f}"),
        f"{work.target:g}, {verdict(ratio >= work.target)}" if work.target else "none",
    ]


def _packing() -> Iterator[list[str]]:
    code = "from serrate.cli import main; main(); print(open('/proc/self/status').read())"
    x = _tokens(100_000, 100)
    for files in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            sr.io.write_ragged(first := Path(folder, "in-0.parquet"), x)
            for i in range(1, files):
                Path(folder, f"in-{i}.parquet").hardlink_to(first)
            command = [sys.executable, "-c", code, "pack", "in-*.parquet", "out.parquet"]
            command += "--capacity", "2048", "--overlong", "split"
            printed = subprocess.check_output(command, cwd=folder, text=True)
            tokens = files * len(x.values)
        if f"Kept {tokens:,} " not in printed:
            raise AssertionError(f"tokens were lost: {printed}")
        peak = int(printed.partition("VmHWM:")[2].split()[0]) / 1024
        yield [
            f"{tokens / 1e6:.0f}M",
            f"{4 * tokens / 2**20:.0f}",
            f"{peak:.0f}",
        ]


def sections(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    chosen = [i for i, work in enumerate(WORKLOADS) if re.search(options.only, work.name)]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = list(pool.map(_measure, chosen, [options.rounds] * len(chosen)))
    peers = ", ".join(f"{name} {version(name)}" for name in ("scipy", "scikit-learn", "pyarrow"))
    header = ["File", "MB", "Ours, ms", "Peer, ms", "Ratio", "Target"]
    yield "Reading speed", f"{sr.get_num_threads()} threads; {peers}.\n\n{table(header, rows)}"
    if re.search(options.only, "pack") and sys.platform == "linux":
        header = ["Tokens", "As int32, MiB", "Peak resident memory, MiB"]
        yield "Memory of `serrate pack`", table(header, _packing())
