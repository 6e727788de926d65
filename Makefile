PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the tests and benchmarks run on. Users may install any that pyproject.toml admits.
TORCH ?= torch==2.13.0

.PHONY: install demo test lint

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-deps uv $(TORCH)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[dev]' $(TORCH)
	touch $@

demo: install
	$(BIN)/sandi-sc demo

test: install
	$(BIN)/pytest -q

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
