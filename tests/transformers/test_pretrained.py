"""The examples on pretrained models. They run in this process, which has paid for the imports."""

import importlib
import os
import re

import pytest

from tests.support.peers import ROOT, missing, need
from tests.support.transformers import built, transformers


def tokenizer_of(model):
    try:
        return transformers.AutoTokenizer.from_pretrained(model)
    except OSError as error:
        missing(f"needs the model {model}: {error}")


@pytest.fixture
def run(monkeypatch, capsys):
    def run(example, *words):
        monkeypatch.syspath_prepend(ROOT / "examples")
        importlib.import_module(example).main(list(map(str, words)))
        return capsys.readouterr().out

    return run


def test_flat_embeddings_equal_the_stock_models(run, data):
    tokenizer_of("sentence-transformers/all-MiniLM-L6-v2")
    sizes = "--sample=12", "--batch=4", "--budget=256", "--rounds=1"
    printed = run("sentences", data / "text" / "shakespeare.txt", *sizes)
    assert printed.startswith("12 paragraphs")
    assert float(re.findall(r"to within (\S+)", printed)[0]) < 1e-4
    assert len(re.findall(r"(file order|sorted by length): [\d.]+ s", printed)) == 4


def test_fine_tuning_on_flat_batches_has_the_padded_losses(run, tmp_path):
    need("accelerate")
    tokenizer = tokenizer_of(model := "distilbert/distilgpt2")
    if "SERRATE_TRIALS" not in os.environ:  # the real weights take many times as long
        small = built("gpt2", "eager", vocab_size=len(tokenizer), num_hidden_layers=1)
        for part in (tokenizer, small):
            part.save_pretrained(model := tmp_path)
    printed = run("finetuning", "--model", model, "--steps=2", "--batch=3", "--longest=32")
    assert "The loss at each of 2 steps is the same" in printed
    assert len(re.findall(r"s a step, peak \d+ MB", printed)) == 2
