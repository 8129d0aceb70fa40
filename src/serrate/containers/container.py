"""What all containers share."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self, TypeAlias, TypeVar

import numpy as np

from serrate.base.dtypes import BFLOAT16, FLOAT32
from serrate.base.errors import USER_ERRORS, label
from serrate.base.trees import TREES, Tree
from serrate.base.view import Array, Shape
from serrate.containers.casting import cast
from serrate.dispatch.entry import is_compiling, public, untouched
from serrate.dispatch.lookup import host_named, meet_jax
from serrate.hosts.host import Host

F = TypeVar("F", bound=Callable[..., None])

Operator: TypeAlias = Callable[..., Any]

REPR_ITEMS = 6


class Container:
    """Immutable, and never mistaken by NumPy for a sequence of objects."""

    __slots__ = ("_host",)
    __array_ufunc__: Any = None
    _host: Host
    _densifier: str

    # `serrate.syntax` binds Python's operators. Type checkers need them declared.
    __getitem__: Operator
    __neg__: Operator
    __add__: Operator
    __radd__: Operator
    __sub__: Operator
    __rsub__: Operator
    __mul__: Operator
    __rmul__: Operator
    __truediv__: Operator
    __rtruediv__: Operator

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = type(self).__name__
        raise TypeError(f"a {name} is not a dense array; {self._densifier} makes one")

    def _host_for(self, host: str, device: Any) -> Host:
        stays = host == self._host.name and device is None
        return self._host if stays else host_named(host, device)

    def _moved(self, array: Array, host: Host, device: Any = None) -> Array:
        array = array if host is self._host else host.receive(array, self._host)
        return array if device is None else host.placed(array, device)

    def _parts(self) -> tuple[Sequence[Any], Shape]:
        """The arrays, and the sizes that their shapes do not give."""
        raise NotImplementedError

    def _assume(self, arrays: Sequence[Any], sizes: Shape) -> None:
        """The inverse of `_parts`. It looks at nothing, since a host may pass placeholders.

        `_resolved` finds the host when an operator first needs it.
        """
        raise NotImplementedError

    @classmethod
    def _from_parts(cls, arrays: Sequence[Any], sizes: Shape) -> Self:
        new = object.__new__(cls)
        new._assume(arrays, sizes)
        return new

    def _resolved(self) -> Self:
        raise NotImplementedError

    def _summary(self) -> str:
        raise NotImplementedError

    def pin_memory(self) -> Self:
        """With its tensors in page-locked memory, which a DataLoader's `pin_memory` asks for."""
        arrays, sizes = self._parts()
        return self._from_parts([pinned(array) for array in arrays], sizes)._resolved()

    def __repr__(self) -> str:
        try:
            return f"{type(self).__name__}({self._resolved()._summary()})"
        except AttributeError:  # a compiler may print one that it has yet to fill
            return object.__repr__(self)
        except USER_ERRORS:  # its arrays are traced, or placeholders
            return f"{type(self).__name__}({', '.join(map(repr, self._parts()[0]))})"


def constructor(name: str) -> Callable[[F], F]:
    """`public`, for the `__init__` of the container of this name."""

    def decorate(function: Any) -> Any:
        @public(name)
        def made(*args: Any, **kwargs: Any) -> Any:
            return next(t.kind for t in TREES if t.kind.__name__ == name)(*args, **kwargs)

        @untouched
        @functools.wraps(untouched(function))
        def start(self: Container, *args: Any, **kwargs: Any) -> None:
            if "torch._dynamo" in sys.modules and is_compiling():
                return self._assume(*made(*args, **kwargs)._parts())
            if "jax" in sys.modules:
                meet_jax()
            try:
                function(self, *args, **kwargs)
            except USER_ERRORS as error:
                label(error, name)
                raise

        return start

    return decorate


def is_unrelated(other: Any) -> bool:
    """Whether an operand is of a kind that libraries compare with anything."""
    return other is None or isinstance(other, str) or callable(other)


def pinned(array: Array) -> Array:
    """As in a DataLoader, what cannot be pinned stays as it is."""
    return array.pin_memory() if hasattr(array, "pin_memory") else array


def as_tree(kind: type[Container], *names: str) -> None:
    """`names` are the properties that give its `_parts`."""
    TREES.append(Tree(kind, names, kind._parts, kind._from_parts))
    # torch 2.6's compiler reads only the slots that an object's own class lists. Listing the
    # inherited ones once the class is made changes nothing else.
    slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
    kind.__slots__ = tuple(slots)


def preview(host: Host, array: Array) -> str:
    """The first few items of an array, on one line."""
    if array.ndim > 1:
        return f"<{' x '.join(map(str, array.shape))}>"
    view = host.view(host.sliced(array, slice(REPR_ITEMS)), "x")
    if view.dtype is BFLOAT16:
        view = host.view(cast(host, view, FLOAT32, "x"), "x")
    items = [np.array2string(item, precision=4) for item in view.as_numpy()]
    return f"[{', '.join(items + ['...'] * (array.shape[0] > REPR_ITEMS))}]"
