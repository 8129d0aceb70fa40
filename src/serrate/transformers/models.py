"""Which models can take several rows in one line of a batch, and what each needs to be told."""

from __future__ import annotations

import inspect
import re
from dataclasses import dataclass
from typing import Any

import torch
from transformers import PreTrainedModel

from serrate.base import checks


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Nothing in a model declares that only attention joins its tokens, that it hands the rows down to
# attention, or where its positions start. So these are listed, and each has a test.
COUNTING_FROM_PADDING = _words("camembert data2vec-text roberta xlm-roberta")
WINDOW_IN_EVERY_LAYER = _words("mistral mixtral phi3 qwen3_moe starcoder2")
KNOWN = (
    COUNTING_FROM_PADDING
    | WINDOW_IN_EVERY_LAYER
    | _words("albert bert distilbert electra ernie eurobert modernbert nomic_bert")
    | _words("cohere cohere2 gemma gemma2 gemma3_text glm glm4 gpt2 gpt_bigcode gpt_neox granite")
    | _words(
        "llama ministral olmo olmo2 olmo3 olmoe opt phi qwen2 qwen2_moe qwen3 smollm3 stablelm"
    )
)
# These heads give one result for a line of the batch, or take a softmax along it.
_PER_LINE = re.compile(
    "SequenceClassification|MultipleChoice|QuestionAnswering|NextSentence|DoubleHeads"
    "|(Bert|Albert|Ernie)ForPreTraining"
)


@dataclass(frozen=True)
class Traits:
    """What a batch depends on. It has no weights, so a DataLoader's workers get it cheaply."""

    name: str
    config: Any  # the model's own, so that a later `set_attn_implementation` is seen
    dtype: Any
    parameters: frozenset[str]  # of `forward`
    shifts_labels: bool
    causal: bool

    @property
    def padding_position(self) -> int | None:
        """RoBERTa gives padding this position, and counts the other tokens from the next one."""
        return self.config.pad_token_id if self.config.model_type in COUNTING_FROM_PADDING else None

    @property
    def positions(self) -> int | None:
        """The size of the table of positions. Rotary embeddings have none."""
        is_rotary = getattr(self.config, "rope_parameters", None)
        return None if is_rotary else self.config.max_position_embeddings

    @property
    def reaches(self) -> dict[str, int | None]:
        """For each type of layer, the keys that a query sees on each side; None for all."""
        window = getattr(self.config, "sliding_window", None)
        reach = None if window is None else window - self.causal
        if self.config.model_type in WINDOW_IN_EVERY_LAYER:
            return {"sliding_attention": reach}
        kinds = getattr(self.config, "layer_types", None) or ["full_attention"]
        return {kind: reach if kind == "sliding_attention" else None for kind in kinds}


def traits_of(model: Any) -> Traits:
    """Of a model, which PEFT, DistributedDataParallel or `torch.compile` may have wrapped."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    inner = next((module for module in modules if isinstance(module, PreTrainedModel)), None)
    if inner is None:
        raise TypeError(f"model must be a Transformers model, but is {checks.describe(model)}")
    name, config = type(inner).__name__, inner.config
    if config.model_type not in KNOWN:
        rule = f"not known to keep the rows of a flat batch apart; {', '.join(sorted(KNOWN))} are"
        raise ValueError(f"{name} is of type {config.model_type!r}, which is {rule}")
    if any(_PER_LINE.search(kind.__name__) for kind in type(inner).__mro__):
        remedy = "pad the rows, or run model.base_model and pool each row"
        raise ValueError(f"{name} would take a flat batch for a single row; {remedy}")
    if getattr(config, "add_cross_attention", False):
        raise ValueError(f"{name} has add_cross_attention, and a flat batch has no encoder's rows")
    layer = next(module for module in inner.modules() if hasattr(module, "is_causal"))
    return Traits(
        name,
        config,
        inner.dtype,
        frozenset(inspect.signature(inner.forward).parameters),
        shifts_labels=inner.can_generate(),
        causal=bool(layer.is_causal and getattr(config, "is_causal", True)),
    )
