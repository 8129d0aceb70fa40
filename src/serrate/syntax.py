"""Binds Python's operators to the containers, when it is imported."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from serrate.containers.container import is_unrelated
from serrate.containers.ragged import Ragged
from serrate.containers.sparse.base import Sparse
from serrate.dispatch.entry import public
from serrate.elementwise import unary
from serrate.ragged import arithmetic as ragged_arithmetic
from serrate.ragged import indexing as ragged_indexing
from serrate.ragged.picking import by_ragged_key
from serrate.ragged.ufuncs import array_ufunc
from serrate.sparse import arithmetic as sparse_arithmetic
from serrate.sparse import indexing as sparse_indexing
from serrate.sparse.products import matvec, product, rmatvec

_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "truediv"}
_OF_RAGGED = {"&": "and", "|": "or", "**": "pow", "%": "mod", "//": "floordiv"}
_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


def _bind(kind: type, name: str, label: str, function: Callable[..., Any]) -> None:
    method = public(label)(function)
    method.__name__, method.__qualname__ = f"__{name}__", f"{kind.__name__}.__{name}__"
    setattr(kind, method.__name__, method)


def _bind_binary(
    kind: type, name: str, label: str, combine: Callable[..., Any], reflected: bool
) -> None:
    operation = getattr(operator, f"__{name}__")

    def method(x: Any, other: Any) -> Any:
        return NotImplemented if is_unrelated(other) else combine(operation, x, other, reflected)

    _bind(kind, "r" * reflected + name, label, method)


def _on_sparse(operation: Callable[..., Any], x: Sparse, other: Any, reflected: bool) -> Any:
    pair = (other, x) if reflected else (x, other)
    if operation is operator.matmul:
        return product(*pair)
    return sparse_arithmetic.combine(operation, *pair)


def _get_item(x: Ragged, key: Any) -> Any:
    return (by_ragged_key if isinstance(key, Ragged) else ragged_indexing.get_item)(x, key)


for _reflected in (False, True):
    for _symbol, _name in (_ARITHMETIC | _OF_RAGGED).items():
        _bind_binary(Ragged, _name, f"Ragged {_symbol}", ragged_arithmetic.combine, _reflected)
    for _symbol, _name in (_ARITHMETIC | {"@": "matmul"}).items():
        _bind_binary(Sparse, _name, f"sparse {_symbol}", _on_sparse, _reflected)
for _symbol, _name in _COMPARISONS.items():
    _bind_binary(Ragged, _name, f"Ragged {_symbol}", ragged_arithmetic.combine, False)

_bind(Ragged, "neg", "Ragged -", lambda x: ragged_arithmetic.unary(operator.neg, x))
_bind(Ragged, "invert", "Ragged ~", lambda x: ragged_arithmetic.unary(operator.invert, x))
_bind(Ragged, "abs", "abs", lambda x: ragged_arithmetic.unary(operator.abs, x))
_bind(Ragged, "getitem", "Ragged[]", _get_item)
_bind(Sparse, "neg", "sparse -", sparse_arithmetic.negative)
_bind(Sparse, "getitem", "sparse indexing", sparse_indexing.get_item)
_bind(Sparse, "abs", "abs", lambda x: unary.abs(x))
_bind(Sparse, "pow", "sparse **", lambda x, p: unary.pow(x, p))

Ragged.__array_ufunc__ = array_ufunc
Sparse.matvec, Sparse.rmatvec = matvec, rmatvec
