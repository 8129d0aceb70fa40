"""`out=` is checked before anything is written."""

import numpy as np
import pytest

import serrate as sr
from tests.support.arrays import on

CALLS = {  # each takes six elements to a (2, 3) result
    "unzip": lambda x, out: sr.unzip(x, [0, 3, 6], 3, out=out),
    "pad": lambda x, out: sr.ragged.pad(sr.Ragged(x, [0, 3, 6]), out=out),
    "split": lambda x, out: sr.split(x.reshape(2, 3), 1, out=[out])[0],
    "SliceLayer.forward": lambda x, out: sr.SliceLayer(0).forward(x.reshape(2, 3), [out])[0],
    "concat": lambda x, out: sr.concat([x[None, :3], x[None, 3:]], out=out),
    "strided_slice": lambda x, out: sr.strided_slice(x.reshape(2, 3), starts=[], ends=[], out=out),
}
pytestmark = pytest.mark.parametrize("name", CALLS)


def test_is_returned(name, host):
    out = on(host, np.zeros((2, 3)))
    assert CALLS[name](on(host, np.arange(6.0)), out) is out
    assert out.tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("out", "error", "words"),
    [
        (np.zeros((2, 4)), ValueError, r"must have shape \(2, 3\), but has \(2, 4\)"),
        (np.zeros((2, 3), np.float32), TypeError, "must be float64, .* but is float32"),
        (np.broadcast_to(np.zeros(3), (2, 3)), ValueError, "must be writable"),
        (np.lib.stride_tricks.as_strided(np.zeros(4), (2, 3), (8, 8)), ValueError, "share memory"),
        ([[0.0] * 3] * 2, TypeError, "must be a numpy array"),
    ],
)
def test_a_wrong_one_is_refused(name, out, error, words):
    with pytest.raises(error, match=f"^{name}: out.*{words}"):
        CALLS[name](np.arange(6.0), out)
    assert not np.any(out)


def test_overlap_with_the_input_is_refused(name, host):
    memory = on(host, np.arange(11.0))
    with pytest.raises(ValueError, match="must not share memory with an input"):
        CALLS[name](memory[:6], memory[5:].reshape(2, 3))
    assert memory.tolist() == list(range(11))


def test_interleaving_with_the_input_is_no_overlap(name):
    memory = np.arange(12.0)
    CALLS[name](memory[::2], memory[1::2].reshape(2, 3))
    assert memory.tolist() == [n - n % 2 for n in range(12)]


def test_another_host_or_device_is_refused(name, torch):
    with pytest.raises(TypeError, match="must be a torch array"):
        CALLS[name](torch.ones(6), np.zeros((2, 3), np.float32))
    with pytest.raises(ValueError, match=r"must be on one device, but out.* is on meta"):
        CALLS[name](torch.ones(6), torch.zeros(2, 3, device="meta"))


def test_is_refused_where_a_gradient_is_wanted(name, torch):
    x, out = torch.ones(6, requires_grad=True), torch.zeros(2, 3)
    with pytest.raises(ValueError, match="where a gradient is wanted"):
        CALLS[name](x, out)
    with pytest.raises(ValueError, match="where a gradient is wanted"):
        CALLS[name](x.detach(), torch.zeros(2, 3, requires_grad=True))
    with torch.no_grad():
        assert CALLS[name](x, out).sum() == 6


def test_autograd_notices_the_write(name, torch):
    out = torch.zeros(2, 3)
    loss = (torch.ones(2, 3, requires_grad=True) * out).sum()
    CALLS[name](torch.ones(6), out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
