PYTHON ?= python3
VENV ?= .venv
# Twice the cores suits the tests, as many of them wait for another process.
WORKERS ?= 4
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run test pytest lint format docs bench soak

run: $(VENV)/.runtime
	$(BIN)/harness demo

test: $(VENV)/.dev
	$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: $(VENV)/.dev
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: $(VENV)/.runtime
	$(BIN)/python scripts/config_reference.py
	$(BIN)/python scripts/cli_reference.py

bench: $(VENV)/.runtime
	$(BIN)/python -m benchmarks

soak: $(VENV)/.dev
	SOAK=1 HYPOTHESIS_EXAMPLES=5000 $(BIN)/pytest -n auto -m "soak or hypothesis" --timeout 900

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	touch $@ $(VENV)/.runtime
