VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
HAS_VERSION := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(VERSION)")' 2>/dev/null

.PHONY: install venv demo test lint check

install: venv
	@$(MAKE) --no-print-directory --silent .venv/installed

venv:
	@$(BIN)/python $(HAS_VERSION) || { \
	  $(PYTHON) $(HAS_VERSION) || { \
	    echo "dupwatch needs Python $(VERSION), and '$(PYTHON)' is missing or is another version."; \
	    echo "Get it with 'uv python install $(VERSION)', 'pyenv install $(VERSION)' or 'brew install python@$(VERSION)',"; \
	    echo "or from python.org. If you have it elsewhere: make PYTHON=/path/to/python"; \
	    exit 1; } >&2; \
	  $(PYTHON) -m venv --clear .venv; }

.venv/installed: pyproject.toml constraints.txt
	echo "Installing into .venv. The first time takes a few minutes."
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,neural]'
	touch $@

demo: install
	mkdir -p demo
	cd demo && ../$(BIN)/dupwatch run ../examples/questions.csv

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

check: lint test
