"""Ragged attention and grouped products, beside the fastest ways that torch has on a CPU."""

from __future__ import annotations

import argparse
import itertools
import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence

import serrate as sr
from benchmarks import inputs
from benchmarks.report import against, table
from benchmarks.timing import medians

BUCKETS = 8
# Rows, median length, heads, head width, causality, and the targets without and with gradients.
ATTENTION = {
    "Histories": (1000, 12, 2, 32, True, (4, 3)),
    "Sentences": (250, 25, 12, 32, False, (1.8, 1.8)),
    "Documents": (30, 200, 12, 64, True, (1.6, 1.5)),
    "One row of 4,096": (1, 4096, 4, 64, True, (None, None)),
}
# Elements, groups, width, and the target without gradients.
GROUPED = {
    "8 groups": (8200, 8, 128, 0.9),
    "1,000 groups": (8200, 1000, 128, 2),
    "8 groups, width 1,024": (2048, 8, 1024, None),
}
HEADER = ["Workload", "Ours, ms", "Peers, ms", "Ratio", "Target", "Share of the limit"]


def multiply_rate(rounds: int) -> float:
    """Multiplications a second in a large dense product. A BLAS may not know this processor."""
    x = torch.randn(1500, 1500)
    array, row = x.numpy(), sr.Ragged(x, [0, len(x)])
    ways = lambda: sr.ragged.matmul(row, x[None]), lambda: x @ x, lambda: array @ array
    return len(x) ** 3 / min(medians({"": way}, rounds)[""] for way in ways * 3)


def _timed(forward: Callable[[], list[Any]], leaves: list[Any], is_trained: bool) -> Any:
    """The call to time. The results' gradients are made beforehand."""
    if not is_trained:
        return torch.no_grad()(forward)
    seeds = [torch.ones_like(y) for y in forward()]
    return lambda: torch.autograd.grad(forward(), leaves, seeds)


def _batched(arrays: list[Any], offsets: Any, groups: list[Any], causal: bool) -> tuple[Any, Any]:
    """torch's attention on padded batches of these rows, and its inputs."""
    batches, masks, lengths = [], [], torch.from_numpy(np.diff(offsets))
    rows = [x.detach().split(lengths.tolist()) for x in arrays]
    for group in groups:
        padded = (pad_sequence([x[i] for i in group], batch_first=True) for x in rows)
        batches.append([x.transpose(1, 2).contiguous().requires_grad_() for x in padded])
        seen = torch.arange(int(lengths[group].max())) < lengths[group][:, None, None, None]
        masks.append(None if causal or seen.all() else torch.where(seen, 0, -torch.inf))

    def forward() -> list[Any]:
        return [
            scaled_dot_product_attention(*batch, mask, is_causal=causal)
            for batch, mask in zip(batches, masks)
        ]

    return forward, [x for batch in batches for x in batch]


def _attention(name: str, rounds: int, rate: float) -> Iterator[list[str]]:
    rows, median, heads, depth, causal, targets = ATTENTION[name]
    offsets = inputs.offsets(rows, median) if rows > 1 else np.array([0, median])
    lengths, bounds = np.diff(offsets), torch.from_numpy(offsets)
    arrays = [torch.randn(offsets[-1], heads, depth, requires_grad=True) for _ in "qkv"]

    def ours() -> list[Any]:
        q = sr.Ragged(arrays[0], bounds)
        return [sr.ragged.attention(q, *map(q.with_values, arrays[1:]), causal=causal).values]

    ways = {"row by row": np.arange(rows)[:, None]}
    if rows > BUCKETS:
        ways["buckets"] = np.array_split(lengths.argsort(), BUCKETS)
    sides = {way: _batched(arrays, offsets, list(groups), causal) for way, groups in ways.items()}
    expected = torch.cat([y[0].transpose(0, 1) for y in sides["row by row"][0]()])
    torch.testing.assert_close(ours()[0], expected, atol=1e-5, rtol=1e-4)
    sides["ours"] = ours, arrays
    pairs = (lengths * (lengths + 1) // 2 if causal else lengths**2).sum()
    for is_trained, target in zip((False, True), targets):
        times = medians({way: _timed(*side, is_trained) for way, side in sides.items()}, rounds)
        mine, needed = times.pop("ours"), pairs * heads * depth * (7 if is_trained else 2)
        title = name + ", with gradients" * is_trained
        yield [title, *against(mine, times, target), f"{needed / mine / rate:.0%}"]


def _grouped(name: str, rounds: int, rate: float) -> Iterator[list[str]]:
    total, groups, width, target = GROUPED[name]
    shares = np.random.default_rng(0).lognormal(0, inputs.SIGMA, groups).cumsum()
    offsets = torch.tensor([0, *(total * shares / shares[-1]).round()], dtype=torch.int32)
    x = torch.randn(total, width, requires_grad=True)
    weights = torch.randn(groups, width, width, requires_grad=True)
    spans = list(itertools.pairwise(offsets.tolist()))
    apart = [
        [z.detach().requires_grad_() for z in (x[a:b], w)] for (a, b), w in zip(spans, weights)
    ]
    sides = {
        "ours": (lambda: [sr.ragged.matmul(sr.Ragged(x, offsets), weights).values], [x, weights]),
        "grouped_mm": (lambda: [torch._grouped_mm(x, weights, offsets[1:])], [x, weights]),
        "a loop": (lambda: [a @ b for a, b in apart], [z for pair in apart for z in pair]),
    }
    torch.testing.assert_close(
        sides["ours"][0]()[0], sides["grouped_mm"][0]()[0], atol=1e-3, rtol=0
    )
    for is_trained in (False, True):
        times = medians({way: _timed(*side, is_trained) for way, side in sides.items()}, rounds)
        mine, needed = times.pop("ours"), total * width**2 * (3 if is_trained else 1)
        cells = against(mine, times, None if is_trained else target)
        yield [name + ", with gradients" * is_trained, *cells, f"{needed / mine / rate:.0%}"]


def sections(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    torch.set_num_threads(sr.get_num_threads())
    torch.manual_seed(0)
    rate = multiply_rate(options.rounds)
    limit = f"The limit is {2 * rate / 1e9:.0f} GFLOP/s. With torch {version('torch')}."
    for title, workloads, measured in (
        ("Speed of attention", ATTENTION, _attention),
        ("Speed of grouped products", GROUPED, _grouped),
    ):
        names = [name for name in workloads if re.search(options.only, name)]
        rows = [row for name in names for row in measured(name, options.rounds, rate)]
        yield title, f"{table(HEADER, rows)}\n\n{limit}"
