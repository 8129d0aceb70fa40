"""What serrate needs from a library of sparse or ragged containers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from serrate.base.view import Array, Arrays, Shape


class Stored(NamedTuple):
    """A peer's sparse matrix as it lies in memory, described as a `Coo` or a `Csr`.

    `structure` is `(indices,)` or `(offsets, columns)`. With `by_columns`, it and `shape` have
    the last two sparse axes swapped. With `blocked`, they count blocks, and the first two dense
    axes are a block's rows and columns.
    """

    structure: tuple[Array, ...]
    values: Array
    shape: Shape
    by_columns: bool = False
    blocked: bool = False
    fresh_indices: bool = False  # the peer does not hold them, so they need no copy


class SparsePeer(ABC):
    """A library's sparse containers."""

    # Whether an index array from `unpack` must be copied before a container may hold it.
    edits_indices: bool
    shares_indices = False  # whether two of its containers may hold the same ones

    def holds_compressed(self, sizes: Shape, cell: Shape, are_even: Callable[[], bool]) -> bool:
        """Whether its compressed layouts hold these sparse and trailing axes. `are_even` says
        whether each matrix of a batch has as many entries."""
        return len(sizes) == 2

    @abstractmethod
    def unpack(self, obj: Any) -> Stored:
        """The arrays of `obj`, unchecked. Either this or `tracked` gives the values a gradient."""

    @abstractmethod
    def pack(self, stored: Stored, like: Any = None) -> Any:
        """A container of canonical arrays, of the same kind as `like` if that is given."""

    @abstractmethod
    def layout(self, like: Any) -> tuple[bool, bool, Shape]:
        """For `pack_as`: whether to compress a result, whether by columns, and in what blocks."""

    def pack_as(self, stored: Stored, like: Any) -> Any:
        """A container of the kind of `like`, in any shape, from index arrays that it may keep."""
        return self.pack(stored)

    def tracked(self, obj: Any, stored: Stored) -> Array:
        """The values of `stored`, the canonical form of `obj`, with a gradient to `obj`."""
        return stored.values


class Lists(NamedTuple):
    """A peer's ragged container: its values, and each level's offsets, outermost first."""

    values: Array
    levels: Arrays


class NullFound(Exception):
    """Item `index` below the offsets `levels` is null. The caller words the error."""

    def __init__(self, levels: Arrays, index: int, is_row: bool) -> None:
        super().__init__(index)
        self.levels = levels
        self.index = index
        self.is_row = is_row


class RaggedPeer(ABC):
    """A library's ragged containers."""

    @abstractmethod
    def unpack(self, obj: Any, null_rows_are_empty: bool) -> Lists | list[Array]:
        """The arrays of `obj`, unchecked; or its rows, if they do not lie end to end."""

    def unpacked_axis(self, obj: Any, axis: int) -> int:
        """Where `unpack` puts that axis of `obj`."""
        return axis

    @abstractmethod
    def pack(self, lists: Lists, longest: Any, like: Any = None) -> Any:
        """A container over these arrays, of the same kind as `like` if that is given."""
