"""From `serrate pack`, through `datasets`, to a step of `Trainer`."""

import copy

import pytest

from tests.support.peers import need


@pytest.mark.parametrize(
    ("flags", "has_labels", "attention"),
    [
        ("--columns input_ids,labels,attention_mask", True, "serrate"),
        ("--columns input_ids,labels", True, "sdpa"),
        ("--columns input_ids", False, "sdpa"),
        ("--column input_ids", False, "sdpa"),
    ],
)
def test_a_step_equals_that_of_each_row_alone(
    serrate, torch, rng, monkeypatch, flags, has_labels, attention
):
    datasets, transformers = need("datasets"), need("transformers")
    collator = need("serrate.transformers").Collator
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)  # or it reports each load
    ids = [rng.integers(0, 30, n).tolist() for n in (5, 9, 2, 0, 7, 3, 1, 12, 4)]
    labels = [[-100] * (len(row) // 3) + row[len(row) // 3 :] for row in ids] if has_labels else ids
    table = {"input_ids": ids, "labels": labels, "attention_mask": [[1] * len(row) for row in ids]}
    need("pyarrow.parquet").write_table(need("pyarrow").table(table), "in.parquet")
    serrate(f"pack in.parquet packed --capacity 16 --window 5 --fill 7 {flags}")
    bins = datasets.load_dataset("parquet", data_dir="packed", split="train", cache_dir="cache")

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=30, **sizes, num_hidden_layers=1, initializer_range=0.5
    )
    model = transformers.LlamaForCausalLM(config)
    alone = copy.deepcopy(model)
    model.set_attn_implementation(attention)
    pairs = [(torch.tensor([x]), torch.tensor(y[1:])) for x, y in zip(ids, labels) if len(x) > 1]
    logits = torch.cat([alone(x).logits[0, :-1] for x, _ in pairs])
    loss = torch.nn.functional.cross_entropy(logits, torch.cat([y for _, y in pairs]))
    loss.backward()

    arguments = transformers.TrainingArguments(
        "run",
        per_device_train_batch_size=len(bins),
        max_steps=1,
        optim="sgd",
        learning_rate=1.0,
        max_grad_norm=0,
        use_cpu=True,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        remove_unused_columns="--columns" in flags,
    )
    trainer = transformers.Trainer(model, arguments, collator(model), bins)
    assert trainer.train().training_loss == pytest.approx(loss.item(), rel=1e-5)
    for after, before in zip(model.parameters(), alone.parameters(), strict=True):
        torch.testing.assert_close(after, before - before.grad, rtol=1e-4, atol=1e-5)
