"""A matrix for each row."""

from __future__ import annotations

from typing import Any

from serrate.base.dtypes import working_type
from serrate.base.view import View
from serrate.containers.casting import as_dtype
from serrate.containers.values import common_dtype
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of
from serrate.dispatch.running import run
from serrate.primitives.grouped import RowProducts
from serrate.ragged.factors import factor
from serrate.ragged.rows import Rows, row_operator


@row_operator
def matmul(x: Any, weights: Any, *, bias: Any = None) -> Any:
    """Row `r` times `weights[r]`, of `[rows, in, out]`, plus `bias[r]`.

    >>> import numpy as np
    >>> matmul([np.array([[1, 2], [3, 4]]), np.array([[5, 6]])], [[[1], [0]], [[10], [1]]]).tolist()
    [[[1], [3]], [[56]]]
    """
    rows = Rows(x)
    host, shape = rows.host, tuple(rows.values.shape)
    if len(shape) != 2:
        raise ValueError(f"x must have values of [total, in], but they have shape {shape}")
    given = {"x": factor(rows), "weights": _operand(rows, weights, "weights")}
    found = tuple(given["weights"].shape)
    if len(found) != 3 or found[:2] != (rows.count, shape[1]):
        rule = f"[{rows.count}, {shape[1]}, out], for the rows of x and its width"
        raise ValueError(f"weights must be {rule}, but has shape {found}")
    if bias is not None:
        given["bias"] = _operand(rows, bias, "bias")
        if tuple(given["bias"].shape) != found[::2]:
            rule = f"[{found[0]}, {found[2]}], for the rows of x and the columns of weights"
            raise ValueError(f"bias must be {rule}, but has shape {tuple(given['bias'].shape)}")
    dtype = rows.values.dtype
    for argument, view in given.items():
        if view.dtype.kind in ("complex", "bool"):
            raise TypeError(f"{argument} must hold real numbers, but holds {view.dtype}")
        dtype = common_dtype(host, dtype, view.dtype)
    wide = working_type(dtype)
    held = host.held(wide)  # the primitive widens it further
    operands = [as_dtype(host, view, held, argument) for argument, view in given.items()]
    result = rows.view(
        run(host, RowProducts(wide, False, bias is not None), *operands, rows.offsets)
    )
    return rows.per_element(as_dtype(host, result, dtype, "the result").owner)


def _operand(rows: Rows, obj: Any, argument: str) -> View:
    """Python's numbers have no dtype to promote the floats of `x` to."""
    view = arguments.beside(rows.host, obj, argument)
    is_plain = isinstance(obj, arguments.SEQUENCES) and host_of(arguments.first_leaf(obj)) is None
    if is_plain and view.dtype.kind in ("int", "float") and rows.values.dtype.kind == "float":
        return as_dtype(rows.host, view, rows.values.dtype, argument)
    return view
