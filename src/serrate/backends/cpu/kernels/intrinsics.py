"""Machine operations that Numba lacks. Each is an LLVM instruction or a few."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

BYTE, WORD = ir.IntType(8), ir.IntType(64)
FLOAT, DOUBLE = ir.FloatType(), ir.DoubleType()

Emit = Callable[..., Any]


def _operation(result: Any, emit: Emit, *parameters: Any) -> Callable[..., Any]:
    """A function for kernels that emits `emit(builder, *arguments)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = emit(builder, *arguments)
        return context.get_dummy_value() if result is types.none else value

    typed = result(*parameters), generate
    # Numba reads an intrinsic's arity from its Python signature.
    by_arity: list[Callable[..., Any]] = [
        lambda context: typed,
        lambda context, a: typed,
        lambda context, a, b: typed,
        lambda context, a, b, c: typed,
        lambda context, a, b, c, d: typed,
        lambda context, a, b, c, d, e: typed,
    ]
    return intrinsic(by_arity[len(parameters)])  # type: ignore[no-any-return]


def _on_words(result: Any) -> Callable[[Emit], Callable[..., Any]]:
    return lambda emit: _operation(result, emit, *[types.int64] * (emit.__code__.co_argcount - 1))


def _at(builder: Any, address: Any, kind: Any = BYTE, index: Any = None) -> Any:
    pointer = builder.inttoptr(address, kind.as_pointer())
    return pointer if index is None else builder.gep(pointer, [index])


def _loader(kind: Any, result: Any) -> Callable[..., Any]:
    """`load(base, index)`, widened to 64 bits. NumPy's arrays need not be aligned."""

    def emit(builder: Any, base: Any, index: Any) -> Any:
        value = builder.load(_at(builder, base, kind, index), align=1)
        return builder.sext(value, WORD) if result is types.int64 else builder.fpext(value, DOUBLE)

    return _operation(result, emit, types.int64, types.int64)


def _storer(kind: Any, taken: Any) -> Callable[..., Any]:
    """`store(base, index, value)`, narrowed from 64 bits."""

    def emit(builder: Any, base: Any, index: Any, value: Any) -> None:
        narrow = builder.trunc if taken is types.int64 else builder.fptrunc
        builder.store(narrow(value, kind), _at(builder, base, kind, index), align=1)

    return _operation(types.none, emit, types.int64, types.int64, taken)


load8, load16, load32, load64 = (_loader(ir.IntType(n), types.int64) for n in (8, 16, 32, 64))
store8, store16, store32, store64 = (_storer(ir.IntType(n), types.int64) for n in (8, 16, 32, 64))
load_float, load_double = (_loader(kind, types.float64) for kind in (FLOAT, DOUBLE))
store_float, store_double = (_storer(kind, types.float64) for kind in (FLOAT, DOUBLE))


@_on_words(types.none)
def memcpy(builder: Any, target: Any, source: Any, nbytes: Any) -> None:
    """With a constant `nbytes`, this becomes a vector load and store."""
    pointer = BYTE.as_pointer()
    function = builder.module.declare_intrinsic("llvm.memcpy", [pointer, pointer, WORD])
    builder.call(function, [_at(builder, target), _at(builder, source), nbytes, ir.IntType(1)(0)])


@_on_words(types.none)
def memset(builder: Any, target: Any, byte: Any, nbytes: Any) -> None:
    function = builder.module.declare_intrinsic("llvm.memset", [BYTE.as_pointer(), WORD])
    value = builder.trunc(byte, BYTE)
    builder.call(function, [_at(builder, target), value, nbytes, ir.IntType(1)(0)])


def _prefetcher(for_writing: int) -> Callable[..., Any]:
    """`prefetch(address)`, which never faults."""

    def emit(builder: Any, address: Any) -> None:
        pointer, flag = BYTE.as_pointer(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], signature)
        builder.call(function, [_at(builder, address), flag(for_writing), flag(3), flag(1)])

    return _on_words(types.none)(emit)


will_read, will_write = _prefetcher(0), _prefetcher(1)

SCRATCH_BYTES = 128


@_on_words(types.int64)
def scratch(builder: Any) -> Any:
    """The address of `SCRATCH_BYTES` on the stack."""
    with builder.goto_entry_block():
        space = builder.alloca(WORD, SCRATCH_BYTES // 8)
    return builder.ptrtoint(space, WORD)


@_on_words(types.int64)
def read(builder: Any, address: Any) -> Any:
    """An atomic load. All atomics here are sequentially consistent."""
    return builder.load_atomic(_at(builder, address, WORD), "seq_cst", 8)


def _atomic(operation: str) -> Callable[..., Any]:
    """`f(address, value)`, which returns the word that was there."""

    def emit(builder: Any, address: Any, value: Any) -> Any:
        return builder.atomic_rmw(operation, _at(builder, address, WORD), value, "seq_cst")

    return _on_words(types.int64)(emit)


exchange, add_to, raise_to = _atomic("xchg"), _atomic("add"), _atomic("max")


@_on_words(types.boolean)
def replace_if(builder: Any, address: Any, expected: Any, value: Any) -> Any:
    outcome = builder.cmpxchg(_at(builder, address, WORD), expected, value, "seq_cst")
    return builder.extract_value(outcome, 1)


@_on_words(types.int64)
def call(builder: Any, function: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Call C. Every 64-bit ABI passes four words in registers, so spare ones do no harm."""
    return builder.call(_at(builder, function, ir.FunctionType(WORD, [WORD] * 4)), [a, b, c, d])
