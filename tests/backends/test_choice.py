"""`use_backend`."""

import threading

import pytest

import serrate as sr
from serrate.backends import cpu, gpu, portable


@pytest.fixture
def on_cpu(monkeypatch):
    """The primitives that the CPU's kernels run."""
    calls = []
    for kind, run in cpu.RUN.items():
        monkeypatch.setitem(cpu.RUN, kind, lambda p, *a, run=run: calls.append(p) or run(p, *a))
    return calls


def test_every_back_end_has_every_primitive():
    assert set(cpu.RUN) == set(gpu._RUN) == set(portable._RESULTS)


def test_a_gradient_keeps_its_back_end_after_the_block(autograd, torch, on_cpu):
    values = torch.ones(3, device="cuda" if "cuda" in autograd else "cpu", requires_grad=True)
    result = sr.ragged.softmax(sr.Ragged(values, [0, 3])).values[0]
    forward = len(on_cpu)
    with sr.use_backend("portable" if forward else "cpu"):
        result.backward()
    assert values.grad.tolist() == pytest.approx([2 / 9, -1 / 9, -1 / 9])
    assert len(on_cpu) == 2 * forward


def test_it_nests_and_leaves_other_threads_alone(on_cpu):
    def call():
        assert sr.split([1, 2], 1)[0].tolist() == [1, 2]

    with sr.use_backend("portable"):
        with sr.use_backend("cpu"):
            call()
        call()
        assert len(on_cpu) == 1
        (thread := threading.Thread(target=call)).start()
        thread.join()
    call()
    assert len(on_cpu) == 3


def test_an_unknown_name_is_refused_at_once():
    with pytest.raises(ValueError, match=r"use_backend: name must be 'cpu', .* but is 'gpu'"):
        sr.use_backend("gpu")


def test_a_device_that_is_not_there_is_explained(torch):
    with pytest.raises(
        ValueError, match="to: device must be one that torch can use, but is 'cuda:99'"
    ):
        sr.asragged([[1]]).to("torch", "cuda:99")
