"""However rows share a batch, each gives what it gives alone under eager attention."""

import os

import pytest

import serrate as sr
from tests.support.peers import need
from tests.support.transformers import (
    DECODERS,
    ENCODERS,
    PAD,
    ROWS,
    alone,
    assert_rows_close,
    built,
    cache_argument,
    padded,
    torch,
    transformers,
)

inputs = need("serrate.transformers").inputs
MAIN = ENCODERS + DECODERS
# Importing every listed model takes long, so the others run only with SERRATE_TRIALS.
LISTED = (
    sorted(need("serrate.transformers.models").KNOWN) if "SERRATE_TRIALS" in os.environ else MAIN
)
LENGTHS = list(map(len, ROWS))


def checkpoint(model):
    getattr(model, "activation_checkpointing_enable", model.gradient_checkpointing_enable)()


def own_positions(kind, ids, mask):
    """RoBERTa finds them itself."""
    counts_itself = kind in need("serrate.transformers.models").COUNTING_FROM_PADDING
    return {} if counts_itself else {"position_ids": (mask.cumsum(1) - 1).clamp(min=0)}


@pytest.mark.parametrize("kind", LISTED)
@torch.no_grad()
def test_flat_and_packed_under_each_implementation(kind):
    model, packed = built(kind), sr.ragged.pack(sr.asragged(ROWS).to("torch"), 10, fill=-1)
    for implementation in ("serrate", "eager", *["sdpa"] * (kind != "gemma2")):  # it has no softcap
        model.set_attn_implementation(implementation)
        (flat,) = model(**inputs(model, [[], *ROWS, []])).logits
        assert_rows_close(flat.split(LENGTHS), alone(kind))
        assert_rows_close(packed.unpack(model(**inputs(model, packed)).logits), alone(kind))


@pytest.mark.parametrize("kind", LISTED)
@torch.no_grad()
def test_padded_on_either_side(kind):
    model = built(kind)
    for side in ("left", "right"):
        ids, mask = padded(ROWS, side)
        logits = model(ids, attention_mask=mask, **own_positions(kind, ids, mask)).logits
        assert logits.isfinite().all()
        assert_rows_close(logits[mask == 1].split(LENGTHS), alone(kind))
    assert_rows_close(model(torch.tensor([ROWS[0]] * 2)).logits, [alone(kind)[0]] * 2)


@pytest.mark.parametrize("kind", ["bert", *DECODERS])
@torch.no_grad()
def test_positions_that_start_again_mark_rows(kind):
    """Transformers' own attention mixes them if there is a cache or a padding mask."""
    model, flatten = built(kind), transformers.DataCollatorWithFlattening()
    batch = flatten([{"input_ids": row} for row in ROWS])
    for options in ({}, {"use_cache": False}, {"attention_mask": torch.ones(1, sum(LENGTHS))}):
        assert_rows_close(model(**batch, **options).logits[0].split(LENGTHS), alone(kind))


@pytest.mark.parametrize("kind", MAIN)
def test_the_loss_and_gradients_with_and_without_checkpointing(kind):
    stock, model = built(kind, "eager"), built(kind)
    labels = [[token if token % 3 else -100 for token in row] for row in ROWS]
    losses = []
    for row, targets in zip(ROWS, map(torch.tensor, labels)):
        logits = stock(torch.tensor([row])).logits[0]
        pair = (logits[:-1], targets[1:]) if kind in DECODERS else (logits, targets)
        losses.append(torch.nn.functional.cross_entropy(*pair, reduction="none")[pair[1] >= 0])
    (expected := torch.cat(losses).mean()).backward()

    def check(arguments):
        model.zero_grad()
        (loss := model(**arguments).loss).backward()
        ours, theirs = ([weight.grad for weight in m.parameters()] for m in (model, stock))
        assert_rows_close([loss, *ours], [expected, *theirs])

    check(inputs(model, sr.ragged.pack(ROWS, 12), labels=labels))
    checkpoint(model)
    for module in model.modules():  # in training, but with no dropout
        module.training = hasattr(module, "gradient_checkpointing")
    check(inputs(model, ROWS, labels=labels))
    (ids, mask), (targets, _) = padded(ROWS, "right"), padded(labels, "right", -100)
    check({"input_ids": ids, "attention_mask": mask, "labels": targets})


def test_a_checkpoint_repeats_its_dropout():
    model, gradients = built("llama", attention_dropout=0.5).train(), []
    for seed in (1, 2, 2):
        torch.manual_seed(seed)
        model.zero_grad()
        model(**inputs(model, ROWS, labels=ROWS)).loss.backward()
        gradients.append(model.get_input_embeddings().weight.grad)
        if seed == 2:
            checkpoint(model)
    assert not torch.allclose(gradients[0], gradients[1], atol=1e-3)
    torch.testing.assert_close(gradients[1], gradients[2])


