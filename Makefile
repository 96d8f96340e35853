PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
PYTEST := $(BIN)/pytest --quiet --numprocesses auto --dist loadfile --ignore tests/spark

.PHONY: demo test test-external test-spark lint api constraints

demo: .venv/package
	$(BIN)/mrfcm demo

test: .venv/dev
	$(PYTEST) -m "not external"

test-external: .venv/dev
	$(PYTEST) -m external

test-spark: .venv/spark
	$(BIN)/pytest --quiet tests/spark

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

api: .venv/package
	$(BIN)/python scripts/api_reference.py

# Pin whatever is installed. To move to newer versions, upgrade them in .venv first.
constraints:
	$(BIN)/python -m pip list --format freeze --exclude mrfcm --exclude pip --exclude setuptools > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/package: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@

.venv/spark: .venv/dev
	$(INSTALL) ".[spark]" "pyspark[connect]"
	touch $@
