import numpy as np
import pytest

import serrate as sr
from serrate.backends.cpu import launcher
from tests.support.peers import data_folder, need


@pytest.fixture
def rng():
    return np.random.default_rng(2026)


@pytest.fixture
def torch():
    return need("torch")


@pytest.fixture
def sp():
    return need("scipy.sparse")


@pytest.fixture(params=["numpy", "torch"])
def host(request):
    need(request.param)
    return request.param


@pytest.fixture
def data():
    return data_folder()


@pytest.fixture
def set_threads(monkeypatch):
    """Sets the thread count, and has even the smallest job cut into chunks."""
    before = sr.get_num_threads()
    monkeypatch.setattr(launcher, "BYTES_PER_THREAD", 1)
    yield sr.set_num_threads
    sr.set_num_threads(before)
