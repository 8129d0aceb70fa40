"""The model of `histories.py` on PyTorch, JAX and Paddle, eager and compiled. All must agree.

Usage: python examples/histories_hosts.py [FILE]. It needs all three.
"""

from __future__ import annotations

import argparse
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import paddle
import torch
from histories import BATCH, NEGATIVES, WIDTH, ragged_pool, read_baskets

import serrate as sr

Loss = Callable[..., Any]


def loss(table: Any, query: Any, ids: Any, offsets: Any, target: Any) -> Any:
    """Only serrate and Python's operators, so one function serves every host."""
    user = ragged_pool(table, query, sr.Ragged(ids, offsets), operator.getitem)
    targets = table[target]
    own = (user * targets).sum(1)
    scores = sr.concat([own[:, None], user @ targets[:NEGATIVES].T], axis=1)
    rows = sr.Ragged(scores.reshape([-1]), np.arange(scores.shape[0] + 1) * scores.shape[1])
    return (sr.ragged.logsumexp(rows) - own).mean()


def by_tape(function: Loss, to_tensor: Callable[[Any], Any], arrays: list[Any]) -> list[Any]:
    table, query, *batch = map(to_tensor, arrays)
    table.requires_grad = query.requires_grad = True
    value = function(table, query, *batch)
    value.backward()
    return [value.detach().numpy(), table.grad.numpy(), query.grad.numpy()]


def by_jax(transform: Callable[[Loss], Loss], arrays: list[Any]) -> list[Any]:
    value, gradients = transform(jax.value_and_grad(loss, (0, 1)))(*jax.device_put(arrays))
    return [np.asarray(x) for x in (value, *gradients)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    baskets, items = read_baskets(parser, parser.parse_args().file)
    history, rng = baskets[:BATCH, :-1], np.random.default_rng(0)
    arrays = [
        rng.standard_normal((items, WIDTH), np.float32) / 10,
        rng.standard_normal((WIDTH, WIDTH), np.float32),
        *(history.values, history.offsets, sr.ragged.last(baskets[:BATCH])),
    ]
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    static = paddle.jit.to_static(loss, full_graph=True)
    results = {
        "PyTorch": by_tape(loss, torch.tensor, arrays),
        "torch.compile": by_tape(compiled, torch.tensor, arrays),
        "JAX": by_jax(lambda f: f, arrays),
        "jax.jit": by_jax(jax.jit, arrays),
        "Paddle": by_tape(loss, paddle.to_tensor, arrays),
        "paddle.jit.to_static": by_tape(static, paddle.to_tensor, arrays),
    }
    for name, found in results.items():
        gaps = [abs(x - y).max() / abs(y).max() for x, y in zip(found, results["PyTorch"])]
        print(f"{name}: loss {found[0]:.6f}, gradients within {max(gaps):.0e} of PyTorch's")
        if not np.max(gaps) < 1e-5:
            raise SystemExit(f"{name} differs from PyTorch")


if __name__ == "__main__":
    main()
