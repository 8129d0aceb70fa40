"""`pad`, `unpad` and `mask`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.dtypes import BOOL
from serrate.base.tracing import needs_argument
from serrate.base.view import Array, View
from serrate.containers.device_plans import DevicePlanner, local_planner
from serrate.containers.foreign import to_batch
from serrate.containers.offsets import Offsets, first_true, offsets_from_lengths
from serrate.containers.plans import Plan, TracedPlanner, check_size, required_size, sent
from serrate.containers.ragged import Ragged
from serrate.containers.spans import copy_spans
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.running import run, run_on
from serrate.dispatch.targets import refuse_overlap
from serrate.primitives.fused import Mask
from serrate.primitives.padding import Pad, Unpad
from serrate.primitives.reductions import Broadcast
from serrate.ragged.rows import fill_bytes

_SIDES = ("right", "left")
_OVERLONG = ("error", "keep_first", "keep_last")

_pad = functools.lru_cache(Pad)


def _width(
    x: Ragged, depth: int, length: Any, argument: str, overlong: str, multiple_of: int
) -> int:
    rows = (x._levels()[depth] if depth else x)._rows
    if rows.loose and length is None:
        rows.measure()
    width = rows.longest if length is None else checks.count(length, argument)
    if width is None:
        raise needs_argument("length", "the width to pad to")
    width += -width % multiple_of
    if rows.loose and overlong == "error" and width < (rows.longest or 0):
        rows.measure()
    if overlong == "error" and rows.longest is not None and width < rows.longest:
        lengths = np.diff(rows.numbers())
        row = first_true(lengths > width) or 0
        name = x._row_name(row, depth)
        found = f"{name} has {lengths[row]} elements, more than {argument} = {length}"
        found += f" rounded up to {width}" if width != length else ""
        remedy = f"pass a length of {rows.longest}, or overlong='keep_first' or 'keep_last'"
        raise ValueError(f"{found}; {remedy}")
    return width


def _options(side: Any, overlong: Any, multiple_of: Any) -> int:
    """Checks them, and returns the last as an int."""
    if type(side) is not str or side not in _SIDES:
        checks.choice(side, "side", _SIDES)
    if type(overlong) is not str or overlong not in _OVERLONG:
        checks.choice(overlong, "overlong", _OVERLONG)
    is_plain = type(multiple_of) is int and multiple_of > 0
    return multiple_of if is_plain else checks.count(multiple_of, "multiple_of", 1)


def _padded(
    x: Ragged, length: Any, fill: Any, side: str, overlong: str, multiple_of: int, out: Array
) -> Array:
    host, multiple_of = x._host, _options(side, overlong, multiple_of)
    if isinstance(x._values, Ragged) or isinstance(length, (tuple, list)):
        values, width = _inner_levels(x, length, fill, side, overlong, multiple_of, out)
    else:
        width = _width(x, 0, length, "length", overlong, multiple_of)
        values = host.view(x._values, "x")
    pattern = fill_bytes(fill, values.dtype, "fill")
    primitive = (_pad if type(width) is int else Pad)(
        width, side == "left", overlong == "keep_last", pattern
    )
    may_overflow = x._rows.longest is None and overlong == "error"
    offsets = _fitting(x, width) if may_overflow else x._rows.array
    return run(host, primitive, values, host.view(offsets, "offsets"), out=out)


def _fitting(x: Ragged, width: int) -> Array:
    """Traced offsets, in a graph that fails if a row is longer than `width`."""
    complaint = (
        "pad: a row has more elements than length; pass overlong='keep_first' or 'keep_last'"
    )
    offsets = x._rows.array
    return TracedPlanner(x._host).required(offsets, offsets[1:] - offsets[:-1] <= width, complaint)


def _inner_levels(
    x: Ragged, length: Any, fill: Any, side: str, overlong: str, multiple_of: int, out: Array
) -> tuple[View, int]:
    """The elements of the outermost level, themselves padded, and that level's width."""
    levels = x._levels()
    lengths = [None] * len(levels) if length is None else length
    if not isinstance(lengths, tuple | list) or len(lengths) != len(levels):
        rule = f"a tuple with one item for each ragged level of x, which has {len(levels)}"
        raise ValueError(f"length must be {rule}, but is {length!r}")
    widths = [
        _width(x, i, wanted, f"length[{i}]", overlong, multiple_of)
        for i, wanted in enumerate(lengths)
    ]
    values = x._host.view(levels[-1]._values, "x")
    if len(levels) > 1:
        x._host.require_room([((x._count, *widths, *values.shape[1:]), values.dtype)])
        refuse_overlap(x._host, out, values.owner, *(level._rows.array for level in levels))
        inner = _padded(x._values, widths[1:], fill, side, overlong, 1, None)
        values = x._host.view(inner, "x")
    return values, widths[0]


