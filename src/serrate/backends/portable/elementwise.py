"""`Map`, one operation at a time, with the host's own functions in place of our formulas."""

from __future__ import annotations

import collections
import operator
from typing import Any

from serrate.backends.portable.operators import Operators, held_as
from serrate.backends.views import require_operands
from serrate.base.dtypes import BOOL, FLOAT32, FLOAT64, DType, accumulator, round_to
from serrate.base.view import Array, Arrays, TracedView, View, Views
from serrate.expressions.expr import Expr, walk
from serrate.expressions.program import Program
from serrate.primitives.elementwise import Map

_OPERATORS = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "xor", "lt", "le", "eq")
    },
    **{"div": operator.truediv, "and": operator.and_, "or": operator.or_, "fabs": abs},
}
_ON_BOOLS: dict[str, Any] = {"add": operator.xor, "sub": operator.xor, "neg": lambda x: x}
_NUMPY_NAMES = {"asin": "arcsin", "atan": "arctan", "asinh": "arcsinh", "atanh": "arctanh"}


def _constant(xp: Operators, number: float, dtype: DType) -> Array:
    if dtype.kind == "float":
        return xp.full((), round_to(number, xp.held(dtype)), dtype)
    low, high = held_as(dtype).bounds
    return xp.full((), (int(number) - low) % (high - low + 1) + low, held_as(dtype))


def _call(xp: Operators, node: Expr, args: list[Array]) -> Array:
    name, dtype = node.value.name, node.dtype
    if name == "abs":
        return abs(args[0]) if dtype.kind in ("int", "float") else args[0]
    if name == "pow":
        return xp.astype(xp.astype(args[0], xp.carrier(FLOAT32)) ** args[1], accumulator(dtype))
    return getattr(xp.module, _NUMPY_NAMES.get(name, name))(args[0])


def _value(xp: Operators, node: Expr, args: list[Array]) -> Array:
    """Half types are held as float32."""
    op, dtype = node.op, accumulator(node.dtype)
    if op == "constant":
        return _constant(xp, node.value, dtype)
    given = accumulator(node.args[0].dtype)
    if op in ("lt", "le") and given.kind == "uint":
        args = [x ^ held_as(given).bounds[0] for x in args]
    if op in _OPERATORS:
        return ((given is BOOL and _ON_BOOLS.get(op)) or _OPERATORS[op])(*args)
    if op == "shr":
        return xp.shifted_right(*args)
    if op == "convert" and node.dtype.is_half:
        return xp.astype(xp.convert(args[0], given, node.dtype), FLOAT32)
    if op in ("convert", "beside"):
        return xp.convert(args[0], given, dtype)
    return _call(xp, node, args) if op == "call" else getattr(xp.module, op)(*args)


def require_held(xp: Operators, program: Program, inputs: Views, out: View) -> None:
    """`require_operands`, where float32 may stand for float64."""
    if not xp.has_float64:
        pairs = zip(inputs, program.inputs)
        inputs = [TracedView(x.shape, t) if x.dtype is xp.held(t) else x for x, t in pairs]
    require_operands(program, inputs, out)


def map_(xp: Operators, primitive: Map, inputs: Views, outputs: Views) -> Arrays:
    root, nodes = primitive.program.result, list(walk(primitive.program.result))
    require_held(xp, primitive.program, inputs, outputs[0])
    uses = collections.Counter(arg for node in nodes for arg in node.args)
    found: dict[Expr, Array] = {}
    holds = None
    for node in nodes:
        args = [found[arg] for arg in node.args]
        if node.op == "element":
            found[node] = xp.numbers(inputs[node.value], accumulator(node.dtype))
        elif node.op == "scalar":
            dtype = xp.carrier(FLOAT32) if node.dtype is FLOAT64 else accumulator(node.dtype)
            found[node] = _constant(xp, primitive.scalars[node.value], dtype)
        elif node.op == "checked":
            found[node], holds = args[0], args[1] if holds is None else holds & args[1]
        else:
            found[node] = _value(xp, node, args)
        for arg in node.args:
            uses[arg] -= 1
            if not uses[arg]:
                del found[arg]
    result = xp.convert(found[root], accumulator(root.dtype), root.dtype)
    return [result if holds is None else xp.checked(result, holds, primitive.complaint)]