def generated(model, ids, mask, **options):
    """The logits of each step, as `[rows, steps, vocabulary]`."""
    options |= {"output_logits": True, "return_dict_in_generate": True, "max_new_tokens": 4}
    return torch.stack(model.generate(ids, attention_mask=mask, **options).logits, 1)


@pytest.mark.parametrize("kind", DECODERS)
def test_generation_with_each_cache(kind):
    stock, model, rows = built(kind, "eager"), built(kind), [ROWS[3], ROWS[1], ROWS[4]]
    expected = [generated(stock, *padded([row], "left"))[0] for row in rows]
    caches = {}, {"use_cache": False}, {"cache_implementation": "static"}, {"prefill_chunk_size": 4}
    for options in caches:
        assert_rows_close(generated(model, *padded(rows, "left"), **options), expected)
        assert_rows_close(generated(model, *padded(rows[:1], "left"), **options), expected[:1])


@torch.no_grad()
def test_a_step_keeps_to_its_window_in_a_cache_that_holds_more():
    options = {cache_argument(model := built("mistral")): transformers.DynamicCache()}
    model(torch.tensor([ROWS[0][:-1]]), **options)
    (last,) = model(torch.tensor([ROWS[0][-1:]]), **options).logits
    assert_rows_close([last], [alone("mistral")[0][-1:]])


def test_beams_are_the_stock_models():
    ids, mask = padded(ROWS, "left")
    ours, theirs = (
        built("mistral", name).generate(ids, attention_mask=mask, num_beams=2, max_new_tokens=4)
        for name in ("serrate", "eager")
    )
    assert ours.tolist() == theirs.tolist()


@torch.no_grad()
def test_padding_between_the_tokens_of_a_row():
    ids = torch.tensor([[*ROWS[0][:2], PAD, PAD, *ROWS[0][2:]], [PAD] * 11])
    mask = (ids != PAD).long()
    logits = built("llama")(ids, mask, **own_positions("llama", ids, mask)).logits
    assert_rows_close([logits[mask == 1]], alone("llama")[:1])
    with pytest.raises(ValueError, match=r"padding between the tokens of a row.*Mistral"):
        built("mistral")(ids, mask)


@torch.no_grad()
def test_cross_attention_takes_the_padding_of_its_keys_alone():
    (ids, mask), (_, seen) = padded(ROWS[:3], "left"), padded([ROWS[4], ROWS[0], ROWS[3]], "right")
    options = {"encoder_hidden_states": torch.randn(3, 9, 16), "encoder_attention_mask": seen}
    options |= own_positions("gpt2", ids, mask)
    ours, theirs = (
        built("gpt2", name, add_cross_attention=True)(ids, attention_mask=mask, **options).logits
        for name in ("serrate", "eager")
    )
    assert_rows_close([ours[mask == 1]], [theirs[mask == 1]])


@pytest.mark.parametrize(
    ("kind", "options"),
    [("mistral", {"is_causal": False}), ("gemma3_text", {"use_bidirectional_attention": True})],
)
@torch.no_grad()
def test_a_decoder_made_bidirectional(kind, options):
    stock, model = (built(kind, name, **options) for name in ("eager", "serrate"))
    expected = [stock(torch.tensor([row])).logits[0] for row in ROWS]
    for each in (stock, model) if kind == "mistral" else (model,):
        assert_rows_close(each(**inputs(each, ROWS)).logits[0].split(LENGTHS), expected)


@torch.no_grad()
def test_autocast():
    model = built("llama")
    with torch.autocast("cpu", torch.bfloat16):
        (flat,) = model(**inputs(model, ROWS)).logits
    expected = torch.cat(alone("llama"))
    assert (flat - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize(("kind", "side"), [("bert", None), ("llama", None), ("llama", "left")])
@torch.no_grad()
def test_self_attention_is_offered_to_the_hosts_fused_operator(kind, side, monkeypatch):
    offered = []

    def own_attention(host, how, views, longest):
        offered.append((views[-1].owner.diff().tolist(), longest))

    monkeypatch.setattr("serrate.hosts.torch.host.Torch.own_attention", own_attention)
    model = built(kind).half()
    model(*padded(ROWS, side)) if side else model(**inputs(model, ROWS))
    assert offered == [(LENGTHS, max(LENGTHS))] * 2
