"""Shares attention's tiles among threads. `attention_tiles.py` computes them.

A unit of work is one token of one head, and a row's units go head by head. Threads claim units a
few at a time, and do the tiles that start there. So a long row is shared like any other work, and
a tile is the same whoever does it.
"""

from __future__ import annotations

from serrate.backends.cpu.compiler.intrinsics import (
    Address,
    Numbers,
    add_to,
    unrolled,
    zero_bytes,
)
from serrate.backends.cpu.compiler.tuning import LINE
from serrate.backends.cpu.kernels.attention_tiles import (
    ARRAYS,
    Cells,
    Job,
    Sizes,
    Tile,
    attend,
    differentiate,
    room_at,
)
from serrate.backends.cpu.kernels.memory import clamp, row_of, span
from serrate.backends.cpu.kernels.patterns import threads_for
from serrate.backends.cpu.kernels.strided import clear, contiguous, index_vector, temporary
from serrate.backends.cpu.kernels.tiles import Tiling, tiling_for
from serrate.backends.cpu.runtime.launch import kernel
from serrate.backends.cpu.runtime.signature import Table, words
from serrate.backends.views import require_length
from serrate.base.dtypes import INT32, INT64, UINT8, DType, encode
from serrate.base.view import Shape, View, Views
from serrate.primitives.attention import RESULTS, Attend, AttendGradients
from serrate.primitives.pairs import Scoring, operands

# A thread claims about this many pairs of tokens at once, if every row were the longest. That is
# some tens of microseconds.
PAIRS_PER_CLAIM = 1 << 16
# Rows that fill no more registers than this on average, as in generation, get tiles half as wide.
SHORT_ROWS = 1.25


def _job(table: Address) -> Job:
    numbers, after = Numbers(table, 3 * ARRAYS, INT64), table + 24 * ARRAYS
    x = tuple(Cells(numbers[i], numbers[i + 1], numbers[i + 2]) for i in unrolled(0, 3 * ARRAYS, 3))
    return Job(
        x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9], x[10], x[11], x[12], x[13],
        x[14], after, after + 8, after + 16, after + 24,
    )  # fmt: skip


def _clear_unused(role: str, job: Job, offsets: Numbers, total: int) -> None:
    """The results of the tokens that are in no row."""
    first, stop = clamp(offsets[0], 0, total), clamp(offsets[len(offsets) - 1], 0, total)
    for x in (
        (job.result, job.peaks, job.shares)
        if role == "attend"
        else ((job.to_k, job.to_v) if role == "keys" else (job.to_q, job.to_slopes))
    ):
        if x.address:
            zero_bytes(x.address, first * x.pitch)
            zero_bytes(x.address + stop * x.pitch, (total - stop) * x.pitch)


