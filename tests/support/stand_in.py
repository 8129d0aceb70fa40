"""Tensors in main memory that stand for those on a device, and a watch on torch's operators."""

import contextlib

import pytest

import serrate as sr
from tests.support.peers import need


@contextlib.contextmanager
def watched(check):
    """Calls `check(name, arguments, results)` before and after each of torch's operators."""
    dispatch, trees = need("torch.utils._python_dispatch"), need("torch.utils._pytree")

    class Mode(dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            name = function.overloadpacket.__name__
            check(name, [*args, *(kwargs or {}).values()], [])
            results = function(*args, **kwargs or {})
            check("", [], trees.tree_leaves(results))
            return results

    with Mode():
        yield


@contextlib.contextmanager
def placed(where):
    """The CPU is "near". A "device" cannot be read at will, and "apple" has no float64."""
    torch, hosts = need("torch"), need("serrate.hosts.torch.host")
    if where == "near":
        with sr.use_backend("portable"):
            yield hosts.TORCH
        return

    def refuse_float64(name, arguments, results):
        dtypes = {getattr(x, "dtype", None) for x in results}
        assert not dtypes & {torch.float64, torch.complex128}

    host = hosts.TorchDevice(torch.device("cpu"))
    host.device, host.has_float64 = "cuda:0", where != "apple"
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setattr(hosts.Torch, "at", lambda self, array: host)
        if where == "apple":  # as in torch 2.6, which has none of the fused operators there
            patch.setattr("serrate.hosts.torch.fused.has_kernel", lambda name, device: False)
            stack.enter_context(watched(refuse_float64))
        yield host


def require_valid_indices(where, name, arguments, results):
    """What the fused kernels assert on a GPU, or take on trust. The others check on the CPU."""

    def rises(offsets, total):
        assert (offsets[0], offsets[-1], (offsets.diff() >= 0).all()) == (0, total, True)

    def is_within(ids, table):
        assert ((ids >= 0) & (ids < len(table))).all()

    if name.startswith("_embedding_bag_per_sample"):
        is_within(arguments[2], arguments[1]), is_within(arguments[4], arguments[0])
    elif name.startswith("_embedding_bag"):
        rises(arguments[2], len(arguments[1]))
        if where != "near":  # the CPU's kernel checks its ids
            is_within(arguments[1], arguments[0])
    elif name == "segment_reduce":
        rises(arguments[2], len(arguments[0]))
    elif name == "sparse_sampled_addmm":
        is_within(arguments[0].col_indices(), arguments[2].T)
        rises(arguments[0].crow_indices(), len(arguments[0].values()))
