"""Forward-mode derivatives of a composition of primitives, on any host.

So a primitive whose kernel needs rules can take its rarer ones from its decomposition.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from serrate.base.view import Array, Arrays, View
from serrate.primitives.elementwise import mapped
from serrate.primitives.primitive import Primitive, Run


def _both_ways(operation: Callable[..., Any]) -> tuple[Callable[..., Array], ...]:
    return (
        lambda x, other: mapped(x.run, operation, x, other),
        lambda x, other: mapped(x.run, operation, other, x),
    )


class _Dual:
    """An array and its tangent, with the few methods that decompositions and rules use."""

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)

    def __init__(self, run: _DualRun, value: Array, tangent: Array) -> None:
        self.run, self.value, self.tangent = run, value, tangent

    def reshape(self, shape: Any) -> _Dual:
        return _Dual(self.run, self.value.reshape(shape), self.tangent.reshape(shape))


class _DualRun:
    """The duals of another `_DualRun`, around this one, are ordinary arrays to it."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def parts(self, x: Array) -> tuple[Array, Array]:
        return (x.value, x.tangent) if type(x) is _Dual and x.run is self else (x, None)

    def joined(self, values: Arrays, tangents: Arrays) -> Arrays:
        padded = (*tangents, *[None] * len(values))
        return [x if t is None else _Dual(self, x, t) for x, t in zip(values, padded)]

    def __call__(self, primitive: Primitive, *arrays: Array) -> Arrays:
        values, tangents = zip(*map(self.parts, arrays))
        results = self._run(primitive, *values)
        if all(tangent is None for tangent in tangents):
            return results
        kept = *primitive.kept(values), *results[: len(results) * primitive.keeps_results]
        return self.joined(results, primitive.forward(self._run, kept, tangents))

    def view(self, array: Array) -> View:
        return self._run.view(self.parts(array)[0])

    def cacheable(self, *arrays: Array) -> Arrays:
        return ()


def tangents_of(
    run: Run, function: Callable[..., Arrays], inputs: Arrays, tangents: Arrays
) -> Arrays:
    """Those of `function(run, *inputs)`, given those of the first inputs. `None` means 0."""
    dual = _DualRun(run)
    return [dual.parts(result)[1] for result in function(dual, *dual.joined(inputs, tangents))]
