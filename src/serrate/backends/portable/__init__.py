"""The back end for any device: each primitive from a handful of the host's own operators."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from serrate.backends.backend import Maker, launchers_in
from serrate.backends.portable import elementwise, moves, ordering, reductions, rowwise
from serrate.backends.portable.operators import Operators
from serrate.base.dtypes import parse
from serrate.base.memory import CHECKED_BYTES, Memory
from serrate.base.view import Array, Arrays, Shape, TracedView, View, Views
from serrate.primitives.primitive import Primitive
from serrate.primitives.verdicts import BAD_OFFSETS, CANONICAL, OUT_OF_RANGE, UNSORTED

# `f(xp, primitive, inputs, outputs)` returns the results. It reads only the outputs' specs.
_RESULTS = launchers_in(elementwise, moves, ordering, reductions, rowwise)
GLANCE = 256  # indices that are in no order nearly always show it within this many


def _made(xp: Operators, primitive: Primitive, inputs: Views, outputs: Views) -> Arrays:
    """The host's own way, or else the composed one, or else `()`."""
    own, composed = xp.own.get(kind := type(primitive)), _RESULTS.get(kind)
    made: Arrays | None = own and own(xp, primitive, inputs, outputs)
    return made or (composed(xp, primitive, inputs, outputs) if composed else ())


def _has_a_way(xp: Operators, primitive: Primitive) -> bool:
    return type(primitive) in _RESULTS or type(primitive) in xp.own


class _Runner(NamedTuple):
    """The `run` of a decomposition, within the host's own graph."""

    xp: Operators

    def __call__(self, primitive: Primitive, *arrays: Array) -> Arrays:
        return results(self.xp, primitive, [*map(self.view, arrays)])

    def view(self, array: Array) -> View:
        return TracedView(self.xp.shape(array), parse(array.dtype), array)

    def cacheable(self, *arrays: Array) -> Arrays:
        return ()


def results(xp: Operators, primitive: Primitive, inputs: Views) -> list[Array]:
    """New arrays, for a host whose arrays cannot be filled."""
    if _has_a_way(xp, primitive):
        outputs = [TracedView(*spec) for spec in primitive.results(inputs)]
        if not any(out.nbytes for out in outputs):
            return [xp.full(out.shape, 0, out.dtype) for out in outputs]
        if made := _made(xp, primitive, inputs, outputs):
            return [
                xp.reinterpret(x if x.ndim else xp.module.broadcast_to(x, out.shape), out.dtype)
                for x, out in zip(made, outputs)
            ]
    return list(primitive.decomposition(_Runner(xp), *(view.owner for view in inputs)))


def _steps(module: Any, vectors: Array) -> Array:
    """From each coordinate to the next, on the first axis where they differ."""
    steps = vectors[-1][1:] - vectors[-1][:-1]
    for vector in reversed(vectors[:-1]):
        outer = vector[1:] - vector[:-1]
        steps = module.where(outer == 0, steps, outer)
    return steps


class Portable(Maker):
    """The `Backend` of one host's operators."""

    def __init__(self, xp: Operators) -> None:
        self._xp = xp
        self.RUN: dict[type, Any] = dict.fromkeys(_RESULTS, self._fill)

    def make(self, memory: Memory, primitive: Primitive, inputs: Views) -> Arrays:
        if not _has_a_way(xp := self._xp, primitive):
            return ()
        specs, outputs, nbytes = primitive.results(inputs), [], 0
        if not xp.has_float64:
            specs = [(shape, xp.held(dtype)) for shape, dtype in specs]
        for shape, dtype in specs:
            outputs.append(out := TracedView(shape, dtype))
            nbytes += out.nbytes
        if not nbytes:
            return [out.owner for out in memory.allocate(specs)]
        if nbytes >= CHECKED_BYTES:
            memory.require_room(specs)
        try:
            with xp.quietly():
                results = []
                for x, out in zip(_made(xp, primitive, inputs, outputs), outputs):
                    own = xp.as_result(x, out, inputs)
                    results.append(self._copied(memory, x, out) if own is None else own)
                return results
        except MemoryError as error:
            raise memory.no_room(specs) from error

    def _copied(self, memory: Memory, x: Array, like: View) -> Array:
        (out,) = memory.allocate([(like.shape, like.dtype)])
        self._xp.read(out)[...] = x
        return out.owner

    def _fill(self, primitive: Primitive, inputs: Views, outputs: Views) -> None:
        if any(out.nbytes for out in outputs):
            with self._xp.quietly():
                made = _made(self._xp, primitive, inputs, outputs)
                for out, result in zip(outputs, made):
                    self._xp.read(out)[...] = result

    def longest_row(self, offsets: View, total: int) -> int:
        with (xp := self._xp).quietly():
            given = xp.indices(offsets)
            previous = xp.module.concatenate([given[:1], given[:-1]])
            bad = (previous < 0) | (given < previous) | (given > total)
            return int(xp.module.where(bad, BAD_OFFSETS, given - previous).max())

    def compressed_verdict(
        self, offsets: View, columns: View, width: int, copy: View | None = None
    ) -> int:
        if not columns.nbytes:
            return CANONICAL
        with (xp := self._xp).quietly():
            if copy:
                xp.read(copy)[...] = xp.read(columns)
            given, rows = xp.read(columns), xp.rows_of(xp.indices(offsets), 0, columns.shape[0])
            steps = xp.module.where(rows[1:] == rows[:-1], given[1:] - given[:-1], 1)
            return self._verdict([given], (width,), steps)

    def coordinates_verdict(self, indices: View, shape: Shape) -> int:
        if not indices.nbytes:
            return CANONICAL
        xp = self._xp
        if xp.is_near and (_steps(np, indices.as_numpy()[:, :GLANCE]) < 0).any():
            ends = zip(map(xp.least_and_most, xp.read(indices)), shape)  # on the host's threads
            fits = all(int(least) >= 0 and int(most) < size for (least, most), size in ends)
            return UNSORTED if fits else OUT_OF_RANGE
        with xp.quietly():
            given = xp.read(indices)
            vectors = [given[axis] for axis in range(len(shape))]
            return self._verdict(vectors, shape, _steps(xp.module, vectors))

    def _verdict(self, vectors: Arrays, sizes: Shape, steps: Array) -> int:
        """Whether each vector is within its size, and all `steps` rise. It waits only once."""
        ends = [end for vector in vectors for end in self._xp.least_and_most(vector)]
        least = steps.min() if len(steps) else self._xp.module.ones_like(ends[0])
        *found, step = self._xp.module.stack([*ends, least]).tolist()
        if min(found) < 0 or any(most >= size for most, size in zip(found[1::2], sizes)):
            return OUT_OF_RANGE
        return CANONICAL if step > 0 else UNSORTED
