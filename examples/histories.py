"""Predicts each basket's last item from the rest, with serrate and with padding and masks.

Usage: python examples/histories.py [FILE], where each line is a basket of item numbers. With no
file, the baskets are the words on each line of Python's help topics. It needs torch.
"""

from __future__ import annotations

import argparse
import functools
import re
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import torch
from measuring import peak_megabytes
from torch import Tensor

import serrate as sr

WIDTH, BATCH, NEGATIVES = 64, 2048, 128

Pool = Callable[[Tensor, Tensor, sr.Ragged], Tensor]


def embedded(table: Tensor, ids: Tensor) -> Tensor:
    return torch.nn.functional.embedding(ids, table)


def ragged_pool(
    table: Tensor, query: Tensor, history: sr.Ragged, look_up: Callable[..., Tensor]
) -> Tensor:
    """The mean of each history's vectors, plus attention over them with the mean as the query."""
    mean = sr.ragged.embedding_bag(table, history, "mean")
    items = history.with_values(look_up(table, history.values))
    products = items * sr.ragged.broadcast(mean @ query, history)
    weights = sr.ragged.softmax(history.with_values(products.values.sum(-1)))
    return mean + sr.ragged.sum(items, weights=weights)


def padded_pool(table: Tensor, query: Tensor, history: sr.Ragged) -> Tensor:
    """The same in plain PyTorch."""
    lengths = history.offsets.diff()
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    ids = torch.zeros(mask.shape, dtype=torch.int64).masked_scatter_(mask, history.values)
    items = torch.nn.functional.embedding(ids, table)
    mean = (mask[:, None].to(items.dtype) @ items)[:, 0] / lengths[:, None]
    scores = (items @ (mean @ query)[:, :, None])[:, :, 0].masked_fill(~mask, -torch.inf)
    return mean + (scores.softmax(1)[:, None] @ items)[:, 0]


class Model(torch.nn.Module):
    def __init__(self, items: int, pool: Pool) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.pool = pool
        self.table = torch.nn.Parameter(torch.randn(items, WIDTH) * 0.1)
        self.query = torch.nn.Parameter(torch.randn(WIDTH, WIDTH))

    def forward(self, history: sr.Ragged, target: Tensor) -> Tensor:
        """Cross-entropy of the held-out item against those of the batch's first baskets."""
        user = self.pool(self.table, self.query, history)
        targets = torch.nn.functional.embedding(target, self.table)
        scores = torch.cat([(user * targets).sum(1, keepdim=True), user @ targets[:NEGATIVES].T], 1)
        return -scores.log_softmax(1)[:, 0].mean()


def train(name: str, model: Model, batches: list[tuple[sr.Ragged, Tensor]], epochs: int) -> Tensor:
    longest = max(batches, key=lambda batch: batch[0].max_length)
    peak = peak_megabytes(lambda: model(*longest).backward())
    optimizer, losses = torch.optim.Adam(model.parameters(), 0.01, fused=True), []
    began = time.perf_counter()
    for batch in batches * epochs:
        optimizer.zero_grad()
        loss = model(*batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    step = (time.perf_counter() - began) / len(losses) * 1e3
    by_epoch = torch.tensor(losses).reshape(epochs, -1).mean(1)
    print(
        f"{name}: loss {by_epoch[0]:.4f} to {by_epoch[-1]:.4f}, "
        f"{step:.1f} ms a step, peak {peak:.1f} MB"
    )
    return by_epoch


def read_baskets(parser: argparse.ArgumentParser, path: Path | None) -> tuple[sr.Ragged, int]:
    """Those of two items or more, and the number of different items."""
    try:
        text = path.read_text("utf-8", errors="replace") if path else "\n".join(topics.values())
    except OSError as error:
        parser.error(f"cannot read {path}: {error.strerror}")
    ids: dict[str, int] = {}
    rows = [
        [ids.setdefault(w, len(ids)) for w in re.findall(r"\w+", line)]
        for line in text.splitlines()
    ]
    baskets = sr.Ragged.from_rows(rows, "int64")
    if baskets.max_length < 2:
        parser.error("it takes a line with two items")
    return baskets[baskets.lengths > 1], len(ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("it takes an epoch")
    baskets, items = read_baskets(parser, options.file)
    baskets = baskets.to("torch")
    histories, targets = baskets[:, :-1], sr.ragged.last(baskets)
    batches = [
        (histories[i : i + BATCH], targets[i : i + BATCH]) for i in range(0, len(baskets), BATCH)
    ]
    print(f"{len(baskets)} baskets of {items} items; histories of up to {histories.max_length}")

    models = {
        "ragged": Model(items, functools.partial(ragged_pool, look_up=embedded)),
        "padded": Model(items, padded_pool),
    }
    losses = [model(*batches[0]) for model in models.values()]
    gradients = [
        torch.autograd.grad(y, list(m.parameters())) for y, m in zip(losses, models.values())
    ]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-7)
    print("Loss and gradients match the padded version's")
    curves = [train(name, model, batches, options.epochs) for name, model in models.items()]
    torch.testing.assert_close(*curves, rtol=1e-3, atol=0)


if __name__ == "__main__":
    main()
