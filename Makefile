PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0
CPU_WHEELS := https://download.pytorch.org/whl/cpu
MAKEFLAGS += -j2

.PHONY: demo test pytest lint wheel-check reverify

demo: .venv/installed
	$(BIN)/adlcert demo

test: pytest lint

pytest: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: .venv/installed-dev
	$(BIN)/python .ci/check_install.py

# The best published certificate of format 1, and one for a narrow network, on Debian's dataset-fashion-mnist.
reverify: .venv/installed-dev
	$(BIN)/python -m benchmarks.reverify --fashion /usr/share/datasets/fashion-mnist --only 'certificates/fashion-w*.json'

# Without a GPU, prefer a CPU build of torch to gigabytes of CUDA: one that pip already knows of, then PyTorch's own.
.venv/torch:
	$(PYTHON) -m venv .venv
	command -v nvidia-smi >/dev/null || [ "$$(uname)" != Linux ] \
		|| $(BIN)/pip install -q "$(TORCH)+cpu" 2>/dev/null \
		|| $(BIN)/pip install -q "$(TORCH)" --index-url $(CPU_WHEELS) || true
	$(BIN)/pip install -q "$(TORCH)"
	touch $@

.venv/installed: pyproject.toml .venv/torch
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml .venv/torch
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
