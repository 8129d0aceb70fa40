"""A two-layer GCN (Kipf and Welling, 2017) and an eight-head GAT (Veličković et al., 2018)."""

from __future__ import annotations

import torch
from graph_data import Graph
from torch import Tensor
from torch.nn.functional import elu

import serrate as sr


class Network(torch.nn.Module):
    """Calling one gives each layer's output."""

    rate: float  # of dropout

    def weights(self) -> list[Tensor]:
        return list(self.parameters())

    def dropout(self, x: Tensor) -> Tensor:
        """As torch's own, which on the CPU takes several times as long."""
        if not self.training:
            return x
        return x * torch.rand_like(x).ge_(self.rate).div_(1 - self.rate)


def _glorot(*shape: int) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.nn.init.xavier_uniform_(torch.empty(shape)))


class Convolution(torch.nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight, self.bias = _glorot(inputs, outputs), torch.nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor | sr.Csr, links: sr.Csr) -> Tensor:
        return links @ (x @ self.weight) + self.bias


class GCN(Network):
    rate = 0.5

    def __init__(self, graph: Graph, hidden: int = 16) -> None:
        super().__init__()
        scales = sr.sparse.sum(graph.links, axis=1).rsqrt()
        self.links, self.features = graph.links * scales * scales[:, None], graph.features
        self.first = Convolution(graph.features.shape[1], hidden)
        self.second = Convolution(hidden, int(graph.labels.max()) + 1)

    def forward(self) -> tuple[Tensor, Tensor]:
        x = self.features.with_values(self.dropout(self.features.values))
        hidden = self.first(x, self.links)
        return hidden, self.second(self.dropout(hidden.relu()), self.links)


class Attention(torch.nn.Module):
    def __init__(self, inputs: int, heads: int, depth: int) -> None:
        super().__init__()
        self.weight = _glorot(inputs, heads * depth)
        self.sender, self.receiver = _glorot(heads, depth), _glorot(heads, depth)
        self.bias = torch.nn.Parameter(torch.zeros(heads * depth))

    def forward(self, x: Tensor | sr.Csr, links: sr.Csr, network: Network) -> Tensor:
        h = (x @ self.weight).view(-1, *self.sender.shape)
        sent = sr.sparse.broadcast((h * self.sender).sum(-1), links, axis=1)
        received = sr.sparse.broadcast((h * self.receiver).sum(-1), links, axis=0)
        shares = sr.sparse.softmax(sr.sparse.leaky_relu(sent + received, 0.2))
        return (shares.with_values(network.dropout(shares.values)) @ h).flatten(1) + self.bias


class GAT(Network):
    rate = 0.6

    def __init__(self, graph: Graph, heads: int = 8, depth: int = 8) -> None:
        super().__init__()
        self.links, self.features = graph.links, graph.features
        self.first = Attention(graph.features.shape[1], heads, depth)
        self.second = Attention(heads * depth, 1, int(graph.labels.max()) + 1)

    def forward(self) -> tuple[Tensor, Tensor]:
        x = self.features.with_values(self.dropout(self.features.values))
        hidden = self.first(x, self.links, self)
        return hidden, self.second(self.dropout(elu(hidden)), self.links, self)
