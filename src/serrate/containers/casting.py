"""Converts an array's dtype, and refuses a value that the new one cannot hold."""

from __future__ import annotations

import functools

import numpy as np

from serrate.base.dtypes import DType, real_part
from serrate.base.errors import UnfitValue
from serrate.base.tracing import steps_of
from serrate.base.view import Array, View
from serrate.dispatch.running import run, run_on
from serrate.expressions import casts
from serrate.expressions.expr import checked, element
from serrate.expressions.program import Program
from serrate.hosts.host import Host
from serrate.primitives.blocks import Unslice
from serrate.primitives.elementwise import Map


@functools.cache
def _map(old: DType, new: DType, whole: bool) -> Map:
    x = element(0, old)
    y = casts.cast(x, new)
    if whole and (new.kind != "float" or old.is_integer):
        y = checked(y, casts.cast(y, old).equals(x))
    return Map(Program((old,), y))


def cast(host: Host, x: View, dtype: DType, argument: str, whole: bool = False) -> Array:
    """A new array. With `whole`, only a float that stays a float may be rounded."""
    if x.dtype.kind == "complex":
        if dtype.kind != "complex":
            raise TypeError(f"{argument} is {x.dtype}, and {dtype} would drop its imaginary part")
        parts = host.view(host.as_real(x.owner), argument)
        return host.as_complex(cast(host, parts, real_part(dtype), argument))
    if dtype.kind == "complex":
        real = cast(host, x, real_part(dtype), argument)[..., None]
        beside_zeros = Unslice(list(map(steps_of, real.shape)), (*x.shape, 2))
        return host.as_complex(run_on(host, beside_zeros, real))
    try:
        return run(host, _map(x.dtype, dtype, whole), x)
    except UnfitValue as error:
        raise ValueError(
            f"{element_at(host, x, error.position, argument)} does not fit in {dtype}"
        ) from None


def as_dtype(host: Host, x: View, dtype: DType, argument: str) -> View:
    return x if x.dtype is dtype else host.view(cast(host, x, dtype, argument), argument)


def element_at(host: Host, x: View, position: int, argument: str) -> str:
    """`argument[i, j] = value`, for the element at a flat position."""
    index = tuple(map(int, np.unravel_index(position, x.shape)))
    return f"{argument}[{', '.join(map(str, index))}] = {host.sliced(x.owner, index).item()}"
