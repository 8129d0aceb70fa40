"""What the examples measure with."""

from __future__ import annotations

from collections.abc import Callable

import torch


def peak_megabytes(step: Callable[[], object]) -> float:
    """The most tensor memory that `step` holds at once, from torch's record of its allocations."""
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        step()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = torch.tensor([e.nbytes() for e in sorted(events, key=lambda e: e.start_ns())])
    return int(changes.cumsum(0).max()) / 1e6
