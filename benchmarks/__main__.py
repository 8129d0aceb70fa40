"""Prints the benchmark tables as Markdown."""

from __future__ import annotations

import argparse
import os
import platform
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

import serrate as sr
from benchmarks import overheads, real_data
from benchmarks.compare import Result, compare, threads
from benchmarks.report import draw, milliseconds, table, verdict
from benchmarks.workloads import WORKLOADS, Variant, Workload

ROOT = Path(__file__).resolve().parents[1]
PAGE, MARKER = ROOT / "docs" / "benchmarks.md", "<!-- `make bench` writes everything below. -->\n"
PARTS = ("targets", "overheads", "variants", "data", "scaling")


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    packages = ("numpy", "scipy", "torch", "fbgemm-gpu-cpu", "awkward", "llvmlite")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    processor = f"{sr.get_num_threads()} threads on {model[1] if model else platform.machine()}"
    return f"{processor}; Python {platform.python_version()}, {versions}."


def _comparison(workloads: Sequence[Workload], results: Sequence[Result]) -> str:
    rows = []
    for workload, result in zip(workloads, results):
        peers = sorted(result.peers.items(), key=lambda peer: peer[1])
        target = workload.target
        rows.append(
            [
                workload.name,
                milliseconds(result.ours),
                ", ".join(f"{name} {milliseconds(seconds)}" for name, seconds in peers),
                f"{result.ratio:.2f}",
                f"{target:g}, {verdict(result.ratio >= target)}" if target else "none",
                f"{result.limit / result.ours:.0%}" if result.limit else "",
                milliseconds(result.into),
            ]
        )
    header = ["Workload", "Ours, ms", "Peers, ms", "Ratio", "Target", "Of limit", "`out=`, ms"]
    return table(header, rows)


def _variants(workloads: Sequence[Workload], rounds: int) -> str:
    busy = torch.ones(1 << 17)
    rows = []
    for workload in workloads:

        def cell(variant: Variant, before: object = None, workload: Workload = workload) -> str:
            result = compare(workload.build(variant), rounds, before, extras=False)
            return f"{milliseconds(result.ours)} ({result.ratio:.1f})"

        with threads(1):
            row = [workload.name, cell(Variant())]
        row.append(cell(Variant(), busy.sin))
        row.append("" if "own" in workload.name else cell(Variant(on_torch=True)))
        row.append("" if "unzip" in workload.name else cell(Variant(dtype=np.float64)))
        row.append("" if "split" in workload.name else cell(Variant(skewed=True)))
        rows.append(row)
    header = ["One thread", "After a torch op", "On torch tensors", "float64", "One row has half"]
    return table(["Workload", *header], rows)


def _sections(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    chosen, rounds = [w for w in WORKLOADS if options.only in w.name], options.rounds
    yield "Machine", _machine()
    if "targets" in options.parts:
        results = [compare(workload.build(Variant()), rounds) for workload in chosen]
        if options.write:
            bars = [(w.name, result.ratio, w.target) for w, result in zip(chosen, results)]
            draw(bars, ROOT / "docs" / "speed.svg")
        yield "Against the targets", _comparison(chosen, results)
    if "overheads" in options.parts:
        yield "Overheads", overheads.report(rounds)
    if "variants" in options.parts:
        yield "Other conditions: ms (ratio)", _variants(chosen, rounds // 3 + 1)
    if "data" in options.parts:
        folder = Path(os.environ.get("SERRATE_DATA", ROOT.parent / "shared" / "data"))
        real = real_data.workloads(folder) if folder.is_dir() else []
        results = [compare(workload.build(Variant()), rounds) for workload in real]
        yield "Real data", _comparison(real, results) if real else "Not found: set SERRATE_DATA."
    if "scaling" in options.parts:
        command = [sys.executable, "-m", "benchmarks.scaling"]
        printed = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
        yield "Scaling, in a process without torch", printed.stdout.strip()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="only workloads whose name contains this")
    parser.add_argument("--rounds", type=int, default=31, help="samples of each side")
    parser.add_argument("--write", action="store_true", help="update the docs' tables and chart")
    options = parser.parse_args()
    if options.write and (options.only or options.parts != PARTS):
        parser.error("--write needs a full run")
    warnings.filterwarnings("ignore", "Sparse ")
    text = ""
    with threads(sr.get_num_threads()):
        for title, body in _sections(options):
            section = f"\n## {title}\n\n{body}\n"
            print(section, end="", flush=True)
            text += section
    if options.write:
        PAGE.write_text(PAGE.read_text().partition(MARKER)[0] + MARKER + text)


if __name__ == "__main__":
    main()
