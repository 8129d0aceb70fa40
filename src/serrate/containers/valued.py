"""What the containers of values share: `astype`, `detach` and `to`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from serrate.base import checks, dtypes
from serrate.base.view import Array
from serrate.containers.casting import cast
from serrate.containers.container import Container, Operator
from serrate.containers.values import copied
from serrate.dispatch.entry import public
from serrate.hosts.host import Host
from serrate.peers.columns import is_of

# What torch and JAX call their kinds of device. Any other word is taken for a host's name.
_DEVICES = ("cpu", "cuda", "gpu", "hpu", "meta", "mps", "mtia", "npu", "tpu", "xla", "xpu")


class Destination(NamedTuple):
    host: str
    device: Any
    dtype: Any
    copy: bool


def _host_of_device(own: Host, obj: Any) -> str | None:
    """`None` unless `obj` is a device."""
    if is_of(obj, "torch", "device"):
        return "torch"
    if is_of(obj, "jax", "Device"):
        return "jax"
    if type(obj) is int or (isinstance(obj, str) and obj.partition(":")[0] in _DEVICES):
        return "torch" if own.name == "numpy" else own.name  # whoever names a device wants tensors
    return None


def destination(own: Host, *arguments: Any, dtype: Any = None, copy: Any = False) -> Destination:
    """From a host and a device, or from the positional arguments of a torch tensor's `to`."""
    given = [item for item in arguments if item is not None]
    if given and is_of(given[0], "torch", "Tensor"):
        given[:1] = given[0].device, given[0].dtype
    name, device = own.name, None
    if given and (found := _host_of_device(own, given[0])):
        name, device = found, given.pop(0)
    elif given and not is_of(given[0], "torch", "dtype"):
        name = given.pop(0)
        device = given.pop(0) if given and not is_of(given[0], "torch", "dtype") else None
    if given and dtype is None and not isinstance(given[0], bool):
        dtype = given.pop(0)
    if len(given) > 2:
        raise TypeError(f"copy must be the last argument, but {checks.describe(given[2])} follows")
    flags = list(map(checks.flag, given, ("non_blocking", "copy")))
    return Destination(name, device, dtype, checks.flag(copy, "copy") or any(flags[1:]))


class Valued(Container):
    __slots__ = ()

    __abs__: Operator
    __pow__: Operator

    def _on(self, host: Host, device: Any = None) -> Self:
        raise NotImplementedError

    def _mapped(self, function: Callable[[Array], Array]) -> Self:
        """With `function` of its innermost values."""
        raise NotImplementedError

    @public("astype")
    def astype(self, dtype: Any) -> Self:
        """The values as `dtype`, with a gradient. A value outside its range is an error."""
        x, new = self._resolved(), dtypes.parse(dtype)
        x._host.require_dtype(new)

        def converted(values: Array) -> Array:
            view = x._host.view(values, "values")
            return values if view.dtype is new else cast(x._host, view, new, "values")

        return x._mapped(converted)

    @public("detach")
    def detach(self) -> Self:
        """The same values, with no gradient."""
        x = self._resolved()
        return x._mapped(x._host.detached)

    @public("to")
    def to(
        self,
        host: Any = None,
        device: Any = None,
        *more: Any,
        dtype: Any = None,
        non_blocking: bool = False,
        copy: bool = False,
    ) -> Self:
        """On another host or device, sharing memory where the hosts allow.

        It also takes what a torch tensor's `to` does. NumPy's arrays go to torch if only a device
        is named. `dtype` and `copy` apply to the values, and `non_blocking` changes nothing.
        """
        x = self._resolved()
        there = destination(x._host, host, device, *more, dtype=dtype, copy=copy)
        x = x._on(x._host_for(there.host, there.device), there.device)
        x = x if there.dtype is None else x.astype(there.dtype)
        return x._mapped(functools.partial(copied, x._host)) if there.copy else x
