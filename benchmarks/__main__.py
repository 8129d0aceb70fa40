"""Prints the benchmark tables as Markdown."""

from __future__ import annotations

import argparse
import warnings
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "benchmarks.md"
MARKER = "<!-- `make bench` writes everything below. -->\n"
PARTS = ("targets", "overheads", "variants", "data", "scaling", "devices")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="only workloads whose name matches this")
    parser.add_argument("--rounds", type=int, default=31, help="samples of each side")
    parser.add_argument("--write", action="store_true", help="update the docs' tables and chart")
    parser.add_argument("--device", choices=("cpu", "cuda", "opencl", "portable"), default="cpu")
    options = parser.parse_args()
    if options.write and (options.only or options.parts != PARTS or options.device != "cpu"):
        parser.error("--write needs a full run")
    warnings.filterwarnings("ignore", "Sparse ")
    if options.device != "cpu":
        from benchmarks import devices  # it needs none of the CPU's peers but torch

        print(devices.report(options.device, options.only, options.rounds))
        return
    from benchmarks import cpu

    text = ""
    for title, body in cpu.sections(options):
        section = f"\n## {title}\n\n{body}\n"
        print(section, end="", flush=True)
        text += section
    if options.write:
        PAGE.write_text(PAGE.read_text().partition(MARKER)[0] + MARKER + text)


if __name__ == "__main__":
    main()
