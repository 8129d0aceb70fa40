# Each target installs what it needs into .venv. PYTHON must be 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
WORKERS := --numprocesses auto --maxprocesses 4 --dist worksteal

# Compiling every installed module would take minutes, so Python keeps the bytecode of those it uses.
export PYTHONDONTWRITEBYTECODE :=

.PHONY: demo test fast lint bench accuracy oldest newest cuda arm store

demo: .venv/has-serrate
	$(BIN)/python examples/demo.py $(if $(FILE),"$(FILE)")

test: .venv/has-tests
	sh tools/install_opencl.sh
	$(BIN)/python -m pytest -q $(WORKERS) $(ARGS)

# The inner loop: the operators on the CPU's kernels.
fast: .venv/has-tests
	$(BIN)/python -m pytest -q $(WORKERS) -k "not (opencl or portable or jax or paddle or graph)" \
	    tests/containers tests/dense tests/ragged tests/sparse tests/test_operators.py $(ARGS)

lint: .venv/has-tests
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-peers
	sh tools/install_opencl.sh
	$(BIN)/python -m benchmarks $(or $(ARGS),--write)

accuracy: .venv/has-tests
	$(BIN)/python -m tests.support.accuracy $(ARGS)

# The oldest releases that pyproject.toml allows, and the newest that there are. Each set has a
# venv of its own under build/, and ARGS replaces the choice of tests.
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= $(PYTHON)
PYTEST_IN = $(1)/bin/python -m pytest -q $(WORKERS)
define install_releases
	$(2) -m venv --clear build/$(1)
	build/$(1)/bin/python -m pip install --quiet --disable-pip-version-check uv
	build/$(1)/bin/python tools/install_releases.py $(1)
endef

oldest: build/oldest/has-tests
	sh tools/install_opencl.sh
	$(call PYTEST_IN,build/oldest) $(or $(ARGS),--quick)

newest:
	$(call install_releases,newest,$(NEWEST_PYTHON))
	sh tools/install_opencl.sh
	$(call PYTEST_IN,build/newest) $(ARGS)

build/oldest/has-tests: pyproject.toml requirements-dev.txt tools/install_releases.py
	$(call install_releases,oldest,$(OLDEST_PYTHON))
	touch $@

# On a machine with an NVIDIA GPU. Where torch and CuPy are installed, the command needs no .venv.
cuda: .venv/has-cuda
	$(BIN)/python -m benchmarks.proof $(ARGS)

# The kernels and the thread pool on aarch64, under qemu-user. It needs apt.
arm: .venv/has-serrate
	PIP="$(BIN)/python -m pip" sh tools/arm.sh $(ARGS)

# The tests of URLs against a real object store, and then `serrate pack` there, from a wheel.
CONDA ?= micromamba
WEED ?= build/seaweedfs/bin/weed
WITH_STORE := $(BIN)/python tools/with_store.py $(WEED)

store: .venv/has-tests $(WEED)
	$(WITH_STORE) $(BIN)/python -m pytest -q $(wildcard tests/*/test_urls*.py) $(ARGS)
	$(WITH_STORE) $(BIN)/python tools/pack_in_store.py

build/seaweedfs/bin/weed:
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/build/seaweedfs" \
	    --override-channels --channel conda-forge "seaweedfs>=4.18"

.venv/has-serrate: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

# uv takes a fraction of pip's time, but does not read pip's settings.
.venv/has-tests: .venv/has-serrate requirements-dev.txt
	$(INSTALL) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python $(PIP_FIND_LINKS:%=--find-links %) \
	    --requirements requirements-dev.txt
	touch $@

.venv/has-cuda: .venv/has-tests
	$(INSTALL) cupy-cuda13x
	touch $@

# fbgemm's release must match torch's.
.venv/has-peers: .venv/has-tests Makefile
	$(INSTALL) fbgemm-gpu-cpu==1.8.0
	touch $@
