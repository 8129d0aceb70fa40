"""What the row operators share. They all act on the innermost level."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from serrate.base import dtypes
from serrate.base.dtypes import DType
from serrate.base.view import Array, View
from serrate.containers.foreign import in_kind_of, is_ragged, to_ragged
from serrate.containers.integers import shifted_floats
from serrate.containers.plans import Plan, Planner
from serrate.containers.ragged import Ragged
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.prepared import prepared
from serrate.dispatch.running import evaluate, run, run_on
from serrate.hosts.numpy.host import NUMPY
from serrate.primitives.elementwise import conversion, formula
from serrate.primitives.primitive import Primitive
from serrate.primitives.reductions import Broadcast
from serrate.ragged.arithmetic import with_same_rows

F = TypeVar("F", bound=Callable[..., Any])


def row_operator(function: F) -> F:
    """Names its errors, and gives a ragged result in the kind of container that `x` came in."""

    @functools.wraps(function)
    def operator(x: Any, *args: Any, **kwargs: Any) -> Any:
        return in_kind_of(x, function(x, *args, **kwargs))

    return cast(F, public(function.__name__)(operator))


def prepared_operator(
    choose: Callable[..., Primitive | None], keeps_rows: bool = False
) -> Callable[[F], F]:
    """A `row_operator` that for one checked level may be a single primitive of values and offsets.

    `dispatch.prepared` describes `choose`.
    """
    launch = prepared(choose)

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def operator(x: Any, *args: Any, **options: Any) -> Any:
            is_plain = type(x) is Ragged and type(x._values) is not Ragged
            if is_plain and (rows := x._rows).longest is not None:
                host = rows.host
                inputs = host.view(x._values, "x"), host.view(rows.array, "x").of_rows(rows.longest)
                if results := launch(host, inputs, args, options):
                    return Ragged._of(results[0], rows) if keeps_rows else results[0]
            return in_kind_of(x, function(x, *args, **options))

        return cast(F, public(function.__name__)(operator))

    return decorate


class Rows:
    """The innermost level of a ragged argument."""

    __slots__ = ("argument", "given", "host", "level", "offsets", "values", "whole")

    def __init__(self, obj: Any, argument: str = "x") -> None:
        self.whole, self.given, self.argument = to_ragged(obj, argument), obj, argument
        self.level, self.host = self.whole._levels()[-1], self.whole._host
        self.values = self.host.view(self.level._values, argument)
        rows = self.level._rows
        self.offsets = self.host.view(rows.array, argument).of_rows(rows.longest)

    @property
    def total(self) -> int:
        return self.values.shape[0]

    @property
    def count(self) -> int:
        return self.offsets.shape[0] - 1

    @property
    def longest(self) -> int:
        """No row has more elements."""
        longest = self.level._rows.longest
        return self.total if longest is None else longest

    @property
    def at(self) -> Planner:
        return self.level._rows.at

    def used(self, array: Array, otherwise: int = 0) -> Array:
        """For a primitive whose input or result has an item for each element."""
        return self.level._rows.in_use(array, otherwise)

    def bounds(self, at: Planner | None = None) -> tuple[Plan, Plan]:
        """Each row's start and length."""
        offsets = self.level._rows.plan(at or self.at)
        return offsets[:-1], offsets[1:] - offsets[:-1]

    def name(self, row: int) -> str:
        return self.whole._row_name(row, len(self.whole._levels()) - 1)

    def row_of_element(self, element: int) -> int:
        return int(np.searchsorted(self.level._rows.numbers(), element, side="right")) - 1

    def name_of_element(self, element: int) -> str:
        return self.name(self.row_of_element(element))

    def view(self, array: Array) -> View:
        return self.values if array is self.values.owner else self.host.view(array, "x")

    def run(self, primitive: Primitive, values: Array) -> Array:
        """A primitive of values and offsets."""
        return run(self.host, primitive, self.view(values), self.offsets)

    def run_detached(self, primitive: Primitive, values: Array) -> Array:
        return evaluate(self.host, primitive, (self.view(values), self.offsets))[0]

    def apply(self, function: Callable[..., Any], *arrays: Array) -> Array:
        """An elementwise expression of arrays of one shape."""
        views = list(map(self.view, arrays))
        return run(self.host, formula(function, *(view.dtype for view in views)), *views)

    def converted(self, array: Array, dtype: DType) -> Array:
        old = self.view(array).dtype
        return array if old is dtype else run_on(self.host, conversion(old, dtype), array)

    def at_elements(self, per_row: Array) -> Array:
        return self.run(Broadcast(self.total, self.view(per_row).dtype), per_row)

    def real(self) -> DType:
        """The values' dtype, which must have an order."""
        if self.values.dtype.kind == "complex":
            raise TypeError(f"x must hold real numbers, but holds {self.values.dtype}")
        return self.values.dtype

    def float_type(self) -> DType:
        dtype = self.values.dtype
        return dtype if dtype.has_gradient else self.host.default_float()

    def working_float(self) -> DType:
        """What to compute in. float32 would round away the differences between large integers."""
        return dtypes.accumulator(self.real()) if self.values.dtype.has_gradient else dtypes.FLOAT64

    def shifted_floats(self) -> Array:
        """The values in `working_float`, but each row may be moved as a whole."""
        values, wide = self.used(self.values.owner), self.working_float()
        if self.values.dtype is wide:
            return values
        return shifted_floats(self.host, values, self.offsets.owner, wide)

    def per_element(self, values: Array) -> Array:
        return self.whole._around(values)

    def per_row(self, values: Array) -> Array:
        """One value for each row, or a new innermost level, inside the outer levels."""
        return self.whole._around(values, depth=-1)

    def _elements_of(self, obj: Any, argument: str, like: Ragged) -> Array:
        """The elements of a ragged argument with the rows of `like`."""
        other = to_ragged(obj, argument)
        is_float = other._host.view(other._elements(), argument).dtype.has_gradient
        if other._host is NUMPY and not (is_float and isinstance(obj, Ragged)):
            other = other._on(self.host)  # as with flat lists, masks and ids
        other = with_same_rows(like, other, (self.argument, argument))
        return other._levels()[-1]._rows.in_use(other._elements())

    def beside_elements(self, obj: Any, argument: str) -> View:
        """An argument with one item for each element: ragged as `x` is, or flat."""
        if is_ragged(obj) or _is_list_of_rows(obj):
            obj = self._elements_of(obj, argument, self.whole)
        view = arguments.beside(self.host, obj, argument, self.argument)
        if view.shape[:1] != (self.total,):
            given = self.given._levels()[-1] if isinstance(self.given, Ragged) else self.level
            if view.shape[:1] == (given._total,):  # it has left traced code, with unused values
                return self.view(self.given._with_elements(view.owner)._elements())
            rule = f"{self.total} items, one for each element of {self.argument}"
            raise ValueError(f"{argument} must have {rule}, but has shape {view.shape}")
        return view if self.level._rows.is_checked else self.view(self.used(view.owner))

    def flags(self, obj: Any, argument: str) -> Array:
        """An argument with one bool for each element."""
        flags = arguments.flags(self.host, self.beside_elements(obj, argument).owner, argument)
        if len(flags.shape) != 1:
            rule = "be one bool for each element"
            raise ValueError(f"{argument} must {rule}, but has shape {flags.shape}")
        return flags.owner

    def beside_rows(self, obj: Any, argument: str) -> Array:
        """An argument with one item for each row: flat, or ragged as the outer levels are."""
        if self.level is self.whole or not (is_ragged(obj) or _is_list_of_rows(obj)):
            return obj
        return self._elements_of(obj, argument, self.per_row(self.offsets.owner[1:]))


def _is_list_of_rows(obj: Any) -> bool:
    return isinstance(obj, list | tuple) and any(
        isinstance(r, list | tuple) or getattr(r, "ndim", 0) for r in obj[:1]
    )


def fill_bytes(value: Any, dtype: DType, argument: str) -> bytes:
    return b"" if type(value) is int and not value else dtypes.encode(value, dtype, argument)
