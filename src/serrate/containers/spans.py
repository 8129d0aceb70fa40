"""New rows made of spans of old elements: the step that indexing and most row operators share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from serrate.base.view import Array
from serrate.containers.container import Container
from serrate.containers.offsets import running_sums
from serrate.dispatch.running import run, run_on
from serrate.hosts.host import Host
from serrate.primitives.blocks import Take
from serrate.primitives.counting import CountRanges
from serrate.primitives.ranges import CopyRanges

if TYPE_CHECKING:
    from serrate.containers.ragged import Ragged

Integers = NDArray[Any]


def numbers_of(host: Host, array: Array) -> Integers:
    """Offsets or ids, read as int64."""
    return host.view(array, "x").as_numpy().astype(np.int64, copy=False)


def interleaved(spans: Iterable[tuple[Integers, Integers]]) -> tuple[Integers, Integers]:
    """Starts and offsets that give each row its span from each `(starts, lengths)` in turn."""
    starts, lengths = (np.stack(arrays, axis=1).ravel() for arrays in zip(*spans))
    return starts, running_sums(lengths)


def count_spans(
    host: Host, starts: Integers, offsets: Integers, step: int, fill: int = -1
) -> Array:
    """Span `i` counts by `step` from `starts[i]`, or holds `fill` if that is negative."""
    primitive = CountRanges(int(offsets[-1]), step, fill)
    return run_on(host, primitive, host.from_numpy(offsets), host.from_numpy(starts))


def copy_spans(
    host: Host,
    values: Array,
    starts: Integers,
    offsets: Integers,
    overlapping: bool,
    fill: bytes = b"",
) -> Array:
    """Span `i` is a copy of `values` from `starts[i]` on, or `fill` if that is negative."""
    if isinstance(values, Container):
        ids = host.to_numpy(count_spans(host, starts, offsets, 1))
        return take_rows(values, ids, overlapping)  # type: ignore[arg-type]
    view = host.view(values, "x")
    indices = (host.view(host.from_numpy(array), "x") for array in (offsets, starts))
    return run(host, CopyRanges(int(offsets[-1]), view.dtype, overlapping, fill), view, *indices)


def spans_as_rows(x: Ragged, starts: Integers, lengths: Integers, overlapping: bool) -> Ragged:
    offsets = running_sums(lengths)
    return x._new(copy_spans(x._host, x._values, starts, offsets, overlapping), offsets)


def take_rows(x: Ragged, ids: Integers, overlapping: bool) -> Ragged:
    """The ids are in range and not negative."""
    offsets = x._bounds()
    starts = offsets.take(ids, mode="clip")
    return spans_as_rows(x, starts, offsets[1:].take(ids) - starts, overlapping)


def take_elements(host: Host, values: Array, indices: Array) -> Array:
    """`values[indices]`, where no index occurs twice."""
    if isinstance(values, Container):
        return take_rows(values, numbers_of(host, indices), False)  # type: ignore[arg-type]
    return run_on(host, Take(), values, indices)
