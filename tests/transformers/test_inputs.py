"""What `inputs` and `Collator` make, and what they and the attention refuse."""

import pickle
import re

import numpy as np
import pytest

import serrate as sr
from tests.support.peers import ROOT, need
from tests.support.transformers import ROWS, built, cache_argument, padded, torch, transformers

inputs, Collator = need("serrate.transformers").inputs, need("serrate.transformers").Collator
LABELS = [[-100, *row[1:]] if len(row) % 2 else row for row in ROWS]
RECORDS = [{"input_ids": row, "labels": labels} for row, labels in zip(ROWS, LABELS)]
IDS = torch.tensor([[3, 4, 5, 6]])


def plain(arguments):
    return {name: np.asarray(value).tolist() for name, value in arguments.items()}


def test_the_arguments_are_those_that_transformers_gives_flash_attention():
    model, expected = (
        built("llama"),
        transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)(RECORDS),
    )
    model.config._attn_implementation = "flash_attention_2"
    collate = pickle.loads(pickle.dumps(Collator(model)))
    for found in (inputs(model, ROWS, labels=LABELS), collate(RECORDS)):
        assert found.pop("use_cache") is False
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_rows_of_any_kind_are_taken_and_left_unchanged(host):
    model, x = built("gpt2"), sr.Ragged.from_rows([[3, 4], [5, 6]], "int64").to(host)
    narrow = sr.Ragged.from_rows(x.tolist(), "uint8")
    for rows in (x, x.values.reshape(2, 2), list(x), narrow, sr.ragged.pack(x, 4)):
        found = plain(inputs(model, rows, labels=x))
        assert (found["input_ids"], found["labels"]) == ([[3, 4, 5, 6]], [[-100, 4, -100, 6]])
    assert x.tolist() == [[3, 4], [5, 6]]


def test_only_a_model_that_shifts_labels_loses_the_first_or_gets_them_unasked():
    records = [
        {"input_ids": [3, 4], "token_type_ids": [0, 1]},
        {"input_ids": [5], "token_type_ids": [1]},
    ]
    causal, masked = (plain(Collator(built(kind))(records)) for kind in ("llama", "bert"))
    assert (causal["labels"], "token_type_ids" in causal) == ([[-100, 4, -100]], False)
    assert (masked["token_type_ids"], "labels" in masked) == ([[0, 1, 1]], False)
    assert plain(inputs(built("bert"), [[3, 4], [5]], labels=[[7, 8], [9]]))["labels"] == [
        [7, 8, 9]
    ]


def test_padded_and_packed_records_give_their_rows():
    collate = Collator(built("gpt2"))
    expected = plain(collate([{"input_ids": row} for row in ([5, 6, 7], [8, 9], [4])]))
    bins = [[5, 6, 7, 8, 9, 0], [4, 0, 0, 0, 0, 0]], [[0, 1, 2, 0, 1, 0], [0] * 6]
    segments = [[0, 0, 0, 1, 1, -1], [2, -1, -1, -1, -1, -1]]
    for names, columns in (
        (("input_ids", "attention_mask"), padded([[5, 6, 7], [], [8, 9], [4]], "left")),
        (("input_ids", "position_ids", "attention_mask"), (*bins, np.array(segments) >= 0)),
        (("values", "positions", "segments"), (*bins, segments)),
        (("input_ids", "position_ids"), ([[5, 6, 7, 8, 9], [4]], [[2, 3, 4, 2, 3], [2]])),
    ):
        assert plain(collate([dict(zip(names, record)) for record in zip(*columns)])) == expected
    # Trainer drops `segments`. Then each place of filler is a row that has no target.
    found = plain(collate([{"input_ids": bins[0][0], "position_ids": bins[1][0]}]))
    assert (found["cu_seq_lens_q"], found["labels"]) == (
        [0, 3, 5, 6],
        [[-100, 6, 7, -100, 9, -100]],
    )


def test_trainer_takes_a_streamed_data_set(tmp_path):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(RECORDS)

    need("accelerate")
    model, quiet = built("llama"), {"use_cpu": True, "save_strategy": "no", "disable_tqdm": True}
    expected = model(**inputs(model, ROWS, labels=LABELS)).loss.item()
    settings = transformers.TrainingArguments(tmp_path, max_steps=1, **quiet)
    done = transformers.Trainer(model, settings, Collator(model), Stream()).train()
    assert done.training_loss == pytest.approx(expected, rel=1e-5)


def test_a_collator_follows_its_model_to_another_implementation():
    collate = Collator(torch.nn.Sequential(model := built("distilbert")))
    model.set_attn_implementation("eager")
    mask = collate([{"input_ids": [3]}, {"input_ids": [4]}])["attention_mask"]
    assert mask.tolist() == [[[[0, -np.inf], [-np.inf, 0]]]]


def test_the_manual_lists_the_known_models():
    listed = re.findall(
        r"^\| (?:En|De)coders \|.*", (ROOT / "docs/transformers.md").read_text("utf-8"), re.M
    )
    assert set(re.findall("`(.*?)`", "".join(listed))) == need("serrate.transformers.models").KNOWN


