"""The geometry of a convolution or a pooling: its kernel, stride, padding and dilation."""

from __future__ import annotations

from typing import Any, NamedTuple

from serrate.base import checks
from serrate.base.checks import MAX_INDEX
from serrate.base.view import Shape


class Window(NamedTuple):
    """Along each axis, tap `k` of output `t` reads input `t * stride + k * dilation - before`."""

    kernel: Shape
    stride: Shape
    dilation: Shape
    before: Shape
    after: Shape

    @property
    def spans(self) -> Shape:
        """How many cells it covers."""
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilation))

    def padded(self, space: Shape) -> Shape:
        return tuple(map(sum, zip(self.before, space, self.after)))

    def output(self, space: Shape) -> Shape:
        """The sizes of the dense result."""
        axes = zip(self.padded(space), self.spans, self.stride)
        return tuple(max((size - span) // stride + 1, 0) for size, span, stride in axes)


def _for_each_axis(given: Any, argument: str, dims: int) -> dict[str, Any]:
    """Each axis's item, by the name that an error gives it."""
    if not isinstance(given, list | tuple) and getattr(given, "ndim", 0) == 0:
        return {argument: given}
    items = given.tolist() if hasattr(given, "tolist") else given
    if len(items) != dims:
        rule = f"one int, or {dims}, one for each axis of space"
        raise ValueError(f"{argument} must be {rule}, but is {given}")
    return {f"{argument}[{i}]": item for i, item in enumerate(items)}


def _size(given: Any, argument: str, least: int) -> int:
    if (size := int(checks.count(given, argument, least))) > MAX_INDEX:
        raise ValueError(f"{argument} must be below 2**63, but is {size}")
    return size


def sizes_of(given: Any, argument: str, dims: int) -> Shape:
    """A positive int for each axis, from one for all or from one for each."""
    named = _for_each_axis(given, argument, dims)
    return tuple(_size(item, name, 1) for name, item in named.items()) * (dims // len(named))


def _sides(given: Any, argument: str) -> Shape:
    pair = given if isinstance(given, list | tuple) else (given, given)
    if len(pair) != 2:
        raise ValueError(f"{argument} must be an int, or (before, after), but is {given}")
    return tuple(_size(side, argument, 0) for side in pair)


def window_of(
    dims: int, kernel: Any, stride: Any, padding: Any, dilation: Any, submanifold: bool = False
) -> Window:
    """From an operator's arguments."""
    named = _for_each_axis(padding, "padding", dims)
    before, after = zip(
        *[_sides(item, name) for name, item in named.items()] * (dims // len(named))
    )
    sizes = {"kernel": kernel, "stride": stride, "dilation": dilation}
    kernel, steps, gaps = (sizes_of(given, name, dims) for name, given in sizes.items())
    window = Window(kernel, steps, gaps, before, after)
    if not submanifold:
        return window
    if max(steps) > 1:
        rule = "1 in a submanifold convolution, which keeps the sites of x"
        raise ValueError(f"stride must be {rule}, but is {stride}")
    centre = tuple(k // 2 * d for k, d in zip(kernel, gaps))
    if any((*before, *after)) and before != centre:
        rule = f"0 or {centre} in a submanifold convolution, which centres its kernel"
        raise ValueError(f"padding must be {rule}, but is {padding}")
    return window._replace(
        before=centre, after=tuple(n - 1 - c for n, c in zip(window.spans, centre))
    )
