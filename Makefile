PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo test test-gpu lint book readme install

demo: $(READY)  ## Train the demo's models and render its book
	$(BIN)/perturbqa reproduce --preset demo

test: $(READY)
	$(BIN)/pytest

test-gpu: $(READY)  ## The tests that need a GPU
	PERTURBQA_TEST_GPU=1 $(BIN)/pytest tests/model/test_gpu.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

book: $(READY)  ## Render the published book from the committed records
	$(BIN)/jupyter-book build . --all -W --keep-going

readme: $(READY)  ## Rewrite the README's figure and findings from the published records
	$(BIN)/python -m perturbqa.analysis.readme

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "perturbqa needs Python 3.11 or later; try: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
