"""Sorts entries by cell, in parallel: into buckets that fit in cache, and then each bucket.

An entry's key is its major index above its minor one. The bits of a key above `low_bits` choose
its bucket. There it is one word: the key's other bits, above `place_bits` of its given position.
"""

from __future__ import annotations

from typing import Any

from serrate.backends.cpu.kernels.intrinsics import (
    bounded,
    load,
    memcpy,
    scratch,
    store,
    will_write,
    zero_bytes,
)
from serrate.backends.cpu.kernels.memory import rows_in, span
from serrate.backends.cpu.tuning import LINE
from serrate.base.dtypes import INT64, DType

# The counters of a digit of this many bits stay in the first-level cache beside its bucket.
DIGIT_BITS = 10


def _count(counters: int, i: int) -> int:
    """Add one to a counter, and return what it was."""
    before: int = load(INT64, counters, i)
    store(INT64, counters, i, before + 1)
    return before


def partition(
    begin: int, end: int, major_type: DType, minor_type: Any, writes: bool,
    major: int, minor: int, total: int, stripe: int, last_major: int, minor_bits: int,
    low_bits: int, place_bits: int, counters: int, buckets: int, out: int,
) -> int:  # fmt: skip
    """Count each stripe's entries by bucket; or with counters that are cursors, write them."""
    for s in range(begin, end):
        own = counters + 8 * s * buckets
        for e in range(s * stripe, min((s + 1) * stripe, total)):
            key = bounded(load(major_type, major, e), last_major) << minor_bits
            if minor_type:
                key |= load(minor_type, minor, e)
            place = bounded(_count(own, bounded(key >> low_bits, buckets - 1)), total - 1)
            if writes:
                store(INT64, out, place, (key & (1 << low_bits) - 1) << place_bits | e)
                will_write(out + 8 * place + LINE)
    return 0


def sort_buckets(
    begin: int, end: int,
    offsets: int, buckets: int, total: int,
    entries: int, spare: int, low_bits: int, place_bits: int, distinct: int,
) -> int:  # fmt: skip
    """A radix sort of each bucket, in place. Counts its `distinct` keys."""
    counters = scratch(8 << DIGIT_BITS)
    passes = (low_bits + DIGIT_BITS - 1) // DIGIT_BITS
    bits = (low_bits + passes - 1) // max(passes, 1)
    mask = (1 << bits) - 1
    first, last = rows_in(begin, end, offsets, INT64, buckets)
    room = spare + 8 * load(INT64, offsets, first)  # one place for all, which stays in cache
    for bucket in range(first, last):
        start, stop = span(offsets, INT64, bucket, total)
        source, target, count = entries + 8 * start, room, stop - start
        for digit in range(passes if count > 1 else 0):
            shift = place_bits + digit * bits
            zero_bytes(counters, 8 << bits)
            for i in range(count):
                _count(counters, load(INT64, source, i) >> shift & mask)
            before = 0
            for i in range(mask + 1):
                here = load(INT64, counters, i)
                store(INT64, counters, i, before)
                before += here
            for i in range(count):
                word = load(INT64, source, i)
                store(INT64, target, _count(counters, word >> shift & mask), word)
            source, target = target, source
        if source == room:
            memcpy(target, source, 8 * count)
        changes = count > 0
        for i in range(1, count):
            changes += (load(INT64, source, i) ^ load(INT64, source, i - 1)) >> place_bits != 0
        store(INT64, distinct, bucket + 1, changes)
    return 0


def unpack(
    begin: int, end: int, major_type: DType, minor_type: DType, place_type: DType,
    offsets: int, buckets: int, total: int,
    entries: int, minor_bits: int, low_bits: int, place_bits: int, cells_before: int,
    major: int, minor: int, firsts: int, repeats: int, repeated_cells: int,
) -> int:  # fmt: skip
    """Write each cell's indices and first entry, and each other entry with its cell."""
    first, last = rows_in(begin, end, offsets, INT64, buckets)
    for bucket in range(first, last):
        start, stop = span(offsets, INT64, bucket, total)
        cell, previous = load(INT64, cells_before, bucket), 0
        for e in range(start, stop):
            word = load(INT64, entries, e)
            low, place = word >> place_bits, word & (1 << place_bits) - 1
            if low == previous and e > start:
                store(place_type, repeats, e - cell, place)
                store(place_type, repeated_cells, e - cell, cell - 1)
            else:
                key = bucket << low_bits | low
                store(major_type, major, cell, key >> minor_bits)
                store(minor_type, minor, cell, key & (1 << minor_bits) - 1)
                store(place_type, firsts, cell, place)
                cell, previous = cell + 1, low
    return 0


def order(
    begin: int, end: int,
    offsets: int, buckets: int, total: int,
    entries: int, low_bits: int, place_bits: int, places: int,
) -> int:  # fmt: skip
    """Write each entry's given position, and replace it by its whole key."""
    first, last = rows_in(begin, end, offsets, INT64, buckets)
    for bucket in range(first, last):
        start, stop = span(offsets, INT64, bucket, total)
        for e in range(start, stop):
            word = load(INT64, entries, e)
            store(INT64, places, e, word & (1 << place_bits) - 1)
            store(INT64, entries, e, bucket << low_bits | word >> place_bits)
    return 0
