"""What a call costs before it does any work."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile

import numpy as np
import torch

import serrate as sr
from benchmarks.report import table, verdict
from benchmarks.timing import medians

TIMED = """
import time
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
FIRST_CALLS = {
    "`unzip`": "import serrate as sr; sr.unzip([1, 2, 3], [0, 1, 3], 2)",
    "threaded `tanh`": "import serrate as sr, numpy as np; n = 10**6\n"
    "sr.sparse.tanh(sr.Csr([0, n], np.arange(n), np.ones(n), (1, n)))",
}


def _seconds(code: str, scratch: str, cache: str) -> float:
    """In a new process that has bytecode files, as an installed package has."""
    settings = {"SERRATE_CACHE_DIR": cache, "PYTHONPYCACHEPREFIX": scratch}
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | settings
    command = [sys.executable, "-c", TIMED.format(code)]
    return float(subprocess.run(command, env=environment, check=True, capture_output=True).stdout)


def _small_calls(rounds: int) -> list[list[str]]:
    values, lod = np.arange(6, dtype=np.float32), np.array([0, 3, 3, 3, 4, 6])
    cells, starts = torch.from_numpy(values)[:, None], torch.from_numpy(lod)
    jagged = torch.ops.fbgemm.jagged_to_padded_dense
    sides = {"fbgemm": lambda: jagged(cells, [starts], [4], 0.0)}
    for host in ("numpy", "torch"):
        x = sr.Ragged(values, lod).to(host)
        a = sr.Csr(lod, [0, 1, 2, 0, 0, 1], values, (5, 3)).to(host)
        sides |= {
            f"`unzip` on {host}": lambda v=x.values, o=x.offsets: sr.unzip(v, o, 4),
            f"`pad` on {host}": lambda x=x: sr.ragged.pad(x),
            f"`tanh` on {host}": lambda a=a: sr.sparse.tanh(a),
            f"`split` in two on {host}": lambda v=x.values: sr.split(v, 2),
        }
    times = medians(sides, 10 * rounds)
    peer = times.pop("fbgemm")
    return [
        [
            f"Six elements: {name}",
            f"{t * 1e6:.1f} µs",
            f"below fbgemm's {peer * 1e6:.1f} µs",
            verdict(t < peer),
        ]
        for name, t in times.items()
    ]


def _start_up(rounds: int, scratch: str) -> list[list[str]]:
    warm = os.path.join(scratch, "warm")
    for code in FIRST_CALLS.values():
        _seconds(code, scratch, warm)
    pairs = [
        [_seconds(f"import {name}", scratch, warm) for name in ("serrate", "numpy")]
        for _ in range(rounds)
    ]
    ours, theirs = map(statistics.median, zip(*pairs))
    target = f"1.5 times NumPy's {theirs * 1e3:.0f} ms"
    rows = [["`import serrate`", f"{ours * 1e3:.0f} ms", target, verdict(ours <= 1.5 * theirs)]]
    for name, code in FIRST_CALLS.items():
        for state, limit in (("warm", 1), ("empty", 3)):
            caches = [warm if state == "warm" else tempfile.mkdtemp(dir=scratch) for _ in range(3)]
            t = statistics.median(_seconds(code, scratch, cache) for cache in caches)
            label = f"Import and first {name}, {state} cache"
            rows.append([label, f"{t:.2f} s", f"under {limit} s", verdict(t < limit)])
    return rows


def report(rounds: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        rows = _small_calls(rounds) + _start_up(rounds, scratch)
    return table(["What", "Ours", "Target", ""], rows)
