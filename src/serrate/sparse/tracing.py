"""The stand-in for a sparse array that `fuse` hands to a function."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from serrate.base.dtypes import DType
from serrate.base.elementwise import table
from serrate.base.elementwise.expr import Expr
from serrate.sparse import steps
from serrate.sparse.stored import Step


class Traced:
    """One step of a traced function. The dtype comes later, with each call's input."""

    __slots__ = ("operands", "step", "tape")
    __array_ufunc__ = None

    def __init__(self, tape: list[Traced], step: Step | None = None, *operands: Any) -> None:
        self.tape = tape
        self.step = step
        self.operands = operands
        tape.append(self)

    def then(self, step: Step) -> Traced:
        return Traced(self.tape, step, self)

    def replay(self, x: Expr, default_float: DType) -> Expr:
        """This step's expression, if the function's argument is `x`."""
        built: dict[int, Expr] = {}
        for traced in self.tape:
            operands = (built[id(o)] if isinstance(o, Traced) else o for o in traced.operands)
            built[id(traced)] = traced.step(*operands, default_float) if traced.step else x
            if traced is self:
                break
        return built[id(self)]

    def _binary(self, operation: Callable[..., Expr], other: Any, swap: bool = False) -> Traced:
        if not isinstance(other, Traced):
            other = steps.finite(other, "an operand in a fused function")
        elif other.tape is not self.tape:
            raise ValueError("a fused function must use only its own argument and numbers")
        step = functools.partial(steps.arithmetic, operation, operation is operator.truediv)
        return Traced(self.tape, step, *((other, self) if swap else (self, other)))

    def __add__(self, other: Any) -> Traced:
        return self._binary(operator.add, other)

    def __sub__(self, other: Any) -> Traced:
        return self._binary(operator.sub, other)

    def __rsub__(self, other: Any) -> Traced:
        return self._binary(operator.sub, other, swap=True)

    def __mul__(self, other: Any) -> Traced:
        return self._binary(operator.mul, other)

    def __truediv__(self, other: Any) -> Traced:
        return self._binary(operator.truediv, other)

    def __rtruediv__(self, other: Any) -> Traced:
        return self._binary(operator.truediv, other, swap=True)

    __radd__ = __add__
    __rmul__ = __mul__

    def __pow__(self, p: Any) -> Traced:
        return self.then(functools.partial(steps.power, p=steps.exponent(p)))

    def __neg__(self) -> Traced:
        return self.then(functools.partial(steps.call, table.NEG))

    def __pos__(self) -> Traced:
        return self

    def __abs__(self) -> Traced:
        return self.then(functools.partial(steps.call, table.ABS))

    def _refuse(self, *_: Any) -> NoReturn:
        rule = "only sr.sparse's unary functions and arithmetic with numbers"
        raise TypeError(f"a fused function cannot test or convert its argument; it may use {rule}")

    __bool__ = __float__ = __rpow__ = __array__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
