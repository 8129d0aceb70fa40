import contextlib
import gc
import os
import re
from importlib import metadata

import numpy as np
import pytest

import serrate as sr
from serrate.backends.cpu.runtime import launch as launcher
from tests.support import devices, quick
from tests.support.peers import data_folder, need

# The arrays are tiny, so XLA's optimiser and idle threads that spin would be most of the time.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The same holds for OpenCL's. backends/test_opencl.py runs every kernel with it on.
os.environ.setdefault("PYOPENCL_BUILD_OPTIONS", "-cl-opt-disable")
with contextlib.suppress(metadata.PackageNotFoundError):
    if metadata.version("jaxlib").startswith("0.10."):  # XLA exits on a flag that it does not know
        flags = "--xla_cpu_parallel_codegen_split_count=1 --xla_cpu_use_fusion_emitters=false"
        os.environ.setdefault("XLA_FLAGS", flags)

# `anywhere` is a host under each of its back ends, and `autograd` one that has gradients.
PLACES = {"anywhere": devices.PLACES, "autograd": devices.WITH_GRADIENTS}


@pytest.fixture(autouse=True, scope="module")
def _short_collections():
    """The hosts and their caches hold millions of objects, which each collection would visit."""
    gc.freeze()
    gc.set_threshold(50_000)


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


def pytest_addoption(parser):
    parser.addoption(
        "--on",
        action="append",
        choices=sorted({*devices.PLACES, *devices.WITH_GRADIENTS}),
        help="run only the tests on this host and back end; it may be repeated",
    )
    parser.addoption(
        "--cuda",
        action="store_const",
        dest="on",
        const=devices.ON_CUDA,
        help="run only the tests that need a CUDA GPU",
    )
    parser.addoption("--quick", action="store_true", help="run only a few tests for each library")


def pytest_configure(config):
    config.addinivalue_line("markers", "only_on(*places): narrows `anywhere` or `autograd`")


def pytest_ignore_collect(collection_path, config):
    """Importing the other files takes long, and needs packages that a GPU's machine may lack."""
    if not collection_path.match("test_*.py"):
        return None
    if config.getoption("quick"):
        return collection_path not in quick.files() or None
    if config.getoption("on"):
        takes_a_place = rf"def test\w*\([^)]*\b({'|'.join(PLACES)})\b"
        return not re.search(takes_a_place, collection_path.read_text("utf-8")) or None
    return None


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker("only_on")
    for name in PLACES.keys() & metafunc.fixturenames:
        metafunc.parametrize(name, marker.args if marker else PLACES[name], indirect=True)


def _is_wanted(item, places):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    place = next((given[name] for name in PLACES if name in given), None)
    return place in places if places else place not in devices.ON_CUDA


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if _is_wanted(item, config.getoption("on"))]
    if config.getoption("quick"):
        items[:] = quick.chosen(items)


def _placed(request):
    host, _, backend = request.param.partition(" on ")
    need(host.partition(":")[0])
    if "opencl" in request.param:
        devices.queue()
    with sr.use_backend(backend) if backend else contextlib.nullcontext():
        yield host


anywhere = pytest.fixture(_placed, name="anywhere")
autograd = pytest.fixture(_placed, name="autograd")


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
