PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the tests and benchmarks run on. Users may install any that pyproject.toml admits.
TORCH ?= torch==2.13.0

.PHONY: install demo test tutorials lint docs package

install: $(VENV)/installed

# pip fetches torch, as uv would not see a CPU build that pip is configured to find.
$(VENV)/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-deps --no-compile uv $(TORCH)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable '.[dev]' $(TORCH)
	touch $@

demo: install
	$(BIN)/sandi-sc demo

test: install
	$(BIN)/pytest -q

tutorials: install
	$(BIN)/pytest -q -m tutorials

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry src

# The source is the repository's root, so the pages' relative links are the same here as on a git host.
docs: install
	rm -rf docs/generated docs/_build
	$(BIN)/sphinx-build -q -W -b html -c docs -d docs/_build/doctrees $(SPHINXOPTS) . docs/_build/html

package: install
	bash .ci/check_package $(BIN) $(TORCH)
