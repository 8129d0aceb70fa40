"""Flat batches for `Trainer`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from serrate.base import checks
from serrate.base.errors import named
from serrate.containers.plans import running_sums
from serrate.containers.ragged import Ragged
from serrate.ragged.arithmetic import with_same_rows
from serrate.transformers.flat import integer_rows, model_arguments
from serrate.transformers.models import traits_of

_COLUMNS = ("input_ids", "labels", "token_type_ids", "attention_mask", "position_ids", "segments")
# As `serrate pack --column` names them
_OTHER_NAMES = {"input_ids": "values", "position_ids": "positions"}


def _column(records: Sequence[Mapping[str, Any]], name: str) -> Ragged | None:
    rows = [record.get(name, record.get(_OTHER_NAMES.get(name, name))) for record in records]
    lacking = [i for i, row in enumerate(rows) if row is None]
    if len(lacking) == len(rows) and name != "input_ids":
        return None
    if lacking:
        found = f"record {lacking[0]} has only {list(records[lacking[0]])}"
        raise ValueError(f"every record must have {name}, but {found}")
    return integer_rows(rows, name)


class Collator:
    """A `data_collator` that lays the records' `input_ids` end to end, as `inputs` does.

    `labels` and `token_type_ids` go with them. Without `labels`, a causal language model learns
    every token. A record may be padded, with an `attention_mask`, or hold several rows, each of
    which starts where the `position_ids` start again. Other keys are ignored.
    """

    def __init__(self, model: Any) -> None:
        self._traits = named("Collator")(traits_of)(model)

    @named("Collator")
    def __call__(self, records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        for record in records:
            if not isinstance(record, Mapping):
                found = checks.describe(record)
                raise TypeError(f"each record must be a dict with input_ids, but one is {found}")
        given = {name: x for name in _COLUMNS if (x := _column(records, name)) is not None}
        ids = given["input_ids"]
        flat = {k: with_same_rows(ids, x, ("input_ids", k)).values for k, x in given.items()}
        ends, real = ids.offsets, np.ones(len(ids.values), bool)
        if "position_ids" in flat:
            ends = np.union1d(ends, np.flatnonzero(np.diff(flat.pop("position_ids")) <= 0) + 1)
        if "segments" in flat:
            real &= flat.pop("segments") >= 0
        if "attention_mask" in flat:
            real &= flat.pop("attention_mask") != 0
        if "token_type_ids" not in self._traits.parameters:
            flat.pop("token_type_ids", None)
        if self._traits.shifts_labels:
            flat.setdefault("labels", flat["input_ids"])
        columns = {name: column[real][None] for name, column in flat.items()}
        ends = np.unique(running_sums(real)[ends])
        return model_arguments(self._traits, columns, ends, torch.device("cpu"))
