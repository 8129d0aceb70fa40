"""A two-layer GCN (Kipf and Welling, 2017) and an eight-head GAT (Veličković et al., 2018)."""

from __future__ import annotations

import numpy as np
import torch
from graph_data import Graph
from torch import Tensor
from torch.nn.functional import elu

import serrate as sr


class Network(torch.nn.Module):
    """Calling one gives each layer's output."""

    rate: float  # of dropout

    def __init__(self) -> None:
        super().__init__()
        self.bits = np.random.PCG64(0)

    def weights(self) -> list[Tensor]:
        return list(self.parameters())

    def dropout(self, x: Tensor) -> Tensor:
        """On the CPU, torch's own spends most of an epoch drawing. This takes 16 bits for each."""
        if not self.training:
            return x
        words = self.bits.random_raw(x.numel() // 4 + 1).view(np.int16)
        draws = torch.from_numpy(words[: x.numel()].reshape(x.shape)).float()
        return x * draws.ge_((self.rate - 0.5) * 2**16).mul_(1 / (1 - self.rate))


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
        h, own_head = x @ self.weight, torch.eye(len(self.sender))[:, :, None]
        both = own_head * torch.stack([self.sender, self.receiver])[:, None]
        as_sender, as_receiver = (both.view(-1, h.shape[1]) @ h.T).T.chunk(2, 1)
        sent = sr.sparse.broadcast(as_sender, links, axis=1)
        received = sr.sparse.broadcast(as_receiver, links, axis=0)
        shares = sr.sparse.softmax(sr.sparse.leaky_relu(sent + received, 0.2))
        shares = shares.with_values(network.dropout(shares.values))
        return (shares @ h.view(-1, *self.sender.shape)).flatten(1) + self.bias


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
