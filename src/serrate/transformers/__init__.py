"""Hugging Face models without padding. Importing this registers `attn_implementation="serrate"`."""

from serrate.base.stored_names import fix_names as _fix_names
from serrate.transformers.attention import register as _register
from serrate.transformers.collator import Collator
from serrate.transformers.flat import inputs

__all__ = [
    "Collator",
    "inputs",
]

_register()
_fix_names(__name__)
