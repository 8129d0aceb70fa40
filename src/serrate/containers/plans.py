"""Arithmetic on offsets and indices. A plan is NumPy's int64, or the host's if they are traced.

`device_plans.py` has the third kind, for arrays on a device.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from serrate.base import checks
from serrate.base.dtypes import BOOL, INT64, DType
from serrate.base.tracing import is_symbol, needs_argument, needs_data
from serrate.base.view import Array, Integers, beside
from serrate.containers.vectors import Vector
from serrate.dispatch.running import run_on
from serrate.expressions.expr import checked, element
from serrate.expressions.program import Program
from serrate.hosts.host import Host
from serrate.primitives.elementwise import Map

Plan: TypeAlias = Any
# The error for a bad item, from its place and from what some plans hold there.
Complaint: TypeAlias = Callable[..., Exception]


def numbers_of(host: Host, array: Array) -> Integers:
    """Offsets or ids, read as int64. Traced ones are an error."""
    if type(array) is not np.ndarray:
        if host.is_traced(array):
            raise needs_data()
        array = host.view(array, "x").as_numpy()
    return np.asarray(array, np.int64)


def running_sums(lengths: Any) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(np.asarray(lengths, np.int64), out=offsets[1:])
    return offsets


def sent(host: Host, plan: Plan) -> Array:
    """As an array of the host."""
    if type(plan) is Vector:
        return plan.array()
    return host.from_numpy(plan) if isinstance(plan, np.ndarray) else plan


class Planner:
    """Plans also take Python's operators and slices."""

    traced = False
    on_device = False
    far = 2**62  # beyond any row, and safe to add a length to
    where: Any = staticmethod(np.where)
    minimum: Any = staticmethod(np.minimum)
    maximum: Any = staticmethod(np.maximum)
    arange: Any = staticmethod(np.arange)
    running_sums: Any = staticmethod(running_sums)

    def __init__(self, host: Host) -> None:
        self.host = host

    def read(self, array: Array) -> Plan:
        """The host's integers, or a plan."""
        return numbers_of(self.host, array)

    def full(self, count: int, number: int) -> Plan:
        return np.full(count, number)

    def number(self, number: Any) -> Any:
        """An operand that may be large. Paddle's static graphs would round it to a float32."""
        return number

    def ends(self, count: int, length: int) -> Plan:
        """The offsets of `count` rows of one length."""
        return self.arange(count + 1) * self.number(length)

    def joined(self, plans: Sequence[Plan]) -> Plan:
        return np.concatenate(plans)

    def take(self, plan: Plan, ids: Plan) -> Plan:
        return plan.take(ids, mode="clip")

    def _in_turn(self, plans: Sequence[Plan]) -> Plan:
        return np.stack(plans, axis=1).ravel()

    def interleaved(self, spans: Iterable[tuple[Plan, Plan]]) -> tuple[Plan, Plan]:
        """Starts and offsets that give each row its span from each `(starts, lengths)` in turn."""
        starts, lengths = map(self._in_turn, zip(*spans))
        return starts, self.running_sums(lengths)

    def sent_as(self, plan: Plan, dtype: DType) -> Array:
        return self.host.from_numpy(plan.astype(dtype.name))

    def refuse(self, wrong: Plan, complaint: Complaint, *shown: Any) -> None:
        """Raise the complaint about the first place where `wrong` holds. Not for traced plans."""
        if wrong.any():
            i = int(wrong.argmax())
            raise complaint(i, *(plan[i] for plan in shown))

    # On a device, this one's verdict comes back with the total of the rows that are being planned.
    refuse_with_total = refuse


class TracedPlanner(Planner):
    traced = True

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.xp = host.operators
        self.where = self.xp.module.where
        self.far = min(self.far, host.held(INT64).bounds[1])

    def read(self, array: Array) -> Plan:
        return self.xp.astype(sent(self.host, array), INT64)

    def number(self, number: Any) -> Any:
        is_number = type(number) is int or is_symbol(number)
        return self.xp.full((), number, INT64) if is_number else number

    def minimum(self, a: Plan, b: Plan) -> Plan:
        return self.where(a < self.number(b), a, b)

    def maximum(self, a: Plan, b: Plan) -> Plan:
        return self.where(a > self.number(b), a, b)

    def arange(self, count: int) -> Plan:
        return self.xp.arange(0, count)

    def running_sums(self, lengths: Plan) -> Plan:
        return self.joined([self.full(1, 0), lengths]).cumsum(0)

    def full(self, count: int, number: int) -> Plan:
        return self.xp.full((count,), number, INT64)

    def joined(self, plans: Sequence[Plan]) -> Plan:
        return self.xp.module.concatenate(list(plans))

    def take(self, plan: Plan, ids: Plan) -> Plan:
        return self.xp.bounded(plan, ids)

    def _in_turn(self, plans: Sequence[Plan]) -> Plan:
        return self.xp.module.stack(list(plans), 1).reshape([-1])

    def sent_as(self, plan: Plan, dtype: DType) -> Array:
        return self.xp.astype(plan, dtype)

    def in_use(self, offsets: Array, array: Array, otherwise: int = 0) -> Array:
        """`array`, with `otherwise` and no gradient at the elements that are in no row."""
        view, bounds = self.host.view(array, "x"), self.read(offsets)
        places = self.arange(view.shape[0])
        used = beside((places >= bounds[:1]) & (places < bounds[-1:]), array.ndim)
        if view.dtype is BOOL and not otherwise:  # ONNX Runtime cannot choose between booleans
            return used & array
        return self.where(used, array, self.xp.full((), otherwise, view.dtype))

    def within(self, offsets: Array, outer: Array) -> Array:
        """`offsets`, with those of their rows empty that the `outer` offsets leave out."""
        bounds, rows = self.read(offsets), self.read(outer)
        # Paddle broadcasts only an axis that it knows to have size 1.
        low, high = (self.take(bounds, end).reshape([1]) for end in (rows[:1], rows[-1:]))
        dtype = self.host.view(offsets, "offsets").dtype
        return self.sent_as(self.minimum(self.maximum(bounds, low), high), dtype)

    def required(self, indices: Array, holds: Array, complaint: str) -> Array:
        """`indices`, in a graph that fails when it is run unless all of `holds` is true."""
        view = self.host.view(indices, "x")
        flags = self.xp.module.broadcast_to(holds.all(), view.shape)
        return run_on(self.host, Map(_checking(view.dtype), (), complaint), indices, flags)


@functools.cache
def _checking(dtype: DType) -> Program:
    return Program((dtype, BOOL), checked(element(0, dtype), element(1, BOOL)))


def planner(host: Host, *arrays: Array) -> Planner:
    """For plans from these arrays of the host, or plans."""
    for array in arrays:
        if type(array) is not np.ndarray and host.is_traced(array):
            return TracedPlanner(host)
    return for_data(host)


for_data = functools.lru_cache(maxsize=16)(Planner)


def required_size(size: Any) -> int:
    if size is None:
        raise needs_argument("size", "the length of the result's values")
    return checks.count(size, "size")


def check_size(size: Any, total: int) -> None:
    """Where the true length is known."""
    if size is not None and checks.count(size, "size") < total:
        raise ValueError(f"size must be at least {total}, the number of values, but is {size}")
