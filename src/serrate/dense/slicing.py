"""`split`, `concat` and `strided_slice`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from serrate.base import checks
from serrate.base.tracing import steps_of
from serrate.base.view import Array, Arrays, Shape
from serrate.containers.foreign import in_kind_of, is_ragged, to_ragged, unpacked_axis
from serrate.dense.umats import Source, is_umat
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import is_dense
from serrate.dispatch.running import run, run_into
from serrate.dispatch.targets import target
from serrate.primitives.blocks import Concat, Slice, Split
from serrate.ragged import pieces
from serrate.sparse import operands
from serrate.sparse import pieces as sparse_pieces

# Each piece is a Python object, so an empty axis must not be cut into 2**60 of them.
MAX_PIECES = 1 << 24


def equal_sizes(parts: Any, size: int, argument: str, uneven: bool) -> list[int]:
    count = parts if type(parts) is int and parts > 0 else checks.count(parts, argument, 1)
    if not uneven and size % count != 0:
        rule = f"divide the axis, of size {size}, but is {count}"
        raise ValueError(f"{argument} must {rule}; uneven=True makes the last part smaller")
    if count > MAX_PIECES:
        raise ValueError(f"{argument} must be at most {MAX_PIECES}, but is {count}")
    if not uneven:
        return [size // count] * count
    each = (size + count - 1) // count
    if (last := size - each * (count - 1)) < 0:  # ONNX Runtime refuses it too
        found = f"{count - 1} parts of {each} are already more than its size, {size}"
        raise ValueError(f"{argument} = {count} cannot cut the axis, since {found}; pass sizes")
    return [each] * (count - 1) + [last]


def sizes_between(points: Sequence[int], size: int) -> list[int]:
    return [stop - start for start, stop in itertools.pairwise([0, *points, size])]


def _cut_sizes(sections: Any, size: int) -> list[int]:
    given = checks.integers(sections, "sections")
    points = [point + size if point < 0 else point for point in given]
    for i, point in enumerate(points):
        if not 0 <= point <= size:
            rule = f"from {-size} to {size}, the size of the axis"
            raise ValueError(f"sections must be {rule}, but sections[{i}] = {given[i]}")
        if i and point < points[i - 1]:
            pair = f"sections[{i}] = {given[i]} lies before sections[{i - 1}] = {given[i - 1]}"
            raise ValueError(f"sections must not go back along the axis, but {pair}")
    return sizes_between(points, size)


def _is_sequence(sections: Any) -> bool:
    return isinstance(sections, arguments.SEQUENCES) or getattr(sections, "ndim", 0) > 0


def _piece_sizes(sections: Any, sizes: Any, uneven: bool, size: int) -> Sequence[int]:
    if (sections is None) == (sizes is None):
        raise ValueError(
            f"pass sections or sizes, {'not both' if sizes is not None else 'one of them'}"
        )
    if sizes is None:
        if type(sections) is not int and _is_sequence(sections):
            return _cut_sizes(sections, size)
        return equal_sizes(sections, size, "sections", uneven)
    numbers = checks.counts(sizes, "sizes")
    if not numbers or sum(numbers) != size:
        found = f"sum to {sum(numbers)}" if numbers else "there are none"
        raise ValueError(f"sizes must sum to {size}, the size of the axis, but {found}")
    return numbers


def piece_names(arrays: Any, argument: str, count: int | None = None) -> list[str]:
    """What to call each in a caller's list of outputs."""
    if not isinstance(arrays, (list, tuple)):
        raise TypeError(f"{argument} must be a list of arrays, but is {checks.describe(arrays)}")
    if count is not None and len(arrays) != count:
        raise ValueError(f"{argument} must hold {count} arrays, but holds {len(arrays)}")
    return [f"{argument}[{i}]" for i in range(len(arrays))]


def _refuse_out(out: Any) -> None:
    if out is not None:
        raise TypeError(
            f"out must be None for ragged and sparse arrays, but is {checks.describe(out)}"
        )