@public("pad")
def pad(
    x: Any,
    length: Any = None,
    *,
    fill: complex = 0,
    side: str = "right",
    overlong: str = "error",
    multiple_of: int = 1,
    out: Array = None,
) -> Array:
    """Lay out the rows of `x` as an array of shape `[rows, length, ...]`.

    `length` defaults to the longest row, and is rounded up to a multiple of `multiple_of`. With
    several levels it is a tuple, and each level gets an axis. `side` is where the fill goes.
    A longer row is an error, unless `overlong` is `"keep_first"` or `"keep_last"`.

    >>> pad([[1, 2, 3], [], [4]], fill=-1, side="left")
    array([[ 1,  2,  3],
           [-1, -1, -1],
           [-1, -1,  4]])
    """
    return _padded(to_batch(x, "x"), length, fill, side, overlong, multiple_of, out)


@public("mask")
def mask(
    x: Any,
    length: Any = None,
    *,
    side: str = "right",
    overlong: str = "error",
    multiple_of: int = 1,
) -> Array:
    """True where `pad`, given the same arguments, puts an element and not the fill.

    >>> mask([[1, 2], [3]])
    array([[ True,  True],
           [ True, False]])
    """
    x = to_batch(x, "x")
    if (
        x._rows.is_checked
        and not isinstance(x._values, Ragged)
        and not isinstance(length, (tuple, list))
    ):
        width = _width(x, 0, length, "length", overlong, _options(side, overlong, multiple_of))
        for flags in x._host.run(Mask(width, side == "left"), [x._host.view(x.offsets, "x")]):
            return flags
    total, host, at = x._levels()[-1]._total, x._host, x._rows.at
    one_row = at.sent_as(at.full(1, 1), BOOL), sent(host, at.ends(1, total))
    ones = x._around(run_on(host, Broadcast(total, BOOL), *one_row))
    return _padded(ones, length, 0, side, overlong, multiple_of, None)


@public("unpad")
def unpad(padded: Array, lengths: Array, *, side: str = "right", size: int | None = None) -> Ragged:
    """The rows of `padded` without their fill, which lies on `side`: the inverse of `pad`.

    >>> unpad([[1, 2, 0], [3, 0, 0]], [2, 1]).tolist()
    [[1, 2], [3]]
    """
    host, cells = arguments.array(padded, "padded")
    fill_first = checks.choice(side, "side", _SIDES) == "left"
    if len(cells.shape) < 2:
        raise ValueError(f"padded must have at least 2 axes, but has shape {cells.shape}")
    counts = arguments.integer_array(host, lengths, "lengths")
    if counts.shape[0] != cells.shape[0]:
        rule = f"{cells.shape[0]} items, one for each row of padded"
        raise ValueError(f"lengths must have {rule}, but has {counts.shape[0]}")
    at = local_planner(host, counts.owner, name="unpad")
    sums = offsets_from_lengths(at, counts, cells.shape[1], "the width of padded")
    offsets = sent(host, sums)
    if isinstance(at, DevicePlanner):

        def fill(ends: Plan, total: int) -> Array:
            return run_on(host, Unpad(total, fill_first), cells.owner, ends.array())

        values, later = at.filled(sums, fill, size, cells.shape[0] * cells.shape[1])
        return Ragged._of(values, Offsets.planned(host, offsets, cells.shape[1], later))
    if not at.traced:
        check_size(size, int(sums[-1]))
        return Ragged(run_on(host, Unpad(int(sums[-1]), fill_first), cells.owner, offsets), offsets)
    # `Unpad` would take the wrong part of a row that `size` cuts.
    (rows, width, *cell), size = cells.shape, required_size(size)
    ends = at.ends(rows, width)
    starts = ends[1:] - (sums[1:] - sums[:-1]) if fill_first else ends[:-1]
    flat = host.reshaped(cells.owner, (rows * width, *cell))
    return Ragged(copy_spans(host, flat, starts, sums, False, total=size), at.minimum(sums, size))
