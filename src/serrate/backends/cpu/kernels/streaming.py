"""Stores that bypass the caches, for a result that would not fit there anyway.

They spare the read of each line that an ordinary store makes first.
"""

from __future__ import annotations

import functools
from typing import Any

from llvmlite import ir

from serrate.backends.cpu.compiler.arithmetic import WORD
from serrate.backends.cpu.compiler.intrinsics import Intrinsic, address_as, memcpy, will_read
from serrate.backends.cpu.compiler.tuning import LINE, PREFETCH_BYTES
from serrate.backends.cpu.runtime.code import LOCK
from serrate.backends.cpu.runtime.launch import recorder

# On a Zen 3 with 32 MiB of cache, they copied 40 MB 1.8 times as fast, and 8 MB 0.6 times. On a
# Skylake Xeon they were slower than prefetching, so other processors do without.
STREAMED_FROM = 24 << 20
TILE_BYTES = 4096  # for short runs, which are put together in the first-level cache


@functools.cache
def is_zen() -> bool:
    with LOCK:
        from llvmlite import binding

        return bool(binding.get_host_cpu_name().startswith("znver"))


def streams(nbytes: int) -> bool:
    """Whether to stream a result of this size. XLA's are fresh pages, which are in cache."""
    return nbytes >= STREAMED_FROM and is_zen() and not recorder()


@Intrinsic
def _stream_line(builder: Any, target: Any, source: Any) -> None:
    line = ir.VectorType(WORD, LINE // 8)
    loaded = builder.load(address_as(builder, source, line), align=1)
    stored = builder.store(loaded, address_as(builder, target, line), align=LINE)
    stored.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))


@Intrinsic
def end_streams(builder: Any) -> None:
    """Other threads may not see such stores before this."""
    builder.fence("seq_cst")


def stream(target: int, source: int, nbytes: int) -> None:
    head = min(-target & LINE - 1, nbytes)
    tail = head + (nbytes - head & -LINE)
    for done in range(head, tail, LINE):
        will_read(source + done + PREFETCH_BYTES)
        _stream_line(target + done, source + done)
    if head:
        memcpy(target, source, head)
    if tail < nbytes:
        memcpy(target + tail, source + tail, nbytes - tail)
