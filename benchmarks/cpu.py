"""The tables for the CPU back end."""

from __future__ import annotations

import argparse
import functools
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import torch

import serrate as sr
from benchmarks import overheads, real_data
from benchmarks.compare import Result, compare
from benchmarks.measure import CONDITIONS, WORKLOADS, measure
from benchmarks.report import against, draw, milliseconds, table
from benchmarks.workloads import Variant, Workload

ROOT = Path(__file__).resolve().parents[1]


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    packages = (
        "numpy",
        "scipy",
        "torch",
        "fbgemm-gpu-cpu",
        "awkward",
        "pyarrow",
        "polars",
        "sparse_dot_topn",
        "torch-geometric",
        "llvmlite",
    )
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    processor = f"{sr.get_num_threads()} threads on {model[1] if model else platform.machine()}"
    return f"{processor}; Python {platform.python_version()}, {versions}."


def _comparison(workloads: Sequence[Workload], results: Sequence[Result]) -> str:
    rows = []
    for workload, result in zip(workloads, results):
        rows.append(
            [
                workload.name,
                *against(result.ours, result.peers, workload.target),
                f"{result.limit / result.ours:.0%}" if result.limit else "",
                milliseconds(result.into),
                f"{milliseconds(result.first)}; {result.kept / 1e6:.0f}" if result.kept else "",
            ]
        )
    header = ["Workload", "Ours, ms", "Peers, ms", "Ratio", "Target", "Of limit", "`out=`, ms"]
    header.append("First call, ms; kept, MB")
    return table(header, rows)


def sections(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    torch.set_num_threads(sr.get_num_threads())
    chosen, rounds = [w for w in WORKLOADS if re.search(options.only, w.name)], options.rounds
    yield "Machine", _machine()
    if "targets" in options.parts or "variants" in options.parts:
        job = functools.partial(measure, rounds=rounds, with_variants="variants" in options.parts)
        # Whether malloc reuses a large block or faults in a new one depends on what ran before,
        # and changes a side's time by up to five times. So each workload gets a new process.
        # It is not a fork, in which serrate would start with one thread and never borrow torch's.
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            results, cells = zip(*pool.map(job, [w.name for w in chosen]))
        if options.write:
            bars = [(w.name, result.ratio, w.target) for w, result in zip(chosen, results)]
            draw(bars, ROOT / "docs" / "speed.svg")
        yield "Against the targets", _comparison(chosen, results)
        if "variants" in options.parts:
            rows = ([w.name, *row] for w, row in zip(chosen, cells) if row)
            yield "Other conditions: ms (ratio)", table(["Workload", *CONDITIONS], rows)
    if "overheads" in options.parts:
        yield "Overheads", overheads.report(rounds)
    if "data" in options.parts:
        folder = Path(os.environ.get("SERRATE_DATA", ROOT.parent / "shared" / "data"))
        real = real_data.workloads(folder) if folder.is_dir() else []
        results = [compare(workload.build(Variant()), rounds) for workload in real]
        yield "Real data", _comparison(real, results) if real else "Not found: set SERRATE_DATA."
    if "scaling" in options.parts:
        command = [sys.executable, "-m", "benchmarks.scaling"]
        printed = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
        yield "Scaling, in a process without torch", printed.stdout.strip()
    if "devices" in options.parts:
        for backend, count in (("opencl", "5"), ("portable", str(rounds))):
            command = [sys.executable, "-m", "benchmarks", "--device", backend, "--rounds", count]
            printed = subprocess.run(
                command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True
            )
            yield f"The {backend} back end", printed.stdout.strip()
