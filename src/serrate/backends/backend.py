"""What every back end has."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any, Protocol

from serrate.base.dtypes import DType
from serrate.base.memory import Memory
from serrate.base.view import Arrays, Integers, Shape, View, Views
from serrate.primitives.primitive import KINDS, Primitive


class Backend(Protocol):
    @property
    def RUN(self) -> Mapping[type, Callable[[Any, Views, Views], None]]:
        """`RUN[type(primitive)](primitive, inputs, outputs)` fills the outputs.

        A primitive that is not here runs as its decomposition.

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


class Maker:
    """A back end whose operators allocate their own results, so that to fill others is a copy."""

    def make(self, memory: Memory, primitive: Primitive, inputs: Views) -> Arrays:
        """New contiguous results, or `()` for a primitive that it leaves to the decomposition."""
        raise NotImplementedError


class Patterns(Protocol):
    """Work on indices alone, whose results have sizes that depend on the data.

    Each counts, then fills. `cpu/kernels` describes them.
    """

    @property
    def sort_cells(self) -> Callable[[Integers, Integers, int, int], Any]: ...
    @property
    def compress(self) -> Callable[[Integers, int, DType], Integers]: ...
    @property
    def narrow(self) -> Callable[[Integers, Integers, Integers, Integers], None]: ...
    @property
    def coordinates(self) -> Callable[..., View]: ...
    @property
    def filtered(self) -> Callable[..., list[View]]: ...
    @property
    def Merge(self) -> Callable[..., Any]: ...
    @property
    def row_spans(self) -> Callable[[Integers, Integers, int], tuple[Integers, Integers]]: ...
    @property
    def product_entries(self) -> Callable[..., Any]: ...
    @property
    def matching_pairs(self) -> Callable[..., tuple[Integers, View, View]]: ...
    @property
    def reaching_pairs(self) -> Callable[..., tuple[Integers, View, Integers]]: ...
    @property
    def coordinates_verdict(self) -> Callable[..., int]: ...  # which can also fill a copy
    @property
    def true_positions(self) -> Callable[[View, Integers], tuple[Integers, Integers]]: ...

    @property
    def best_fit(self) -> Callable[[Integers, int], tuple[Integers, int]]: ...
    @property
    def draw_neighbours(self) -> Callable[..., tuple[list[Integers], list[int], list[int]]]: ...


def launchers_in(*modules: ModuleType) -> dict[type, Callable[..., Any]]:
    """Their functions of `primitive, inputs, outputs`, by the annotation of `primitive`."""
    return {
        KINDS[name]: function
        for module in modules
        for function in vars(module).values()
        if isinstance(function, FunctionType) and "outputs" in function.__annotations__
        for name in function.__annotations__["primitive"].split(" | ")
    }
