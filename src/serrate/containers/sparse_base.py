"""What `Coo` and `Csr` share."""

from __future__ import annotations

import math
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from serrate.base import checks
from serrate.base.errors import named
from serrate.base.memory import require_room
from serrate.base.view import Array, Shape, View
from serrate.containers.container import Container, preview
from serrate.dispatch import arguments
from serrate.dispatch.lookup import sparse_peer
from serrate.dispatch.running import run, run_on
from serrate.hosts.host import Host, Stored
from serrate.primitives.blocks import Put, Slice, Take


class Sparse(Container):
    """Values at sorted, distinct cells. `_structure` holds the index arrays."""

    __slots__ = ("_shape", "_structure", "_values")
    _densifier = "x.to_dense()"
    _structure: tuple[Array, ...]
    _values: Array
    _shape: Shape

    @classmethod
    def _of(cls, host: Host, structure: tuple[Array, ...], values: Array, shape: Shape) -> Self:
        """From arrays that are known to be canonical."""
        new = object.__new__(cls)
        new._host, new._structure, new._values, new._shape = host, structure, values, shape
        return new

    @classmethod
    def _checked(cls, stored: Stored, own_indices: bool) -> Self:
        """As the constructor does. With `own_indices`, no index array is shared."""
        new: Any = object.__new__(cls)
        new._build(*stored.structure, stored.values, stored.shape, own_indices)
        return cast(Self, new)

    @property
    def values(self) -> Array:
        """The stored values, of shape `[nnz, ...]`."""
        return self._values

    @property
    def shape(self) -> Shape:
        """The sparse axes, then the values' trailing axes."""
        return self._shape

    @property
    def sparse_dim(self) -> int:
        """The number of sparse axes."""
        return len(self._shape) - int(self._values.ndim) + 1

    @property
    def nnz(self) -> int:
        """The number of stored entries, stored zeros included."""
        return int(self._values.shape[0])

    @property
    def dtype(self) -> Any:
        """The values' dtype, as their host names it."""
        return self._values.dtype

    def _positions(self) -> NDArray[np.int64]:
        """Each entry's place among the cells, in row-major order."""
        raise NotImplementedError

    @named("to_dense")
    def to_dense(self) -> Array:
        """A dense array, with zeros where nothing is stored."""
        host = self._host
        values = host.view(self._values, "values")
        require_room([(self._shape, values.dtype)])
        positions = host.view(host.from_numpy(self._positions()), "x")
        cells = math.prod(self._shape[: self.sparse_dim])
        return run(host, Put(cells), values, positions).reshape(self._shape)

    @named("with_values")
    def with_values(self, v: Array) -> Self:
        """The same pattern of other values, whose dtype and trailing axes may differ."""
        view = arguments.same_host(self._host, v, "v", "x")
        if view.shape[:1] != (self.nnz,):
            raise ValueError(f"v must have {self.nnz} entries, but has shape {view.shape}")
        shape = self._shape[: self.sparse_dim] + view.shape[1:]
        return self._of(self._host, self._structure, view.owner, shape)

    @named("to")
    def to(self, host: str, device: Any = None) -> Self:
        """The same entries on `"numpy"` or `"torch"`, sharing memory where the hosts allow."""
        new = self._host_for(host, device)
        structure = tuple(self._moved(array, new) for array in self._structure)
        return self._of(new, structure, self._moved(self._values, new), self._shape)

    @named("to_native")
    def to_native(self) -> Any:
        """A SciPy sparse array, which is a copy, or a torch sparse tensor over the same values."""
        peer = sparse_peer(self._host)
        # Checked again, since the peers would trust indices that were edited after construction.
        x = self._checked(Stored(self._structure, self._values, self._shape), own_indices=True)
        return peer.pack(Stored(x._structure, x._values, x._shape))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self._structure, self._values, self._shape)

    def __repr__(self) -> str:
        fields = f"shape={self._shape}, nnz={self.nnz}, values={preview(self._host, self._values)}"
        return f"{type(self).__name__}({fields}, dtype={self.dtype})"


def copied(host: Host, array: Array) -> Array:
    return run_on(host, Slice([range(size) for size in array.shape]), array)


def split_shape(shape: Any, values: View, nnz: int, counted_by: str) -> tuple[Shape, Shape]:
    """The whole shape and its sparse axes, checked against the values."""
    sizes = checks.counts(shape, "shape")
    if values.shape[:1] != (nnz,):
        rule = f"{nnz} entries, as {counted_by} has"
        raise ValueError(f"values must have {rule}, but has shape {values.shape}")
    dense = values.shape[1:]
    if len(sizes) <= len(dense) or sizes[len(sizes) - len(dense) :] != dense:
        rule = f"at least one sparse axis, then the values' trailing axes {dense}"
        raise ValueError(f"shape must be {rule}, but is {sizes}")
    return sizes, sizes[: len(sizes) - len(dense)]


def nonzero_cells(host: Host, x: View, sparse_dim: int) -> tuple[NDArray[np.int64], Array]:
    """The indices and values of the cells that hold anything but zeros, NaN included."""
    cells = x.owner.reshape(math.prod(x.shape[:sparse_dim]), *x.shape[sparse_dim:])
    flags = host.to_numpy(cells != 0)
    positions = np.flatnonzero(flags.any(axis=tuple(range(1, flags.ndim))))
    indices = np.empty((sparse_dim, 0), np.int64)
    if len(positions):
        indices = np.stack(np.unravel_index(positions, x.shape[:sparse_dim]))
    return indices, run_on(host, Take(), cells, host.from_numpy(positions))
