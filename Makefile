PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# One more than the cores, as tests also wait for timeouts and servers.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(os.cpu_count() + 1)')

.PHONY: demo test test-oldest lint benchmarks

demo: $(VENV)/.with-plugin
	$(BIN)/python example_project/demo.py

test: $(VENV)/.with-test
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

test-oldest: | $(VENV)/oldest/bin/python
	$(VENV)/oldest/bin/python -m pip install --quiet --editable . hypothesis pytest-xdist \
		'pytest==8.0.0' 'pytest-benchmark==4.0.0'
	$(VENV)/oldest/bin/pytest -n auto tests/git/test_ci_gate.py \
		$(foreach name,outcomes comparisons flags hooks metrics,tests/e2e/test_$(name).py)

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.with-benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python $(VENV)/oldest/bin/python:
	$(PYTHON) -m venv $(@:/bin/python=)

$(VENV)/.with-plugin: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