def _split_ragged(
    given: Any, sections: Any, axis: int, sizes: Any, uneven: bool, out: Any
) -> list[Array]:
    _refuse_out(out)
    x = to_ragged(given, "x")
    named = checks.axis(axis, len(pieces.axes(x)))
    axis = unpacked_axis(given, named)
    if (size := pieces.axes(x)[axis]) is not None:
        results = pieces.split_rows(x, _piece_sizes(sections, sizes, uneven, size), axis, split)
    elif sizes is None and _is_sequence(sections):
        results = pieces.split_within(x, checks.integers(sections, "sections"), axis)
    else:
        raise ValueError(f"axis {named} is ragged, so sections must be a list of cut points")
    return [in_kind_of(given, piece) for piece in results]


def _concat_ragged(given: Sequence[Any], axis: int, out: Any) -> Array:
    _refuse_out(out)
    xs = [to_ragged(x, f"xs[{i}]") for i, x in enumerate(given)]
    axis = unpacked_axis(given[0], checks.axis(axis, len(pieces.axes(xs[0]))))
    return in_kind_of(given[0], pieces.concat_rows(pieces.alike(xs, axis), axis, concat))


def _split_sparse(
    given: Any, sections: Any, axis: int, sizes: Any, uneven: bool, out: Any
) -> list[Array]:
    _refuse_out(out)
    x = operands.sparse(given, "x")
    axis = checks.axis(axis, len(x.shape))
    results = sparse_pieces.split(x, _piece_sizes(sections, sizes, uneven, x.shape[axis]), axis)
    return [operands.in_kind_of(given, piece) for piece in results]


def _concat_sparse(given: Sequence[Any], axis: int, out: Any) -> Array:
    _refuse_out(out)
    xs = sparse_pieces.alike(given)
    joined = sparse_pieces.join(xs, (checks.axis(axis, len(xs[0].shape)),))
    return operands.in_kind_of(operands.first_sparse(given), joined)


def _split_umat(
    given: Any, sections: Any, axis: int, sizes: Any, uneven: bool, out: Any
) -> list[Array]:
    x = Source(given)
    axis = checks.axis(axis, len(x.shape))
    primitive = Split(axis, _piece_sizes(sections, sizes, uneven, x.shape[axis]))
    if out is None:
        return x.cut(primitive)
    return x.cut(primitive, out, piece_names(out, "out", len(primitive.sizes)))


@public("split")
def split(
    x: Array,
    sections: Any = None,
    axis: int = 0,
    *,
    sizes: Any = None,
    uneven: bool = False,
    out: Any = None,
) -> list[Array]:
    """Cut `x` along `axis` into contiguous copies, in one pass.

    `sections` is a number of equal parts, or a list of cut points; or pass `sizes`, which sum
    to the axis. Pieces may be empty. `out` is a list of arrays to fill. A `Ragged` is cut into
    groups of rows on axis 0, and at cut points within each row on axis 1. A sparse array is
    cut as the dense one would be, and a `cv2.UMat` gives `UMat`s.

    >>> split([1, 2, 3, 4], 2)
    [array([1, 2]), array([3, 4])]
    >>> split([1, 2, 3, 4], sizes=[1, 3])
    [array([1]), array([2, 3, 4])]

    With `uneven`, a number that does not divide the axis leaves the last part smaller, as in ONNX.

    >>> [len(piece) for piece in split(range(7), 3, uneven=True)]
    [3, 3, 1]
    """
    if uneven is not False:
        uneven = checks.flag(uneven, "uneven")
    if not is_dense(x):
        if is_ragged(x):
            return _split_ragged(x, sections, axis, sizes, uneven, out)
        if operands.is_sparse(x):
            return _split_sparse(x, sections, axis, sizes, uneven, out)
        if is_umat(x):
            return _split_umat(x, sections, axis, sizes, uneven, out)
    host, view = arguments.array(x, "x")
    axis = checks.axis(axis, len(view.shape))
    primitive = Split(axis, _piece_sizes(sections, sizes, uneven, view.shape[axis]))
    if out is None:
        return list(host.run(primitive, (view,)))
    names = piece_names(out, "out", len(primitive.sizes))
    targets = [target(host, array, name) for array, name in zip(out, names)]
    run_into(host, primitive, (view,), targets, names)
    return list(out)


