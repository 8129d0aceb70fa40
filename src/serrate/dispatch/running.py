"""Runs a primitive: allocates through the host, and fills through the back end."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from serrate.backends import cpu
from serrate.base.memory import CHECKED_BYTES, Spec, require_room, too_large
from serrate.base.view import Array, View
from serrate.dispatch.targets import check_targets, target
from serrate.hosts.host import Host
from serrate.primitives.primitive import Primitive, Run

backend = cpu  # every host's view is of host memory
_RUN = backend.RUN


def allocate(host: Host, specs: Sequence[Spec]) -> list[View]:
    nbytes = 0
    for shape, dtype in specs:
        nbytes += prod(shape) * dtype.size
    if nbytes >= CHECKED_BYTES:
        require_room(specs)
    outputs = []
    try:
        for shape, dtype in specs:
            outputs.append(host.empty(shape, dtype, prod(shape) * dtype.size))
    except MemoryError:
        raise too_large(specs) from None
    return outputs


def evaluate(host: Host, primitive: Primitive, inputs: Sequence[View]) -> list[Array]:
    """The results, with no gradient."""
    outputs = allocate(host, primitive.results(inputs))
    _RUN[type(primitive)](primitive, inputs, outputs)
    return [view.owner for view in outputs]


def run_all(host: Host, primitive: Primitive, *inputs: View) -> Sequence[Array]:
    """The results, with a gradient if the host wants one."""
    if host.wants_gradient(inputs):
        return host.record(primitive, inputs, evaluate)
    return evaluate(host, primitive, inputs)


def run(host: Host, primitive: Primitive, *inputs: View, out: Array = None) -> Array:
    """The one result, in `out` if that is given."""
    if out is not None:
        run_into(host, primitive, inputs, (target(host, out, "out"),), ("out",))
        return out
    if host.wants_gradient(inputs):
        return host.record(primitive, inputs, evaluate)[0]
    # `evaluate`, spelled out for one result: its loops would be a fifth of a small call.
    specs = primitive.results(inputs)
    shape, dtype = specs[0]
    nbytes = prod(shape) * dtype.size
    if nbytes >= CHECKED_BYTES:
        require_room(specs)
    try:
        result = host.empty(shape, dtype, nbytes)
    except MemoryError:
        raise too_large(specs) from None
    _RUN[type(primitive)](primitive, inputs, (result,))
    return result.owner


def run_into(
    host: Host,
    primitive: Primitive,
    inputs: Sequence[View],
    targets: Sequence[View],
    names: Sequence[str],
) -> None:
    """Write the results to a caller's arrays, one for each, which errors call `names`."""
    check_targets(host, inputs, targets, primitive.results(inputs), names)
    _RUN[type(primitive)](primitive, inputs, targets)
    for view in targets:
        host.mark_written(view.owner)


def run_on(host: Host, primitive: Primitive, *arrays: Array) -> Array:
    """`run`, for arrays of `host` that a container holds or that we made."""
    return run(host, primitive, *[host.view(array, "x") for array in arrays])


def runner(host: Host) -> Run:
    """The `run` that the primitives' own rules take."""
    return lambda primitive, *arrays: run_all(host, primitive, *[host.view(a, "x") for a in arrays])
