"""Embeds a text's paragraphs in flat batches, and compares that with padded batches.

Usage: python examples/sentences.py [FILE]. It needs torch and transformers, and downloads
the model.
"""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from texts import paragraphs
from transformers import AutoModel, AutoTokenizer

import serrate as sr
import serrate.transformers

LONGEST = 256  # as sentence-transformers cuts this model's inputs


def embed_flat(model: Any, tokens: sr.Ragged, budget: int) -> torch.Tensor:
    means = []
    for rows in sr.ragged.batches(tokens, budget):
        batch = tokens[rows]
        hidden = model(**serrate.transformers.inputs(model, batch)).last_hidden_state
        means.append(sr.ragged.mean(batch.with_values(hidden[0])))
    return torch.nn.functional.normalize(torch.cat(means))


def embed_padded(model: Any, tokens: sr.Ragged, batches: list[Any]) -> torch.Tensor:
    means = torch.empty(len(tokens), model.config.hidden_size)
    for rows in batches:
        batch = tokens[rows]
        ids, mask = sr.ragged.pad(batch, fill=model.config.pad_token_id), sr.ragged.mask(batch)
        hidden = model(input_ids=ids, attention_mask=mask).last_hidden_state
        means[rows] = ((mask / mask.sum(1, keepdim=True))[:, None] @ hidden)[:, 0]
    return torch.nn.functional.normalize(means)


def sorted_under_budget(lengths: Any, budget: int) -> list[Any]:
    """Batches that are at most `budget` cells when padded: the stock model at its fastest."""
    rest, batches = np.argsort(-lengths, kind="stable"), []
    while len(rest):
        batch, rest = np.split(rest, [budget // lengths[rest[0]]])
        batches.append(batch)
    return batches


def padded_batches(lengths: Any, size: int, budget: int) -> dict[str, list[Any]]:
    cuts, falling = range(size, len(lengths), size), np.argsort(-lengths, kind="stable")
    return {
        f"Padded, {size} rows in file order": np.split(np.arange(len(lengths)), cuts),
        f"Padded, {size} rows sorted by length": np.split(falling, cuts),
        f"Padded, {budget} cells sorted by length": sorted_under_budget(lengths, budget),
    }


def median_seconds(ways: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            began = time.perf_counter()
            way()
            samples[name].append(time.perf_counter() - began)
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


@torch.inference_mode()
def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="by default, Python's help topics")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--sample", type=int, default=1000, help="paragraphs, evenly spread")
    parser.add_argument("--budget", type=int, default=2048, help="tokens in a flat batch")
    parser.add_argument("--batch", type=int, default=32, help="rows in a padded batch")
    parser.add_argument("--rounds", type=int, default=1, help="of timing, for a median")
    options = parser.parse_args(words)
    if min(options.sample, options.batch, options.rounds) < 1 or options.budget < LONGEST:
        parser.error(f"--budget must be at least {LONGEST}, and the other numbers at least 1")
    texts = paragraphs(parser, options.file)
    texts = texts[:: max(1, len(texts) // options.sample)][: options.sample]
    ids = AutoTokenizer.from_pretrained(options.model)(texts, truncation=True, max_length=LONGEST)
    tokens = sr.asragged(ids["input_ids"]).to("torch")
    lengths = tokens.lengths.numpy()
    print(f"{len(tokens)} paragraphs, {lengths.sum()} tokens")

    stock = AutoModel.from_pretrained(options.model)
    model = AutoModel.from_pretrained(options.model, attn_implementation="serrate")
    plans = padded_batches(lengths, options.batch, options.budget)
    ways = {"Flat": lambda: embed_flat(model, tokens, options.budget)}
    ways |= {name: lambda b=plan: embed_padded(stock, tokens, b) for name, plan in plans.items()}
    ours, theirs = ways["Flat"](), ways[list(plans)[-1]]()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4)
    print(f"The vectors equal the stock model's, to within {(ours - theirs).abs().max():.1e}")

    seconds = median_seconds(ways, options.rounds)
    print(f"Flat, {options.budget} tokens in file order: {seconds['Flat']:.2f} s")
    for name, plan in plans.items():
        share = 1 - lengths.sum() / sum(len(rows) * lengths[rows].max() for rows in plan)
        ratio = f"{seconds[name] / seconds['Flat']:.2f} times as long"
        print(f"{name}: {seconds[name]:.2f} s, {ratio}, {share:.1%} padding")


if __name__ == "__main__":
    main()
