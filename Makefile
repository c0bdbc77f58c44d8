PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TESTS ?= tests/codegen tests/conv

.PHONY: demo test test-avx2 test-arm test-windows lint api fuzz bench clean

demo: $(VENV)/.examples
	$(BIN)/python examples/burgers_pinn.py

test: $(VENV)/.test
	$(BIN)/pytest -q -n 2 --dist worksteal

# AVX2 machines get other tiles and vector widths. Any x86-64 CPU since Haswell can run this.
test-avx2: $(VENV)/.test
	JITGRAPH_CPU=haswell $(BIN)/pytest -q -n 2 --dist worksteal tests/codegen tests/conv tests/ops/test_native.py

# The back end's tests under qemu and under wine. See docs/platforms.md.
test-arm: build/aarch64/python
	PYTHONPATH="$(CURDIR)" $< -m pytest -q $(TESTS)

test-windows: build/windows/python
	PYTHONPATH="$(CURDIR)" $< -m pytest -q $(TESTS) </dev/null

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The type stubs and the tables of docs/api.md.
api: $(VENV)/.lint
	$(BIN)/python scripts/generate_api.py

fuzz: $(VENV)/.test
	$(BIN)/python tests/fuzz/run.py

# The peers get a venv of their own: they are large, and they pin NumPy.
bench: .venv-peers/.installed
	.venv-peers/bin/python benchmarks/compare.py --suite core --engines jitgraph,torch,torch-compile,jax --rounds 2
	.venv-peers/bin/python benchmarks/compare.py --suite field --engines jitgraph,torch,torch-compile,jax,onnxruntime --rounds 2

clean:
	rm -rf $(VENV) .venv-peers build dist *.egg-info

build/aarch64/python: scripts/emulate_arm.sh
	sh $< $(@D)

build/windows/python: scripts/emulate_windows.sh
	sh $< $(@D)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra of pyproject.toml.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@

.venv-peers/.installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install -q -r benchmarks/requirements.txt -e .
	touch $@
