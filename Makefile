# Each target makes the environment that it needs. TF-Agents needs Python 3.11.
PYTHON ?= $(shell for p in python3.11 python3; do $$p -c '' 2>/dev/null && echo $$p && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
BENCHMARKS := encode encode_tflite fit read read_tables runtime generated_c serving wide epoch quantile_transform es_overhead
# Each worker takes a long run of tests, which share fixtures, and at the end helps the other.
PYTEST_FLAGS := -q -n 2 --dist worksteal
BACKEND_jax := jax
BACKEND_torch := 'torch==2.13.*'

.PHONY: environments demo test test-jax test-torch test-slim lint bench clrs-check clrs-bench control-bench table-bench

demo: $(VENV)/installed
	$(BIN)/tfops demo

# All that .ci/run needs, which `make -j` installs side by side.
environments: $(VENV)/installed-test .venv-lint/installed .venv-jax/keras

# Everything runs under legacy Keras, and what concerns Keras runs again under Keras 3.
# An export from JAX needs both it and TensorFlow.
test: $(VENV)/installed-test
	TF_USE_LEGACY_KERAS=1 $(BIN)/pytest $(PYTEST_FLAGS)
	TF_USE_LEGACY_KERAS=0 $(BIN)/pytest $(PYTEST_FLAGS) -m both_keras
	TF_USE_LEGACY_KERAS=0 KERAS_BACKEND=jax $(BIN)/pytest -q tests/export -m backends

# The layers' tests, on the slim package with Keras and another back end, and no TensorFlow.
test-jax test-torch: test-%: .venv-%/keras
	KERAS_BACKEND=$* TF_USE_LEGACY_KERAS=0 .venv-$*/bin/pytest $(PYTEST_FLAGS) tests/layers -m backends

test-slim: $(VENV)/installed-test
	rm -rf .venv-slim slim/build
	$(PYTHON) -m venv .venv-slim
	.venv-slim/bin/pip install -q ./slim
	TFOPS_SLIM_VENV=.venv-slim $(BIN)/pytest -q tests/test_slim.py

# mypy has its own environment, since TF-Agents pins a typing-extensions that is too old for it.
lint: $(VENV)/installed-test .venv-lint/installed
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	PYTHONPATH=. .venv-lint/bin/lint-imports --no-cache
	.venv-lint/bin/mypy --python-executable $(BIN)/python -p tfops

bench: $(VENV)/installed-bench
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

clrs-check: .venv-clrs/installed
	.venv-clrs/bin/python -m benchmarks.clrs_check

clrs-bench: .venv-clrs/installed
	.venv-clrs/bin/python -m benchmarks.clrs_speed

control-bench: $(VENV)/installed .venv-control/installed
	$(BIN)/python -m benchmarks.control $(FLAGS)

table-bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks.tables $(FLAGS)

$(VENV)/installed: setup.py slim/requirements.txt
	@$(PYTHON) -c 'import sys; sys.version_info[:2] == (3, 11) or sys.exit("This needs Python 3.11. Install it, or run: make PYTHON=/path/to/python3.11")'
	$(PYTHON) -m venv $(VENV)
	@echo "Installing tfops and TensorFlow into $(VENV), which takes a few minutes."
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/installed-test: $(VENV)/installed
	$(BIN)/pip install -q -e '.[test]'
	touch $@

$(VENV)/installed-bench: $(VENV)/installed-test
	$(BIN)/pip install -q -e '.[bench]'
	touch $@

.venv-jax/keras .venv-torch/keras: .venv-%/keras: slim/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q ./slim 'keras>=3.12,<4' $(BACKEND_$*) \
	  hypothesis pandas polars pytest pytest-xdist scikit-learn
	touch $@

.venv-lint/installed: Makefile
	$(PYTHON) -m venv .venv-lint
	.venv-lint/bin/pip install -q 'ruff~=0.17.8' 'mypy~=2.5.0' 'import-linter~=2.0'
	touch $@

.venv-%/installed: benchmarks/%-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	touch $@
