# VENV=DIR uses that environment, and makes it if it is not there.
VENV ?= .venv
PYTHON ?= python3
# torch's build: cu130, cu126, cpu or auto. Left empty, an earlier choice stays, and the first is
# made from nvidia-smi. TORCH_INDEX names a mirror of PyTorch's index. See docs/gpus.md.
TORCH ?=
TORCH_INDEX ?=
# How many test files run at once. 0 runs them in pytest's own process.
JOBS ?= 2

BIN := $(VENV)/bin
INSTALLED := $(VENV)/.aac-sweep-installed
# An environment is set up again when the dependencies change, or when it serves another checkout.
WANTED := $(CURDIR) $(shell cat pyproject.toml constraints.txt | cksum)
PYTEST := "$(BIN)/python" -m pytest --numprocesses=$(JOBS) --dist=loadfile --no-loadscope-reorder

# The tests start Python some hundred times, and each would compile `aac` afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow bench gpu-check lint format install

# The demo is the same whatever aac.toml says.
demo: install
	AAC_TOML= "$(BIN)/python" sweeps/demo.py

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

# BENCH=--quick times smaller samples, in fewer rounds.
bench: install
	"$(BIN)/python" -m benchmarks $(BENCH)

# It installs nothing, since a GPU machine is often set up by someone else and has no network.
gpu-check:
	"$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON))" -m benchmarks.gpu_check $(CHECK)

lint: install
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

format: install
	"$(BIN)/ruff" format .
	"$(BIN)/ruff" check --fix .

install:
	@test -x "$(BIN)/python" || "$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "error: Python 3.11 or later is needed. Name one with: make PYTHON=python3.11" >&2; exit 2; }
	@test -x "$(BIN)/python" || "$(PYTHON)" -m venv "$(VENV)"
	@"$(BIN)/python" -m pip --version >/dev/null 2>&1 || "$(BIN)/python" -m ensurepip
	@"$(BIN)/python" -m scripts.install_torch "$(TORCH)" "$(TORCH_INDEX)" "$(INSTALLED)"
	@if [ "$$(cat "$(INSTALLED)" 2>/dev/null)" != "$(WANTED)" ]; then \
		echo "Installing into $(VENV). A new environment takes some minutes and about 7 GB."; \
		PYTHONWARNINGS=ignore "$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable ".[dev]" && \
		echo "$(WANTED)" > "$(INSTALLED)"; \
	fi
