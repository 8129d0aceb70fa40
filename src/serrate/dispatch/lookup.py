"""Recognises hosts through `sys.modules`, so that none is imported before the user's is."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np

from serrate.base import checks
from serrate.hosts.host import Host, RaggedPeer, SparsePeer
from serrate.hosts.numpy import NUMPY, require

HOST_BY_TYPE: dict[type, Host] = {np.ndarray: NUMPY}


def host_named(name: str, device: Any = None) -> Host:
    if checks.choice(name, "host", ("numpy", "torch", "cupy", "pyopencl")) == "numpy":
        if device is not None and str(device).partition(":")[0] != "cpu":
            raise ValueError(f"device must be None or 'cpu' for NumPy, but is {device!r}")
        return NUMPY
    require(name, f"a {name} array")
    if name == "torch" and device is None:
        from serrate.hosts.torch import TORCH

        return TORCH
    module = importlib.import_module(
        f"serrate.hosts.{'torch_devices' if name == 'torch' else name}"
    )
    host: Host = module.host_for(device)
    return host


def _is_of(obj: Any, module: str, name: str) -> bool:
    return isinstance(obj, getattr(sys.modules.get(module), name, ()))


def host_of(obj: Any) -> Host | None:
    """The host whose array `obj` is."""
    host = HOST_BY_TYPE.get(type(obj))
    if host is None:
        if isinstance(obj, np.ndarray):
            host = HOST_BY_TYPE[type(obj)] = NUMPY
        elif _is_of(obj, "torch", "Tensor"):
            host = HOST_BY_TYPE[type(obj)] = host_named("torch")
        else:
            return _on_device(obj)
    return host.at(obj)


def _on_device(obj: Any) -> Host | None:
    if _is_of(obj, "pyopencl.array", "Array"):
        from serrate.hosts.pyopencl import on_queue

        return on_queue(obj.queue)
    if _is_of(obj, "cupy", "ndarray"):
        from serrate.hosts.cupy import on_device

        return on_device(obj.device.id)
    return None


def _require_containers(host: Host) -> None:
    if host.name not in ("numpy", "torch"):
        raise TypeError(f"serrate makes no container of {host.name}'s; call to('numpy') first")


def is_dense(obj: Any) -> bool:
    """A quick test for a host's ordinary array, which may miss one."""
    host = HOST_BY_TYPE.get(type(obj))
    return host is not None and host.is_dense(obj)


def sparse_peer(host: Host) -> SparsePeer:
    """The library of the host's own sparse containers."""
    _require_containers(host)
    if host is NUMPY:
        require("scipy.sparse", "a SciPy sparse array")
        from serrate.hosts.scipy import SCIPY

        return SCIPY
    from serrate.hosts.torch_sparse import TORCH_SPARSE

    return TORCH_SPARSE


def sparse_peer_of(obj: Any) -> SparsePeer | None:
    """The library whose sparse container `obj` is."""
    host = host_of(obj)
    if host is None:
        scipy = sys.modules.get("scipy.sparse")
        return sparse_peer(NUMPY) if scipy and scipy.issparse(obj) else None
    if host.is_dense(obj):
        return None
    from serrate.hosts.torch_sparse import is_sparse

    return sparse_peer(host) if is_sparse(obj) else None


def ragged_peer(host: Host) -> RaggedPeer:
    """The library of the host's own ragged containers."""
    _require_containers(host)
    if host is NUMPY:
        require("pyarrow", "an Arrow list array")
        from serrate.hosts.arrow import ARROW

        return ARROW
    from serrate.hosts.torch_nested import TORCH_NESTED

    return TORCH_NESTED


def ragged_peer_of(obj: Any) -> RaggedPeer | None:
    """The library whose ragged container `obj` may be."""
    if (host := host_of(obj)) is not None:
        return ragged_peer(host) if getattr(obj, "is_nested", False) else None
    arrow, awkward = sys.modules.get("pyarrow"), sys.modules.get("awkward")
    if arrow and isinstance(obj, arrow.Array | arrow.ChunkedArray):
        return ragged_peer(NUMPY)
    if awkward and isinstance(obj, awkward.Array):
        from serrate.hosts.awkward import AWKWARD

        return AWKWARD
    return None
