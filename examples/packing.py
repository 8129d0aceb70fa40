"""Packs a text's paragraphs for a language model, and compares that with padding them.

Usage: python examples/packing.py [FILE]. It needs torch and transformers, and downloads the model.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from texts import paragraphs
from transformers import AutoModelForCausalLM, AutoTokenizer

import serrate as sr

IGNORE = -100


def token_losses(model: Any, tokens: Any, labels: Any, **inputs: Any) -> torch.Tensor:
    logits = model(tokens, use_cache=False, **inputs).logits
    losses = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1), labels.flatten(), reduction="none"
    )
    return losses.reshape(labels.shape)


def packed_losses(model: Any, packed: sr.ragged.Packed, bins: slice) -> torch.Tensor:
    return token_losses(
        model,
        packed.values[bins],
        # Not `packed.values` shifted by one: a document's last token would predict the next one's.
        packed.labels(shifted=True, ignore=IGNORE)[bins],
        position_ids=packed.positions[bins],
        # Eager attention adds the mask to the scores, so a boolean one would hide nothing.
        attention_mask=packed.attention_mask(dtype=model.dtype)[bins],
    )


def padded_losses(model: Any, batch: sr.Ragged) -> torch.Tensor:
    labels = sr.ragged.pad(sr.ragged.shift(batch, -1, fill=IGNORE), fill=IGNORE)
    return token_losses(model, sr.ragged.pad(batch), labels, attention_mask=sr.ragged.mask(batch))


@torch.no_grad()
def check_losses(model: Any, sample: sr.Ragged, capacity: int) -> None:
    packed = sr.ragged.pack(sample, capacity)
    losses = [packed_losses(model, packed, slice(i, i + 1)) for i in range(len(packed.values))]
    ours = sr.ragged.sum(packed.unpack(torch.cat(losses))) / (sample.lengths - 1)
    alone = torch.stack([model(tokens[None], labels=tokens[None]).loss for tokens in sample])
    torch.testing.assert_close(ours, alone, rtol=1e-4, atol=1e-4)
    print(f"Loss of each of {len(sample)} documents, packed into {len(packed.values)} bins:")
    print(f"  equal to its loss alone, to within {(ours - alone).abs().max():.1e}")


def time_steps(model: Any, sample: sr.Ragged, capacity: int, batch_size: int) -> None:
    """A step is the forward and backward pass for `batch_size` documents."""
    seconds = {"padded": 0.0, "packed": 0.0}
    starts = range(0, len(sample), batch_size)
    for start in starts:
        batch = sample[start : start + batch_size]
        for way in seconds:
            began = time.perf_counter()
            if way == "padded":
                losses = padded_losses(model, batch)
            else:
                losses = packed_losses(model, sr.ragged.pack(batch, capacity), slice(None))
            losses.sum().backward()
            seconds[way] += time.perf_counter() - began
            model.zero_grad()
    times = ", ".join(f"{way} {total / len(starts):.2f} s" for way, total in seconds.items())
    print(f"Time per step of {batch_size} documents: {times}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="by default, Python's help topics")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--capacity", type=int, default=256)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--sample", type=int, default=64, help="documents to run the model on")
    options = parser.parse_args()
    texts, capacity = paragraphs(parser, options.file), options.capacity
    tokens = AutoTokenizer.from_pretrained(options.model)(texts, verbose=False)["input_ids"]
    documents = sr.Ragged.from_rows(tokens, "int64").to("torch")
    # A split document loses its context, and one token predicts nothing.
    whole = documents[(documents.lengths > 1) & (documents.lengths <= capacity)]
    if not len(whole):
        parser.error(f"no paragraph has from 2 to {capacity} tokens")

    total, rng = len(documents.values), np.random.default_rng(0)
    packed = sr.ragged.pack(documents, capacity, overlong="split")
    shuffled = whole[rng.permutation(len(whole))]
    batches = (shuffled[i : i + options.batch] for i in range(0, len(whole), options.batch))
    cells = sum(len(batch) * batch.max_length for batch in batches)
    print(f"{len(documents)} documents, {total} tokens: {packed}")
    print(
        f"Share of padding: padded to each batch's longest {1 - len(whole.values) / cells:.1%},",
        end=" ",
    )
    print(f"packed {1 - total / packed.values.numel():.1%}")

    model = AutoModelForCausalLM.from_pretrained(options.model).eval()
    check_losses(model, shuffled[: options.sample], capacity)
    time_steps(model, shuffled[: options.sample], capacity, options.batch)


if __name__ == "__main__":
    main()
