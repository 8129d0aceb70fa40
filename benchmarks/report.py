"""Markdown tables and the chart."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path


def milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{float(f'{seconds * 1e3:.3g}'):g}"


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def draw(rows: Sequence[tuple[str, float, float]], path: Path) -> None:
    """A bar for each workload's ratio, with a tick at its target."""
    import matplotlib.pyplot as plt

    names, ratios, targets = zip(*rows[::-1])
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "serrate", "font.size": 9}):
        figure, axes = plt.subplots(figsize=(7, 1 + 0.24 * len(rows)), layout="constrained")
        axes.barh(names, ratios, color="#2a7f9e", label="serrate")
        axes.plot(targets, names, "|", color="black", markersize=11, mew=1.5, label="target")
        for i, (ratio, target) in enumerate(zip(ratios, targets)):
            axes.text(max(ratio, target) * 1.05, i, f"{ratio:.1f}", va="center")
        axes.set_xscale("log")
        axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
        axes.axvline(1, color="grey", linewidth=0.8)
        axes.set_xlabel("The fastest peer's time over ours")
        axes.margins(x=0.07, y=0.01)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper right", frameon=False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
