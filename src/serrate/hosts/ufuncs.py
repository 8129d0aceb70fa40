"""Each host's own function for one of NumPy's ufuncs, so that dtypes and gradients are its own."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from serrate.base.view import Array
from serrate.hosts.host import Host

_MODULES = {"jax": "jax.numpy", "torch": "torch", "paddle": "paddle"}
# The names that differ in torch and Paddle, whose inverse functions also start with "a", not "arc".
_RENAMED = {
    "conjugate": "conj", "degrees": "rad2deg", "fabs": "abs", "radians": "deg2rad", "rint": "round",
}  # fmt: skip


def through_numpy(host: Host, function: Callable[..., Any], *operands: Any) -> Any:
    """Where the host lacks the function, and no gradient is wanted. It waits for a device."""
    result = function(*(host.to_numpy(x) if hasattr(x, "ndim") else x for x in operands))
    return tuple(map(host.from_numpy, result)) if type(result) is tuple else host.from_numpy(result)


def _is_eager_and_whole(host: Host, x: Array) -> bool:
    return not host.is_traced(x) and not host.view(x, "x").dtype.has_gradient


def _of_integers(host: Host, ufunc: np.ufunc, *operands: Any) -> Any:
    """Paddle takes integers through floats in `trunc` and `fmax`, and overflows in `hypot`."""

    def computed(first: Any, *others: Any) -> Any:
        with np.errstate(all="ignore"):
            if (result := ufunc(first, *others)).dtype.kind != "f":
                return result
            wide = ufunc(np.asarray(first, np.float64), *others)  # NumPy takes int8 to float16
            return wide.astype(host.default_float().name)

    return through_numpy(host, computed, *operands)


def applied(host: Host, ufunc: np.ufunc, *operands: Array) -> Any:
    """To arrays of the host, and Python's numbers."""
    if host.name == "pyopencl":
        return through_numpy(host, ufunc, *operands)
    if host.name not in _MODULES:
        return host.compute(ufunc, *operands)
    module, name = importlib.import_module(_MODULES[host.name]), ufunc.__name__
    own = name if host.name == "jax" else _RENAMED.get(name, name.replace("arc", "a"))
    if getattr(np, name, None) is not ufunc or not hasattr(module, own):
        raise TypeError(f"{host.name} has no function for {name}; pass one of its own to x.map")
    arrays = [x for x in operands if hasattr(x, "ndim")]
    if (
        host.name == "paddle"
        and ufunc.nout == 1
        and all(_is_eager_and_whole(host, x) for x in arrays)
    ):
        return _of_integers(host, ufunc, *operands)
    if host.name != "jax" and len(arrays) < len(operands):  # their functions take no numbers
        ones = module.ones_like(arrays[0])
        operands = tuple(
            x if x is arrays[0] else host.compute(operator.mul, ones, x) for x in operands
        )
    return Host.compute(host, getattr(module, own), *operands)  # only for its wording of errors
