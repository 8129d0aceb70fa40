"""Rows of different lengths."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, ClassVar, cast

import numpy as np

from serrate.base import checks, dtypes
from serrate.base.errors import require
from serrate.base.tracing import NeedsData
from serrate.base.view import Array, Arrays, Shape
from serrate.containers import casting
from serrate.containers.container import Operator, as_tree, constructor, preview
from serrate.containers.device_plans import DevicePlanner, local_planner
from serrate.containers.masks import kept_elements, kept_on_device
from serrate.containers.offsets import Offsets, check_offsets, offsets_from_lengths
from serrate.containers.plans import (
    TracedPlanner,
    running_sums,
    sent,
)
from serrate.containers.rows import item_name, join_rows, null_error
from serrate.containers.valued import Valued
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import ragged_peer
from serrate.hosts.devices import DeviceHost
from serrate.hosts.host import Host
from serrate.hosts.numpy.host import NUMPY, PLANNER
from serrate.peers.columns import is_column, iterates_as_lists, naming, opened
from serrate.peers.peer import Lists, NullFound, RaggedPeer


class Ragged(Valued):
    """Rows of different lengths: row `r` is `values[offsets[r]:offsets[r + 1]]`.

    `values` has shape `[total, ...]`, or is itself a `Ragged`. Neither argument is copied.
    Offsets that start above 0 or end early are rebased over a view of the values. Traced ones
    cannot be: the values outside them are ignored, and get a gradient of zero.

    >>> x = Ragged([1, 2, 3, 4, 5], [0, 3, 3, 5])
    >>> x.tolist()
    [[1, 2, 3], [], [4, 5]]
    >>> x
    Ragged(rows=3, lengths=[3, 0, 2], values=[1, 2, 3, 4, 5], dtype=int64)
    """

    __slots__ = ("_rows", "_values")
    _densifier = "sr.ragged.pad(x)"
    _values: Array
    _rows: Offsets

    @constructor("Ragged")
    def __init__(self, values: Array, offsets: Array) -> None:
        host, values, total = elements_of(values, "values")
        view = arguments.index_array(host, offsets, "offsets")
        longest, offsets = check_offsets(host, view, total, "offsets", "values"), view.owner
        longest = None if host.is_traced(offsets) else longest
        if longest is not None and (ends := view.ends()) != (0, total):
            first, window = ends[0], slice(*ends)
            values = values[window] if isinstance(values, Ragged) else host.sliced(values, window)
            offsets = host.compute(operator.sub, offsets, first) if first else offsets
        elif longest is None and isinstance(values, Ragged):
            values = Ragged(values._values, TracedPlanner(host).within(values._rows.array, offsets))
        self._host, self._values, self._rows = host, values, Offsets(host, offsets, longest)

    @staticmethod
    def _of(values: Array, rows: Offsets) -> Ragged:
        """With no check, for values that are known to fit the rows."""
        new = object.__new__(Ragged)
        new._host, new._values, new._rows = rows.host, values, rows
        return new

    def _parts(self) -> tuple[Sequence[Any], Shape]:
        if self._rows.promise is not None:
            _untraced(self._settle)
        return (self._values, self._rows.array), ()

    def _assume(self, arrays: Sequence[Any], sizes: Shape) -> None:
        nobody: Any = None
        self._values, self._rows = arrays[0], Offsets(nobody, arrays[1], None)

    def _resolved(self) -> Ragged:
        """Checked, and without unused values, unless its offsets are traced."""
        if self._rows.promise is not None:
            _untraced(self._settle)
        return self if self._rows.longest is not None else Ragged(self._values, self._rows.array)

    def _settle(self) -> None:
        """Wait for the total that a call with `size` left on the device, and drop unused values."""
        if (promise := self._rows.promise) is not None:
            with cast(DeviceHost, self._host).eagerly():
                total, rows = promise()
                if not isinstance(self._values, Ragged) and total < self._total:
                    self._values = self._values[:total]
            self._rows = rows

    @staticmethod
    @public("Ragged.from_rows")
    def from_rows(rows: Iterable[Any], dtype: Any = None) -> Ragged:
        """Copy rows, which are lists, arrays or tensors. Each depth of lists is a ragged level.

        >>> Ragged.from_rows([[1, 2], [], [3]], dtype="int32").values
        array([1, 2, 3], dtype=int32)
        """
        if not isinstance(rows, Iterable) or isinstance(rows, str | bytes | Mapping | Set):
            raise TypeError(f"rows must be a sequence of rows, but is {checks.describe(rows)}")
        parsed = None if dtype is None else dtypes.parse(dtype)
        if iterates_as_lists(rows):
            with naming(rows):
                return from_rows(rows, parsed, "rows")
        if is_column(rows):
            return from_column(rows, "rows", False, parsed)
        return from_rows(rows, parsed, "rows")

    @staticmethod
    @public("Ragged.from_lengths")
    def from_lengths(values: Array, lengths: Array) -> Ragged:
        """Cut `values` into rows of `lengths`, which must use all of them.

        >>> Ragged.from_lengths([1, 2, 3], [2, 0, 1]).tolist()
        [[1, 2], [], [3]]
        """
        host, values, total = elements_of(values, "values")
        view = arguments.integer_array(host, lengths, "lengths")
        at = local_planner(host, view.owner)
        offsets = offsets_from_lengths(at, view, total, "the number of values")
        if at.traced:
            return Ragged(values, offsets)
        if (found := at.total(offsets) if isinstance(at, DevicePlanner) else offsets[-1]) != total:
            rule = f"sum to {total}, the number of values"
            raise ValueError(f"lengths must {rule}, but sum to {found}")
        if at.on_device:
            rows = Offsets.planned(host, offsets.array(), total)
            rows.measure()  # as a bound, the total would cost every sort many passes
            return Ragged._of(values, rows)
        return Ragged(values, offsets)

    @staticmethod
    @public("Ragged.from_mask")
    def from_mask(padded: Array, mask: Array, *, size: int | None = None) -> Ragged:
        """The cells of `padded` where the boolean `[rows, length]` mask holds.

        >>> Ragged.from_mask([[1, 2], [3, 4]], [[False, True], [True, True]]).tolist()
        [[2], [3, 4]]
        """
        host, cells = arguments.array(padded, "padded")
        flags = arguments.flags(host, mask, "mask")
        if len(flags.shape) != 2 or flags.shape != cells.shape[:2]:
            rule = f"the shape of the first two axes of padded, which is {cells.shape}"
            raise ValueError(f"mask must have {rule}, but has {flags.shape}")
        rows, length = flags.shape
        at = local_planner(host, flags.owner, name="Ragged.from_mask")
        ends = sent(host, at.ends(rows, length))
        flat, keep = (host.reshaped(x.owner, (rows * length, *x.shape[2:])) for x in (cells, flags))
        if isinstance(at, DevicePlanner):
            return Ragged._of(*kept_on_device(at, flat, keep, ends, length, size))
        return Ragged(*kept_elements(host, flat, keep, ends, size))

    @property
    def values(self) -> Array:
        """The elements of all rows: an array, or a `Ragged` if there are several levels."""
        if self._rows.promise is not None:
            _untraced(self._settle)
        return self._values

    @property
    def offsets(self) -> Array:
        """Where each row starts, and the last one ends."""
        if self._rows.promise is not None:
            _untraced(self._settle)
        return self._rows.array

    @property
    @public("Ragged.lengths")
    def lengths(self) -> Array:
        """The number of elements in each row."""
        return self._resolved()._rows.lengths()

    @property
    @public("Ragged.row_ids")
    def row_ids(self) -> Array:
        """The row of each element; -1 for an unused one."""
        x = self._resolved()
        if x._total == self._total:
            return x._rows.row_ids(x._total)
        given = arguments.index_array(x._host, self._rows.array, "offsets").owner
        return Offsets(x._host, given, None).row_ids(self._total)

    @property
    @public("Ragged.max_length")
    def max_length(self) -> int:
        """The length of the longest row, or 0 with no rows."""
        if (rows := self._resolved()._rows).loose:
            rows.measure()
        if (longest := rows.longest) is None:
            raise NeedsData("it is not known in traced code; x.lengths.max() is, as an array")
        return longest

    @property
    def _count(self) -> int:
        """`len`, which may be a symbol."""
        return _length(self._rows.array) - 1

    @property
    def _total(self) -> int:
        """The number of values, unused ones too."""
        return self._values._count if isinstance(self._values, Ragged) else _length(self._values)

    @property
    def dtype(self) -> Any:
        """The values' dtype, as their host names it."""
        return self._values.dtype

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        if self._rows.promise is not None:
            _untraced(self._settle)
        return (self._values[a:b] for a, b in itertools.pairwise(self._rows.array.tolist()))

    def tolist(self) -> list[Any]:
        """The rows as lists of Python numbers."""
        x = self._resolved()
        items = x._values.tolist() if isinstance(x._values, Ragged) else x._host.to_list(x._values)
        return [items[start:stop] for start, stop in itertools.pairwise(x._rows.array.tolist())]

    @public("Ragged.with_values")
    def with_values(self, v: Array) -> Ragged:
        """The same rows of other values, whose dtype and trailing axes may differ."""
        x = self._resolved()
        host = x._host
        if isinstance(v, Ragged):
            arguments.require_one_host(v._resolved()._host, host, "v", "x")
        else:
            v = arguments.same_host(host, v, "v", "x").owner
        _, v, total = elements_of(v, "v")
        if total == self._total:
            return Ragged._of(v, self._rows if self is x else Offsets(host, self._rows.array, None))
        if total != x._total:
            raise ValueError(f"v must have {self._total} elements, but has {total}")
        return Ragged._of(v, x._rows)

    def map(self, fn: Callable[[Array], Array]) -> Ragged:
        """`with_values(fn(values))`: the same rows, after a function of all their elements.

        >>> Ragged([1, 4, 9], [0, 2, 3]).map(np.sqrt).tolist()
        [[1.0, 2.0], [3.0]]
        """
        return self.with_values(fn(self.values))

    def _mapped(self, function: Callable[[Array], Array]) -> Ragged:
        level = self._levels()[-1]
        mapped: Ragged = self._around(function(level._rows.in_use(level._values)))
        return mapped

    def _on(self, host: Host, device: Any = None) -> Ragged:
        values = self._values
        move = values._on if isinstance(values, Ragged) else functools.partial(self._moved, values)
        return Ragged._of(
            move(host, device), self._rows.on(host, self._moved(self._rows.array, host, device))
        )

    @public("Ragged.to_native")
    def to_native(self) -> Any:
        """An Arrow list array for NumPy, or a jagged nested tensor for torch."""
        x = self._resolved()
        return x._packed(ragged_peer(x._host), None)

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any:
        """Arrow's PyCapsule interface, by which PyArrow and Polars share its memory."""
        return self.to("numpy").to_native().__arrow_c_array__(requested_schema)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        lists = self.to("numpy").to_native()
        chunks = require("pyarrow", "an Arrow list array").chunked_array([lists])
        return chunks.__arrow_c_stream__(requested_schema)

    def _packed(self, peer: RaggedPeer, like: Any) -> Any:
        if self._rows.promise is not None:
            _untraced(self._settle)
        if self._rows.loose:
            self._rows.measure()
        lists = Lists(self._elements(), [level._rows.array for level in self._levels()])
        nested(*lists)  # the peers would trust offsets that were edited after construction
        return peer.pack(lists, self._rows.longest, like)

    __rpow__: Operator
    __mod__: Operator
    __rmod__: Operator
    __floordiv__: Operator
    __rfloordiv__: Operator
    __and__: Operator
    __rand__: Operator
    __or__: Operator
    __ror__: Operator
    __invert__: Operator
    __lt__: Operator
    __le__: Operator
    __gt__: Operator
    __ge__: Operator
    __eq__: Operator
    __ne__: Operator
    __hash__: ClassVar[None] = None  # type: ignore[assignment]  # `==` compares the elements

    def __bool__(self) -> bool:
        raise ValueError("a Ragged is neither true nor false; test len(x) or x.values.all()")

    def _elements(self) -> Array:
        """The innermost values."""
        return self._levels()[-1]._values

    def _around(self, values: Array, depth: int | None = None) -> Any:
        """Other values within the same levels, or within the first `depth` of them."""
        if not isinstance(self._values, Ragged):
            return values if depth in (0, -1) else Ragged._of(values, self._rows)
        for level in reversed(self._levels()[:depth]):
            promise = values._rows.promise if type(values) is Ragged else None
            rows = level._rows.after(values._settled_count) if promise else level._rows
            values = Ragged._of(values, rows)
        return values

    def _settled_count(self) -> int:
        return self._resolved()._count

    def _with_elements(self, elements: Array) -> Ragged:
        """From the offsets as they are, checked or not."""
        return nested(elements, [level._rows.array for level in self._levels()])

    def _row_name(self, row: int, depth: int) -> str:
        """A row of the level `depth`, as the caller would index it."""
        outer = [self._host.to_numpy(level._rows.array) for level in self._levels()[:depth]]
        return f"row {item_name('', outer, row)}" if outer else f"row {row}"

    def _levels(self) -> list[Ragged]:
        """This level and those within it."""
        return [self, *self._values._levels()] if isinstance(self._values, Ragged) else [self]

    def __reduce__(self) -> tuple[Any, ...]:
        return Ragged, (self.values, self._rows.array)

    def _summary(self) -> str:
        host, values = self._host, self._values
        start = host.to_numpy(host.sliced(self._rows.array, slice(8)))
        lengths = preview(PLANNER, np.diff(start))
        shown = repr(values) if isinstance(values, Ragged) else preview(self._host, values)
        return f"rows={len(self)}, lengths={lengths}, values={shown}, dtype={self.dtype}"


