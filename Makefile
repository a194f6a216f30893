PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: run test lint format docs bench soak

run: $(VENV)/.runtime
	$(BIN)/harness demo

test: lint
	$(BIN)/pytest -n auto --dist loadgroup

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
