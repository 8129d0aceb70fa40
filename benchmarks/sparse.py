"""The sparse workloads and their targets."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch.nn.functional import embedding_bag

import serrate as sr
from benchmarks import inputs
from benchmarks.workloads import Sides, Variant, hosted, workload

# Nodes, edges and the kind of graph.
GRAPHS = {
    "20k": (20_000, 1_000_000, "uniform"),
    "200k": (200_000, 3_000_000, "uniform"),
    "power law": (200_000, 3_000_000, "power law"),
    "thin": (200_000, 1_000_000, "uniform"),
}


def _tolerance(variant: Variant) -> tuple[float, float]:
    """The peers add in one float32 accumulator, which drifts over a row of a million entries."""
    return 1e-4, 0.2 if variant.skewed else 1e-2


def _edges(graph: str, variant: Variant) -> tuple[Any, Any, Any, tuple[int, int]]:
    nodes, count, kind = GRAPHS[graph]
    rows, columns = inputs.edges(nodes, count, kind)
    shape = nodes, nodes
    if variant.skewed:  # a square matrix has too few columns for such a row
        rows[::2], columns[::2], shape = nodes // 2, np.arange(count // 2), (nodes, count // 2)
    return rows, columns, inputs.values((count,), variant.dtype), shape


def _from_scipy(matrix: Any, variant: Variant) -> tuple[Any, Any, sr.Csr]:
    parts = matrix.indptr, matrix.indices, matrix.data
    tensor = torch.sparse_csr_tensor(*map(torch.from_numpy, parts), matrix.shape)
    return matrix, tensor, sr.Csr(*(hosted(variant, part) for part in parts), matrix.shape)


def _matrices(graph: str, variant: Variant) -> tuple[Any, Any, sr.Csr]:
    """SciPy's, torch's and ours, over the same memory."""
    rows, columns, values, shape = _edges(graph, variant)
    return _from_scipy(scipy.sparse.coo_array((values, (rows, columns)), shape).tocsr(), variant)


def _bag(matrix: Any, weights: Any, table: Any) -> Any:
    ids, starts = torch.from_numpy(matrix.indices), torch.from_numpy(matrix.indptr[:-1])
    return embedding_bag(ids, table, starts, mode="sum", per_sample_weights=weights)


def _matmul(graph: str, width: int, variant: Variant) -> Sides:
    matrix, tensor, x = _matrices(graph, variant)
    dense = inputs.values((x.shape[1], width), variant.dtype)
    table = torch.from_numpy(dense)
    dense = dense if width > 1 else dense[:, 0]
    peers = {
        "torch": functools.partial(operator.matmul, tensor, torch.from_numpy(dense)),
        "SciPy": lambda: matrix @ dense,
        "embedding_bag": functools.partial(_bag, matrix, tensor.values(), table),
    }
    return Sides(
        functools.partial(sr.sparse.matmul, x, hosted(variant, dense)),
        peers,
        tolerance=_tolerance(variant),
    )


def _from_edges(graph: str, variant: Variant) -> Sides:
    *arrays, shape = _edges(graph, variant)
    rows, columns, values = arrays
    indices = torch.from_numpy(np.stack([rows, columns])).long()
    tensor = functools.partial(torch.sparse_coo_tensor, indices, torch.from_numpy(values), shape)
    peers = {
        "SciPy": lambda: scipy.sparse.coo_array((values, (rows, columns)), shape).tocsr(),
        "torch": lambda: tensor().to_sparse_csr(),
    }
    given = (hosted(variant, array) for array in arrays)
    return Sides(
        functools.partial(sr.Csr.from_edges, *given, shape=shape),
        peers,
        tolerance=_tolerance(variant),
    )


def _masked_matmul(graph: str, variant: Variant) -> Sides:
    _, tensor, x = _matrices(graph, variant)
    a, b = np.split(inputs.values((sum(x.shape), 64), variant.dtype), [x.shape[0]])
    both = map(torch.from_numpy, (a, b.T))
    peers = {"torch": functools.partial(torch.sparse.sampled_addmm, tensor, *both, beta=0)}
    ours = functools.partial(sr.sparse.masked_matmul, hosted(variant, a), hosted(variant, b.T), x)
    return Sides(ours, peers, tolerance=_tolerance(variant))


def _gradients(graph: str, variant: Variant) -> Sides:
    """torch's own CSR product is no peer here: its gradient of the values takes dense memory."""
    matrix, tensor, x = _matrices(graph, variant)
    x, weights = x.to("torch"), tensor.values().clone().requires_grad_()
    upstream, table = (torch.tensor(inputs.values((n, 64), variant.dtype)) for n in x.shape)
    leaves = weights, table.requires_grad_()

    def with_gradients(product: Callable[[], Any]) -> list[Any]:
        result = product()
        return [result.detach(), *torch.autograd.grad(result, leaves, upstream)]

    peers = {"embedding_bag": lambda: with_gradients(lambda: _bag(matrix, *leaves))}
    return Sides(
        lambda: with_gradients(lambda: x.with_values(weights) @ table),
        peers,
        tolerance=_tolerance(variant),
    )


def _two_patterns(operation: Callable[[Any, Any], Any], graph: str, variant: Variant) -> Sides:
    left = _matrices(graph, variant)
    right = _from_scipy(left[0].T.tocsr(), variant)
    on_scipy, on_torch, ours = (functools.partial(operation, *pair) for pair in zip(left, right))
    return Sides(ours, {"SciPy": on_scipy, "torch": on_torch}, tolerance=_tolerance(variant))


def _transpose(graph: str, variant: Variant) -> Sides:
    matrix, _, x = _matrices(graph, variant)
    parts = x.offsets, x.columns, x.values, x.shape
    return Sides(lambda: sr.Csr(*parts).T, {"SciPy": lambda: matrix.T.tocsr()})  # nothing cached


def _select(graph: str, variant: Variant) -> Sides:
    matrix, _, x = _matrices(graph, variant)
    ids = np.sort(np.random.default_rng(3).permutation(x.shape[0])[: x.shape[0] // 4])
    return Sides(lambda: x[ids][:, ids], {"SciPy": lambda: matrix[ids][:, ids]})


SPARSE = [
    workload("matmul 20k, width 64", 2, _matmul, "20k", 64),
    workload("matmul 200k, width 64", 2, _matmul, "200k", 64),
    workload("matrix times vector", 1.1, _matmul, "200k", 1),
    workload("from edges", 2, _from_edges, "200k"),
    workload("masked matmul", 1.5, _masked_matmul, "20k"),
    workload("matmul and gradients", 5, _gradients, "20k"),
    *(workload(f"matmul 20k, width {n}", None, _matmul, "20k", n) for n in (1, 7, 16, 256)),
    *(workload(f"matmul 200k, width {n}", None, _matmul, "200k", n) for n in (7, 16, 256)),
    *(workload(f"matmul power law, width {n}", None, _matmul, "power law", n) for n in (1, 64)),
    workload("sparse times sparse", None, _two_patterns, operator.matmul, "thin"),
    workload("pattern union", None, _two_patterns, operator.add, "200k"),
    workload("transpose", None, _transpose, "200k"),
    workload("subgraph", None, _select, "200k"),
]
