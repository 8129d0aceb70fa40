"""Builds the arrays of a `Csr` from a list of edges."""

from __future__ import annotations

from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.view import Array, Shape
from serrate.containers import entries
from serrate.containers.casting import cast
from serrate.containers.offsets import first_true
from serrate.containers.sparse_base import split_shape
from serrate.dispatch import arguments
from serrate.dispatch.lookup import host_of
from serrate.dispatch.running import run_on
from serrate.hosts.host import Host
from serrate.hosts.numpy import NUMPY
from serrate.primitives.blocks import Take

Parts = tuple[Host, tuple[Array, ...], Array, Shape]


def from_edges(
    rows: Array, columns: Array, values: Array, shape: Any, duplicates: str, return_inverse: bool
) -> tuple[Parts, Array]:
    checks.choice(duplicates, "duplicates", ("sum", "first", "error"))
    if values is None:
        host = next((h for h in map(host_of, (rows, columns)) if h and h is not NUMPY), NUMPY)
    else:
        host, data = arguments.array(values, "values")
    named = {"rows": rows, "columns": columns}
    indices = [arguments.index_array(host, obj, name).as_numpy() for name, obj in named.items()]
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
    entries.require_rows(sizes[0])

    sorting = entries.sort_entries(indices, sizes)
    if duplicates == "error" and (i := first_true(~sorting.fresh)) is not None:
        first, second = sorting.order[i - 1 : i + 1]
        cell = tuple(int(vector[first]) for vector in indices)
        remedy = "pass duplicates='sum' or 'first' to merge them"
        raise ValueError(f"edges {first} and {second} are both {cell}; {remedy}")
    if duplicates == "first":
        values = run_on(host, Take(), data.owner, host.from_numpy(sorting.firsts))
    else:
        values = entries.add_duplicates(host, data.owner, sorting, indices)
    inverse = None
    if return_inverse:
        places = np.empty(count, np.int64)
        places[sorting.order] = np.cumsum(sorting.fresh) - 1
        inverse = host.from_numpy(places)
    structure = tuple(map(host.from_numpy, entries.compress(indices, sorting, sizes[0])))
    return (host, structure, values, shape), inverse
