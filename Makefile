PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test check

demo: $(VENV)/.with-plot
	$(VENV)/bin/natjax demo

test: $(VENV)/.with-test
	$(VENV)/bin/pytest -n 2 --dist loadfile

check: $(VENV)/.with-dev
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
