"""Makes the containers JAX's pytrees, when it is imported."""

from __future__ import annotations

import functools
from typing import Any

from jax import tree_util

from serrate.base.trees import TREES, Tree


def _with_keys(tree: Tree, x: Any) -> tuple[Any, Any]:
    arrays, sizes = tree.parts(x)
    return list(zip(map(tree_util.GetAttrKey, tree.names), arrays)), sizes


def _whole(tree: Tree, sizes: tuple[int, ...], arrays: Any) -> Any:
    return tree.whole(arrays, sizes)


for _tree in TREES:
    tree_util.register_pytree_with_keys(
        _tree.kind,
        functools.partial(_with_keys, _tree),
        functools.partial(_whole, _tree),
        _tree.parts,
    )
