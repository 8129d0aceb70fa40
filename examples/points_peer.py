"""References for points.py: gather, multiply and add in plain torch, and dense maths."""

from __future__ import annotations

import itertools
from typing import Any

import torch
from torch import Tensor

# Each tap's sources and targets. `None` joins each site to itself, which needs no gather.
Pairs = list[tuple[Tensor, Tensor] | None]


def _keys(indices: Tensor, side: int) -> Tensor:
    return ((indices[0] * side + indices[1]) * side + indices[2]) * side + indices[3]


def same_sites(indices: Tensor) -> Pairs:
    """For a submanifold kernel of 3. Opposite taps have the same pairs, so half are searched."""
    side = int(indices.max()) + 3
    keys, half = _keys(indices, side), []
    for a, b, c in itertools.islice(itertools.product((-1, 0, 1), repeat=3), 13):
        wanted = keys + ((a * side + b) * side + c)
        places = torch.searchsorted(keys, wanted).clamp_(max=len(keys) - 1)
        targets = (keys[places] == wanted).nonzero()[:, 0]
        half.append((places[targets], targets))
    return [*half, None, *(pair[::-1] for pair in reversed(half))]


def halved_sites(indices: Tensor, kernel: int, padding: int, space: Any) -> tuple[Pairs, Tensor]:
    """For a stride of 2; and the result's indices."""
    side, sources, keys = max(space) + 2, [], []
    corners = indices[1:, None] + padding - torch.arange(kernel)[:, None]
    last = torch.tensor(space)[:, None, None] + 2 * padding - kernel
    fits, halves = (corners >= 0) & (corners <= last) & (corners & 1 == 0), corners >> 1
    for a, b, c in itertools.product(range(kernel), repeat=3):
        sources.append(found := (fits[0, a] & fits[1, b] & fits[2, c]).nonzero()[:, 0])
        axes = indices[0], halves[0, a], halves[1, b], halves[2, c]
        keys.append(_keys([axis[found] for axis in axes], side))
    distinct, targets = torch.cat(keys).unique(return_inverse=True)
    sites = torch.stack(torch.unravel_index(distinct, (int(indices[0].max()) + 1, *[side] * 3)))
    return list(zip(sources, targets.split([len(found) for found in sources]))), sites


def swapped(pairs: Pairs) -> Pairs:
    return [pair and pair[::-1] for pair in pairs]


class _Convolution(torch.autograd.Function):
    """Autograd would keep each tap's gathered rows, and make a whole gradient for each."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, pairs: Pairs, count: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.pairs = pairs
        out = x @ weight[pairs.index(None)] if None in pairs else None
        out = x.new_zeros(count, weight.shape[-1]) if out is None else out
        for matrix, pair in zip(weight, pairs):
            if pair:
                out.index_add_(0, pair[1], x.index_select(0, pair[0]) @ matrix)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        (x, weight), pairs, by_tap = ctx.saved_tensors, ctx.pairs, []
        to_x = gradient @ weight[pairs.index(None)].T if None in pairs else torch.zeros_like(x)
        for matrix, pair in zip(weight, pairs):
            rows = gradient.index_select(0, pair[1]) if pair else gradient
            by_tap.append((x.index_select(0, pair[0]) if pair else x).T @ rows)
            if pair and ctx.needs_input_grad[0]:
                to_x.index_add_(0, pair[0], rows @ matrix.T)
        return to_x, torch.stack(by_tap), None, None


def conv(x: Tensor, weight: Tensor, pairs: Pairs, count: int) -> Tensor:
    """The values at `count` sites, for a `weight` of `[*kernel, in, out]`."""
    return _Convolution.apply(x, weight.flatten(0, 2), pairs, count)


def plain_level(level: Any, x: Tensor, indices: Tensor, space: list[int]) -> Tensor:
    """A `Level` of examples/points.py, with its own parameters."""

    def block(layers: Any, x: Tensor, pairs: Pairs, count: int) -> Tensor:
        return layers[1].module(conv(x, layers[0].weight, pairs, count))

    same = same_sites(indices)
    x = block(level.before, x, same, len(x))
    if level.inner:
        down, sites = halved_sites(indices, 2, 1, space)
        coarse = block(level.down, x, down, sites.shape[1])
        coarse = plain_level(level.inner, coarse, sites, [size // 2 + 1 for size in space])
        x = x + conv(coarse, level.up.weight, swapped(down), len(x))
    return block(level.after, x, same, len(x))


def dense_level(level: Any, x: Tensor, mask: Tensor) -> Tensor:
    """The same on every cell of `[batch, channels, *space]`, with zeros kept outside `mask`."""

    def block(layers: Any, x: Tensor, mask: Tensor, stride: int) -> Tensor:
        sums = torch.conv3d(x, layers[0].weight.permute(4, 3, 0, 1, 2), None, stride, 1)
        cells = torch.zeros_like(sums).movedim(1, -1)
        cells[mask] = layers[1].module(sums.movedim(1, -1)[mask])
        return cells.movedim(-1, 1)

    x = block(level.before, x, mask, 1)
    if level.inner:
        reached = torch.max_pool3d(mask[:, None].float(), 2, padding=1)[:, 0] > 0
        coarse = dense_level(level.inner, block(level.down, x, reached, 2), reached)
        back = torch.conv_transpose3d(coarse, level.up.weight.permute(3, 4, 0, 1, 2), stride=2)
        x = x + back[(..., *(slice(1, 1 + size) for size in x.shape[2:]))] * mask[:, None]
    return block(level.after, x, mask, 1)
