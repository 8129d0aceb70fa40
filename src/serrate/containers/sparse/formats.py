"""`Coo` and `Csr`, which convert to each other."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serrate.base import checks
from serrate.base.dtypes import INT64
from serrate.base.view import Array
from serrate.containers.container import as_tree, constructor
from serrate.containers.offsets import check_offsets, row_ids
from serrate.containers.plans import TracedPlanner
from serrate.containers.sparse import entries, on_device, traced
from serrate.containers.sparse.base import Sparse, nonzero_cells, split_shape
from serrate.containers.sparse.edges import from_edges
from serrate.containers.sparse.pattern import Pattern, from_vectors
from serrate.containers.values import copied
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import meet_jax
from serrate.primitives.verdicts import OUT_OF_RANGE, UNSORTED


class Coo(Sparse):
    """A sparse array as `indices` of shape `[sparse_dim, nnz]`, and their `values`.

    Entries are sorted and duplicates are added, with a gradient. If that already holds, nothing
    is copied. The values' trailing axes end `shape`.

    >>> x = Coo([[1, 0, 1], [2, 0, 2]], [3.0, 1.0, -5.0], (2, 3))
    >>> x
    Coo(shape=(2, 3), nnz=2, values=[1., -2.], dtype=float64)
    >>> x.to_dense()
    array([[ 1.,  0.,  0.],
           [ 0.,  0., -2.]])
    """

    __slots__ = ()

    @constructor("Coo")
    def __init__(self, indices: Array, values: Array, shape: Any) -> None:
        self._build(indices, values, shape, own_indices=False)

    def _build(self, indices: Array, values: Array, shape: Any, own_indices: bool) -> None:
        host, data = arguments.array(values, "values")
        host.require_sparse()
        cells = arguments.index_array(host, indices, "indices", ndim=2)
        self._shape, sizes = split_shape(shape, data, cells.shape[1], "indices")
        if cells.shape[0] != len(sizes):
            rule = f"one row for each of the sparse axes {sizes}"
            raise ValueError(f"indices must have {rule}, but has shape {cells.shape}")
        indices, values = cells.owner, data.owner
        if host.is_traced(indices):
            vectors = list(map(TracedPlanner(host).read, (indices[i] for i in range(len(sizes)))))
            pattern, order = traced.of_distinct(host, vectors, sizes, cells.dtype, False, "Coo")
            self._host, self._pattern, self._values = (
                host,
                pattern,
                entries.taken(host, values, order),
            )
            return
        if own_indices and entries.is_direct(host):  # so that they are read only once
            (copy,) = host.allocate([(cells.shape, cells.dtype)])
            verdict = host.patterns.coordinates_verdict(cells, sizes, copy)
            indices, own_indices = copy.owner, False
        else:
            verdict = host.chosen_backend().coordinates_verdict(cells, sizes)
        if verdict == OUT_OF_RANGE:
            names = [f"indices[{axis}]" for axis in range(len(sizes))]
            entries.refuse_out_of_range(list(cells.as_numpy()), sizes, names)
        if verdict == UNSORTED and host.device != "cpu" and math.prod(sizes) < 2**63:
            merged = on_device.of_coordinates(host, indices, sizes)
            values, indices = merged.added(values), merged.stacked(cells.dtype)
        elif verdict == UNSORTED:
            sorting = entries.sort_entries(list(cells.as_numpy()), sizes)
            values = entries.add_duplicates(host, values, sorting)
            indices = host.from_numpy(np.array(sorting.vectors, cells.dtype.name))
        elif own_indices:
            indices = copied(host, indices)
        self._host, self._pattern, self._values = host, Pattern(host, (indices,), sizes), values

    @staticmethod
    @public("Coo.from_dense")
    def from_dense(x: Array, sparse_dim: int | None = None) -> Coo:
        """The non-zero cells of `x`. Axes after the first `sparse_dim` stay dense.

        >>> Coo.from_dense([[0, 0], [1, 0]], sparse_dim=1).values
        array([[1, 0]])
        """
        meet_jax()
        host, view = arguments.array(x, "x")
        ndim = len(view.shape)
        sparse_dim = ndim if sparse_dim is None else checks.integer(sparse_dim, "sparse_dim")
        if not 1 <= sparse_dim <= ndim:
            rule = f"from 1 to the number of axes of x, which has shape {view.shape}"
            raise ValueError(f"sparse_dim must be {rule}, but is {sparse_dim}")
        indices, values = nonzero_cells(host, view, sparse_dim)
        return Coo._of(
            Pattern(host, (host.adopt(indices),), view.shape[:sparse_dim]), values, view.shape
        )

    @property
    def indices(self) -> Array:
        """Each entry's index along each sparse axis, in row-major order."""
        return self._pattern.structure[0]

    def to_coo(self) -> Coo:
        """This array itself."""
        return self

    @public("to_csr")
    def to_csr(self) -> Csr:
        """The same values by rows. Sparse axes before the last two become batch axes."""
        if self.sparse_dim < 2:
            raise ValueError(f"x must have at least 2 sparse axes, but has {self.sparse_dim}")
        return Csr._of(self._resolved()._pattern.compressed(), self._values, self._shape)


