"""Small Hugging Face models with random weights, and what they give for each row alone."""

import functools
import inspect
import warnings

from tests.support.peers import need

torch, transformers = need("torch"), need("transformers")

ENCODERS = ("bert", "roberta", "distilbert", "modernbert")
DECODERS = ("gpt2", "llama", "qwen3", "mistral", "gemma2")
PAD = 1
# Two are longer than the windows, and one has RoBERTa's padding id as an ordinary token.
ROWS = [[5, 9, 3, 7, 7, 20, 4, 11, 6], [8], [12, 2, PAD, 30], [17, 21, 9, 9, 13, 25, 3], [6, 14]]

# A configuration takes those that it has. Large weights make a misplaced key plain to see.
_SIZES = {
    **{"vocab_size": 40, "max_position_embeddings": 32, "num_hidden_layers": 2},
    **dict.fromkeys(("hidden_size", "embedding_size", "word_embed_proj_dim"), 16),
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 4},
    **dict.fromkeys(("intermediate_size", "hidden_dim", "ffn_dim", "moe_intermediate_size"), 16),
    **{"shared_expert_intermediate_size": 16, "num_experts": 4, "num_experts_per_tok": 2},
    **{"initializer_range": 0.4, "init_std": 0.4, "query_pre_attn_scalar": 2},
    **{"pad_token_id": PAD, "bos_token_id": 0, "eos_token_id": None},
    **{"cls_token_id": 0, "sep_token_id": 0, "mask_token_id": 0},
    **{"sliding_window": 3, "use_sliding_window": True, "max_window_layers": 1},
    **{"local_attention": 4, "sliding_window_pattern": 2, "attn_logit_softcapping": 2.0},
}


def config_of(kind, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        usual = transformers.AutoConfig.for_model(kind)
    names = {*vars(usual), *usual.attribute_map}
    return type(usual)(**{k: v for k, v in _SIZES.items() if k in names} | options)


def built(kind, implementation="serrate", head=None, **options):
    """The same weights under each implementation."""
    need("serrate.transformers")
    config = config_of(kind, **options)
    is_encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    auto = getattr(transformers, head or f"AutoModelFor{'Masked' if is_encoder else 'Causal'}LM")
    torch.manual_seed(0)
    return auto.from_config(config, attn_implementation=implementation).eval()


@functools.cache
def alone(kind):
    """Each row's logits from eager attention, with no padding and no neighbour."""
    stock = built(kind, "eager")
    with torch.no_grad():
        return [stock(torch.tensor([row])).logits[0] for row in ROWS]


def cache_argument(model):
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


def padded(rows, side, fill=PAD):
    """The ids and the mask."""
    width = max(map(len, rows))
    order = 1 if side == "right" else -1
    ids, mask = (
        torch.tensor([[*a, *b] for a, b in ([r, [f] * (width - len(r))][::order] for r in part)])
        for part, f in ((rows, fill), ([[1] * len(row) for row in rows], 0))
    )
    return ids, mask


def assert_rows_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=2e-4, atol=2e-4)
