"""Launches the scan of text for numbers, which `kernels/text.py` describes."""

from __future__ import annotations

import functools
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serrate.backends.cpu.kernel import kernel
from serrate.backends.cpu.strided import words
from serrate.base.dtypes import UINT8
from serrate.base.memory import require_room
from serrate.base.view import address_of

# A token's marks. The first three say what stands between it and the token before.
SEMICOLON, COMMA, COLON = 1, 2, 4
REAL = 8  # written with a point or an exponent
QID = 16  # the word before a libsvm query's id
ODD = 32  # not a number, or one that the kernel cannot convert with certainty
MIXED = 64  # its line so far has both a comma with no blank beside it, and another separator
COMMENT = 128  # in the text as a whole

# Which lines without tokens count. scikit-learn writes an empty multilabel row as one space.
NO_BLANKS, ALL_BLANKS, LONE_SPACES = range(3)

LEAST_POWER, MOST_POWER = -326, 308  # of ten. Beyond them, no 19 digits make a normal float64.
POWER_WORDS, SMALL_POWERS = 3, 9

MOST_KEPT_BYTES = 4 << 20  # of text, whose arrays a thread keeps for its next scan
_KEPT = threading.local()


class Scan(NamedTuple):
    integers: NDArray[np.int64]  # of the tokens that are neither real nor odd
    reals: NDArray[np.float64]  # of those that are not odd
    starts: NDArray[np.int32]
    marks: NDArray[np.uint8]
    offsets: NDArray[np.int64]  # of each line's tokens
    seen: int  # all marks together


@functools.cache
def _powers() -> NDArray[np.uint64]:
    """10**0 to 10**8; then each power of ten as its first 128 bits and its binary exponent."""
    table = [10**n for n in range(SMALL_POWERS)]
    for power in range(LEAST_POWER, MOST_POWER + 1):
        scaled = (10 ** max(power, 0) << 1280) // 10 ** max(-power, 0)
        bits = scaled >> scaled.bit_length() - 128
        table += bits >> 64, bits % 2**64, (scaled.bit_length() - 1281) % 2**64
    return np.array(table, np.uint64)


def _arrays(size: int) -> list[NDArray[Any]]:
    """Room for a text and for its scan. Fresh pages would cost as much as the scan itself."""
    if getattr(_KEPT, "size", -1) >= size:
        return list(_KEPT.arrays)
    size += size // 8
    tokens = 2 * size // 3 + 1  # the densest lines are `1:`, whose missing value is a token
    require_room([((21 * tokens + 9 * size,), UINT8)])
    arrays = [
        np.empty(size + 8, np.uint8),  # digits are read eight at a time
        *(np.empty(tokens, kind) for kind in (np.int64, np.float64, np.int32, np.uint8)),
        np.empty(size + 1, np.int64),
    ]
    if size <= MOST_KEPT_BYTES:
        _KEPT.size, _KEPT.arrays = size, arrays
    return arrays


def scan(text: bytes, blanks: int, percent_anywhere: bool) -> Scan:
    """The tokens of `text`, which ends in a line feed. It runs on one thread, without the GIL.

    This thread's next scan overwrites the result.
    """
    assert text.endswith(b"\n")
    assert len(text) < 2**31
    padded, *columns, offsets = _arrays(len(text))
    counts, powers = np.empty(2, np.int64), _powers()
    padded[: len(text)] = np.frombuffer(text, np.uint8)
    addresses = map(address_of, [padded, powers, *columns, offsets, counts])
    seen = kernel("text.scan").call(words(1, len(text), blanks, percent_anywhere, *addresses))
    tokens, lines = counts.tolist()
    integers, reals, starts, marks = (column[:tokens] for column in columns)
    return Scan(integers, reals, starts, marks, offsets[: lines + 1], seen)
