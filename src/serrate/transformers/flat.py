"""A model's keyword arguments for rows that are laid end to end."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from serrate.base import dtypes
from serrate.base.errors import named
from serrate.base.view import Integers
from serrate.containers.foreign import to_batch
from serrate.containers.offsets import first_true
from serrate.containers.plans import running_sums
from serrate.containers.ragged import Ragged
from serrate.hosts.numpy.host import NUMPY
from serrate.ragged import Packed
from serrate.ragged.arithmetic import with_same_rows
from serrate.transformers.models import Traits, traits_of

IGNORE = -100
_TAKE_OFFSETS = ("serrate", "flash_attention_2", "flash_attention_3", "flash_attention_4")
_TAKE_MASKS = ("sdpa", "eager")


def _as_int64(values: NDArray[Any], ndim: int, argument: str) -> Integers:
    if values.ndim != ndim:
        found = f"its elements have the shape {values.shape[ndim:]}"
        raise ValueError(f"{argument} must have one number for each token, but {found}")
    if values.dtype.kind not in "iub" and values.size:
        raise TypeError(f"{argument} must hold integers, but holds {values.dtype}")
    return values.astype(np.int64)


def integer_rows(rows: Any, argument: str) -> Ragged:
    """One level of int64, in a NumPy array of its own."""
    x = to_batch(rows, argument).to("numpy")
    if (levels := len(x._levels())) > 1:
        raise ValueError(f"{argument} must have one ragged level, but has {levels}")
    return x.with_values(_as_int64(x.values, 1, argument))


def _own_positions(traits: Traits, ids: Integers, ends: Integers, real: Any) -> Integers:
    """Those that the model would give each row alone. Filler is not `real`, and is not counted."""
    padding = traits.padding_position
    counted = np.broadcast_to(real if padding is None else real & (ids != padding), ids.shape)
    before = running_sums(counted.ravel())
    counts = before[1:] - np.repeat(before[ends[:-1]], np.diff(ends))
    first = 0 if padding is None else padding + 1
    lengths = np.diff(before[ends])
    if traits.positions and (row := first_true(lengths > traits.positions - first)) is not None:
        rule = f"{traits.name} has positions for {traits.positions - first}"
        raise ValueError(
            f"{f'row {row}' if real is True else 'a row'} has {lengths[row]} tokens, but {rule}"
        )
    return np.where(counted, counts.reshape(ids.shape) - 1 + first, padding or 0)


def _dense_masks(traits: Traits, shape: tuple[int, ...], ends: Integers, device: Any) -> Any:
    """Masks to add to the scores. Eager attention adds a boolean one too, which hides nothing."""
    lines, length = shape
    longest = np.diff(ends).max()
    reaches = {k: r if r is not None and r < longest else None for k, r in traits.reaches.items()}
    square, distinct = (lines, 1, length, length), set(reaches.values())
    if device.type == "cpu":
        kinds = [dtypes.BOOL] * 2 + [dtypes.parse(traits.dtype)] * len(distinct)
        NUMPY.require_room([(square, kind) for kind in kinds])
    rows = np.repeat(np.arange(len(ends) - 1), np.diff(ends)).reshape(lines, 1, length)
    row = torch.as_tensor(rows, device=device)
    masks = {}
    for reach in distinct:
        seen = row[..., :, None] == row[..., None, :]
        if reach is not None:
            seen.triu_(-reach).tril_(reach)
        if traits.causal:
            seen.tril_()
        hidden = torch.full(square, -math.inf, dtype=traits.dtype, device=device)
        masks[reach] = hidden.masked_fill_(seen, 0)
    # A model passes a finished mask to its layers as it is, so each type needs its own window.
    return {kind: masks[r] for kind, r in reaches.items()} if len(masks) > 1 else masks.popitem()[1]


def model_arguments(
    traits: Traits, columns: dict[str, Integers], ends: Integers, device: Any, real: Any = True
) -> dict[str, Any]:
    """`columns` are new arrays of `[lines, length]`, and `ends` the rows' offsets over them all."""
    ids, implementation = columns["input_ids"], traits.config._attn_implementation
    if not ids.size:
        raise ValueError("the rows must hold at least one token, but hold none")
    if "labels" in columns and "labels" not in traits.parameters:
        raise TypeError(f"{traits.name} takes no labels; use a model with a head, or pass none")
    if "labels" in columns and traits.shifts_labels:  # or the row before would predict them
        columns["labels"].flat[ends[ends < ids.size]] = IGNORE
    columns["position_ids"] = _own_positions(traits, ids, ends, real)
    result = {name: torch.as_tensor(column, device=device) for name, column in columns.items()}
    if "use_cache" in traits.parameters:
        result["use_cache"] = False
    # Gemma's mask for this differs between releases, and only our attention gets to read it.
    if getattr(traits.config, "use_bidirectional_attention", False) and implementation != "serrate":
        rule = "so a flat batch needs attn_implementation='serrate'"
        raise ValueError(f"{traits.name} has use_bidirectional_attention, {rule}")
    if implementation in _TAKE_MASKS:
        return result | {"attention_mask": _dense_masks(traits, ids.shape, ends, device)}
    if implementation not in _TAKE_OFFSETS:
        rule = "which is not known to keep rows apart; use 'serrate', 'sdpa' or 'eager'"
        raise ValueError(f"{traits.name} has attn_implementation={implementation!r}, {rule}")
    # Ours reads them in main memory. And for a streamed data set, Trainer would cut a tensor of
    # them to the batch size, which is 1.
    is_ours = implementation == "serrate"
    offsets = ends.copy() if is_ours else torch.as_tensor(ends, dtype=torch.int32, device=device)
    result |= dict.fromkeys(("cu_seq_lens_q", "cu_seq_lens_k"), offsets)
    return result | dict.fromkeys(("max_length_q", "max_length_k"), int(np.diff(ends).max()))


@named("inputs")
def inputs(model: Any, x: Any, *, labels: Any = None) -> dict[str, Any]:
    """The keyword arguments that run the rows of `x`, token ids, as one `[1, total]` batch.

    A `Packed` runs as its bins. Each row gives what it would alone. `labels` has the same rows,
    with -100 where there is no target, and is not shifted. The result is on the model's device,
    and suits the attention implementation that the model has now.
    """
    traits, device = traits_of(model), next(model.parameters()).device
    if isinstance(x, Packed):
        fetch = x._host.to_numpy
        ids, real = _as_int64(fetch(x.values), 2, "x"), fetch(x.segments) >= 0
        columns = {"input_ids": np.where(real | (ids > 0), ids, 0)}  # a fill of -1 is no token
        if labels is not None:
            beside = x._beside_source(integer_rows(labels, "labels")._on(x._host), "labels")
            columns["labels"] = _as_int64(fetch(x._laid_out(beside, IGNORE)), 2, "labels")
        ends = fetch(x.cu_seqlens).astype(np.int64)
        return model_arguments(traits, columns, ends, device, real)
    x = integer_rows(x, "x")
    columns = {"input_ids": x.values[None]}
    if labels is not None:
        labels = with_same_rows(x, integer_rows(labels, "labels"), ("x", "labels"))
        columns["labels"] = labels.values[None]
    return model_arguments(traits, columns, x._rows.numbers(), device)
