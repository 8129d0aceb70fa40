"""The ragged workloads and their targets."""

from __future__ import annotations

import functools
from typing import Any

import awkward as ak
import numpy as np
import torch
from torch.nn.functional import embedding_bag

import serrate as sr
from benchmarks import inputs
from benchmarks.workloads import Sides, Variant, copy_limit, hosted, workload

SUMS = (1e-4, 1e-2)  # the peers add in one float32 accumulator, also when one row is long


def _batch(rows: int, trailing: tuple[int, ...], variant: Variant) -> tuple[Any, Any, sr.Ragged]:
    offsets = inputs.offsets(rows, 20, variant.skewed)
    offsets = np.append(0, np.maximum(np.diff(offsets), 1).cumsum())  # peers differ on empty rows
    values = inputs.values((offsets[-1], *trailing), variant.dtype)
    return values, offsets, sr.Ragged(hosted(variant, values), offsets)


def _pool_vectors(mode: str, variant: Variant) -> Sides:
    values, offsets, x = _batch(20_000, (64,), variant)
    tensor, starts, every = *map(torch.from_numpy, (values, offsets)), torch.arange(len(values))
    peers = {
        "embedding_bag": lambda: embedding_bag(every, tensor, starts[:-1], mode=mode),
        "segment_reduce": lambda: torch.segment_reduce(tensor, mode, offsets=starts, unsafe=True),
    }
    return Sides(functools.partial(getattr(sr.ragged, mode), x), peers, tensor.sum, tolerance=SUMS)


def _bag(variant: Variant) -> Sides:
    offsets = inputs.offsets(20_000, 20, variant.skewed)
    ids = np.random.default_rng(3).integers(0, 100_000, offsets[-1])
    table = inputs.values((100_000, 64), variant.dtype)
    theirs = functools.partial(
        embedding_bag, *map(torch.from_numpy, (ids, table, offsets[:-1])), mode="sum"
    )
    given = hosted(variant, table), sr.Ragged(hosted(variant, ids), offsets)
    return Sides(
        functools.partial(sr.ragged.embedding_bag, *given), {"torch": theirs}, tolerance=SUMS
    )


def _sum_scalars(variant: Variant) -> Sides:
    values, offsets, x = _batch(200_000, (), variant)
    lists, tensor, starts = (
        ak.unflatten(values, np.diff(offsets)),
        *map(torch.from_numpy, (values, offsets)),
    )
    peers = {
        "Awkward": lambda: ak.sum(lists, axis=1),
        "NumPy reduceat": lambda: np.add.reduceat(values, offsets[:-1]),
        "segment_reduce": lambda: torch.segment_reduce(tensor, "sum", offsets=starts, unsafe=True),
    }
    return Sides(functools.partial(sr.ragged.sum, x), peers, tensor.sum, tolerance=(1e-3, 1e-2))


def _softmax(variant: Variant) -> Sides:
    from torch_geometric.utils import softmax

    values, offsets, x = _batch(200_000, (), variant)
    tensor, starts, ids = map(torch.from_numpy, (values, offsets, np.array(x.row_ids.tolist())))
    peers = {
        "PyG by offsets": lambda: softmax(tensor, ptr=starts),
        "PyG by ids": lambda: softmax(tensor, ids, num_nodes=len(x)),
    }
    return Sides(
        functools.partial(sr.ragged.softmax, x), peers, copy_limit(values), tolerance=(1e-4, 1e-6)
    )


def _sort(variant: Variant) -> Sides:
    values, offsets, x = _batch(200_000, (), variant)
    lists = ak.unflatten(values, np.diff(offsets))
    peers = {"Awkward": lambda: ak.sort(lists, axis=1)}
    return Sides(functools.partial(sr.ragged.sort, x), peers, copy_limit(values))


def _take(variant: Variant) -> Sides:
    values, offsets, x = _batch(200_000, (), variant)
    ids = np.random.default_rng(3).integers(0, 200_000, 100_000)
    lists, arrow = ak.unflatten(values, np.diff(offsets)), sr.Ragged(values, offsets).to_native()
    peers = {"Awkward": lambda: ak.to_packed(lists[ids]), "PyArrow": lambda: arrow.take(ids)}
    ours = functools.partial(sr.ragged.take, x, ids)
    return Sides(ours, peers, copy_limit(np.asarray(ours().values)))


def _collate(variant: Variant) -> Sides:
    values, offsets, _ = _batch(256, (), variant)
    rows = [row.clone() for row in sr.Ragged(torch.from_numpy(values), offsets)]
    peers = {"pad_sequence": lambda: torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)}
    return Sides(lambda: sr.ragged.pad(sr.Ragged.from_rows(rows)), peers)


RAGGED = [
    workload("sum vectors", 1.1, _pool_vectors, "sum"),
    workload("max vectors", 10, _pool_vectors, "max"),
    workload("embedding bag", 1, _bag),
    workload("sum scalars", 2, _sum_scalars),
    workload("softmax", 8, _softmax),
    workload("sort", 2, _sort),
    workload("take rows", 2, _take),
    workload("collate", 1, _collate),
]
