"""What every back end has."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from serrate.base.view import Shape, View


class Backend(Protocol):
    @property
    def RUN(self) -> Mapping[type, Callable[[Any, Sequence[View], Sequence[View]], None]]:
        """`RUN[type(primitive)](primitive, inputs, outputs)` fills the outputs.

        Those of `Pad`, `Split`, `Concat` and `Slice`, which may be a caller's `out=`, can be
        strided.
        """

    def longest_row(self, offsets: View, total: int) -> int:
        """The longest row, or `BAD_OFFSETS` if the offsets decrease or leave `0:total`."""

    def compressed_verdict(
        self, offsets: View, columns: View, width: int, copy: View | None = None
    ) -> int:
        """Whether columns are below `width` and rise within each row. The offsets are valid.

        It also fills `copy` with the columns.
        """

    def coordinates_verdict(self, indices: View, shape: Shape) -> int:
        """Whether `[len(shape), nnz]` indices are within `shape` and rise in row-major order."""
