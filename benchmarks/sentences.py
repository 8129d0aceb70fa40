"""A whole sentence model in flat batches, against stock Transformers on length-sorted ones."""

from __future__ import annotations

import argparse
import functools
import importlib
import os
import re
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

import serrate as sr
from benchmarks.report import against, table

ROOT = Path(__file__).resolve().parents[1]
NAME, MODEL, TARGET = "all-MiniLM-L6-v2, whole model", "sentence-transformers/all-MiniLM-L6-v2", 1.3
BATCH = 32  # rows, as sentence-transformers has it
# Sorting a small sample would leave the peer more padding than it has on the whole text. So the
# whole text is sorted, and some of its batches are taken. Fewer would miss the longest rows.
EVERY = 10
BUDGET = 2048  # tokens; the fastest power of two from 512 to 4096


@torch.inference_mode()
def _rows(path: Path, rounds: int) -> Iterator[list[str]]:
    sys.path.append(str(ROOT / "examples"))
    example = importlib.import_module("sentences")
    texts = example.paragraphs(argparse.ArgumentParser(), path)
    ids = AutoTokenizer.from_pretrained(MODEL)(texts, truncation=True, max_length=example.LONGEST)
    whole = sr.asragged(ids["input_ids"])
    falling = np.argsort(-whole.lengths, kind="stable")
    taken = np.split(falling, range(BATCH, len(whole), BATCH))[EVERY // 2 :: EVERY]
    in_order = np.sort(np.concatenate(taken))
    tokens, by_rows = whole[in_order].to("torch"), [in_order.searchsorted(rows) for rows in taken]
    by_cells = [
        rows[part]
        for rows in by_rows
        for part in example.sorted_under_budget(whole.lengths[in_order[rows]], BUDGET)
    ]
    stock = AutoModel.from_pretrained(MODEL)
    model = AutoModel.from_pretrained(MODEL, attn_implementation="serrate")
    padded = functools.partial(example.embed_padded, stock, tokens)
    sides = {
        "ours": functools.partial(example.embed_flat, model, tokens, BUDGET),
        f"{BATCH} rows": functools.partial(padded, by_rows),
        f"at most {BUDGET} cells": functools.partial(padded, by_cells),
    }
    torch.testing.assert_close(sides["ours"](), padded(by_cells), rtol=0, atol=1e-4)
    times = example.median_seconds(sides, min(rounds, 3))  # each takes seconds
    yield [NAME, f"{len(tokens.values):,}", *against(times.pop("ours"), times, TARGET)]


def sections(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    folder = Path(os.environ.get("SERRATE_DATA", ROOT.parent / "shared" / "data"))
    if re.search(options.only, NAME) and (path := folder / "text" / "shakespeare.txt").exists():
        torch.set_num_threads(sr.get_num_threads())
        header = ["Workload", "Tokens", "Ours, ms", "Peers, ms", "Ratio", "Target"]
        method = (
            f"Shakespeare's paragraphs, sorted by length: every {EVERY}th batch of {BATCH}. Ours "
            f"takes them in file order. With transformers {version('transformers')}."
        )
        yield "A sentence model", f"{table(header, _rows(path, options.rounds))}\n\n{method}"
