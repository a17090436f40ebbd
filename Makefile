PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadfile
STEP := $(wildcard probing/training/compiled/*.cpp probing/training/compiled/*.h)

.PHONY: demo test test-all test-transformers5 test-ray lint reference

demo: .venv/installed
	$(BIN)/python train.py -m experiment=demo
	$(BIN)/python analyze.py sweep=latest

test: .venv/installed-dev
	$(PYTEST) -m 'not slow'

test-all: .venv/installed-dev
	$(PYTEST)

test-transformers5: .venv/transformers5/installed
	.venv/transformers5/bin/python -m pytest --numprocesses 2 --dist loadfile tests/features tests/corpus

test-ray: .venv/ray/installed
	REQUIRE_RAY=1 .venv/ray/bin/python -m pytest tests/cli/test_launchers.py -k ray

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reference: .venv/installed
	$(BIN)/python docs/make_reference.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 14) else "Needs Python 3.11 to 3.13. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock $(STEP) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock $(STEP) | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch .venv/installed $@

# A second environment, which holds only what is installed into it and finds all else in the first.
define overlay
$(BIN)/python -m venv --clear $(@D)
$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
	> "$$($(@D)/bin/python -c 'import site; print(site.getsitepackages()[0])')/base.pth"
endef

.venv/transformers5/installed: .venv/installed-dev
	$(overlay)
	$(@D)/bin/python -m pip install --quiet --no-warn-conflicts transformers==5.27.1
	touch $@

# Ray's launcher needs cloudpickle<3, which conflicts with joblib in the first environment.
.venv/ray/installed: .venv/installed-dev .ci/ray.lock
	$(overlay)
	$(@D)/bin/python -m pip install --quiet --no-warn-conflicts --requirement .ci/ray.lock
	touch $@
