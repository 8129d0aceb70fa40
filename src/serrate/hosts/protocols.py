"""The parts of a host, each a few methods. Most have a default that suits NumPy."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from serrate.backends.backend import Backend
from serrate.base.checks import MAX_INDEX
from serrate.base.dtypes import DType
from serrate.base.view import Array, Arrays, Shape, View, Views
from serrate.primitives.pairs import Scoring
from serrate.primitives.primitive import Primitive

if TYPE_CHECKING:
    from serrate.backends.portable.operators import Operators


class Types(ABC):
    """Its rules for dtypes."""

    name: str

    @abstractmethod
    def default_float(self) -> DType: ...

    @abstractmethod
    def integer_sum(self, dtype: DType) -> DType:
        """What the host's own sum widens a bool or integer type to."""

    @abstractmethod
    def promote(self, a: DType, b: DType) -> DType | None:
        """The dtype of the host's own arithmetic on both, if it has one."""

    def held(self, dtype: DType) -> DType:
        """The dtype in which a primitive's result of `dtype` comes."""
        return dtype

    def require_dtype(self, dtype: DType) -> None:
        """For a dtype that the caller asked for."""
        if self.held(dtype) is not dtype:
            remedy = f"use {self.held(dtype)}, or turn 64-bit types on"
            raise TypeError(f"dtype must be one that {self.name} holds, but is {dtype}; {remedy}")


class Transfers(ABC):
    """Arrays on their way to and from NumPy and other hosts."""

    @abstractmethod
    def from_numpy(self, array: NDArray[Any]) -> Array:
        """The host's array, over the same memory where it can be."""

    @abstractmethod
    def to_numpy(self, array: Array) -> NDArray[Any]:
        """A NumPy array with no gradient, over the same memory where it can be."""

    def adopt(self, indices: NDArray[Any]) -> Array:
        """`from_numpy`, for indices that many calls will keep for their gradients."""
        return self.from_numpy(indices)

    def receive(self, array: Array, origin: Any) -> Array:
        """Another host's array, over the same memory where it can be."""
        return self.from_numpy(origin.to_numpy(array))

    def placed(self, array: Array, device: Any) -> Array:
        """On `device`, if one host serves all of the library's."""
        return array

    def placed_beside(self, array: Array, other: Array) -> Array:
        """On the device of `other`, in the same case."""
        return array

    def to_list(self, array: Array) -> Any:
        return array.tolist()


class Operations(ABC):
    """What it computes itself. Its arrays also have NumPy's `reshape`, `swapaxes` and slices."""

    @abstractmethod
    def join(self, arrays: Arrays) -> Array:
        """Concatenate on the first axis. The host does this faster for many small arrays."""

    @abstractmethod
    def as_real(self, array: Array) -> Array:
        """A complex array with a new last axis for its two parts."""

    @abstractmethod
    def as_complex(self, array: Array) -> Array:
        """The inverse of `as_real`, for a contiguous array."""

    def compute(self, operation: Callable[..., Array], *operands: Any) -> Array:
        """One of Python's operators, with the host's own dtypes and gradients."""
        try:
            return operation(*operands)
        except OverflowError as error:
            raise ValueError(f"the other operand is too large: {error}") from None
        except RuntimeError as error:  # torch's word for a dtype that lacks the operation
            raise (MemoryError if "allocate" in str(error) else TypeError)(str(error)) from None

    def sliced(self, array: Array, key: Any) -> Array:
        """`array[key]`, which is not traced unless the array is."""
        return array[key]

    def differences(self, vector: Array) -> Array:
        """Of each item and the one before. It is not traced unless the vector is."""
        return self.compute(operator.sub, vector[1:], vector[:-1])

    def reshaped(self, array: Array, shape: Shape) -> Array:
        """`array.reshape(shape)`, which is not traced unless the array is, and takes symbols."""
        return array.reshape(shape)

    def own_attention(self, how: Scoring, inputs: Views, longest: int) -> Array | None:
        """For `q`, `k`, `v` and the checked offsets that they share, if it has a fused operator."""
        return None

    def random_seed(self) -> int:
        """The next 63 bits of its global generator, or of NumPy's if it has none."""
        return int(np.random.randint(MAX_INDEX, dtype=np.int64))


class Tracing:
    """How it behaves while its compiler traces a call."""

    def is_traced(self, array: Array) -> bool:
        """Whether Python must not depend on what the array holds."""
        return False

    def cacheable(self, *arrays: Array) -> Arrays:
        """The arrays in a form that can serve later calls in any mode, or `()` if there is none."""
        return () if any(map(self.is_traced, arrays)) else arrays

    def allow_unused_values(self) -> None:
        """A traced result is about to get some that no `size` asked for. May raise `NeedsData`."""

    def require_sparse(self) -> None:
        """Raise `NeedsData` if a sparse container cannot be used just now."""

    @property
    def operators(self) -> Operators:
        """Its own operators, for plans of traced indices."""
        raise NotImplementedError


class Autograd:
    """How a primitive enters its autograd or its graph."""

    def records(self, views: Views) -> bool:
        """Whether the host must see a call, for a gradient or for a graph."""
        return False

    def wants_gradient(self, views: Views) -> bool:
        """Whether one may be asked for."""
        return self.records(views)

    def record(self, primitive: Primitive, views: Views, backend: Backend) -> Arrays:
        """Run a primitive so that the host sees it. Called only if it `records`."""
        raise NotImplementedError

    def detached(self, array: Array) -> Array:
        """The same array with no gradient."""
        return array

    def require_sparse_gradient(self, table: View) -> None:
        """Raise an error if `table` would need a gradient that cannot be sparse."""

    def sparse_gradient(self, ids: Array, cells: Array, count: int) -> Array:
        """That of a table of `count` rows, which has `cells` at the rising `ids`."""
        raise NotImplementedError

    def mark_written(self, array: Array) -> None:
        """Tell the host that `array` was changed in place."""
