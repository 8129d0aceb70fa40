"""What all containers share."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from serrate.base.dtypes import BFLOAT16, FLOAT32
from serrate.base.view import Array
from serrate.containers.casting import cast
from serrate.dispatch.lookup import host_named
from serrate.hosts.host import Host

REPR_ITEMS = 6


class Container:
    """Immutable, and never mistaken by NumPy for a sequence of objects."""

    __slots__ = ("_host",)
    __array_ufunc__ = None
    _host: Host
    _densifier: str

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = type(self).__name__
        raise TypeError(f"a {name} is not a dense array; {self._densifier} makes one")

    def _host_for(self, host: str, device: Any) -> Host:
        stays = host == self._host.name and device is None
        return self._host if stays else host_named(host, device)

    def _moved(self, array: Array, host: Host) -> Array:
        return array if host is self._host else host.receive(array, self._host)


def preview(host: Host, array: Array) -> str:
    """The first few items of an array, on one line."""
    if array.ndim > 1:
        return f"<{' x '.join(map(str, array.shape))}>"
    view = host.view(array[:REPR_ITEMS], "x")
    if view.dtype is BFLOAT16:
        view = host.view(cast(host, view, FLOAT32, "x"), "x")
    items = [np.array2string(item, precision=4) for item in view.as_numpy()]
    return f"[{', '.join(items + ['...'] * (array.shape[0] > REPR_ITEMS))}]"
