"""Batches of rows under a budget of elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.view import Integers
from serrate.containers.foreign import to_batch
from serrate.containers.offsets import first_true
from serrate.containers.plans import running_sums
from serrate.dispatch.entry import public
from serrate.dispatch.seeding import seed_word


@public("batches")
def batches(x: Any, budget: int, *, seed: int | None = None) -> list[Integers]:
    """Row numbers in batches of at most `budget` elements, as a `batch_sampler` gives them.

    Rows are taken in order, or shuffled if there is a `seed`, and a batch ends where the next row
    would not fit. The numbers are NumPy's on every host, since they index a data set. With several
    levels, they count the outermost rows and `budget` the innermost elements.

    >>> batches([[1, 2], [3], [4, 5, 6], [], [7]], 3)
    [array([0, 1]), array([2, 3]), array([4])]
    """
    x, budget = to_batch(x, "x"), checks.count(budget, "budget", 1)
    offsets = x._rows.numbers()
    for level in x._levels()[1:]:
        offsets = level._rows.numbers()[offsets]
    lengths = np.diff(offsets)
    if (row := first_true(lengths > budget)) is not None:
        found = f"row {row} has {lengths[row]} elements, more than budget = {budget}"
        raise ValueError(f"{found}; raise the budget, or cut the rows with x[:, :{budget}]")
    order = np.arange(len(lengths))
    if seed is not None:
        np.random.default_rng(seed_word(x._host, seed) % 2**64).shuffle(order)
        offsets = running_sums(lengths[order])
    budget = min(budget, int(offsets[-1]))
    groups, start = [], 0
    while start < len(order):
        stop = int(offsets.searchsorted(offsets[start] + budget, "right")) - 1
        groups.append(order[start:stop])
        start = stop
    return groups
