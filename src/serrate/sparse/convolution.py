"""Convolution and pooling over the stored sites of `[batch, *space, channels]`."""

from __future__ import annotations

import math
import operator
from typing import Any

from serrate.base import checks
from serrate.base.dtypes import INT64, DType, accumulator, real_part
from serrate.base.view import Array, Arrays, View
from serrate.containers.casting import as_dtype
from serrate.containers.sparse.base import Sparse
from serrate.containers.sparse.pattern import Pattern
from serrate.containers.values import common_dtype
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.running import runner
from serrate.primitives.convolution import Convolve
from serrate.primitives.elementwise import converted
from serrate.primitives.extremes import Extreme
from serrate.primitives.reductions import LookUp
from serrate.sparse import operands
from serrate.sparse.neighbours import neighbours
from serrate.sparse.operands import bilinear
from serrate.sparse.windows import Window, window_of


def _sites(obj: Any, argument: str) -> Sparse:
    x = operands.sparse(obj, argument)
    if not 2 <= x.sparse_dim <= 4 or x._values.ndim != 2:
        rule = "[batch, *space, channels], with 1 to 3 axes of space and only the channels dense"
        found = f"has shape {x._shape} with {x.sparse_dim} sparse axes"
        raise ValueError(f"{argument} must be {rule}, but {found}")
    return x


def _weight(x: Sparse, weight: Any, groups: int) -> View:
    view, channels = operands.dense(x, weight, "weight", "x"), x._shape[-1]
    dims, depth = x.sparse_dim - 1, "in" if groups == 1 else "in / groups"
    if len(view.shape) != dims + 2 or 0 in view.shape[:dims]:
        rule = f"[*kernel, {depth}, out], with {dims} positive sizes in kernel, as x has shape"
        raise ValueError(f"weight must be {rule} {x._shape}, but has shape {view.shape}")
    if channels % groups or view.shape[-1] % groups:
        rule = f"the {channels} channels of x and the {view.shape[-1]} of the result"
        raise ValueError(f"groups must divide {rule}, but is {groups}")
    if view.shape[-2] * groups != channels:
        rule = f"[*kernel, {depth}, out] with {depth} = {channels // groups}"
        found = f"as x has {channels} channels, but has shape {view.shape}"
        raise ValueError(f"weight must be {rule}, {found}")
    return view


def _bias(x: Sparse, bias: Any, weight: View) -> View | None:
    view = None if bias is None else operands.dense(x, bias, "bias", "x")
    if view and view.shape != weight.shape[-1:]:
        rule = f"shape {weight.shape[-1:]}, one number for each output channel"
        raise ValueError(f"bias must have {rule}, but has {view.shape}")
    return view


def _require_fit(x: Pattern, window: Window) -> None:
    """An empty cloud has no extent, so any window will do for it."""
    if x.nnz and 0 in window.output(x.sizes[1:]):
        found = f"spans {window.spans} and the padded space is {window.padded(x.sizes[1:])}"
        raise ValueError(f"the kernel must fit in x, but it {found}; pad more")


def _convolved(
    x: Sparse, weight: View, bias: View | None, groups: int, pairs: Arrays, result: Pattern
) -> Sparse:
    host, run, (*kernel, depth, width) = x._host, runner(x._host), weight.shape
    features = host.view(x._values, "x")
    if bias:  # so that the products have the result's dtype
        dtype = common_dtype(host, common_dtype(host, features.dtype, weight.dtype), bias.dtype)
        features = as_dtype(host, features, dtype, "x")
    is_complex = "complex" in (features.dtype.kind, weight.dtype.kind)

    def real_product(features: View, weight: View, dtype: DType) -> Array:
        wide = accumulator(real_part(dtype)) if dtype.has_gradient else INT64
        values, matrices = (converted(run, z.owner, z.dtype, wide) for z in (features, weight))
        inputs = [values, host.reshaped(matrices, (math.prod(kernel), depth, width)), *pairs[:3]]
        if bias and not is_complex:
            shift = converted(run, bias.owner, bias.dtype, wide)
            inputs += host.reshaped(shift, (1, width)), pairs[3]
        (sums,) = run(Convolve(wide, result.nnz, groups), *inputs)
        return converted(run, sums, wide, dtype)

    values = bilinear(host, real_product, features, weight)
    if bias and is_complex:
        values = host.compute(operator.add, values, bias.owner)
    return x._around(result, values)


