"""The element types, named once for every host."""

from __future__ import annotations

import functools
import math
import numbers
import struct
from typing import Any, Literal

import numpy as np

from serrate.base.tracing import is_symbol

Kind = Literal["bool", "int", "uint", "float", "complex"]


class DType:
    """An element type. There is one object per type, so `is` compares them."""

    __slots__ = ("has_gradient", "is_half", "is_integer", "kind", "name", "size")

    def __init__(self, name: str, kind: Kind, size: int) -> None:
        self.name = name
        self.kind = kind
        self.size = size
        self.has_gradient = kind in ("float", "complex")
        self.is_integer = kind in ("int", "uint")
        self.is_half = kind == "float" and size == 2

    def __repr__(self) -> str:
        return self.name

    @property
    def bounds(self) -> tuple[int, int]:
        """The least and greatest value of a bool or integer type."""
        bits = 1 if self.kind == "bool" else 8 * self.size
        if self.kind == "int":
            return -(1 << bits - 1), (1 << bits - 1) - 1
        return 0, (1 << bits) - 1


BOOL = DType("bool", "bool", 1)
INT8, INT16, INT32, INT64 = (DType(f"int{8 * n}", "int", n) for n in (1, 2, 4, 8))
UINT8, UINT16, UINT32, UINT64 = (DType(f"uint{8 * n}", "uint", n) for n in (1, 2, 4, 8))
FLOAT16, FLOAT32, FLOAT64 = (DType(f"float{8 * n}", "float", n) for n in (2, 4, 8))
BFLOAT16 = DType("bfloat16", "float", 2)
COMPLEX64, COMPLEX128 = (DType(f"complex{8 * n}", "complex", n) for n in (8, 16))

BY_NAME = {
    dtype.name: dtype
    for dtype in (
        *(BOOL, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64),
        *(FLOAT16, BFLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128),
    )
}
SUPPORTED = "bool, an integer type, float16, bfloat16, float32, float64, complex64 or complex128"


def parse(dtype: Any) -> DType:
    """The type meant by a name, a Python type, or any host's dtype object."""
    name = str(dtype).removeprefix("torch.").removeprefix("paddle.")
    if name not in BY_NAME and dtype is not None:
        try:
            name = np.dtype(dtype).name
        except (TypeError, ValueError):
            name = ""
    if name not in BY_NAME:
        raise TypeError(f"dtype must be {SUPPORTED}, but is {dtype!r}")
    return BY_NAME[name]


def real_part(dtype: DType) -> DType:
    """The type of each half of a complex type; any other type itself."""
    return BY_NAME[f"float{4 * dtype.size}"] if dtype.kind == "complex" else dtype


def narrowed(dtype: DType) -> DType:
    """The type of half the size for one made of 64-bit numbers; any other type itself."""
    return BY_NAME[f"{dtype.kind}{4 * dtype.size}"] if real_part(dtype).size == 8 else dtype


def index_type(*sizes: int) -> DType:
    """int32 where that is known to be enough, which halves what a kernel reads for each index."""
    return INT32 if not any(map(is_symbol, sizes)) and max(sizes) < 2**31 else INT64


def accumulator(dtype: DType) -> DType:
    """float32 for a half type; any other type itself."""
    return FLOAT32 if dtype.is_half else dtype


def working_type(dtype: DType) -> DType:
    """What terms that are meant to become `dtype` are added up in."""
    return accumulator(dtype) if dtype.has_gradient else UINT64 if dtype is UINT64 else INT64


@functools.cache
def lane_type(dtype: DType) -> DType:
    """What a kernel's vector lanes hold for a result of `dtype`: a float, or 64 bits."""
    return accumulator(real_part(dtype)) if dtype.has_gradient else INT64


def floats_first(a: DType, b: DType) -> DType:
    """The type for arithmetic on both, where a float of any size takes in integers."""
    floats = [dtype for dtype in (a, b) if dtype.has_gradient]
    if len(floats) == 1 or a is b:
        return (*floats, a)[0]
    common = BY_NAME[np.promote_types(*(accumulator(dtype).name for dtype in (a, b))).name]
    if common.has_gradient and not floats:
        raise TypeError(f"no integer type holds both {a} and {b}; cast one first")
    return common


def as_number(value: Any, argument: str) -> int | float | complex:
    """`value` as a Python number, with integers kept exact."""
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        if getattr(value, "requires_grad", False):
            raise TypeError(f"{argument} gets no gradient, but wants one; pass {argument}.item()")
        value = value.item()
    if is_symbol(value):
        value = value.node.pytype(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        real: Any = value  # a long double or a fraction may be beyond a float
        return (
            int(real) if type(real) is not float and 2**53 < abs(real) < math.inf else float(real)
        )
    if isinstance(value, numbers.Complex):
        return complex(value)
    raise TypeError(f"{argument} must be a number, but is {type(value).__name__} {value!r:.40}")


def encode(value: Any, dtype: DType, argument: str) -> bytes:
    """The bytes of one element that holds `value`.

    An integer must be held exactly. A float may be rounded, but not to zero or infinity.
    """
    number = as_number(value, argument)
    parts = [number.real, number.imag]
    try:
        if dtype.kind != "complex" and parts.pop() != 0:
            raise OverflowError("it has an imaginary part")
        return b"".join(_encode_real(part, real_part(dtype)) for part in parts)
    except OverflowError as reason:
        raise ValueError(f"{argument} = {number!r} does not fit in {dtype}: {reason}") from None


def _encode_real(number: float, dtype: DType) -> bytes:
    if dtype.kind != "float":
        low, high = dtype.bounds
        if not low <= number <= high or number != int(number):
            raise OverflowError(f"it holds whole numbers from {low} to {high}")
        return np.array(int(number), dtype.name).tobytes()
    rounded = round_to(float(number), dtype)
    if (math.isinf(rounded) and not math.isinf(number)) or (rounded == 0 and number != 0):
        raise OverflowError(f"it would become {rounded}")
    if isinstance(number, int) and rounded != number:
        raise OverflowError(f"it would become {int(rounded)}; pass a float to allow rounding")
    if dtype is BFLOAT16:
        return struct.pack("H", struct.unpack("I", struct.pack("f", rounded))[0] >> 16)
    return np.array(rounded, dtype.name).tobytes()


def round_to(number: float, dtype: DType) -> float:
    """The nearest value of a float type, rounded once, ties to even."""
    if dtype is FLOAT64 or not math.isfinite(number):
        return number
    digits, top = {FLOAT16: (11, 16), BFLOAT16: (8, 128), FLOAT32: (24, 128)}[dtype]
    exponent = math.frexp(number)[1]
    if exponent > top:
        return math.copysign(math.inf, number)
    step = math.ldexp(1.0, max(exponent, 3 - top) - digits)
    rounded = round(number / step) * step
    return math.copysign(rounded if abs(rounded) < 2.0**top else math.inf, number)


def decode(stored: bytes, dtype: DType) -> Any:
    """The Python number in the first element of `stored`."""
    if dtype is BFLOAT16:
        return struct.unpack("f", struct.pack("I", struct.unpack_from("H", stored)[0] << 16))[0]
    return np.frombuffer(stored, dtype.name, 1).item()