class Csr(Sparse):
    """A sparse matrix by rows: row `r` holds the entries `offsets[r]:offsets[r + 1]`.

    Columns are sorted within each row and duplicates are added, with a gradient. If that already
    holds, nothing is copied. `shape` is any batch axes, the rows and columns, then the values'
    trailing axes. One run of offsets covers the rows of all matrices in a batch.

    Adding up a graph's repeated edges changes a mean or a maximum. See `from_edges` to count each.

    >>> Csr([0, 1, 3], [2, 0, 1], [1, 2, 3], (2, 3)).to_dense()
    array([[0, 0, 1],
           [2, 3, 0]])
    """

    __slots__ = ()

    @constructor("Csr")
    def __init__(self, offsets: Array, columns: Array, values: Array, shape: Any) -> None:
        self._build(offsets, columns, values, shape, own_indices=False)

    def _build(
        self, offsets: Array, columns: Array, values: Array, shape: Any, own_indices: bool
    ) -> None:
        host, data = arguments.array(values, "values")
        host.require_sparse()
        starts = arguments.index_array(host, offsets, "offsets")
        cells = arguments.index_array(host, columns, "columns")
        nnz = cells.shape[0]
        self._shape, sizes = split_shape(shape, data, nnz, "columns")
        if len(sizes) < 2:
            raise ValueError(f"shape must have at least 2 sparse axes, but has only {sizes}")
        rows = math.prod(sizes[:-1])
        if starts.shape[0] != rows + 1:
            rule = f"{rows + 1} items, one more than there are rows"
            raise ValueError(f"offsets must have {rule}, but has {starts.shape[0]}")
        if host.is_traced(starts.owner) or host.is_traced(cells.owner):
            self._pattern = traced.checked_csr(host, starts.owner, cells.owner, sizes)
            self._host, self._values = host, data.owner
            return
        longest = check_offsets(host, starts, nnz, "offsets", "columns")
        if (ends := starts.ends()) != (0, nnz):
            found = f"runs from {ends[0]} to {ends[1]}"
            raise ValueError(
                f"offsets must run from 0 to {nnz}, the number of entries, but {found}"
            )
        offsets, columns, values = starts.owner, cells.owner, data.owner
        is_copied = own_indices and host.name != "jax"  # whose arrays nobody can edit
        copy = host.allocate([(cells.shape, cells.dtype)])[0] if is_copied else None
        verdict = host.chosen_backend().compressed_verdict(starts, cells, sizes[-1], copy)
        if verdict == OUT_OF_RANGE:
            entries.refuse_out_of_range([cells.as_numpy()], sizes[-1:], ["columns"])
        if verdict == UNSORTED and host.device != "cpu":
            merged, bounds = on_device.of_rows(host, offsets, columns, longest or nnz)
            values, (offsets, columns) = (
                merged.added(values),
                merged.compressed(bounds, cells.dtype),
            )
        elif verdict == UNSORTED:
            indices = [host.to_numpy(row_ids(host, offsets, nnz)), cells.as_numpy()]
            sorting = entries.sort_entries(indices, (rows, sizes[-1]))
            values = entries.add_duplicates(host, values, sorting)
            flat = from_vectors(host, sorting.vectors, (rows, sizes[-1]), cells.dtype, True)
            offsets, columns = flat.structure
        elif copy:
            offsets, columns = copied(host, offsets), copy.owner
        self._pattern = Pattern(host, (offsets, columns), sizes, longest)
        self._host, self._values = host, values

    @staticmethod
    @public("Csr.from_dense")
    def from_dense(x: Array) -> Csr:
        """The non-zero elements of a matrix, or of a batch of matrices."""
        _, view = arguments.array(x, "x")
        if len(view.shape) < 2:
            raise ValueError(f"x must have at least 2 axes, but has shape {view.shape}")
        return Coo.from_dense(view.owner).to_csr()

    @staticmethod
    @public("Csr.from_edges")
    def from_edges(
        rows: Array,
        columns: Array,
        values: Array = None,
        *,
        shape: Any,
        duplicates: str = "sum",
        return_inverse: bool = False,
    ) -> Any:
        """A matrix from edges in any order. `values` defaults to ones of the host's default float.

        `duplicates` is `"sum"`, `"first"` or `"error"`. With `return_inverse`, also returns the
        entry that each edge went to.

        >>> a, inverse = Csr.from_edges([1, 0, 1], [0, 1, 0], shape=(2, 2), return_inverse=True)
        >>> a.values, inverse
        (array([1., 2.]), array([1, 0, 1]))

        Repeated edges become one entry. That keeps a sum over neighbours, but changes a mean, a
        maximum or a softmax. To count each edge, group the columns by row instead:

        >>> import serrate as sr
        >>> rows, columns, x = [0, 0, 0], [0, 0, 1], [[3.0], [6.0]]
        >>> sr.sparse.matmul(Csr.from_edges(rows, columns, shape=(1, 2)), x, reduce="mean")
        array([[6.]])
        >>> sr.ragged.embedding_bag(x, sr.ragged.group(columns, rows, 1), "mean")
        array([[4.]])
        """
        meet_jax()
        parts, inverse = from_edges(rows, columns, values, shape, duplicates, return_inverse)
        return (Csr._of(*parts), inverse) if return_inverse else Csr._of(*parts)

    @property
    def offsets(self) -> Array:
        """Where each row's entries start, and the last row's end."""
        return self._pattern.structure[0]

    @property
    def columns(self) -> Array:
        """The column of each entry."""
        return self._pattern.structure[1]

    @property
    @public("row_ids")
    def row_ids(self) -> Array:
        """The row of each entry, counted through the whole batch."""
        return row_ids(self._resolved()._host, self.offsets, self.nnz)

    @public("to_coo")
    def to_coo(self) -> Coo:
        """The same values with an index along every sparse axis."""
        return Coo._of(self._resolved()._pattern.expanded(INT64), self._values, self._shape)

    def to_csr(self) -> Csr:
        """This array itself."""
        return self


Sparse._by_index_arrays.update({1: Coo, 2: Csr})
as_tree(Coo, "values", "indices")
as_tree(Csr, "values", "offsets", "columns")