as_tree(Ragged, "values", "offsets")


@public("Ragged", labels=False)
def _untraced(step: Callable[[], None]) -> None:
    """Under `torch.compile` this is a graph break, since `step` waits for a device."""
    step()


def _length(array: Array) -> int:
    """Paddle's static graphs have -1 for a size that is not known."""
    length: int = array.shape[0]
    return length if length >= 0 else arguments.array(array, "x")[1].shape[0]


def elements_of(values: Array, argument: str) -> tuple[Host, Array, int]:
    if isinstance(values, Ragged):
        values = values._resolved()
        return values._host, values, values._count
    host, view = arguments.array(values, argument)
    if not view.shape:
        raise ValueError(f"{argument} must have at least one axis, but is 0-D")
    return host, view.owner, view.shape[0]


def nested(values: Array, levels: Arrays) -> Ragged:
    """From each level's offsets, outermost first."""
    return Ragged(nested(values, levels[1:]) if len(levels) > 1 else values, levels[0])


def from_rows(
    rows: Iterable[Any],
    dtype: dtypes.DType | None,
    argument: str,
    null_rows_are_empty: bool = False,
) -> Ragged:
    rows = list(rows)
    kinds = set(map(type, rows))
    if kinds == {Ragged}:  # joined by their values, so that empty ones keep a dtype
        rows = [row._resolved() for row in rows]
        values = from_rows([row._values for row in rows], dtype, argument)._values
        lengths = np.concatenate([row._host.to_numpy(row.lengths) for row in rows])
        return nested(values, [running_sums(list(map(len, rows))), running_sums(lengths)])
    if Ragged in kinds:
        rows = [list(row) if type(row) is Ragged else row for row in rows]
    return nested(*join_rows(rows, dtype, argument, null_rows_are_empty))


def from_peer(peer: RaggedPeer, obj: Any, argument: str, null_rows_are_empty: bool) -> Ragged:
    try:
        parts = peer.unpack(obj, null_rows_are_empty)
    except NullFound as null:
        raise null_error(item_name(argument, null.levels, null.index), null.is_row) from None
    return nested(*parts) if isinstance(parts, Lists) else from_rows(parts, None, argument)


def from_column(
    column: Any, argument: str, null_rows_are_empty: bool, dtype: dtypes.DType | None = None
) -> Ragged:
    with naming(column):
        if isinstance(found := opened(column), list):
            return from_rows(found, dtype, argument, null_rows_are_empty)
        if isinstance(found, np.ndarray):
            first = f": row 0 is {found[0]}" if len(found) else ""
            raise TypeError(f"a column must hold lists of numbers, but holds {found.dtype}{first}")
        x = from_peer(ragged_peer(NUMPY), found, argument, null_rows_are_empty)
        if dtype is None:
            return x
        return x._mapped(lambda v: casting.cast(NUMPY, NUMPY.view(v, "x"), dtype, "values", True))
