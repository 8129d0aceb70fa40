"""What `Coo` and `Csr` share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray

from serrate.base import checks
from serrate.base.view import Array, Shape, View
from serrate.containers.container import Operator, is_unrelated, preview
from serrate.containers.masks import nonzero_positions
from serrate.containers.sparse.pattern import Pattern, row_count
from serrate.containers.valued import Valued
from serrate.containers.values import copied
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import sparse_peer
from serrate.dispatch.running import run, run_on
from serrate.hosts.host import Host
from serrate.hosts.numpy.host import NUMPY
from serrate.peers.peer import Stored
from serrate.primitives.blocks import Put, Take


class Unbuilt(Pattern):
    """That of `source.T` until something needs its entries, which `source.T @ v` does not."""

    __slots__ = ("source",)

    def __init__(self, source: Sparse) -> None:
        self.source, self.sizes = source, source._shape[::-1]
        row_count(self.sizes)

    @property
    def structure(self) -> tuple[Array, ...]:  # type: ignore[override]
        return self.source._pattern.permuted((1, 0))[0].structure


class Sparse(Valued):
    """Values at sorted, distinct cells."""

    __slots__ = ("_pattern", "_shape", "_values")
    _densifier = "x.to_dense()"
    _by_index_arrays: ClassVar[dict[int, type[Sparse]]] = {}
    _pattern: Pattern
    _values: Array
    _shape: Shape

    @classmethod
    def _of(cls, pattern: Pattern, values: Array, shape: Shape) -> Self:
        new = object.__new__(cls)
        new._host, new._pattern, new._values, new._shape = pattern.host, pattern, values, shape
        return new

    @staticmethod
    def _around(pattern: Pattern, values: Array) -> Sparse:
        """A `Coo` or a `Csr`, as the pattern is."""
        kind = Sparse._by_index_arrays[len(pattern.structure)]
        return kind._of(pattern, values, (*pattern.sizes, *values.shape[1:]))

    @classmethod
    def _checked(cls, stored: Stored, own_indices: bool) -> Self:
        """As the constructor does. With `own_indices`, no index array is shared."""
        new: Any = object.__new__(cls)
        new._build(*stored.structure, stored.values, stored.shape, own_indices)
        return cast(Self, new)

    def _parts(self) -> tuple[Sequence[Any], Shape]:
        return (self.values, *self._pattern.structure), self._pattern.sizes

    def _assume(self, arrays: Sequence[Any], sizes: Shape) -> None:
        nobody: Any = None
        self._host, self._values = nobody, arrays[0]
        self._pattern = Pattern(nobody, tuple(arrays[1:]), tuple(sizes))

    def _resolved(self) -> Self:
        """Its parts were canonical when it was taken apart, so they are not checked again."""
        if type(unbuilt := self._pattern) is Unbuilt:
            built = unbuilt.source._permuted((1, 0))
            self._values, self._pattern, self._host = built._values, built._pattern, built._host
        elif self._host is None:
            (host, values), given = arguments.array(self._values, "values"), self._pattern
            ndim = 3 - len(given.structure)
            views = [arguments.index_array(host, x, "indices", ndim) for x in given.structure]
            self._shape = split_shape(self.shape, values, views[-1].shape[-1], "the pattern")[0]
            self._pattern = Pattern(host, tuple(view.owner for view in views), given.sizes)
            self._values, self._host = values.owner, host
        return self

    @property
    def values(self) -> Array:
        """The stored values, of shape `[nnz, ...]`."""
        return self._resolved()._values if type(self._pattern) is Unbuilt else self._values

    @property
    def shape(self) -> Shape:
        """The sparse axes, then the values' trailing axes."""
        return (*self._pattern.sizes, *self._values.shape[1:])

    @property
    def ndim(self) -> int:
        """The number of all axes."""
        return len(self.shape)

    @property
    def sparse_dim(self) -> int:
        """The number of sparse axes."""
        return len(self._pattern.sizes)

    @property
    def nnz(self) -> int:
        """The number of stored entries, stored zeros included."""
        count: int = self._values.shape[0]
        return count

    @property
    def dtype(self) -> Any:
        """The values' dtype, as their host names it."""
        return self._values.dtype

    @property
    @public("T")
    def T(self) -> Self:
        """With the last two sparse axes swapped. The new pattern is kept for the next time."""
        host = self._resolved()._host
        # The other hosts could build it under another mode of autograd, or within a trace.
        if host is NUMPY and self._pattern.is_csr and len(self._shape) == 2:
            source = self._of(self._pattern.snapshot(), copied(host, self._values), self._shape)
            new = self._from_parts([source._values], ())
            new._pattern, new._shape = Unbuilt(source), self._shape[::-1]
            return new
        return self._transposed()

    def _transposed(self) -> Self:
        axes = tuple(range(self.sparse_dim))
        return self._permuted(axes[:-2] + axes[-2:][::-1])

    def _permuted(self, axes: Shape) -> Self:
        if axes == tuple(range(len(axes))):
            return self
        return cast(Self, self._around(*self._pattern.permuted(axes, self._values)))

    __matmul__: Operator
    __rmatmul__: Operator
    matvec: Operator
    rmatvec: Operator
    __iter__ = None  # or else Python would take rows from `__getitem__`, also for `in`
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        if is_unrelated(other):
            return NotImplemented
        raise TypeError("a sparse array cannot be compared; compare x.values or x.to_dense()")

    @public("to_dense")
    def to_dense(self) -> Array:
        """A dense array, with zeros where nothing is stored."""
        host = self._resolved()._host
        values = host.view(self._values, "values")
        host.require_room([(self._shape, values.dtype)])
        positions = host.view(self._pattern.places(tuple(range(self.sparse_dim))), "x")
        cells = math.prod(self._shape[: self.sparse_dim])
        return host.reshaped(run(host, Put(cells), values, positions), self._shape)

    @public("with_values")
    def with_values(self, v: Array) -> Self:
        """The same pattern of other values, whose dtype and trailing axes may differ."""
        view = arguments.same_host(self._resolved()._host, v, "v", "x")
        if view.shape[:1] != (self.nnz,):
            raise ValueError(f"v must have {self.nnz} entries, but has shape {view.shape}")
        return self._of(self._pattern, view.owner, self._pattern.sizes + view.shape[1:])

    def _mapped(self, function: Callable[[Array], Array]) -> Self:
        return self._of(self._pattern, function(self._values), self._shape)

    def _on(self, host: Host, device: Any = None) -> Self:
        pattern = self._pattern
        structure = tuple(self._moved(array, host, device) for array in pattern.structure)
        if structure[0] is not pattern.structure[0]:
            pattern = Pattern(host, structure, pattern.sizes, pattern.longest)
        return self._of(pattern, self._moved(self._values, host, device), self._shape)

    @public("to_native")
    def to_native(self) -> Any:
        """A SciPy sparse array, which is a copy, or the host's own over the same values."""
        return sparse_peer(self._resolved()._host).pack(self._for_peer())

    def _for_peer(self) -> Stored:
        """Checked again, since the peers would trust indices that were edited meanwhile."""
        self._pattern.require_data()
        x = self._checked(Stored(self._pattern.structure, self._values, self._shape), True)
        return Stored(x._pattern.structure, x._values, x._shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*self._pattern.structure, self.values, self.shape)

    def _summary(self) -> str:
        fields = f"shape={self._shape}, nnz={self.nnz}, values={preview(self._host, self._values)}"
        return f"{fields}, dtype={self.dtype}"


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
    cells = host.reshaped(x.owner, (math.prod(x.shape[:sparse_dim]), *x.shape[sparse_dim:]))
    kept = nonzero_positions(host, cells)
    positions = host.to_numpy(kept)
    indices = np.empty((sparse_dim, 0), np.int64)
    if len(positions):
        indices = np.stack(np.unravel_index(positions, x.shape[:sparse_dim]))
    return indices, run_on(host, Take(), cells, kept)
