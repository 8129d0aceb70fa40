"""Index arrays for decompositions, which can make an array only from another."""

from __future__ import annotations

import functools
from collections.abc import Callable

from serrate.base.dtypes import INT64, DType
from serrate.base.view import Array, Arrays
from serrate.expressions.expr import Expr, element, scalar, where
from serrate.expressions.program import Program
from serrate.primitives.elementwise import Map, converted, mapped
from serrate.primitives.ordering import Bucket
from serrate.primitives.primitive import Run
from serrate.primitives.reductions import at_elements


@functools.cache
def _program(function: Callable[..., Expr], dtypes: tuple[DType, ...], numbers: int) -> Program:
    elements = [element(i, dtype) for i, dtype in enumerate(dtypes)]
    return Program(dtypes, function(*elements, *(scalar(i, dtypes[0]) for i in range(numbers))))


def with_numbers(run: Run, function: Callable[..., Expr], arrays: Arrays, *numbers: float) -> Array:
    """`mapped`, where `function` also takes some numbers, in the first array's dtype."""
    dtypes = tuple(run.view(x).dtype for x in arrays)
    return run(Map(_program(function, dtypes, len(numbers)), numbers), *arrays)[0]


def in_words(run: Run, function: Callable[..., Expr], arrays: Arrays, *numbers: int) -> Array:
    """The same in int64, even on a host that holds those as int32."""
    return run(Map(_program(function, (INT64,) * len(arrays), len(numbers)), numbers), *arrays)[0]


def shifted_within(x: Expr, low: Expr, high: Expr, shift: Expr) -> Expr:
    return where(x + shift < low, low, where(x + shift > high, high, x + shift))


def words_at_elements(run: Run, per_row: Array, offsets: Array, elements: Array) -> Array:
    """`at_elements`, as int64."""
    found = at_elements(run, per_row, offsets, elements)
    return converted(run, found, run.view(per_row).dtype, INT64)


def _zero(x: Expr) -> Expr:
    return where(x.equals(0), x, 0)


def zeros_like(run: Run, x: Array) -> Array:
    return mapped(run, _zero, x)


def numbered(run: Run, integers: Array) -> Arrays:
    """Each item's place in a vector, and the offsets of one row that holds them all."""
    return run(Bucket(1), zeros_like(run, integers))
