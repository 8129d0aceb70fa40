"""Results that do not fit are refused, and those that do need little else."""

import sys
import tracemalloc

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import on
from tests.support.peers import need
from tests.support.process import output_of


@pytest.mark.parametrize("size", [2**45, 2**62, 2**63 - 1])
def test_a_result_beyond_any_machine_is_refused_with_its_size(size, host):
    values = on(host, np.ones(2))
    for call in (
        lambda: sr.unzip(values, [0, 1, 2], size),
        lambda: sr.ragged.pad(sr.Ragged(values, [0, 1, 2]), size),
        lambda: sr.ragged.mask(sr.Ragged(values, [0, 1, 2]), size),
        lambda: sr.Coo([[0, 1], [0, 1]], values, (size, size)).to_dense(),
        lambda: sr.Coo([[0, 1], [0, 1]], values, (size, size)).to_csr(),
        lambda: sr.Csr.from_edges([0, 1], [0, 1], values, shape=(size, size)),
    ):
        with pytest.raises(MemoryError, match=r"needs? (at least 2\*\*\d+ bytes|[\d.]+ [TPE]iB)"):
            call()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_result_beyond_a_memory_cap_is_refused_and_the_process_goes_on(host):
    need(host)
    printed = output_of(f"""
        import resource
        x = sr.asragged([[1], [2]]).to("{host}")
        sr.ragged.pad(x, 1 << 20)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (256 << 20),) * 2)
        try:
            sr.unzip(x.values, x.offsets, 1 << 26)
        except MemoryError as error:
            print(error)
        print(sr.ragged.pad(x, 2).tolist())
    """).splitlines()
    assert printed[0].startswith("unzip: a result of shape (2, 67108864) in int64 needs 1 GiB")
    assert printed[1] == "[[1, 0], [2, 0]]"


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_call_allocates_only_its_result_even_for_strided_input():
    x = np.ones((4000, 512), np.float32)[::2, ::2]
    ragged = sr.Ragged(x, np.arange(0, 2001, 4))
    sparse = sr.Coo(np.arange(x.size)[None], np.ones(2 * x.size, np.float32)[::2], (x.size,))
    for call in (
        lambda: sr.ragged.pad(ragged),
        lambda: sr.split(x, 4, axis=1),
        lambda: sr.strided_slice(x, starts=[None], ends=[None], steps=[-1]),
        lambda: sr.sparse.tanh(sparse),
    ):
        assert x.nbytes <= peak_bytes(call) < x.nbytes + 20_000


def test_forward_allocates_no_array():
    x, layer = np.ones((2000, 512))[:, ::2], sr.SliceLayer(1, [100])
    outputs = layer.allocate(x)
    assert peak_bytes(lambda: layer.forward(x, outputs)) < 20_000
