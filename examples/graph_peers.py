"""The networks of `graph_models.py` in PyTorch Geometric, in its usual form and its fastest ones.

All forms get the same dropout, and have their self-loops and normalisation made ahead.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from graph_data import Graph
from graph_models import GCN, Network
from torch import Tensor
from torch.nn.functional import elu, relu
from torch_geometric.nn import GATConv, GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm


class Projection(torch.nn.Module):
    """A layer's `lin`, for dense or sparse features."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(weight.detach().clone())

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight


class Geometric(Network):
    def __init__(self, ours: Any, graph: Graph, sparse_features: bool, matrix: bool) -> None:
        super().__init__()
        self.rate, self.is_gcn = ours.rate, isinstance(ours, GCN)
        self.features = graph.features.to_native()
        self.features = self.features if sparse_features else self.features.to_dense()
        edges, nodes = graph.links.to_coo().indices.flip(0), len(graph.labels)
        self.links: Any = gcn_norm(edges, None, nodes) if self.is_gcn else (edges,)
        if matrix:
            weights = self.links[1] if self.is_gcn else graph.links.values
            self.links = (torch.sparse_coo_tensor(self.links[0].flip(0), weights).to_sparse_csr(),)
        self.first, self.second = self._copy(ours.first), self._copy(ours.second)

    def _copy(self, ours: Any) -> Any:
        if self.is_gcn:
            layer = GCNConv(*ours.weight.shape, normalize=False)
        else:
            heads, depth = ours.sender.shape
            layer = GATConv(len(ours.weight), depth, heads, add_self_loops=False)
            layer.att_src.data[0], layer.att_dst.data[0] = ours.sender.data, ours.receiver.data
            layer.register_edge_update_forward_hook(lambda _, __, shares: self.dropout(shares))
        layer.lin = Projection(ours.weight)
        return layer

    def weights(self) -> list[Tensor]:
        """In the order of ours."""
        return [
            weight
            for x in (self.first, self.second)
            for weight in (x.lin.weight, *(() if self.is_gcn else (x.att_src, x.att_dst)), x.bias)
        ]

    def _dropped_features(self) -> Tensor:
        x = self.features
        if not x.is_sparse_csr:
            return self.dropout(x)
        indices = x.crow_indices(), x.col_indices()
        return torch.sparse_csr_tensor(*indices, self.dropout(x.values()), x.shape)

    def forward(self) -> tuple[Tensor, Tensor]:
        hidden = self.first(self._dropped_features(), *self.links)
        return hidden, self.second(
            self.dropout((relu if self.is_gcn else elu)(hidden)), *self.links
        )


def forms(ours: Network, graph: Graph) -> Iterator[tuple[str, Network]]:
    for sparse_features, matrix in itertools.product((False, True), repeat=2):
        name = (
            f"{'sparse' if sparse_features else 'dense'} features, {'CSR' if matrix else 'edges'}"
        )
        yield f"PyG, {name}", Geometric(ours, graph, sparse_features, matrix)
