"""Reading files of about 100 MB beside the fastest peers, and the memory of `serrate pack`."""

from __future__ import annotations

import argparse
import functools
import re
import statistics
import subprocess
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars
import pyarrow
import pyarrow.compute
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
import scipy.io
import scipy.sparse
import xgboost

import serrate as sr
from benchmarks import inputs
from benchmarks.report import against, table

Reader = Callable[[Path], Any]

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


def _events(path: Path) -> None:
    rows = {".parquet": 3_000_000, ".jsonl": 700_000, ".csv": 300_000}[path.suffix]
    items, users = _tokens(rows, 8), inputs.values((rows,), np.int32)
    sr.io.write_columns(path, {"user": users, "score": (users / 7).round(3), "items": items})


def _columns_by_polars(path: Path) -> Any:
    if path.suffix != ".csv":
        return (polars.read_parquet if path.suffix == ".parquet" else polars.read_ndjson)(path)
    items = polars.col("items").str.json_decode(polars.List(polars.Int64))
    return polars.read_csv(path).with_columns(items)


def _from_arrow(path: Path) -> Any:
    column = pyarrow.ipc.open_file(pyarrow.memory_map(str(path))).read_all()[0]
    return column if column.num_chunks == 1 else column.combine_chunks()


def _by_xgboost(path: Path) -> Any:
    return xgboost.DMatrix(f"{path}?format=libsvm", nthread=sr.get_num_threads())


def _by_pyarrow_json(path: Path) -> Any:
    schema = pyarrow.schema({"values": pyarrow.list_(pyarrow.int64())})
    return pyarrow.json.read_json(path, None, pyarrow.json.ParseOptions(schema))[0]


def _by_numpy(path: Path) -> list[Any]:
    with open(path, "rb") as file:
        return [np.fromstring(line, np.int64, sep=" ") for line in file]


def _by_pyarrow_csv(path: Path) -> Any:
    lines = pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(column_names=["line"]))[0]
    return pyarrow.compute.split_pattern(lines, " ").cast(pyarrow.list_(pyarrow.int64()))


def _by_polars_csv(path: Path) -> Any:
    lines = polars.scan_csv(path, has_header=False, infer_schema=False)
    rows = polars.first().str.split(" ").cast(polars.List(polars.Int64))
    return lines.select(rows).collect(engine="streaming").to_series()


class Workload(NamedTuple):
    name: str
    extension: str
    write: Callable[[Path], None]
    ours: Reader
    peers: dict[str, Reader]
    target: float | None = 0.8


_READ = sr.io.read_ragged
_PARQUET = {
    "PyArrow": lambda p: pyarrow.parquet.ParquetFile(p, memory_map=True).read()[0],
    "Polars": lambda p: polars.read_parquet(p).to_series(),
}
_JSON = {
    "PyArrow": _by_pyarrow_json,
    "Polars": lambda p: polars.read_ndjson(p, schema={"values": polars.List(int)}).to_series(),
}
_TEXT = {"NumPy": _by_numpy, "PyArrow": _by_pyarrow_csv, "Polars": _by_polars_csv}
_COLUMNS = {"Polars": _columns_by_polars}
WORKLOADS = [
    Workload(
        "Matrix Market", "mtx", _market, sr.io.read_sparse,
        {"SciPy": lambda p: scipy.io.mmread(p, spmatrix=False)},
    ),
    Workload(
        "libsvm", "libsvm", _libsvm, lambda p: sr.io.read_libsvm(p).features,
        {"XGBoost": _by_xgboost}, 3,
    ),
    Workload("Parquet, tokens", "parquet", _parquet(240_000, 150, 20_000), _READ, _PARQUET),
    Workload("Parquet, one row group", "parquet", _parquet(240_000, 150, None), _READ, _PARQUET),
    Workload("Parquet, short rows", "parquet", _parquet(4_200_000, 8, None), _READ, _PARQUET),
    Workload("Arrow, one batch", "arrow", _arrow(None), _READ, {"PyArrow": _from_arrow}),
    Workload("Arrow, 120 batches", "arrow", _arrow(1000), _READ, {"PyArrow": _from_arrow}),
    Workload("JSON Lines", "jsonl", _lines, _READ, _JSON),
    Workload("Text rows", "txt", _lines, _READ, _TEXT, None),
    Workload("Three columns, Parquet", "parquet", _events, sr.io.read_columns, _COLUMNS),
    Workload("Three columns, JSON Lines", "jsonl", _events, sr.io.read_columns, _COLUMNS),
    Workload("Three columns, CSV", "csv", _events, sr.io.read_columns, _COLUMNS, None),
]  # fmt: skip


def _is_equal(ours: Any, theirs: Any) -> bool:
    if isinstance(theirs, xgboost.DMatrix):  # it parses to about a float32, and has a column 0
        return abs(ours.to_native() - theirs.get_data()[:, 1:]).max() < 1e-6
    if isinstance(ours, dict):
        return list(ours) == theirs.columns and all(_is_equal(ours[n], theirs[n]) for n in ours)
    if isinstance(ours, np.ndarray):
        return np.array_equal(ours, theirs.to_numpy())
    if isinstance(ours, sr.Csr):
        return not (ours.to_native() != theirs).nnz
    lists = theirs.to_arrow() if isinstance(theirs, polars.Series) else theirs
    lists = pyarrow.array(lists) if isinstance(lists, list) else lists
    lists = lists.combine_chunks() if isinstance(lists, pyarrow.ChunkedArray) else lists
    return np.array_equal(ours.values, lists.values) and np.array_equal(ours.offsets, lists.offsets)


def _measure(number: int, rounds: int) -> list[str]:
    work = WORKLOADS[number]
    warnings.filterwarnings("ignore", ".*Text file input has been deprecated")
    pyarrow.set_cpu_count(sr.get_num_threads())
    readers = {"ours": work.ours, **work.peers}
    samples: dict[str, list[float]] = {name: [] for name in readers}
    with tempfile.TemporaryDirectory() as folder:
        work.write(path := Path(folder) / f"data.{work.extension}")
        wanted = work.ours(path)
        for name, read in work.peers.items():  # which is also the warm-up
            if not _is_equal(wanted, read(path)):
                raise AssertionError(f"our result differs from {name}'s")
        del wanted
        for turn in range(min(rounds, MOST_ROUNDS)):
            for name in list(readers)[:: 1 if turn % 2 else -1]:
                samples[name].append(
                    timeit.timeit(functools.partial(readers[name], path), number=1)
                )
            if turn >= 2 and sum(map(sum, samples.values())) > SECONDS:
                break
        megabytes = path.stat().st_size / 1e6
    peers = {name: statistics.median(times) for name, times in samples.items()}
    return [work.name, f"{megabytes:.0f}", *against(peers.pop("ours"), peers, work.target)]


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
    peers = ", ".join(
        f"{name} {version(name)}" for name in ("scipy", "xgboost-cpu", "pyarrow", "polars")
    )
    header = ["File", "MB", "Ours, ms", "Peers, ms", "Ratio", "Target"]
    yield "Reading speed", f"{sr.get_num_threads()} threads; {peers}.\n\n{table(header, rows)}"
    if re.search(options.only, "pack") and sys.platform == "linux":
        header = ["Tokens", "As int32, MiB", "Peak resident memory, MiB"]
        yield "Memory of `serrate pack`", table(header, _packing())
