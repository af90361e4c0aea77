# Each target builds .venv if it is missing, incomplete or outdated.
#   make run ARGS="dataset=musk2 cv.repeats=2"
#   make test PYTHON=python3.15

ARGS ?= dataset=musk1 method=svrsvm
PYTEST_FLAGS ?=

# The version in .python-version if it is installed, else any supported one. The second probe runs outside the
# repository, because pyenv refuses to start any interpreter here if that version is missing.
PROBE := -c 'import sys; sys.exit(1) if sys.version_info < (3, 14) else print(sys.executable)' 2>/dev/null
PYTHON ?= $(shell for name in python$$(cat .python-version) python3 python3.15; do \
	$$name $(PROBE) && break; (cd / && $$name $(PROBE)) && break; done)

VENV_PYTHON := .venv/bin/python
VENV_IS_USABLE := $(shell $(VENV_PYTHON) -c 'import pip, sys; sys.version_info < (3, 14) or print(1)' 2>/dev/null)
# Nothing is compiled from source. antlr4 is pure Python, but has no wheel.
INSTALL := $(VENV_PYTHON) -m pip install --only-binary :all: --no-binary antlr4-python3-runtime \
	--constraint constraints.txt --editable

# Without bytecode, every start compiles the libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint docs rebuild
.NOTPARALLEL:

run: .venv/installed
	$(VENV_PYTHON) run.py $(ARGS)

test: .venv/installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(VENV_PYTHON) -m pytest -q -n 2 -m "not slow and not torch" $(PYTEST_FLAGS)

lint: .venv/installed-dev
	$(VENV_PYTHON) -m ruff check
	$(VENV_PYTHON) -m ruff format --check
	$(VENV_PYTHON) -m mypy

docs: .venv/installed-docs
	$(VENV_PYTHON) -m mkdocs build
	@echo "Open site/index.html in a browser."

# Each stamp file is written last, so an interrupted step is repeated.
.venv/created: $(if $(VENV_IS_USABLE),,rebuild)
	@"$(PYTHON)" $(PROBE) >/dev/null || { echo "Python 3.14 or later is required: make PYTHON=/path/to/python3.14" >&2; exit 1; }
	$(if $(VENV_IS_USABLE),,"$(PYTHON)" -m venv --clear .venv)
	@touch $@

.venv/installed: pyproject.toml constraints.txt .venv/created
	$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt .venv/created
	$(INSTALL) ".[dev]"
	@touch $@ .venv/installed

.venv/installed-docs: pyproject.toml constraints.txt .venv/created
	$(INSTALL) ".[docs]"
	@touch $@ .venv/installed
