"""OpenCV's Slice layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from serrate.base import checks
from serrate.base.errors import named
from serrate.base.view import Array, Shape, Shapes
from serrate.dense.slicing import equal_sizes, piece_names, sizes_between
from serrate.dense.umats import Source, is_umat
from serrate.dispatch import arguments
from serrate.dispatch.entry import public, untouched
from serrate.dispatch.running import run_into
from serrate.dispatch.targets import target
from serrate.primitives.blocks import Split


def _split(shape: Shape, axis: int, points: Sequence[int], uneven: bool, num_outputs: Any) -> Split:
    axis = checks.axis(axis, len(shape))
    size = shape[axis]
    if not points:
        if num_outputs is None:
            raise ValueError("num_outputs must be given, since there are no slice_indices")
        return Split(axis, equal_sizes(num_outputs, size, "num_outputs", uneven))
    if points[-1] >= size:
        found = f"slice_indices[{len(points) - 1}] = {points[-1]}"
        raise ValueError(f"slice_indices must be below {size}, the size of the axis, but {found}")
    if num_outputs is not None and checks.integer(num_outputs, "num_outputs") != len(points) + 1:
        rule = f"{len(points) + 1}, one more than there are slice_indices"
        raise ValueError(f"num_outputs must be {rule}, but is {num_outputs}")
    return Split(axis, sizes_between(points, size))


def _split_into(shape: Shape, axis: int, pieces: Shapes) -> Split:
    axis = checks.axis(axis, len(shape))
    for i, piece in enumerate(pieces):
        if len(piece) != len(shape):
            raise ValueError(f"outputs[{i}] must be {len(shape)}-D, as x is, but has shape {piece}")
    sizes = [piece[axis] for piece in pieces]
    if not sizes or sum(sizes) != shape[axis]:
        rule = f"sum to {shape[axis]} on axis {axis}"
        raise ValueError(f"the sizes of outputs must {rule}, but are {sizes}")
    return Split(axis, sizes)


@public("SliceLayer")
def _pieces(
    x: Array, axis: int, points: Sequence[int], uneven: bool, num_outputs: Any
) -> list[Array]:
    if is_umat(x):
        source = Source(x)
        return source.cut(_split(source.shape, axis, points, uneven, num_outputs))
    host, view = arguments.array(x, "x")
    return list(host.run(_split(view.shape, axis, points, uneven, num_outputs), (view,)))


class SliceLayer:
    """Cuts arrays along `axis`: at `slice_indices`, or without them into equal parts.

    With `uneven`, the last part may be smaller, as in ONNX. A `cv2.UMat` gives `UMat`s.

    >>> layer = SliceLayer(axis=1, slice_indices=[1])
    >>> layer([[1, 2, 3]])
    [array([[1]]), array([[2, 3]])]

    To reuse the outputs, allocate them once:

    >>> outputs = layer.allocate([[1, 2, 3]])
    >>> layer.forward([[4, 5, 6]], outputs)
    [array([[4]]), array([[5, 6]])]
    """

    __slots__ = ("_axis", "_points", "_uneven")

    @untouched
    @named("SliceLayer")
    @untouched
    def __init__(self, axis: int = 1, slice_indices: Any = None, uneven: bool = False) -> None:
        self._uneven = checks.flag(uneven, "uneven")
        self._axis = checks.integer(axis, "axis")
        points = [] if slice_indices is None else checks.integers(slice_indices, "slice_indices")
        for i, point in enumerate(points):
            found = f"slice_indices[{i}] = {point}"
            if point <= 0:
                raise ValueError(f"slice_indices must be positive, but {found}")
            if i and point <= points[i - 1]:
                before = f"slice_indices[{i - 1}] = {points[i - 1]}"
                raise ValueError(
                    f"slice_indices must strictly increase, but {found} follows {before}"
                )
        self._points = tuple(points)

    @property
    def axis(self) -> int:
        return self._axis

    @property
    def slice_indices(self) -> tuple[int, ...]:
        """The cut points; empty for equal parts."""
        return self._points

    @property
    def uneven(self) -> bool:
        """Whether the last of the equal parts may be smaller."""
        return self._uneven

    @public("SliceLayer.allocate")
    def allocate(self, x: Array, num_outputs: int | None = None) -> list[Array]:
        """Uninitialised outputs for arrays like `x`, on its host and device."""
        cuts = self._axis, self._points, self._uneven, num_outputs
        if is_umat(x):
            source = Source(x)
            return source.allocate(_split(source.shape, *cuts))
        host, view = arguments.array(x, "x")
        specs = _split(view.shape, *cuts).results((view,))
        return [output.owner for output in host.allocate(specs, reuse=False)]

    @public("SliceLayer.forward")
    def forward(self, x: Array, outputs: list[Array]) -> list[Array]:
        """Fill `outputs`, whose sizes must sum to the axis, and return them. Allocates no array."""
        names = piece_names(outputs, "outputs")
        if is_umat(x):
            source = Source(x)
            split = _split_into(source.shape, self._axis, source.shapes(outputs, names))
            return source.cut(split, outputs, names)
        host, view = arguments.array(x, "x")
        targets = [target(host, array, name) for array, name in zip(outputs, names)]
        split = _split_into(view.shape, self._axis, [piece.shape for piece in targets])
        run_into(host, split, (view,), targets, names)
        return list(outputs)

    @untouched
    def __call__(self, x: Array, num_outputs: int | None = None) -> list[Array]:
        """Allocate and fill the outputs, with a gradient."""
        return _pieces(x, self._axis, self._points, self._uneven, num_outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return SliceLayer, (self._axis, self._points, self._uneven)

    def __repr__(self) -> str:
        settings = f"axis={self._axis}, slice_indices={list(self._points) or None}"
        return f"SliceLayer({settings}{', uneven=True' * self._uneven})"
