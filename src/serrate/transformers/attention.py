"""The function that Transformers calls for `attn_implementation="serrate"`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface

from serrate.base import checks
from serrate.ragged import attention
from serrate.transformers.layouts import layouts, require_fit, seen_by_last_query
from serrate.transformers.masks import Mask, described

NAME = "serrate"
# A model hands all its keyword arguments down to attention. These tensors do not change the
# scores. Any other might, as `s_aux` and `position_bias` do.
_HARMLESS = frozenset(
    {
        *("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k", "seq_idx"),
        *("input_ids", "position_ids", "token_type_ids", "cache_position", "special_tokens_mask"),
        *("labels", "shift_labels", "num_items_in_batch", "logits_to_keep"),
    }
)


def _refuse_unknown(module: Any, options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        is_unknown = isinstance(value, torch.Tensor) and name not in _HARMLESS
        if is_unknown or (name in ("output_attentions", "block_table") and value):
            rule = f"which attn_implementation='{NAME}' cannot honour; use 'eager'"
            raise ValueError(f"{type(module).__name__} is given {name}, {rule}")


def _mask_for(module: Any, given: Any, causal: bool | None, window: int | None) -> Mask:
    name = type(module).__name__
    causal = getattr(module, "is_causal", None) if causal is None else causal
    if given is None:  # the model makes no mask, so the layer's word is all there is
        return Mask(name, causal is None or causal, None if window is None else window - 1)
    if not isinstance(given, Mask):
        found = f"of shape {tuple(given.shape)}" if hasattr(given, "shape") else ""
        remedy = "pass one of [batch, tokens], or the rows through serrate.transformers.inputs"
        raise ValueError(
            f"{name} is given a finished attention_mask {found or checks.describe(given)}, "
            f"which attn_implementation='{NAME}' cannot honour; {remedy}"
        )
    # Transformers' own implementations differ here: sdpa may follow the layer, and eager the mask.
    if causal is not None and causal != given.causal:
        raise ValueError(f"{name} has is_causal={causal}, but its model's mask says otherwise")
    return given


def _step(query: Any, key: Any, value: Any, seen: Any, scale: float | None) -> Any:
    """One new token in each line. Rows would save nothing here, and cost a copy of the cache."""
    lines, heads, _, depth = query.shape
    groups = query.reshape(lines, key.shape[1], -1, depth)  # the heads that share a key head
    result = torch.nn.functional.scaled_dot_product_attention(groups, key, value, seen, scale=scale)
    return result.reshape(lines, 1, heads, -1)


def attend(
    module: Any,
    query: Any,
    key: Any,
    value: Any,
    attention_mask: Any = None,
    dropout: float = 0.0,
    scaling: float | None = None,
    softcap: float | None = None,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[Any, None]:
    """From `[batch, heads, tokens, d]` to `[batch, tokens, heads, d]`, and no weights."""
    _refuse_unknown(module, options)
    mask = _mask_for(module, attention_mask, is_causal, sliding_window)
    lines, _, length, _ = query.shape
    is_step = length == 1 and not (softcap or dropout or query.requires_grad)
    is_step = is_step and options.get("cu_seq_lens_q") is None
    if (case := (is_step, lines, length, key.shape[2], query.device)) not in mask.kept:
        require_fit(mask, query, key)
        if getattr(module, "is_cross_attention", "Cross" in type(module).__name__):
            options.pop("position_ids", None)  # they say nothing of the keys
        plan = seen_by_last_query(mask, key) if is_step else layouts(mask, query, key, options)
        mask.kept[case] = plan
    # Under autocast, rotary embeddings leave the queries and keys wider than the values.
    query, key = query.to(value.dtype), key.to(value.dtype)
    if is_step:
        return _step(query, key, value, mask.kept[case], scaling), None
    queries, keys = mask.kept[case]
    result = attention(
        queries.ragged(query),
        keys.ragged(key),
        keys.ragged(value),
        causal=mask.causal,
        scale=scaling,
        window=None if mask.reach is None else (mask.reach, mask.reach),
        softcap=softcap,
        dropout=dropout,
    )
    return queries.padded(result.values, lines, length), None


def _untraced(function: Callable[..., Any]) -> Any:
    """It reads the values of masks and offsets. For `torch.compile` it is a graph break."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if torch.jit.is_tracing() or torch.compiler.is_compiling():
            rule = "since the rows of one batch would be built in; export with 'sdpa'"
            raise ValueError(f"attn_implementation='{NAME}' cannot be exported, {rule}")
        return function(*args, **kwargs)

    return torch.compiler.disable(call)


def register() -> None:
    AttentionInterface.register(NAME, _untraced(attend))
    # Without this one, Transformers would silently drop the padding mask.
    AttentionMaskInterface.register(NAME, _untraced(described))