def with_flex_attention():
    model = built("llama")
    model.config._attn_implementation = "flex_attention"
    return model


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: inputs(ROWS, ROWS), TypeError, "^inputs: model must be a Transformers model"),
        (
            lambda: Collator(built("mpnet", "eager")),
            ValueError,
            "^Collator: MPNetForMaskedLM is of",
        ),
        (lambda: inputs(with_flex_attention(), ROWS), ValueError, "='flex_attention'"),
        (
            lambda: Collator(built("bert", head="AutoModelForSequenceClassification")),
            ValueError,
            "BertForSequenceClassification would take a flat batch for a single row",
        ),
        (lambda: Collator(built("gpt2", add_cross_attention=True)), ValueError, "add_cross_att"),
        (
            lambda: inputs(built("gemma2", "eager", use_bidirectional_attention=True), ROWS),
            ValueError,
            "use_bi",
        ),
        (lambda: inputs(built("gpt2").base_model, ROWS, labels=ROWS), TypeError, "takes no labels"),
        (lambda: inputs(built("gpt2"), [[2], [2] * 33]), ValueError, "row 1 has 33 tokens.* 32"),
        (lambda: inputs(built("roberta"), [[2] * 31]), ValueError, "has positions for 30"),
        (lambda: inputs(built("llama", "sdpa"), np.ones((2**20, 4), int)), MemoryError, "TiB"),
    ],
)
def test_a_model_that_cannot_take_the_rows(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("rows", "labels", "error", "message"),
    [
        ([[], []], None, ValueError, "at least one token"),
        ([[1.5]], None, TypeError, "x must hold integers, but holds float64"),
        ([[[1], [2]]], None, ValueError, "x must have one ragged level, but has 2"),
        (np.ones((1, 2, 3), int), None, ValueError, "one number for each token"),
        ([[1, 2], [3]], [[1], [2, 3]], ValueError, "row 0 has 2 elements in x and 1 in labels"),
        (
            sr.ragged.pack([[1, 2]], 4),
            [[1]],
            ValueError,
            "2 elements in the source and 1 in labels",
        ),
    ],
)
def test_bad_rows(rows, labels, error, message):
    with pytest.raises(error, match=message):
        inputs(built("gpt2"), rows, labels=labels)


@pytest.mark.parametrize(
    ("records", "error", "message"),
    [
        ([[1, 2]], TypeError, "each record must be a dict"),
        ([{"text": "To be"}], ValueError, r"must have input_ids, but record 0 has only \['text'\]"),
        ([RECORDS[0], {"input_ids": [1]}], ValueError, "must have labels, but record 1"),
        ([{"input_ids": [1], "labels": [1, 2]}], ValueError, "1 elements in input_ids and 2 in"),
        ([], ValueError, "at least one token"),
    ],
)
def test_bad_records(records, error, message):
    with pytest.raises(error, match=f"^Collator: .*{message}"):
        Collator(built("gpt2"))(records)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"s_aux": torch.ones(4)}, "LlamaAttention is given s_aux"),
        ({"position_bias": torch.ones(1, 4, 4, 4)}, "is given position_bias"),
        ({"output_attentions": True}, "is given output_attentions"),
        ({"attention_mask": torch.zeros(1, 1, 4, 4)}, r"finished attention_mask of shape \(1, 1"),
        ({"attention_mask": torch.ones(1, 4, 4)}, r"attention_mask must be \[1, tokens\]"),
        ({"cu_seq_lens_q": torch.tensor([0, 3])}, r"cu_seq_lens_q must rise from 0 to 4.*\[0 3\]"),
    ],
)
def test_an_option_that_attention_cannot_honour(options, message):
    with pytest.raises(ValueError, match=message):
        built("llama")(IDS, **options)


def test_rows_in_one_line_cannot_continue_a_cache():
    model, cache = built("llama"), transformers.DynamicCache()
    name = cache_argument(model)
    model(IDS, **{name: cache})
    with pytest.raises(ValueError, match="position_ids start again"):
        model(IDS, position_ids=torch.tensor([[4, 5, 0, 1]]), **{name: cache})
    with pytest.raises(ValueError, match="cu_seq_lens_"):
        model.generate(**inputs(model, ROWS), max_new_tokens=2)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("mpnet", {}, "MPNet uses the attention mask in its own code"),
        ("bloom", {}, "Bloom uses the attention mask in its own code"),
        ("gemma2", {"use_bidirectional_attention": True}, "has is_causal=False, but its model's"),
    ],
)
def test_a_model_that_attention_cannot_serve(kind, options, message):
    with pytest.raises(ValueError, match=message):
        built(kind, **options)(IDS)


def test_a_mask_of_another_pattern():
    config, states = built("llama").config, torch.ones(1, 4, 16)
    make = transformers.masking_utils.create_causal_mask
    with pytest.raises(ValueError, match="Llama asks for a mask made by or_masks"):
        make(config, states, None, None, or_mask_function=lambda b, h, q, k: k < 2)


@pytest.mark.filterwarnings("ignore")
def test_an_exported_model_would_keep_one_batchs_rows():
    model = built("distilbert").requires_grad_(False)
    for export in (torch.export.export, lambda m, ids: torch.jit.trace(lambda x: m(x).logits, ids)):
        with pytest.raises(ValueError, match="cannot be exported"):
            export(model, (IDS,))
