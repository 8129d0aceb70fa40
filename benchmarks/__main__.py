"""Prints the benchmark tables as Markdown."""

from __future__ import annotations

import argparse
import importlib
import warnings
from collections.abc import Iterable
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
MARKER = "<!-- `make bench` writes everything below. -->\n"
OWN_PAGES = ("files", "hosts")
PARTS = ("targets", "overheads", "variants", "data", "scaling", "devices", *OWN_PAGES)


def record(sections: Iterable[tuple[str, str]], page: Path, write: bool) -> None:
    text = ""
    for title, body in sections:
        section = f"\n## {title}\n\n{body}\n"
        print(section, end="", flush=True)
        text += section
    if write:
        page.write_text(page.read_text().partition(MARKER)[0] + MARKER + text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="only workloads whose name matches this")
    parser.add_argument("--rounds", type=int, default=31, help="samples of each side")
    parser.add_argument("--write", action="store_true", help="update the docs' tables and chart")
    parser.add_argument("--device", choices=("cpu", "cuda", "opencl", "portable"), default="cpu")
    options = parser.parse_args()
    is_apart = set(options.parts) <= set(OWN_PAGES)
    is_whole = (is_apart or options.parts == PARTS) and not options.only
    if options.write and (not is_whole or options.device != "cpu"):
        parser.error("--write needs a full run, or --parts files or hosts")
    warnings.filterwarnings("ignore", "Sparse ")
    if options.device != "cpu":
        from benchmarks import devices  # it needs none of the CPU's peers but torch

        print(devices.report(options.device, options.only, options.rounds))
        return
    if not is_apart:
        from benchmarks import cpu

        record(cpu.sections(options), DOCS / "benchmarks.md", options.write)
    for part in OWN_PAGES:
        if part in options.parts:
            sections = importlib.import_module(f"benchmarks.{part}").sections(options)
            record(sections, DOCS / f"{part}.md", options.write)


if __name__ == "__main__":
    main()
