PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
# Where pip gets torch, for a build without CUDA or for an older driver. PyTorch's install page gives the address.
TORCH_INDEX ?=
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
TORCH_CHOICE := $(if $(TORCH_INDEX),$(VENV)/.torch-$(firstword $(shell echo '$(TORCH_INDEX)' | cksum)))
# Colab's Python, and the environment that gets Colab's versions of packages.
COLAB_PYTHON ?= python3.13
COLAB_VENV ?= out/colab-venv

.PHONY: demo test test-all test-gpu test-colab lint book lab readme install

demo: $(READY)  ## Train the demo's models and render its book
	$(BIN)/perturbqa reproduce --preset demo

test: $(READY)
	$(PYTEST) -m 'not slow'

test-all: $(READY)  ## Also the tests that build a whole book or a wheel, or need real data or a real model
	$(PYTEST)

test-gpu: $(READY)  ## The tests that need a GPU
	PERTURBQA_TEST_GPU=1 $(BIN)/pytest tests/model/test_gpu.py

test-colab: $(COLAB_VENV)/.installed  ## Run every notebook under Colab's versions, and fail on any warning
	PERTURBQA_TEST_COLAB=1 $(COLAB_VENV)/bin/pytest tests/book/test_colab_versions.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

book: $(READY)  ## Render the published book from the committed records
	$(BIN)/jupyter-book build . --all -W --keep-going

lab: $(READY)  ## Open the notebooks in JupyterLab
	$(PIP) --editable '.[lab]'
	$(BIN)/jupyter-lab notebooks

readme: $(READY)  ## Rewrite the README's figure from the published records
	$(BIN)/papermill notebooks/index.ipynb - -p figure_file book/headline.svg > /dev/null

install: $(READY)

$(READY): pyproject.toml constraints.txt $(TORCH_CHOICE) | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	touch $@

$(VENV)/.torch-%: constraints.txt | $(BIN)/pip
	rm -f $(VENV)/.torch-*
	$(BIN)/pip uninstall --quiet --yes torch
	$(BIN)/pip install --quiet --no-deps --index-url '$(TORCH_INDEX)' "$$(grep '^torch==' constraints.txt)"
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "perturbqa needs Python 3.11 or later; try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

# In two steps, as on Colab: what is there already, and then perturbqa with whatever it has to replace.
$(COLAB_VENV)/.installed: pyproject.toml colab-requirements.txt | $(COLAB_VENV)/bin/pip
	$(COLAB_VENV)/bin/pip install --quiet --no-warn-conflicts --requirement colab-requirements.txt
	$(COLAB_VENV)/bin/pip install --quiet --editable . hypothesis pytest
	touch $@

$(COLAB_VENV)/bin/pip:
	$(COLAB_PYTHON) -m venv $(COLAB_VENV)
