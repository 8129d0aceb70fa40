"""What Python's operators mean in a kernel.

Integers are signed 64-bit words that wrap, and a comparison gives 0 or 1. `//` and `%` round
toward zero, so kernels use them only on numbers that are not negative. Floats follow IEEE 754
with no reordering. A Python number takes the type of the value beside it, and a scalar beside a
vector is repeated in every lane.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

WORD, DOUBLE = ir.IntType(64), ir.DoubleType()

# On known values; on integers; on floats.
_ARITHMETIC: dict[type, tuple[Callable[..., Any], str | None, str | None]] = {
    ast.Add: (operator.add, "add", "fadd"),
    ast.Sub: (operator.sub, "sub", "fsub"),
    ast.Mult: (operator.mul, "mul", "fmul"),
    ast.Div: (operator.truediv, None, "fdiv"),
    ast.FloorDiv: (operator.floordiv, "sdiv", None),
    ast.Mod: (operator.mod, "srem", None),
    ast.BitAnd: (operator.and_, "and_", None),
    ast.BitOr: (operator.or_, "or_", None),
    ast.BitXor: (operator.xor, "xor", None),
    ast.LShift: (operator.lshift, "shl", None),
    ast.RShift: (operator.rshift, "ashr", None),
}
_COMPARISONS: dict[type, tuple[Callable[..., Any], str]] = {
    ast.Lt: (operator.lt, "<"),
    ast.LtE: (operator.le, "<="),
    ast.Gt: (operator.gt, ">"),
    ast.GtE: (operator.ge, ">="),
    ast.Eq: (operator.eq, "=="),
    ast.NotEq: (operator.ne, "!="),
}


def is_known(value: Any) -> bool:
    """Whether `value` is a Python object, and not the result of an instruction."""
    return not isinstance(value, ir.Value)


def is_float(kind: Any) -> bool:
    return not isinstance(getattr(kind, "element", kind), ir.IntType)


def common_type(values: Sequence[Any]) -> Any:
    kinds = [value.type for value in values if not is_known(value)]
    if kinds:
        return max(kinds, key=lambda kind: isinstance(kind, ir.VectorType))
    return DOUBLE if any(isinstance(value, float) for value in values) else WORD


def typed(builder: Any, value: Any, kind: Any = None) -> Any:
    """`value` as an operand of type `kind`."""
    kind = common_type([value]) if kind is None else kind
    if not is_known(value) and value.type == kind:
        return value
    if isinstance(kind, ir.VectorType):
        lane = typed(builder, value, kind.element)
        first = builder.insert_element(ir.Constant(kind, None), lane, ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), kind.count), None)
        return builder.shuffle_vector(first, first, zeros)
    if not is_known(value) or (isinstance(value, float) and not is_float(kind)):
        raise TypeError(f"a kernel uses {value} where it needs {kind}")
    if not is_float(kind) and not -(2**63) <= value < 2**63:
        raise TypeError(f"a kernel uses {value}, which is beyond a word")
    return kind(float(value) if is_float(kind) else int(value))


def on_stack(builder: Any, kind: Any, count: int | None = None) -> Any:
    with builder.goto_entry_block():
        return builder.alloca(kind, count)


def truth(builder: Any, value: Any) -> Any:
    return builder.icmp_signed("!=", typed(builder, value, WORD), WORD(0))


def apply(builder: Any, op: ast.AST, left: Any, right: Any) -> Any:
    if type(op) not in _ARITHMETIC and type(op) not in _COMPARISONS:
        raise SyntaxError(f"a kernel has no {type(op).__name__}")
    if is_known(left) and is_known(right):
        return (_ARITHMETIC.get(type(op)) or _COMPARISONS[type(op)])[0](left, right)
    kind = common_type([left, right])
    left, right = typed(builder, left, kind), typed(builder, right, kind)
    if type(op) in _ARITHMETIC:
        _, on_integers, on_reals = _ARITHMETIC[type(op)]
        instruction = on_reals if is_float(kind) else on_integers
        if instruction is None:
            raise SyntaxError(f"a kernel has no {type(op).__name__} for {kind}")
        return getattr(builder, instruction)(left, right)
    symbol = _COMPARISONS[type(op)][1]
    on_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    holds = (on_floats if is_float(kind) else builder.icmp_signed)(symbol, left, right)
    return holds if isinstance(kind, ir.VectorType) else builder.zext(holds, WORD)


def negative(builder: Any, value: Any) -> Any:
    if is_known(value):
        return -value
    return builder.fneg(value) if is_float(value.type) else apply(builder, ast.Sub(), 0, value)


def select(builder: Any, test: Any, then: Any, otherwise: Any) -> Any:
    kind = common_type([then, otherwise])
    test = test if isinstance(test.type, ir.VectorType) else truth(builder, test)
    return builder.select(test, typed(builder, then, kind), typed(builder, otherwise, kind))


def extreme(builder: Any, which: Callable[..., Any], first: Any, second: Any) -> Any:
    """`min` or `max`, which as in Python is `first` unless `second` beats it."""
    if is_known(first) and is_known(second):
        return which(first, second)
    beats = apply(builder, ast.Lt() if which is min else ast.Gt(), second, first)
    return select(builder, beats, second, first)
