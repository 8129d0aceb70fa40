"""Sums and means of rows, and the finishing step that all pooling shares."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from serrate.base import dtypes
from serrate.base.dtypes import DType, accumulator, working_type
from serrate.base.tracing import needs_argument
from serrate.base.view import Array, View, beside
from serrate.containers.casting import cast
from serrate.containers.plans import Plan
from serrate.containers.spans import copy_spans
from serrate.containers.vectors import Vector
from serrate.dispatch.running import run
from serrate.primitives.reductions import Sum
from serrate.ragged.rows import Rows, fill_bytes


def finished(rows: Rows, result: Array, dtype: DType, empty: Any, holds_zero: bool = True) -> Array:
    """`result` as `dtype`, with `empty` for the empty rows, where it may already hold 0."""
    dtype = rows.host.held(dtype)
    result = rows.converted(result, dtype)
    fill = None if empty is None and not holds_zero else fill_bytes(empty, dtype, "empty")
    if fill == b"" and holds_zero:
        return rows.per_row(result)
    return one_of_each(rows, result, rows.at.arange(rows.count), fill, may_keep=True)


def one_of_each(
    rows: Rows, values: Array, picks: Plan, fill: bytes | None, may_keep: bool = False
) -> Array:
    at, is_empty = rows.at, rows.bounds()[1] == 0
    if at.traced and fill is None:
        raise needs_argument("empty", "the value for an empty row")
    if fill is None and not rows.level._rows.has_no_empty_row:
        remedy = "pass empty= for the value that it should give"
        at.refuse(is_empty, lambda row: ValueError(f"{rows.name(row)} is empty; {remedy}"))
        rows.level._rows.has_no_empty_row = at.on_device
    if not may_keep or (fill is not None and (at.traced or at.on_device or is_empty.any())):
        starts, offsets = at.where(is_empty, -1, picks), at.arange(rows.count + 1)
        values = copy_spans(rows.host, values, starts, offsets, False, fill or b"", rows.count)
    return rows.per_row(values)


def row_sums(
    rows: Rows,
    values: View,
    dtype: DType,
    weights: View | None = None,
    ids: View | None = None,
    kind: type[Sum] = Sum,
) -> Array:
    """Sums that are meant to become `dtype`, still in the type that they were accumulated in."""
    wide, inputs = working_type(dtype), [values, rows.offsets, *[ids] * bool(ids)]
    if weights:
        real = dtypes.real_part(wide)
        same = weights.dtype is real
        inputs.insert(1, weights if same else rows.view(cast(rows.host, weights, real, "weights")))
    return run(rows.host, kind(values.dtype, wide, bool(weights), bool(ids)), *filter(None, inputs))


def weighted_sums(
    rows: Rows, values: View, weights: Any, ids: View | None = None, kind: type[Sum] = Sum
) -> tuple[Array, DType]:
    dtype = values.dtype if values.dtype.has_gradient else rows.host.integer_sum(values.dtype)
    if weights is None:
        return row_sums(rows, values, dtype, None, ids, kind), dtype
    scales = rows.beside_elements(weights, "weights")
    heads, cell = scales.shape[1:], values.shape[1:] if kind is Sum else ()
    while heads[-1:] == (1,):
        heads = heads[:-1]
    if heads != cell[: len(heads)] or scales.dtype.kind == "complex":
        rule = "one real number for each element"
        rule += ", or for each index along its first trailing axes" if cell else ""
        found = f"{scales.dtype} of shape {scales.shape}, beside elements of {values.shape[1:]}"
        raise ValueError(f"weights must be {rule}, but are {found}; multiply x by them instead")
    if len(scales.shape) != 1 + len(heads):
        scales = rows.view(rows.host.reshaped(scales.owner, (scales.shape[0], *heads)))
    if scales.dtype.has_gradient and not dtype.has_gradient:
        dtype = accumulator(scales.dtype)  # a half type could not hold the integers
    if dtype.kind != "complex":
        return row_sums(rows, values, dtype, scales, ids, kind), dtype
    parts = rows.view(rows.host.as_real(values.owner))
    return rows.host.as_complex(row_sums(rows, parts, parts.dtype, scales, ids)), dtype


def divided(rows: Rows, sums: Array, divisors: Any) -> Array:
    """Each row's sums over its divisor."""
    dtype = dtypes.real_part(rows.view(sums).dtype)
    with np.errstate(all="ignore"):
        if type(divisors) is Vector:
            by = beside(divisors.array(dtype), sums.ndim)
        else:
            by = rows.at.sent_as(beside(divisors, sums.ndim), dtype)
        return rows.host.compute(operator.truediv, sums, by)


def row_means(
    rows: Rows, values: View, dtype: DType, ids: View | None = None, kind: type[Sum] = Sum
) -> Array:
    wide = dtype if values.dtype.has_gradient else dtypes.FLOAT64
    return divided(
        rows, row_sums(rows, values, wide, None, ids, kind), rows.at.maximum(rows.bounds()[1], 1)
    )
