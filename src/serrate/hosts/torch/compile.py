"""A public call as one node of `torch.compile`'s first graph.

Dynamo, which makes that graph from bytecode, would mistrace our addresses and caches. So it reads
only `in_graph`. The next stage runs the operator on stand-ins, and records its primitives.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch._dynamo
from torch.utils import _pytree

from serrate.base.errors import USER_ERRORS
from serrate.base.tracing import ENTRIES, NeedsData
from serrate.base.trees import TREES
from serrate.hosts import forcing
from serrate.hosts.torch.graph import TRACING, naming

_KINDS = tuple(tree.kind for tree in TREES)
_CONSTANTS = (int, float, complex, str, slice, type(None), type(...), torch.dtype, torch.device)

# The error that Dynamo takes for a graph break. torch 2.6 does not let its own out of a node.
_BREAK = torch._dynamo.exc.Unsupported if torch.__version__ >= "2.7" else NotImplementedError

# What Dynamo reports about a call that it has to leave out. Older releases take no reason.
_REASON = (
    {"reason": "serrate traces only calls on tensors and its containers of them"}
    if "reason" in inspect.signature(torch.compiler.disable).parameters
    else {}
)


def _packed(x: Any, found: list[str]) -> Any:
    """An argument in the types that a node takes. `found` collects what kinds it has."""
    if isinstance(x, _KINDS):
        kind = _KINDS.index(type(x))
        arrays, sizes = TREES[kind].parts(x)
        return {"kind": kind, "arrays": _packed(arrays, found), "sizes": sizes}
    if isinstance(x, np.ndarray):
        return {"numpy": torch.as_tensor(x)}
    if isinstance(x, (list, tuple, range)):
        items = [_packed(item, found) for item in x]
        return tuple(items) if isinstance(x, tuple) else items
    if not isinstance(x, _CONSTANTS):
        found.append("tensor" if isinstance(x, torch.Tensor) else "other")
    return x


def _unpacked(x: Any, device: Any) -> Any:
    match x:
        case {"kind": kind, "arrays": arrays, "sizes": sizes}:
            return TREES[kind].whole(_unpacked(arrays, device), tuple(sizes))
        case {"numpy": tensor}:
            return tensor.to(device)
        case list() | tuple():
            return (tuple if isinstance(x, tuple) else list)(_unpacked(item, device) for item in x)
    return x


def _in_tensors(x: Any) -> Any:
    """A node returns only tensors, so an empty one's shape holds a container's kind and sizes."""
    if isinstance(x, _KINDS):
        kind = _KINDS.index(type(x))
        arrays, sizes = TREES[kind].parts(x)
        return torch.empty((0, kind, *sizes)), *map(_in_tensors, arrays)
    if isinstance(x, list):
        return list(map(_in_tensors, x))
    return type(x)(*map(_in_tensors, x)) if isinstance(x, tuple) else x


def _from_tensors(x: Any) -> Any:
    if not isinstance(x, (list, tuple)):
        return x
    items = [_from_tensors(item) for item in x]
    if type(x) is not tuple:
        return items if isinstance(x, list) else type(x)(*items)
    _, kind, *sizes = x[0].shape
    return TREES[kind].whole(items[1:], tuple(sizes))


@torch.compiler.disable
def _traced(key: str, is_whole: bool, backend: str | None, *packed: Any) -> Any:
    """Tensors with data count as traced too, so that results get the shapes that the graph has."""
    tensors = [x for x in _pytree.tree_leaves(packed) if isinstance(x, torch.Tensor)]
    device = max((x.device for x in tensors), key=lambda device: device.type != "cpu")
    args, names, values = _unpacked(packed, device)
    TRACING[threading.get_ident()] = is_whole
    try:
        with naming(backend):
            return ENTRIES[key](*args, **dict(zip(names, values)))
    except USER_ERRORS as error:
        if torch._guards.detect_fake_mode(tensors) is not None:
            raise _BREAK(str(error)) from None  # a break, unless fullgraph
        if not isinstance(error, NeedsData):
            raise
    finally:
        del TRACING[threading.get_ident()]
    return ENTRIES[key](*args, **dict(zip(names, values)))  # eagerly, after the graph break


@torch.compiler.allow_in_graph
def _node(key: str, is_whole: bool, backend: str | None, *packed: Any) -> Any:
    return _in_tensors(_traced(key, is_whole, backend, *packed))


@torch.compiler.assume_constant_result
def _is_whole_graph() -> bool:
    return bool(torch._dynamo.symbolic_convert.InstructionTranslator.current_tx().one_graph)


@torch.compiler.assume_constant_result
def _is_for_export() -> bool:
    return bool(torch._dynamo.symbolic_convert.InstructionTranslator.current_tx().export)


@torch.compiler.disable(**_REASON)
def _outside(key: str, args: Any, kwargs: Mapping[str, Any]) -> Any:
    return ENTRIES[key](*args, **kwargs)


def in_graph(key: str, args: Any, kwargs: Mapping[str, Any]) -> Any:
    found: list[str] = []
    packed = _packed((args, list(kwargs), list(kwargs.values())), found)
    if "other" in found or "tensor" not in found or not torch.compiler.is_dynamo_compiling():
        return _outside(key, args, kwargs)
    backend = None if _is_for_export() else forcing.now or ""
    return _from_tensors(_node(key, _is_whole_graph(), backend, *packed))
