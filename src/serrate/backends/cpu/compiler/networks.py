"""Reorders the lanes of vectors without a branch: sorting networks, transposes, partitions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from llvmlite import ir

from serrate.backends.cpu.compiler.arithmetic import extreme
from serrate.backends.cpu.compiler.intrinsics import Intrinsic

_BYTE, _I32 = ir.IntType(8), ir.IntType(32)


def _shuffled(builder: Any, a: Any, b: Any, picks: Iterable[int]) -> Any:
    numbers = list(picks)
    return builder.shuffle_vector(a, b, ir.VectorType(_I32, len(numbers))(numbers))


def _compared(builder: Any, vectors: Sequence[Any], pattern: int) -> list[Any]:
    """Put each wire `w` in order with the wire `w ^ pattern`."""
    lanes, (across, between) = vectors[0].type.count, divmod(pattern, len(vectors))
    results = []
    for i, mine in enumerate(vectors):
        other = vectors[i ^ between]
        if across:
            other = _shuffled(builder, other, other, (lane ^ across for lane in range(lanes)))
            low, high = (extreme(builder, which, mine, other) for which in (min, max))
            picks = (lane + lanes * (lane ^ across < lane) for lane in range(lanes))
            results.append(_shuffled(builder, low, high, picks))
        else:
            results.append(extreme(builder, min if i < i ^ between else max, mine, other))
    return results


@Intrinsic
def sorted_lanes(builder: Any, vectors: Sequence[Any]) -> Any:
    """The lanes of a tuple of vectors in ascending order. Both numbers are powers of two.

    It is a bitonic network. Most of its steps compare wires that are close, so those lie in the
    same lane of different vectors, where they need no shuffle. A transposition follows.
    """
    count, lanes = len(vectors), vectors[0].type.count
    for level in range(1, (count * lanes).bit_length()):
        for pattern in ((1 << level) - 1, *(1 << bit for bit in reversed(range(level - 1)))):
            vectors = _compared(builder, vectors, pattern)
    return transposed_lanes.emit(builder, vectors)


@Intrinsic
def transposed_lanes(builder: Any, vectors: Sequence[Any]) -> Any:
    """Every vector's first lane, then every one's second, and so on, in as many vectors."""
    count, lanes = len(vectors), vectors[0].type.count
    zipped = [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]
    for _ in range(count.bit_length() - 1):
        vectors = [
            _shuffled(builder, a, b, zipped[first : first + lanes])
            for a, b in zip(vectors, vectors[count // 2 :])
            for first in (0, lanes)
        ]
    return tuple(vectors)


def _partitions(module: Any, lanes: int, parts: int) -> Any:
    """For each mask, where the `parts` 32-bit parts of each lane come from."""
    name = f"partitions{lanes}x{parts}"
    if name not in module.globals:
        picks = bytearray()
        for bits in range(1 << lanes):
            order = [lane for lane in range(lanes) if not bits >> lane & 1]
            order += [lane for lane in reversed(range(lanes)) if bits >> lane & 1]
            picks.extend(lane * parts + part for lane in order for part in range(parts))
        table = ir.GlobalVariable(module, ir.ArrayType(_BYTE, len(picks)), name)
        table.initializer, table.global_constant, table.align = table.value_type(picks), True, 64
    return module.globals[name]


@Intrinsic
def partitioned(builder: Any, vector: Any, bits: Any) -> Any:
    """The lanes whose bit is clear from the front on, and the others from the back on.

    LLVM has no shuffle by a variable, but turns these steps into one where the processor does.
    """
    lanes, parts = vector.type.count, vector.type.element.width // 32
    kind = ir.VectorType(_I32, lanes * parts)
    table, row = _partitions(builder.module, lanes, parts), ir.VectorType(_BYTE, kind.count)
    # From a table of 32-bit numbers, LLVM would load scalars and no longer see the shuffle.
    place = builder.gep(builder.bitcast(table, row.as_pointer()), [bits])
    picks = builder.zext(builder.load(place, align=1), kind)
    source, result = builder.bitcast(vector, kind), kind(None)
    for i in map(_I32, range(kind.count)):
        item = builder.extract_element(source, builder.extract_element(picks, i))
        result = builder.insert_element(result, item, i)
    return builder.bitcast(result, vector.type)
