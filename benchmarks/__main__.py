"""Prints the benchmark tables as Markdown."""

from __future__ import annotations

import argparse
import importlib
import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import serrate as sr
from benchmarks import behind, pages

DOCS = Path(__file__).resolve().parents[1] / "docs"
# The parts that have a module of their own, and the page that each writes.
OWN_PAGES = {
    **{part: part for part in ("attention", "files", "hosts", "porting", "sweep")},
    "convolution": "sparse-networks",
    **dict.fromkeys(("embeddings", "graphs", "sampling", "sentences"), "models"),
}
PARTS = ("targets", "overheads", "variants", "data", "scaling", "devices", *OWN_PAGES)


def record(sections: Iterable[tuple[str, str]], page: Path, write: bool) -> None:
    """Each section is written as soon as it is measured, so a run that is cut short keeps some."""
    for title, body in sections:
        print(f"\n## {title}\n\n{body}", flush=True)
        if write:
            pages.write(page, title, body)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="only workloads whose name matches this")
    parser.add_argument("--rounds", type=int, default=15, help="the most samples of each side")
    parser.add_argument("--write", action="store_true", help="update the docs' tables and chart")
    parser.add_argument("--device", choices=("cpu", "cuda", "opencl", "portable"), default="cpu")
    options = parser.parse_args()
    if options.write and (options.only or options.device != "cpu"):
        parser.error("--write records whole parts, so it goes with neither --only nor --device")
    # NumPy asks Linux for huge pages, which make a large result several times cheaper to fault in.
    # torch does so only with this setting. Both are read once, so they precede the imports.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ["POLARS_MAX_THREADS"] = str(sr.get_num_threads())
    warnings.filterwarnings("ignore", "Sparse ")
    if options.device != "cpu":
        from benchmarks import devices  # it needs none of the CPU's peers but torch

        print(devices.report(options.device, options.only, options.rounds))
        return
    if set(options.parts) - set(OWN_PAGES):
        from benchmarks import cpu

        record(cpu.sections(options), DOCS / "benchmarks.md", options.write)
    for part, page in OWN_PAGES.items():
        if part in options.parts:
            sections = importlib.import_module(f"benchmarks.{part}").sections(options)
            record(sections, DOCS / f"{page}.md", options.write)
    if options.write:
        names = "benchmarks", "models", "attention", "sparse-networks", "files", "hosts"
        summary = behind.summary(DOCS / f"{name}.md" for name in names)
        print(f"\n## {behind.TITLE}\n\n{summary}")
        pages.write(DOCS / "benchmarks.md", behind.TITLE, summary, first=True)


if __name__ == "__main__":
    main()
