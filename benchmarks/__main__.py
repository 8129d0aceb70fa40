"""Prints the benchmark tables as Markdown."""

from __future__ import annotations

import argparse
import functools
import os
import platform
import re
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import serrate as sr
from benchmarks import overheads, real_data
from benchmarks.compare import Result, compare, threads
from benchmarks.measure import CONDITIONS, WORKLOADS, measure
from benchmarks.report import draw, milliseconds, table, verdict
from benchmarks.workloads import Variant, Workload

ROOT = Path(__file__).resolve().parents[1]
PAGE, MARKER = ROOT / "docs" / "benchmarks.md", "<!-- `make bench` writes everything below. -->\n"
PARTS = ("targets", "overheads", "variants", "data", "scaling")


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
        "torch-geometric",
        "llvmlite",
    )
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


def _sections(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    chosen, rounds = [w for w in WORKLOADS if re.search(options.only, w.name)], options.rounds
    yield "Machine", _machine()
    if "targets" in options.parts or "variants" in options.parts:
        job = functools.partial(measure, rounds=rounds, with_variants="variants" in options.parts)
        # Whether malloc reuses a large block or faults in a new one depends on what ran before,
        # and changes a side's time by up to five times. So each workload gets a new process.
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            results, cells = zip(*pool.map(job, [w.name for w in chosen]))
        if options.write:
            bars = [
                (w.name, result.ratio, w.target) for w, result in zip(chosen, results) if w.target
            ]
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="only workloads whose name matches this")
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
