# Every target sets up .venv first. PYTHON picks the interpreter, and ARGS goes to the command.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml constraints.txt $(shell find csrc -type f)
# Training needs no extras, unless it uses Hydra's plugins.
TRAINING := $(if $(findstring sweep,$(ARGS))$(findstring launcher,$(ARGS)),.venv/with-extras,.venv/installed)

define install
@echo "Installing into .venv. After the downloads, the solver compiles without a word for two to four minutes."
@test -x $(BIN)/python || $(PYTHON) -m venv .venv
$(BIN)/python -m pip install --constraint constraints.txt --editable '$(1)'
@$(BIN)/python -m compileall -q hpfilter_train
$(BIN)/hpfilter info
@touch .venv/installed
endef

.PHONY: train test lint docs gpu-check install

train: $(TRAINING)
	$(BIN)/python train.py $(ARGS)

test: install
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The API reference, from the docstrings.
docs: install
	$(BIN)/python docs/build_api.py build/api

# Uses the torch that PYTHON already has, and installs nothing.
gpu-check:
	PYTHON=$(PYTHON) tests/gpu/check.sh

# With cubes, sweeps and the development tools.
install: .venv/with-extras

.venv/installed: $(SOURCES)
	$(call install,.)

.venv/with-extras: $(SOURCES)
	$(call install,.[dev])
	@touch $@
