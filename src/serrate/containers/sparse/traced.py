"""Patterns from traced indices. The number of entries must not depend on them, so duplicates
cannot be merged: the graph looks for them when it is run."""

from __future__ import annotations

from serrate.base.dtypes import DType
from serrate.base.view import Array, Shape
from serrate.containers.offsets import row_ids
from serrate.containers.plans import TracedPlanner
from serrate.containers.sparse import entries
from serrate.containers.sparse.pattern import Pattern, from_vectors
from serrate.hosts.host import Host

_REMEDY = "build the container outside the traced function"


def of_distinct(
    host: Host, vectors: entries.Indices, sizes: Shape, dtype: DType, as_csr: bool, name: str
) -> tuple[Pattern, Array]:
    """From indices in any order; and where each entry was among them."""
    at = TracedPlanner(host)
    order = entries.traced_order(at, vectors, sizes)
    vectors = [entries.taken(host, vector, order) for vector in vectors]
    differs = vectors[0][1:] != vectors[0][:-1]
    for vector in vectors[1:]:
        differs = differs | (vector[1:] != vector[:-1])
    within = [(vector >= 0) & (vector < size) for vector, size in zip(vectors, sizes)]
    complaint = f"{name}: traced indices must be distinct and within shape; {_REMEDY}"
    order = at.required(order, at.joined([differs, *within]), complaint)
    return from_vectors(host, vectors, sizes, dtype, as_csr), order


def checked_csr(host: Host, offsets: Array, columns: Array, sizes: Shape) -> Pattern:
    at, nnz = TracedPlanner(host), columns.shape[0]
    rows = row_ids(host, offsets, nnz)
    rises = (columns[1:] > columns[:-1]) | (rows[1:] != rows[:-1])
    holds = at.joined([offsets[:1] == 0, offsets[-1:] == nnz, rises])
    rule = "traced offsets must run from 0 to nnz, and columns must rise within each row"
    return Pattern(host, (at.required(offsets, holds, f"Csr: {rule}; {_REMEDY}"), columns), sizes)
