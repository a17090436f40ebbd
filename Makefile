PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile
STEP := $(wildcard probing/training/compiled/*.cpp probing/training/compiled/*.h)

.PHONY: demo test test-all lint

demo: .venv/installed
	$(BIN)/python train.py -m experiment=demo
	$(BIN)/python analyze.py sweep=latest

test: .venv/installed-dev
	$(PYTEST) -m 'not slow'

test-all: .venv/installed-dev
	$(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 14) else "Needs Python 3.11 to 3.13. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock $(STEP) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock $(STEP) | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch .venv/installed $@
