"""What a model asks of its attention mask, kept as a description and never as a square."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]


@dataclass(eq=False)
class Mask:
    """It takes the place of the `[batch, 1, queries, keys]` tensor, for one forward pass.

    It is no tensor, so that a model whose own code would apply the mask fails, and by name.
    """

    model: str
    causal: bool = False
    reach: int | None = None  # the keys that a query sees on each side; None for all
    queries: Flags | None = None  # [batch, queries], false on padding; None for no padding
    keys: Flags | None = None  # likewise, and false on a static cache's unused places
    segments: NDArray[Any] | None = None  # [batch, tokens], if the model has found packed rows
    shape: tuple[int, ...] = ()
    kept: dict[Any, Any] = field(default_factory=dict)  # what the first layer works out for all
    ndim = 4  # Transformers reads it when `generate` hands the mask back to the model

    def _refusal(self) -> str:
        return (
            f"{self.model} uses the attention mask in its own code, so it cannot run with "
            "attn_implementation='serrate'; load it with another"
        )

    def _refuse(self, *_: Any) -> NoReturn:
        raise ValueError(self._refusal())

    __getitem__ = __invert__ = __add__ = __radd__ = __rsub__ = __mul__ = __lt__ = __gt__ = _refuse
    __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name if name.startswith("_") else f"{self._refusal()} (.{name})")

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        for given in (*args, *(kwargs or {}).values()):
            for item in given if isinstance(given, list | tuple) else [given]:
                if isinstance(item, cls):
                    item._refuse()
        return NotImplemented


def _terms(function: Callable[..., Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The conditions that a mask function joins by "and": each one's maker, and its arguments."""
    maker = getattr(function, "__qualname__", type(function).__name__).partition(".")[0]
    cells = getattr(function, "__closure__", None) or ()
    given = {function.__code__.co_freevars[i]: cell.cell_contents for i, cell in enumerate(cells)}
    if maker == "and_masks":
        for term in given["mask_functions"]:
            yield from _terms(term)
    elif maker == "remap_positions_for_packed_sequence":  # within a row, distances stay the same
        yield from _terms(given["mask_function"])
    else:
        yield maker, given


def _read_pattern(mask: Mask, function: Callable[..., Any]) -> None:
    terms = list(_terms(function))
    mask.causal = any(maker == "causal_mask_function" for maker, _ in terms)
    reaches = []
    for maker, given in terms:
        if maker == "sliding_window_overlay" and mask.causal:
            reaches.append(given["sliding_window"] - 1)
        elif maker == "sliding_window_bidirectional_overlay":
            reaches.append(given["sliding_window"])
        elif maker == "packed_sequence_mask_function":
            mask.segments = given["packed_sequence_mask"].numpy(force=True)
        elif maker not in ("causal_mask_function", "bidirectional_mask_function"):
            rule = "attn_implementation='serrate' has only causal masks and sliding windows"
            raise ValueError(f"{mask.model} asks for a mask made by {maker}, but {rule}")
    mask.reach = min(reaches, default=None)


def described(
    *,
    batch_size: int,
    q_length: int,
    kv_length: int,
    mask_function: Callable[..., Any],
    config: Any,
    q_offset: Any = 0,
    kv_offset: int = 0,
    attention_mask: Any = None,
    **_: Any,
) -> Mask:
    """The function for `AttentionMaskInterface`. The offsets count the tokens in a cache."""
    if isinstance(attention_mask, Mask):
        return attention_mask
    model = type(config).__name__.removesuffix("Config")
    mask = Mask(model, shape=(batch_size, 1, q_length, kv_length))
    _read_pattern(mask, mask_function)
    first_query, first_key = int(q_offset), int(kv_offset)
    queries = slice(first_query, first_query + q_length)
    keys = slice(first_key, first_key + kv_length)
    real = np.ones((batch_size, max(queries.stop, keys.stop)), bool)
    if attention_mask is not None:
        if attention_mask.ndim != 2 or len(attention_mask) not in (1, batch_size):
            found = f"is {list(attention_mask.shape)}"
            raise ValueError(f"attention_mask must be [{batch_size}, tokens], but {found}")
        given = attention_mask.numpy(force=True)[:, : real.shape[1]]
        real[:, : given.shape[1]], real[:, given.shape[1] :] = given, False
    # Otherwise this may be cross-attention, where the padding is that of the keys alone.
    if mask.causal or mask.reach is not None:
        if not mask.causal and queries.stop != keys.stop:
            found = f"{queries.stop} queries and {keys.stop} keys"
            raise ValueError(f"{model} asks for a two-sided sliding window between {found}")
        real[:, queries.stop :] = False
        mask.queries = None if real[:, queries].all() else real[:, queries]
    mask.keys = None if real[:, keys].all() else real[:, keys]
    return mask
