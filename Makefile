PYTHON ?= python3
# Where PyTorch publishes its builds without CUDA. `make TORCH_INDEX=` takes PyPI's build instead.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
CPU_TORCH := $(INSTALL) --no-deps '$(shell grep '^torch==' constraints.txt)+cpu'

.PHONY: demo test install

demo: .venv/installed-search
	$(BIN)/ravel demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

install: .venv/installed-dev

.venv/installed-search: pyproject.toml .venv/prepared
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml .venv/prepared
	$(INSTALL) --editable '.[dev]'
	touch .venv/installed-search $@

# On Linux, PyPI's torch brings several GB of CUDA libraries. With no NVIDIA card, install the CPU
# build first: from pip's own sources if they have it, and otherwise from PyTorch's index.
.venv/prepared: constraints.txt
	$(PYTHON) -m venv .venv
	@if [ -n "$(TORCH_INDEX)" ] && [ "$$(uname)" = Linux ] && ! nvidia-smi -L > /dev/null 2>&1; then \
	    echo "No NVIDIA card: installing torch's CPU build."; \
	    $(CPU_TORCH) 2> /dev/null \
	    || $(CPU_TORCH) --index-url '$(TORCH_INDEX)' --retries 1 --timeout 15 2> /dev/null \
	    || echo "Could not get it from $(TORCH_INDEX). Going on with PyPI's build, of several GB." >&2; \
	fi
	touch $@