@public("concat")
def concat(xs: Arrays, axis: int = 0, *, out: Array = None) -> Array:
    """Join arrays of one dtype along `axis`: the inverse of `split`.

    On axis 1, ragged arrays are joined row by row.

    >>> concat([[1, 2], [3]])
    array([1, 2, 3])
    """
    if not isinstance(xs, list | tuple):
        raise TypeError(f"xs must be a list of arrays, but is {checks.describe(xs)}")
    if not xs:
        raise ValueError("xs must hold at least one array, but is empty")
    if not all(map(is_dense, xs)):
        if any(map(is_ragged, xs[:2])):
            return _concat_ragged(xs, axis, out)
        if any(map(operands.is_sparse, xs)):
            return _concat_sparse(xs, axis, out)
    if any(type(x) is list and not x for x in xs):  # `[]` has no say in the host or the dtype
        model = arguments.array(next((x for x in xs if type(x) is not list or x), []), "xs")[1]
        xs = [model.owner.reshape(-1)[:0] if type(x) is list and not x else x for x in xs]
    host, first = arguments.array(xs[0], "xs[0]")
    axis = checks.axis(axis, len(first.shape))
    frame = len(first.shape), first.shape[:axis], first.shape[axis + 1 :]
    views = [first]
    for i in range(1, len(xs)):
        view = arguments.same_host(host, xs[i], f"xs[{i}]", "xs[0]")
        if view.dtype is not first.dtype:
            arguments.require_same_dtype(view, first, f"xs[{i}]", "xs[0]")
        if (len(view.shape), view.shape[:axis], view.shape[axis + 1 :]) != frame:
            found = f"xs[{i}] has {view.shape} and xs[0] has {first.shape}"
            raise ValueError(f"shapes may differ only on axis {axis}, but {found}")
        views.append(view)
    return run(host, Concat(axis), *views, out=out)


def _per_axis(values: Any, argument: str, count: int | None = None) -> list[int | None]:
    given = values if type(values) is list else checks.items(values, argument, "ints")
    if count is not None and len(given) != count:
        raise ValueError(f"{argument} must have {count} items, as starts has, but has {len(given)}")
    return [
        item if item is None or type(item) is int else checks.integer(item, f"{argument}[{i}]")
        for i, item in enumerate(given)
    ]


def slice_of(shape: Shape, starts: Any, ends: Any, axes: Any, steps: Any) -> Slice:
    firsts = _per_axis(starts, "starts")
    count, ndim = len(firsts), len(shape)
    lasts = _per_axis(ends, "ends", count)
    strides = [None] * count if steps is None else _per_axis(steps, "steps", count)
    if count > ndim:
        raise ValueError(f"starts must have at most {ndim} items, one per axis, but has {count}")
    chosen = range(count) if axes is None else _per_axis(axes, "axes", count)
    ranges, seen = list(map(steps_of, shape)), set()
    for i, given in enumerate(chosen):
        axis = i if axes is None else checks.axis(given, ndim, f"axes[{i}]")
        if axis in seen:
            raise ValueError(f"axes must be distinct, but axes[{i}] = {given} repeats axis {axis}")
        if strides[i] == 0:
            raise ValueError(f"steps must not be 0, but steps[{i}] is")
        seen.add(axis)
        ranges[axis] = steps_of(shape[axis], slice(firsts[i], lasts[i], strides[i]))
    return Slice(ranges)


@public("strided_slice")
def strided_slice(
    x: Array, *, starts: Any, ends: Any, axes: Any = None, steps: Any = None, out: Array = None
) -> Array:
    """A contiguous copy of `x[start:end:step]` along each of `axes`, by Python's rules.

    `axes` defaults to the first ones and `steps` to 1. Steps may be negative, and a start, end
    or step may be `None`. A `cv2.UMat` gives a `UMat`.

    >>> strided_slice([10, 20, 30, 40], starts=[-1], ends=[0], steps=[-2])
    array([40, 20])
    """
    if is_umat(x):
        source = Source(x)
        primitive = slice_of(source.shape, starts, ends, axes, steps)
        return source.cut(primitive, *(() if out is None else ([out], ["out"])))[0]
    host, view = arguments.array(x, "x")
    primitive = slice_of(view.shape, starts, ends, axes, steps)
    return host.run(primitive, (view,))[0] if out is None else run(host, primitive, view, out=out)
