"""`pack`, and its result."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from serrate.base import checks, dtypes
from serrate.base.dtypes import BOOL, INT64, DType
from serrate.base.view import Array, Integers
from serrate.containers.casting import cast
from serrate.containers.container import pinned
from serrate.containers.foreign import to_batch
from serrate.containers.offsets import first_true
from serrate.containers.plans import Planner, running_sums
from serrate.containers.ragged import Ragged, nested
from serrate.containers.spans import copy_spans, count_spans
from serrate.dispatch import arguments
from serrate.dispatch.entry import public
from serrate.dispatch.lookup import host_of
from serrate.dispatch.running import run_on
from serrate.expressions.expr import Expr, constant, where
from serrate.primitives.elementwise import formula
from serrate.ragged.arithmetic import with_same_rows
from serrate.ragged.plan import Plan, best_fit_decreasing
from serrate.ragged.rows import Rows, fill_bytes


@functools.cache
def _additive(dtype: DType) -> Any:
    def function(attends: Expr) -> Expr:
        return where(attends, 0, constant(-math.inf, dtype))

    return formula(function, BOOL)


class _MadeOnce:
    """As `functools.cached_property`, but an array that only one trace can use is not kept."""

    def __init__(self, make: Callable[[Packed], Array]) -> None:
        def read(packed: Packed) -> Array:
            kept = packed._host.cacheable(made := make(packed))
            return vars(packed).setdefault(make.__name__, kept[0]) if kept else made

        self._read, self.__doc__ = public(make.__qualname__)(read), make.__doc__

    def __get__(self, packed: Packed | None, kind: type | None = None) -> Array:
        return self if packed is None else self._read(packed)


class Packed:
    """Rows laid end to end in bins of one capacity. `pack` makes it.

    A piece is a row that is not empty, or a part of a split row. Every array but `values` is
    made when it is first read.
    """

    def __init__(self, rows: Rows, plan: Plan, capacity: int, fill: Any) -> None:
        whole, self._host = rows.whole, rows.host
        # Only the offsets are kept, so that the source's values can be freed.
        self._structure = [level.offsets for level in whole._levels()]
        self._plan, self._shape, self._total = plan, (plan.bins, capacity), rows.total
        self._values = self._laid_out(rows.values.owner, fill)

    def _laid_out(self, values: Array, fill: Any) -> Array:
        view, plan = self._host.view(values, "x"), self._plan
        pattern, shape = fill_bytes(fill, view.dtype, "fill"), self._shape + view.shape[1:]
        self._host.require_room([(shape, view.dtype)])
        starts = plan.starts.take(plan.pieces)
        return copy_spans(self._host, values, starts, plan.offsets, False, pattern).reshape(shape)

    def _counted(self, starts: Integers, step: int, fill: int) -> Array:
        counted = count_spans(self._host, starts, self._plan.offsets, step, fill)
        return self._host.reshaped(counted, self._shape)

    @property
    def values(self) -> Array:
        """The elements, of shape `[bins, capacity, ...]`."""
        return self._values

    @_MadeOnce
    def positions(self) -> Array:
        """Each element's place in its piece; 0 on filler."""
        return self._counted(np.minimum(self._plan.pieces, 0), 1, 0)

    @_MadeOnce
    def segments(self) -> Array:
        """Each element's piece, numbered in the order of the rows; -1 on filler."""
        return self._counted(self._plan.pieces, 0, -1)

    @_MadeOnce
    def row_ids(self) -> Array:
        """Each element's row; -1 on filler."""
        rows, pieces = self._plan.rows, self._plan.pieces
        return self._counted(pieces if rows is None else rows.take(pieces), 0, -1)

    @_MadeOnce
    def cu_seqlens(self) -> Array:
        """int32 offsets over the flattened bins, in which filler has spans of its own."""
        offsets = self._plan.offsets
        if offsets[-1] >= 2**31:
            raise ValueError(
                f"int32 cannot count {offsets[-1]} positions; pack fewer rows at a time"
            )
        return self._host.from_numpy(offsets[np.diff(offsets, prepend=-1) > 0].astype(np.int32))

    @property
    def max_length(self) -> int:
        """The longest span of `cu_seqlens`."""
        return int(np.diff(self._plan.offsets).max(initial=0))

    @property
    def dropped(self) -> int:
        """The number of elements that were cut."""
        return self._total - int(self._plan.kept.sum())

    @public("Packed.attention_mask")
    def attention_mask(self, *, causal: bool = True, dtype: Any = None) -> Array:
        """`[bins, 1, capacity, capacity]`: true, or 0 in a float `dtype`, where a query attends.

        Elsewhere it is false, or minus infinity. Filler attends to its own span.

        Give Transformers `attention_mask(dtype=model.dtype)`. Its eager attention adds the mask to
        the scores, so a boolean one hides nothing, and the loss is wrong with no error.

        >>> pack([[7], [8]], 2).attention_mask(dtype="float32")[0, 0].tolist()
        [[0.0, -inf], [-inf, 0.0]]
        """
        kind = BOOL if dtype is None else dtypes.parse(dtype)
        if kind.kind not in ("bool", "float"):
            raise TypeError(f"dtype must be bool or a float type, but is {kind}")
        bins, capacity = self._shape
        self._host.require_room([((bins, 1, capacity, capacity), kind)])
        host, segments = self._host, self._counted(self._plan.pieces, 0, -1)
        mask = host.compute(operator.eq, segments[:, None, :, None], segments[:, None, None, :])
        if checks.flag(causal, "causal") and bins:
            mask = host.compute(operator.and_, mask, host.from_numpy(np.tri(capacity, dtype=bool)))
        return mask if kind is BOOL else run_on(self._host, _additive(kind), mask)

    @public("Packed.labels")
    def labels(self, *, shifted: bool, ignore: int = -100, keep: Any = None) -> Array:
        """int64 targets for next-token prediction that never cross from one piece to another.

        With `shifted`, each position holds the next token and a piece's last holds `ignore`.
        Without, for a model that shifts labels itself, a piece's first does. Filler always does.

        `keep` has a boolean for each token of the source. Only those where it holds are targets,
        which is how to leave out prompts.

        >>> keep = [[False, False, True], [True, True]]
        >>> pack([[1, 2, 3], [4, 5]], 6).labels(shifted=False, keep=keep).tolist()
        [[-100, -100, 3, -100, 5, -100]]

        For labels of your own, pack those with the tokens' `capacity` and `overlong`, and call this
        on the result. Rows of the same lengths get the same places.
        """
        host, plan = self._host, self._plan
        tokens = host.view(self._values.reshape(-1), "values")
        if self._values.ndim != 2 or (tokens.nbytes and not tokens.dtype.is_integer):
            found = f"{tokens.dtype} of shape {tuple(self._values.shape)}"
            raise TypeError(f"values must be integer tokens with no trailing axes, but are {found}")
        wide = tokens.owner if tokens.dtype is INT64 else cast(host, tokens, INT64, "values")
        lengths = np.diff(plan.offsets)
        predicted = np.where(plan.pieces < 0, 0, lengths - 1)
        spans = [
            (plan.offsets[:-1] + 1, predicted),
            (np.full_like(lengths, -1), lengths - predicted),
        ]
        in_order = spans if checks.flag(shifted, "shifted") else spans[::-1]
        pattern = dtypes.encode(checks.integer(ignore, "ignore"), host.held(INT64), "ignore")
        if keep is not None:
            wide = self._kept(wide, keep, int(ignore))
        return copy_spans(host, wide, *Planner(host).interleaved(in_order), False, pattern).reshape(
            self._shape
        )

    def _kept(self, tokens: Array, keep: Any, ignore: int) -> Array:
        """The flattened `tokens`, with `ignore` where `keep` does not hold."""
        host = self._host
        flags = arguments.flags(host, self._beside_source(keep, "keep"), "keep")
        if len(flags.shape) != 1:
            raise ValueError(f"keep must have no trailing axes, but has {flags.shape[1:]}")
        laid_out = self._laid_out(flags.owner, False).reshape(-1)
        ignored = self._counted(np.full_like(self._plan.pieces, -1), 0, ignore).reshape(-1)
        wide = host.held(INT64)
        return run_on(host, formula(where, BOOL, wide, wide), laid_out, tokens, ignored)

    def _beside_source(self, other: Any, argument: str) -> Array:
        """The elements of an argument that must have the source's rows."""
        x = to_batch(other, argument)
        x = x._on(self._host) if isinstance(other, list | tuple) else x
        nothing = self._host.from_numpy(np.empty((self._total, 0), bool))
        x = with_same_rows(self._rows_of(nothing, self._structure[-1]), x, ("the source", argument))
        return x._levels()[-1]._rows.in_use(x._elements())

    def _rows_of(self, values: Array, offsets: Array) -> Ragged:
        return nested(values, [*self._structure[:-1], offsets])

    @public("Packed.apply")
    def apply(self, other: Any, *, fill: complex = 0) -> Array:
        """Pack `other`, which has the same rows as the source, in the same way.

        Do not use it for next-token labels. A model that shifts them would train each piece's last
        token to predict the next piece's first. `labels` leaves those targets out.

        >>> tokens, own = [[1, 2, 3], [4, 5]], [[-100, 2, 3], [4, 5]]
        >>> pack(tokens, 6).apply(own, fill=-100).tolist()  # 3 would predict 4
        [[-100, 2, 3, 4, 5, -100]]
        >>> pack(own, 6).labels(shifted=False).tolist()
        [[-100, 2, 3, -100, 5, -100]]
        """
        return self._laid_out(self._beside_source(other, "other"), fill)

    @public("Packed.unpack")
    def unpack(self, array: Array) -> Ragged:
        """The source's rows from `[bins, capacity, ...]`, with splits rejoined. Cuts stay cut."""
        view, plan = arguments.same_host(self._host, array, "array", "values"), self._plan
        if view.shape[:2] != self._shape:
            raise ValueError(f"array must start with the axes {self._shape}, but is {view.shape}")
        places = np.empty(len(plan.starts), np.int64)
        places[plan.pieces] = np.arange(len(plan.pieces))
        starts, stops = plan.offsets[places[:-1]], plan.offsets[places[:-1] + 1]
        flat = view.owner.reshape(math.prod(self._shape), *view.shape[2:])
        values = copy_spans(self._host, flat, starts, running_sums(stops - starts), False)
        return self._rows_of(values, running_sums(plan.kept))

    def pin_memory(self) -> Packed:
        """With its values in page-locked memory, which a DataLoader's `pin_memory` asks for."""
        new = copy.copy(self)
        vars(new).update({name: pinned(value) for name, value in vars(self).items()})
        return new

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_host": self._host.name, "_plan": tuple(self._plan)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _host=host_of(state["_values"]), _plan=Plan(*state["_plan"]))

    def __repr__(self) -> str:
        bins, capacity = self._shape
        pieces = len(self._plan.starts) - 1
        return f"Packed(bins={bins}, capacity={capacity}, pieces={pieces}, dropped={self.dropped})"