@public("conv")
def conv(
    x: Any,
    weight: Array,
    bias: Array = None,
    *,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    submanifold: bool = False,
) -> Any:
    """The dense convolution, at each site that a stored one reaches. `bias` is added only there.

    `x` is `[batch, *space, channels]` and `weight` is `[*kernel, in / groups, out]`. A
    `submanifold` one centres its kernel, and has results only at the sites of `x`.

    >>> import serrate as sr
    >>> x = sr.Coo([[0, 0], [0, 1]], [[2], [3]], (1, 4, 1))
    >>> conv(x, [[[1]], [[10]]], padding=1).values.ravel()
    array([20, 32,  3])
    >>> conv(x, [[[1]], [[10]], [[100]]], submanifold=True).values.ravel()
    array([320,  32])
    """
    a, groups = _sites(x, "x"), checks.count(groups, "groups", 1)
    matrices, submanifold = _weight(a, weight, groups), checks.flag(submanifold, "submanifold")
    shift, pattern = _bias(a, bias, matrices), a._pattern
    kernel = matrices.shape[:-2]
    window = window_of(len(kernel), kernel, stride, padding, dilation, submanifold)
    _require_fit(pattern, window)
    found, result = neighbours(pattern, window, pattern if submanifold else None)
    return operands.in_kind_of(
        x, _convolved(a, matrices, shift, groups, found.towards(False), result)
    )


@public("conv_transpose")
def conv_transpose(
    x: Any,
    weight: Array,
    bias: Array = None,
    *,
    like: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
) -> Any:
    """The dense transposed convolution, at the sites of `like`. `weight` is `[*kernel, in, out]`.

    It goes back up a `conv` or a `max_pool` of `like` that has the same window, and shares its map.

    >>> import serrate as sr
    >>> fine = sr.Coo([[0, 0, 0], [0, 1, 3]], [[1], [2], [3]], (1, 4, 1))
    >>> conv_transpose(max_pool(fine, 2), [[[1]], [[10]]], like=fine, stride=2).values.ravel()
    array([ 2, 20, 30])
    """
    a, model = _sites(x, "x"), operands.sparse(like, "like")
    arguments.require_one_host(model._host, a._host, "like", "x")
    matrices = _weight(a, weight, 1)
    shift, kernel, fine = _bias(a, bias, matrices), matrices.shape[:-2], model._pattern
    window = window_of(len(kernel), kernel, stride, padding, dilation)
    if model.sparse_dim != a.sparse_dim:
        rule = f"{a.sparse_dim} sparse axes, as x has"
        raise ValueError(f"like must have {rule}, but has {model.sparse_dim}")
    if (sizes := (fine.sizes[0], *window.output(fine.sizes[1:]))) != a._pattern.sizes:
        rule = (
            f"{sizes}, which this kernel, stride, padding and dilation make of like's {fine.sizes}"
        )
        raise ValueError(f"the batch and space of x must be {rule}, but are {a._pattern.sizes}")
    pairs = neighbours(fine, window, a._pattern)[0].towards(True)
    return operands.in_kind_of(x, _convolved(a, matrices, shift, 1, pairs, fine))


@public("max_pool")
def max_pool(x: Any, kernel: Any, *, stride: Any = None, padding: Any = 0) -> Any:
    """Each channel's maximum over the stored sites in each window. `stride` defaults to `kernel`.

    >>> import serrate as sr
    >>> max_pool(sr.Coo([[0, 0, 0], [0, 1, 5]], [[1], [2], [-3]], (1, 6, 1)), 2).to_dense().ravel()
    array([ 2,  0, -3])
    """
    a = _sites(x, "x")
    window = window_of(a.sparse_dim - 1, kernel, kernel if stride is None else stride, padding, 1)
    host, values, dtype = a._host, a._host.view(a._values, "x"), operands.real_dtype(a)
    _require_fit(a._pattern, window)
    found, result = neighbours(a._pattern, window, None)
    run, greatest = runner(host), Extreme("max", dtype)
    offsets, ids = found.by_target(result.nnz)
    if host.wants_gradient((values,)):  # sharing among ties needs the looked-up sites
        (pooled,) = run(greatest, *run(LookUp(dtype), values.owner, ids), offsets)
    else:
        (pooled,) = run(greatest, values.owner, offsets, ids)
    pooled = converted(run, pooled, greatest.wide, dtype)
    return operands.in_kind_of(x, a._around(result, pooled))
