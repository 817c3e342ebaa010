PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bundle

demo: .venv/installed
	$(BIN)/offnorm demo --data-dir demo-data

# Most tests wait on a socket, so more workers than cores pay.
# They start hundreds of commands, none of which should have to compile the source again.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q offnorm agent models sim
	$(BIN)/pytest -n 4 --dist loadfile $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bundle:
	deploy/bundle.sh

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing into .venv; the first time takes about a minute.'
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
