"""Recognises hosts through `sys.modules`, so that none is imported before the user's is."""

from __future__ import annotations

import importlib
import sys
from typing import Any, NoReturn

import numpy as np

from serrate.base import checks
from serrate.base.errors import require
from serrate.hosts.host import Host
from serrate.hosts.numpy.host import NUMPY
from serrate.peers.columns import is_of
from serrate.peers.peer import RaggedPeer, SparsePeer

HOST_BY_TYPE: dict[type, Host] = {np.ndarray: NUMPY}
_PLAIN = frozenset((int, float, list, tuple, slice))
_HOSTS = ("numpy", "torch", "jax", "paddle", "cupy", "pyopencl")


def host_named(name: str, device: Any = None) -> Host:
    require(checks.choice(name, "host", _HOSTS), f"a {name} array")
    host: Host = importlib.import_module(f"serrate.hosts.{name}.host").host_for(device)
    return host


def meet_jax() -> None:
    """`jax.jit` takes a container of NumPy's arrays too, once it is registered as a pytree."""
    if "jax" in sys.modules and "serrate.hosts.jax.trees" not in sys.modules:
        importlib.import_module("serrate.hosts.jax.trees")


def host_of(obj: Any) -> Host | None:
    """The host whose array `obj` is."""
    host = HOST_BY_TYPE.get(type(obj))
    if host is None:
        if type(obj) in _PLAIN:
            return None
        if isinstance(obj, np.ndarray):
            host = HOST_BY_TYPE[type(obj)] = NUMPY
        elif is_of(obj, "torch", "Tensor"):
            host = HOST_BY_TYPE[type(obj)] = host_named("torch")
        elif is_of(obj, "jax", "Array") or is_of(obj, "jax.core", "Tracer"):
            host = HOST_BY_TYPE[type(obj)] = host_named("jax")
        elif is_of(obj, "paddle", "Tensor") or is_of(obj, "paddle.pir", "Value"):
            host = HOST_BY_TYPE[type(obj)] = host_named("paddle")
        else:
            return _on_device(obj)
    return host.at(obj)


def _on_device(obj: Any) -> Host | None:
    if is_of(obj, "pyopencl.array", "Array"):
        from serrate.hosts.pyopencl.host import on_queue

        return on_queue(obj.queue)
    if is_of(obj, "cupy", "ndarray"):
        from serrate.hosts.cupy.host import on_device

        return on_device(obj.device.id)
    return None


def _refuse_containers(host: Host) -> NoReturn:
    raise TypeError(f"{host.name} has no such container of its own; call to('numpy') first")


def is_dense(obj: Any) -> bool:
    """A quick test for a host's ordinary array, which may miss one."""
    host = HOST_BY_TYPE.get(type(obj))
    return host is not None and host.is_dense(obj)


def sparse_peer(host: Host) -> SparsePeer:
    """The library of the host's own sparse containers."""
    if host is NUMPY:
        require("scipy.sparse", "a SciPy sparse array")
        from serrate.peers.scipy import SCIPY

        return SCIPY
    if host.name == "paddle":
        from serrate.peers.paddle_sparse import PADDLE_SPARSE

        return PADDLE_SPARSE
    if host.name == "jax":
        from serrate.peers.jax_sparse import JAX_SPARSE

        return JAX_SPARSE
    if host.name != "torch":
        _refuse_containers(host)
    from serrate.peers.torch_sparse import TORCH_SPARSE

    return TORCH_SPARSE


def sparse_peer_of(obj: Any) -> SparsePeer | None:
    """The library whose sparse container `obj` is."""
    host = host_of(obj)
    if host is None:
        if any(is_of(obj, "jax.experimental.sparse", name) for name in ("BCOO", "BCSR")):
            return sparse_peer(host_named("jax"))
        scipy = sys.modules.get("scipy.sparse")
        return sparse_peer(NUMPY) if scipy and scipy.issparse(obj) else None
    return None if host.is_dense(obj) or getattr(obj, "is_nested", False) else sparse_peer(host)


def ragged_peer(host: Host) -> RaggedPeer:
    """The library of the host's own ragged containers."""
    if host is NUMPY:
        require("pyarrow", "an Arrow list array")
        from serrate.peers.arrow import ARROW

        return ARROW
    if host.name != "torch":
        _refuse_containers(host)
    from serrate.peers.torch_nested import TORCH_NESTED

    return TORCH_NESTED


def ragged_peer_of(obj: Any) -> RaggedPeer | None:
    """The library whose ragged container `obj` may be."""
    if (host := host_of(obj)) is not None:
        return ragged_peer(host) if getattr(obj, "is_nested", False) else None
    arrow, awkward = sys.modules.get("pyarrow"), sys.modules.get("awkward")
    if arrow and isinstance(obj, arrow.Array | arrow.ChunkedArray):
        return ragged_peer(NUMPY)
    if awkward and isinstance(obj, awkward.Array):
        from serrate.peers.awkward import AWKWARD

        return AWKWARD
    return None