@kernel
def _tiles(
    begin: int, end: int, at: Tiling, role: str, plain: bool, offsets: Numbers, total: int,
    heads: int, their_offsets: Numbers, their_total: int, depth: int, value_depth: int, group: int,
    left: int, right: int, has_cap: int, grain: int, memory: Address, nbytes: int, table: Table,
) -> int:  # fmt: skip
    """Work in the seat `begin`. `memory` has a counter of claimed units, then `nbytes` for each."""
    job, sizes = _job(table), Sizes(depth, value_depth, group, left, right, has_cap)
    counter = memory + (-memory & LINE - 1)
    room = room_at(at, counter + LINE + begin * nbytes, max(depth, value_depth))
    if not begin:
        _clear_unused(role, job, offsets, total)
    while True:
        claimed = add_to(counter, grain)
        if claimed >= total * heads:
            return 0
        for row in range(row_of(offsets, claimed // heads), len(offsets) - 1):
            start, stop = span(offsets, row, total)
            length, units = stop - start, claimed - start * heads  # those of the row before ours
            if units + grain <= 0:
                break
            if not length:
                continue
            their_start, their_stop = span(their_offsets, row, their_total)
            head, i = max(units, 0) // length, max(units, 0) % length
            i += -i & at.lanes - 1
            while True:
                if i >= length:
                    head, i = head + 1, 0
                if head >= heads or head * length + i >= units + grain:
                    break
                count, place = min(at.lanes, length - i), their_stop - length + i
                after = (start, head + 1) if head + 1 < heads else (stop, 0)
                if i + count < length:
                    after = start + i + count, head
                tile = Tile(
                    start + i, count, head, after[0], after[1], place, their_start, their_stop
                )
                if role == "attend":
                    attend(at, plain, job, sizes, room, tile)
                else:
                    differentiate(at, plain, role == "keys", job, sizes, room, tile)
                i += at.lanes


def _readable(view: View, shape: Shape, dtype: DType) -> View:
    """Tokens and heads may lie anywhere, as they do in a fused projection's output."""
    if view.shape != shape or view.dtype is not dtype:
        found = f"{view.dtype} of shape {tuple(view.shape)}"
        raise ValueError(f"an array was changed to {found} after its container was made")
    is_scattered = view.strides is not None and len(shape) == 3 and view.strides[2] != dtype.size
    return contiguous(view) if is_scattered else view


def _arrays(how: Scoring, inputs: Views) -> tuple[dict[str, View], View, View]:
    """Those that `Job` names, and both offsets."""
    given = operands(how, inputs)
    (queries, heads, depth), (keys, key_heads, width) = given.q.shape, given.v.shape
    arrays = {
        "q": _readable(given.q, (queries, heads - heads % key_heads, depth), how.dtype),
        "k": _readable(given.k, (keys, key_heads, depth), how.dtype),
        "v": _readable(given.v, (keys, key_heads, width), how.dtype),
    }
    if how.has_slopes:
        arrays["slopes"] = _readable(given.slopes, (queries, heads), how.dtype)
    if how.dropout:
        arrays["query_marks"] = _readable(given.query_marks, (queries, heads), INT32)
        arrays["key_marks"] = _readable(given.key_marks, (keys,), INT32)
    require_length(given.key_offsets, given.query_offsets.shape[0])
    return arrays, index_vector(given.query_offsets, 1), index_vector(given.key_offsets, 1)


def _table(how: Scoring, arrays: dict[str, View]) -> bytes:
    numbers: list[int] = []
    for name in Job._fields[:ARRAYS]:
        view = arrays.get(name)
        numbers += (0, 0, 0) if view is None else (view.address, *view.steps(), 0)[:3]
    floats = {"scale": how.scale, "softcap": how.softcap, "dropout": 1 / (1 - how.dropout)}
    stored = [encode(number, how.dtype, name) for name, number in floats.items()]
    stored.append(encode(how.threshold, INT32, "dropout"))
    return words(*numbers) + b"".join(number.ljust(8) for number in stored)


def _launch(how: Scoring, arrays: dict[str, View], offsets: Views, roles: tuple[str, ...]) -> None:
    at, table = tiling_for(how.dtype), _table(how, arrays)
    q, v = arrays["q"].shape, arrays["v"].shape
    if roles == ("attend",) and q[0] < SHORT_ROWS * at.square * (offsets[0].shape[0] - 1):
        at = at._replace(lanes=at.square)
    nbytes = room_at(at, 0, max(q[2], v[2])).spare + at.pitch
    cost = q[0] * q[1] * (q[2] + v[2]) * (how.dtype.size + how.reach // 8)
    seats = threads_for(cost)
    memory = temporary((2 * LINE + seats * nbytes,), UINT8)
    for role in roles:
        side = -1 if role == "keys" else 1
        (own, theirs), (rows, their_rows) = (q, v)[::side], offsets[::side]
        left, right = (how.left, how.right)[::side]
        grain = min(PAIRS_PER_CLAIM // max(how.reach, 1), own[0] * own[1] // (8 * seats))
        clear(memory)  # an unused lane must not hold a subnormal number, which is slow
        _tiles(
            seats, cost, True, at=at, role=role,
            plain=not (how.softcap or how.has_slopes or how.dropout), offsets=rows, total=own[0],
            heads=own[1], their_offsets=their_rows, their_total=theirs[0], depth=q[2],
            value_depth=v[2], group=q[1] // v[1], left=left, right=right, has_cap=bool(how.softcap),
            grain=max(grain, at.lanes), memory=memory, nbytes=nbytes, table=table,
        )  # fmt: skip


def attention(primitive: Attend, inputs: Views, outputs: Views) -> None:
    arrays, *offsets = _arrays(primitive.how, inputs)
    arrays |= zip(("result", "peaks", "shares"), outputs)
    _launch(primitive.how, arrays, offsets, ("attend",))


def attention_gradients(primitive: AttendGradients, inputs: Views, outputs: Views) -> None:
    how = primitive.how
    arrays, *offsets = _arrays(how, inputs[1:-RESULTS])
    each = arrays["q"].shape[:2]
    shapes = [(*each, arrays["v"].shape[2])] * 2 + [each] * 2
    for name, view, shape in zip(
        ("g", "result", "peaks", "shares"), (inputs[0], *inputs[-RESULTS:]), shapes
    ):
        arrays[name] = _readable(view, shape, how.dtype)
    arrays |= zip(("to_q", "to_k", "to_v", "to_slopes"), outputs)
    arrays["totals"] = temporary(each, how.dtype)
    _launch(how, arrays, offsets, ("queries", "keys"))