@public("pack")
def pack(x: Any, capacity: int, *, fill: complex = 0, overlong: str = "error") -> Packed:
    """Lay the rows end to end in few bins of `capacity`, by best fit in order of falling length.

    Ties go to the earlier row and bin. A longer row is an error, unless `overlong` is
    `"keep_first"`, `"keep_last"` or `"split"`.

    >>> packed = pack([[1, 2], [3, 4, 5], [6]], 4)
    >>> packed.values.tolist(), packed.positions.tolist()
    ([[3, 4, 5, 6], [1, 2, 0, 0]], [[0, 1, 2, 0], [0, 1, 0, 0]])
    """
    rows, capacity = Rows(to_batch(x, "x")), checks.count(capacity, "capacity", 1)
    checks.choice(overlong, "overlong", ("error", "keep_first", "keep_last", "split"))
    starts, lengths = rows.bounds(Planner(rows.host))
    if overlong == "error" and (row := first_true(lengths > capacity)) is not None:
        found = f"{rows.name(row)} has {lengths[row]} elements, more than capacity = {capacity}"
        raise ValueError(f"{found}; pass overlong='split', 'keep_first' or 'keep_last'")
    rows.host.require_room([((1, capacity), rows.values.dtype)])
    return Packed(rows, best_fit_decreasing(starts, lengths, capacity, overlong), capacity, fill)
