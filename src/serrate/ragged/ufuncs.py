"""NumPy's ufuncs on a `Ragged` of any host."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from serrate.base import dtypes
from serrate.base.view import Array
from serrate.containers.ragged import Ragged
from serrate.containers.values import scalar_for
from serrate.dispatch.entry import public
from serrate.hosts.ufuncs import applied
from serrate.ragged import arithmetic

# NumPy calls these for Python's operators too, if one of its scalars stands on the left.
_OPERATORS: dict[np.ufunc, Callable[..., Array]] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul,
    np.divide: operator.truediv, np.floor_divide: operator.floordiv, np.remainder: operator.mod,
    np.power: operator.pow, np.bitwise_and: operator.and_, np.bitwise_or: operator.or_,
    np.less: operator.lt, np.less_equal: operator.le, np.equal: operator.eq,
    np.greater: operator.gt, np.greater_equal: operator.ge, np.not_equal: operator.ne,
    np.negative: operator.neg, np.absolute: operator.abs, np.invert: operator.invert,
}  # fmt: skip


def _operands(x: Ragged, other: Any) -> tuple[Array, Any]:
    if isinstance(other, Ragged):
        return arithmetic.operands(x, other)
    arithmetic.require_scalar(other)
    values, other = arithmetic.operand(x), scalar_for(x._host, other)
    if type(other) is int and (dtype := x._host.view(values, "x").dtype).is_integer:
        dtypes.encode(other, dtype, "the other operand")  # torch would wrap it around
    return values, other


@public("a ufunc")
def array_ufunc(_: Ragged, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """On one `Ragged`, on two with the same rows, or on one and a scalar."""
    name = ufunc.__name__ + f".{method}" * (method != "__call__")
    if method != "__call__" or ufunc.signature or ufunc.nin > 2:
        rule = "must act on one or two operands, element by element"
        raise TypeError(f"{name} {rule}; use an operator of sr.ragged, or x.values")
    if options:
        found = f"has {next(iter(options))}=; pass a function to x.map instead"
        raise TypeError(f"{name} must have no keywords beside a Ragged, but {found}")
    step = 1 if isinstance(inputs[0], Ragged) else -1
    x, *others = inputs[::step]
    if operation := _OPERATORS.get(ufunc):
        if others:
            return arithmetic.combine(operation, x, others[0], reflected=step < 0)
        return arithmetic.unary(operation, x)
    x = x._resolved()
    operands = _operands(x, *others)[::step] if others else [arithmetic.operand(x)]
    result = applied(x._host, ufunc, *operands)
    return tuple(map(x._around, result)) if ufunc.nout > 1 else x._around(result)
