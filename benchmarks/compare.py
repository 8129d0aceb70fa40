"""Runs one workload: checks every side's result, then times them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
import torch

import serrate as sr
from benchmarks.timing import Call, medians
from benchmarks.workloads import Sides


@dataclass
class Result:
    """Seconds for each side."""

    ours: float
    peers: dict[str, float]
    limit: float | None
    into: float | None

    @property
    def fastest_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.fastest_peer] / self.ours


@contextmanager
def threads(count: int) -> Iterator[None]:
    """The same threads for serrate, torch and fbgemm. NumPy, SciPy and Awkward have one."""
    ours, theirs = sr.get_num_threads(), torch.get_num_threads()
    sr.set_num_threads(count)
    torch.set_num_threads(count)
    try:
        yield
    finally:
        sr.set_num_threads(ours)
        torch.set_num_threads(theirs)


def _arrays(result: Any) -> list[Any]:
    """A result as flat NumPy arrays. Stored zeros are dropped, as SciPy's `maximum` drops them."""
    if isinstance(result, list | tuple):
        return [np.asarray(piece).ravel() for piece in result]
    if isinstance(result, sr.Csr):
        parts = result.values, result.columns, result.offsets
    elif isinstance(result, torch.Tensor) and result.layout is torch.sparse_csr:
        parts = result.values(), result.col_indices(), result.crow_indices()
    elif scipy.sparse.issparse(result):
        parts = result.data, result.indices, result.indptr
    else:
        return [np.asarray(result).ravel()]
    matrix = scipy.sparse.csr_array(tuple(map(np.asarray, parts)), tuple(result.shape), copy=True)
    matrix.eliminate_zeros()
    return [matrix.data, matrix.indices, matrix.indptr]


def _check(sides: Sides) -> None:
    ours = _arrays(sides.ours())
    for name, peer in sides.peers.items():
        peer()  # torch's first threaded call of an MKL function is now and then inaccurate
        for mine, theirs in zip(ours, _arrays(peer()), strict=True):
            exact = sides.exact or mine.dtype.kind != "f"
            if not (np.array_equal(mine, theirs) if exact else np.allclose(mine, theirs, 1e-6, 0)):
                raise AssertionError(f"our result differs from {name}'s")


def compare(sides: Sides, rounds: int, before: Call | None = None, extras: bool = True) -> Result:
    _check(sides)
    contenders = sides.peers
    if not extras:  # only the ratio is wanted, so peers that are far behind need no more rounds
        first = medians(sides.peers, 1)
        contenders = {n: sides.peers[n] for n in first if first[n] < 3 * min(first.values())}
    calls = {"ours": sides.ours, **contenders}
    if extras and sides.limit:
        calls["limit"] = sides.limit
    if extras and (into := sides.into):
        out = sides.ours()
        calls["into"] = lambda: into(out)
    times = medians(calls, rounds, before)
    peers = {name: times[name] for name in contenders}
    return Result(times["ours"], peers, times.get("limit"), times.get("into"))
