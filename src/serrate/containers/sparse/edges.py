"""Builds the arrays of a `Csr` from a list of edges."""

from __future__ import annotations

from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.view import Array, Shape
from serrate.containers.casting import cast
from serrate.containers.sparse import entries
from serrate.containers.sparse.base import split_shape
from serrate.containers.sparse.pattern import Pattern, from_vectors, row_count
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of
from serrate.hosts.numpy import NUMPY

Parts = tuple[Pattern, Array, Shape]


def from_edges(
    rows: Array, columns: Array, values: Array, shape: Any, duplicates: str, return_inverse: bool
) -> tuple[Parts, Array]:
    checks.choice(duplicates, "duplicates", ("sum", "first", "error"))
    if values is None:
        host = next((h for h in map(host_of, (rows, columns)) if h and h is not NUMPY), NUMPY)
    else:
        host, data = arguments.array(values, "values")
    named = {"rows": rows, "columns": columns}
    views = [arguments.index_array(host, obj, name) for name, obj in named.items()]
    indices = [view.as_numpy() for view in views]
    count = len(indices[0])
    if len(indices[1]) != count:
        raise ValueError(f"columns must have {count} items, as rows has, but has {len(indices[1])}")
    if values is None:
        ones = host.view(host.from_numpy(np.ones(count, bool)), "values")
        data = host.view(cast(host, ones, host.default_float(), "values"), "values")
    shape = checks.counts(shape, "shape")
    shape, sizes = split_shape(
        shape + data.shape[1:] if len(shape) == 2 else shape, data, count, "rows"
    )
    if len(sizes) != 2:
        raise ValueError(f"shape must have 2 sparse axes, but has {sizes}")
    for vector, size, name in zip(indices, sizes, named):
        entries.check_range(vector, size, name)
    row_count(sizes)

    sorting = entries.sort_entries(indices, sizes)
    if duplicates == "error" and len(sorting.repeats):
        first, second = sorting.firsts[sorting.repeated_cells[0]], sorting.repeats[0]
        cell = tuple(int(vector[first]) for vector in indices)
        remedy = "pass duplicates='sum' or 'first' to merge them"
        raise ValueError(f"edges {first} and {second} are both {cell}; {remedy}")
    if duplicates == "first":
        values = entries.taken(host, data.owner, sorting.firsts)
    else:
        values = entries.add_duplicates(host, data.owner, sorting)
    pattern = from_vectors(host, sorting.vectors, sizes, views[1].dtype, as_csr=True)
    return (pattern, values, shape), host.from_numpy(sorting.inverse()) if return_inverse else None
