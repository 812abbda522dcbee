PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# One more than the cores, as tests also wait for timeouts and servers.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(os.cpu_count() + 1)')

.PHONY: demo test test-oldest test-newest other-environments lint benchmarks

demo: $(VENV)/.with-plugin
	$(BIN)/python example_project/demo.py

test: $(VENV)/.with-test
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

test-oldest: $(VENV)/oldest/.installed
	$(VENV)/oldest/bin/pytest -q tests/git/test_ci_gate.py \
		$(foreach name,outcomes comparisons flags hooks metrics,tests/e2e/test_$(name).py) $(ARGS)

test-newest: $(VENV)/newest/.installed
	$(VENV)/newest/bin/python --version
	$(VENV)/newest/bin/pytest -q tests/unit tests/e2e/test_tutorial.py $(ARGS)

other-environments: $(VENV)/oldest/.installed $(VENV)/newest/.installed

lint: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.with-benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python $(VENV)/oldest/bin/python:
	$(PYTHON) -m venv $(@:/bin/python=)

$(VENV)/newest/bin/python:
	@command -v micromamba >/dev/null || { \
		echo "The newest Python comes from conda-forge: put micromamba on PATH," \
			"or make $(VENV)/newest a virtual environment of that Python yourself." >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(VENV))/newest --channel conda-forge python pip

$(VENV)/oldest/.installed: PACKAGES := pytest==8.0.0 pytest-benchmark==4.0.0
$(VENV)/newest/.installed: PACKAGES := hypothesis pandas scipy
$(VENV)/%/.installed: pyproject.toml | $(VENV)/%/bin/python
	$(@D)/bin/python -m pip install --quiet --editable . $(PACKAGES)
	touch $@

$(VENV)/.with-plugin: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
