"""Which tokens of a batch form which rows. It is worked out once for a forward pass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from serrate.base.view import Integers
from serrate.containers.offsets import Offsets
from serrate.containers.plans import running_sums
from serrate.containers.ragged import Ragged
from serrate.transformers.masks import Flags, Mask


class Layout(NamedTuple):
    """The rows of the queries, or of the keys and values."""

    rows: Offsets
    places: Any  # of their tokens in the flattened batch; None if there is no padding

    def ragged(self, states: Any) -> Ragged:
        """From `[batch, heads, tokens, d]`, which is nearly always a transposed view."""
        tokens = states.transpose(1, 2).flatten(0, 1)
        return Ragged._of(
            tokens if self.places is None else tokens.index_select(0, self.places), self.rows
        )

    def padded(self, values: Any, lines: int, length: int) -> Any:
        """`[lines, length, heads, d]`, with zeros on padding."""
        if self.places is not None:
            zeros = values.new_zeros(lines * length, *values.shape[1:])
            values = zeros.index_copy_(0, self.places, values)
        return values.unflatten(0, (lines, length))


def _layout(ends: Integers, real: Flags | None, device: Any) -> Layout:
    places = None
    if real is not None:
        ends = running_sums(real.ravel())[ends]
        places = torch.as_tensor(np.flatnonzero(real), device=device)
    nothing = torch.empty((int(ends[-1]), 0), device=device)
    return Layout(Ragged(nothing, torch.as_tensor(ends, device=device))._rows, places)


def _stated_ends(options: Mapping[str, Any], name: str, total: int) -> Integers:
    given = options["cu_seq_lens_q"] if options.get(name) is None else options[name]
    ends: Integers = torch.as_tensor(given).numpy(force=True).astype(np.int64)
    if ends[:1].tolist() != [0] or ends[-1] != total or (np.diff(ends) < 0).any():
        rule = f"rise from 0 to {total}, the number of tokens with any in the cache"
        raise ValueError(f"{name} must {rule}, but is {np.array2string(ends, threshold=8)}")
    return ends


def _later_starts(mask: Mask, positions: Any, lines: int, length: int) -> Flags | None:
    """Where a row starts after another in the same line, if one does."""
    if mask.segments is not None:
        return np.diff(mask.segments, prepend=mask.segments[:, :1]).astype(bool)
    # With a cache, which is the default, or with a padding mask, Transformers does not look.
    if length < 2 or getattr(positions, "shape", None) not in ((1, length), (lines, length)):
        return None
    real = mask.queries if mask.causal or mask.shape[2:] != (length, length) else mask.keys
    real = np.ones((lines, length), bool) if real is None else real
    places = np.where(real, positions.numpy(force=True), np.inf)
    starts: Flags = real & (places == places.min(1, keepdims=True)) & (real.cumsum(1) > 1)
    return starts if starts.any() else None


def _refuse_gaps(mask: Mask, keys: Flags, reach: int) -> None:
    """Transformers counts padding in a window's width, and the row alone would not."""
    spans = keys.shape[1] - keys.argmax(1) - keys[:, ::-1].argmax(1)
    if (keys.any(1) & (spans > keys.sum(1)) & (spans > reach + 1)).any():
        rule = f"which {mask.model}'s sliding window would count; pad at the ends only"
        raise ValueError(f"attention_mask has padding between the tokens of a row, {rule}")


def require_fit(mask: Mask, query: Any, key: Any) -> None:
    lines, queries, keys = len(query), query.shape[2], key.shape[2]
    depends_on_shape = mask.shape and (mask.causal or mask.reach is not None)
    if (
        len(key) != lines
        or (depends_on_shape and mask.shape != (lines, 1, queries, keys))
        or (mask.keys is not None and mask.keys.shape != (lines, keys))
    ):
        found = f"queries of shape {tuple(query.shape)} and keys of shape {tuple(key.shape)}"
        raise ValueError(f"{mask.model} has {found}, which do not fit a mask of {mask.shape}")
    if mask.keys is not None and mask.reach is not None:
        _refuse_gaps(mask, mask.keys, mask.reach)


def seen_by_last_query(mask: Mask, key: Any) -> Any:
    """`[batch, 1, 1, keys]`, or None if it sees them all."""
    seen = np.ones((len(key), key.shape[2]), bool) if mask.keys is None else mask.keys
    if mask.reach is not None:
        seen = seen & (seen[:, ::-1].cumsum(1)[:, ::-1] <= mask.reach + 1)
    return None if seen.all() else torch.as_tensor(seen[:, None, None], device=key.device)


def layouts(mask: Mask, query: Any, key: Any, options: Mapping[str, Any]) -> tuple[Layout, Layout]:
    """Those of the queries and of the keys. `options` has the model's keyword arguments."""
    lines, queries, keys = len(query), query.shape[2], key.shape[2]
    query_ends, key_ends = np.arange(lines + 1) * queries, np.arange(lines + 1) * keys
    if options.get("cu_seq_lens_q") is not None:
        query_ends = _stated_ends(options, "cu_seq_lens_q", lines * queries)
        key_ends = _stated_ends(options, "cu_seq_lens_k", lines * keys)
    elif (starts := _later_starts(mask, options.get("position_ids"), lines, queries)) is not None:
        if queries != keys:
            found = f"{queries} queries meet {keys} keys; pass use_cache=False"
            raise ValueError(f"position_ids start again within a line of the batch, but {found}")
        query_ends = key_ends = np.union1d(query_ends, np.flatnonzero(starts))
    own = _layout(query_ends, mask.queries, query.device)
    # torch's fused attention serves only queries and keys that share their offsets.
    if np.array_equal(query_ends, key_ends) and _are_equal(mask.queries, mask.keys):
        return own, own
    return own, _layout(key_ends, mask.keys, query.device)


def _are_equal(a: Flags | None, b: Flags | None) -> bool:
    return a is b if a is None or b is None else np.array_equal(a, b)
