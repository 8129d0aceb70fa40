"""Fine-tunes a language model to continue paragraphs, in flat batches and in padded ones.

Usage: python examples/finetuning.py [FILE]. It needs torch, transformers and accelerate, and
downloads the model.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from measuring import peak_megabytes
from texts import paragraphs
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

import serrate.transformers


class Clock(TrainerCallback):
    def __init__(self) -> None:
        self.seconds: list[float] = []
        self.last = 0.0

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.last = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        """From the end of the step before, so that making the batch counts."""
        self.seconds.append(time.perf_counter() - self.last)
        self.last = time.perf_counter()


def records_of(texts: list[str], tokenizer: Any, longest: int) -> list[dict[str, list[int]]]:
    """A paragraph's first line is its prompt, which the model reads and does not learn."""
    pairs = [(a, b) for a, _, b in (text.partition("\n") for text in texts) if b.strip()]
    records = []
    for first, rest in pairs:
        prompt, answer = tokenizer([f"{first}\n", rest], verbose=False)["input_ids"]
        if len(prompt) < longest:
            ids, labels = prompt + answer, [-100] * len(prompt) + answer
            records.append({"input_ids": ids[:longest], "labels": labels[:longest]})
    return records


def train(flat: bool, records: list[Any], tokenizer: Any, options: Any) -> list[float]:
    """The loss at each step."""
    implementation = "serrate" if flat else "sdpa"
    model = AutoModelForCausalLM.from_pretrained(options.model, attn_implementation=implementation)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):  # off, or the two runs could not be compared
            module.p = 0.0
    collator = serrate.transformers.Collator(model) if flat else DataCollatorForSeq2Seq(tokenizer)
    batches = []

    def collate(rows: list[Any]) -> Any:
        batches.append(rows)
        return collator(rows)

    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder,
            per_device_train_batch_size=options.batch,
            max_steps=options.steps,
            logging_steps=1,
            save_strategy="no",
            use_cpu=True,
            disable_tqdm=True,
        )
        trainer = Trainer(model, settings, collate, records, callbacks=[clock := Clock()])
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    largest = max(batches, key=lambda rows: sum(len(row["input_ids"]) for row in rows))

    def step() -> None:
        """For the peak memory, which leaves out the weights and the optimiser's state."""
        model(**collator(largest)).loss.backward()
        model.zero_grad()

    figures = (
        f"{statistics.mean(clock.seconds[1:]):.2f} s a step, peak {peak_megabytes(step):.0f} MB"
    )
    print(f"{'Flat' if flat else 'Padded'}: loss {losses[0]:.4f} to {losses[-1]:.4f}, {figures}")
    return losses


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="by default, Python's help topics")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--batch", type=int, default=8, help="rows in a step")
    parser.add_argument("--longest", type=int, default=256, help="tokens kept of a paragraph")
    options = parser.parse_args(words)
    if options.steps < 2 or options.batch < 1:
        parser.error("--steps must be at least 2, and --batch at least 1")
    texts = paragraphs(parser, options.file)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    spread = texts[:: max(1, len(texts) // (4 * options.steps * options.batch))]
    if not (records := records_of(spread, tokenizer, options.longest)):
        parser.error(f"no paragraph has a second line within {options.longest} tokens")

    flat, padded = (train(way, records, tokenizer, options) for way in (True, False))
    torch.testing.assert_close(flat, padded, rtol=1e-4, atol=0)
    difference = max(abs(a - b) for a, b in zip(flat, padded))
    print(f"The loss at each of {len(flat)} steps is the same, to within {difference:.1e}")


if __name__ == "__main__":
    main()
