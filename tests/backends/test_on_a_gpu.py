"""What only a real CUDA GPU can show. `pytest --cuda` runs these and the operator tables."""

import pytest

import serrate as sr
from tests.support import workout
from tests.support.arrays import on


@pytest.mark.parametrize("backend", ["cuda", "portable"])
@pytest.mark.parametrize("host", ["torch:cuda", "cupy"])
def test_every_kernel_agrees_with_the_cpu(host, backend):
    assert workout.check(lambda x: on(host, x), lambda x: on("torch:cuda", x), backend) > 30


def test_kernels_follow_the_current_stream_and_do_not_wait(torch):
    x = sr.Ragged(torch.ones(6, device="cuda"), [0, 2, 6])
    with sr.use_backend("cuda"):
        sr.ragged.sum(x), x.values.mul_(1), torch.cuda._sleep(1)  # loading a kernel may wait
        torch.cuda.synchronize()
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            torch.cuda._sleep(10**9)
            x.values.mul_(2)
            sums = sr.ragged.sum(x)
            assert not stream.query()
            assert sums.tolist() == [4, 8]


@pytest.mark.parametrize("backend", ["cuda", "portable"])
def test_addresses_are_64_bit(backend, torch):
    x = sr.Ragged(torch.arange(1, 6, dtype=torch.int8, device="cuda"), range(6))
    with sr.use_backend(backend):
        padded = sr.ragged.pad(x, 2**30 + 1)
    assert (padded[:, 0].tolist(), padded[:, 1:].amax().item()) == ([1, 2, 3, 4, 5], 0)


def test_two_devices_and_too_much_memory_are_explained(torch):
    values = torch.ones(2, device="cuda")
    with pytest.raises(ValueError, match="one device, but lod is on cpu"):
        sr.unzip(values, torch.tensor([0, 2]), 2)
    with pytest.raises(MemoryError, match="cuda:0"):
        sr.unzip(values, [0, 2], 2**40)
