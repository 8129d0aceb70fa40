"""The figures that `serrate show` prints and draws."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serrate.containers.sparse.formats import Csr


class Lengths(NamedTuple):
    """How many rows have each length."""

    distinct: NDArray[Any]  # rising
    counts: NDArray[Any]

    @staticmethod
    def of(parts: Iterable[NDArray[Any]]) -> Lengths:
        tally: collections.Counter[int] = collections.Counter()
        for lengths in parts:
            tally.update(dict(zip(*(a.tolist() for a in np.unique(lengths, return_counts=True)))))
        return Lengths(*np.array(sorted(tally.items()), np.int64).reshape(-1, 2).T)

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    @property
    def elements(self) -> int:
        return int(self.distinct @ self.counts)

    def quantile(self, share: float) -> int:
        """The least length that this share of the rows does not exceed."""
        return int(self.distinct[np.searchsorted(self.counts.cumsum(), share * self.rows)])

    def histogram(self) -> list[tuple[str, int]]:
        """The rows of length 0, 1, 2, 3-4, 5-8 and so on, from the shortest to the longest."""
        least, most = self.quantile(0), self.quantile(1)
        ends = [-1, 0, *(2**n for n in range(most.bit_length() + 1))]
        return [
            (
                f"{low + 1:,}" + f"-{high:,}" * (high > low + 1),
                int(self.counts[(self.distinct > low) & (self.distinct <= high)].sum()),
            )
            for low, high in itertools.pairwise(ends)
            if high >= least and low < most
        ]

    def widths(self) -> list[int]:
        """Powers of two from about the median, and the longest row."""
        median, most = max(self.quantile(0.5), 1), self.quantile(1)
        powers = [2**n for n in range(median.bit_length() - 1, most.bit_length()) if 2**n < most]
        return [*powers[:8], most] if most else []

    def at_width(self, width: int) -> tuple[float, float, float]:
        """The shares of the result that is padding, of the rows cut, and of the elements cut."""
        kept = int(np.minimum(self.distinct, width) @ self.counts)
        longer = int(self.counts[self.distinct > width].sum())
        return 1 - kept / (width * self.rows), longer / self.rows, 1 - kept / self.elements


def pattern(x: Csr, height: int, width: int) -> NDArray[Any]:
    """The share of stored cells in each tile of a grid that is at most so large."""
    rows, columns = x.shape[:2]
    height, width = min(height, rows), min(width, columns)
    row_cuts, cuts = (
        [-(-size * i // n) for i in range(n + 1)] for size, n in ((rows, height), (columns, width))
    )
    counts = [
        np.bincount(np.searchsorted(cuts[1:], x.columns[start:stop], "right"), minlength=width)
        for start, stop in itertools.pairwise(x.offsets[row_cuts].tolist())
    ]
    cells = np.outer(np.diff(row_cuts), np.diff(cuts).astype(float))
    return np.asarray(np.array(counts) / cells)
