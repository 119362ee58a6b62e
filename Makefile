PYTHON ?= python3
PIP_FLAGS ?=
INSTALL ?= .venv/bin/python -m pip install
PYTEST := .venv/bin/pytest -n auto --maxprocesses 4 --dist worksteal
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := 1

.PHONY: run adapt test test-all test-quick lint bench

run: .venv/installed | data/site-d
	.venv/bin/rankshift run
	@echo "Next: make adapt answers site-d's frames for you, adapts a model to it, and ships that."

# Answers that you saved from the labelling page are used as they are.
adapt: .venv/installed-onnx | data/site-d labelling/site-d/to_label.csv
	test -e answers.csv || test -e labelling/site-d/answers.csv || \
		.venv/bin/python -m rankshift.datasets.demo answers.csv --answer labelling/site-d/to_label.csv
	.venv/bin/rankshift run
	.venv/bin/rankshift finalize efficientnet-local --out final

labelling/site-d/to_label.csv: | .venv/installed data/site-d
	.venv/bin/rankshift run

test: .venv/installed-dev
	$(PYTEST) -m "not extended" $(PYTEST_FLAGS)

test-all: .venv/installed-dev
	$(PYTEST) $(PYTEST_FLAGS)

test-quick: .venv/installed-dev
	$(PYTEST) -m "not slow" $(PYTEST_FLAGS)

lint: .venv/installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv/installed-dev
	.venv/bin/mypy src benchmarks
	for name in training probe idle_run audit galar tables report resampling scan events; do \
		.venv/bin/python benchmarks/$$name.py || exit 1; \
	done

data/site-d: | .venv/installed
	.venv/bin/python -m rankshift.datasets.demo data

.venv/installed: pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	$(INSTALL) $(PIP_FLAGS) --editable .
	touch $@

.venv/installed-onnx: .venv/installed
	.venv/bin/python -m pip install --quiet $(PIP_FLAGS) --editable ".[onnx]"
	touch $@

.venv/installed-dev: pyproject.toml
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	$(INSTALL) $(PIP_FLAGS) --editable ".[dev]"
	touch .venv/installed .venv/installed-onnx $@
