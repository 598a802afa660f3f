PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint install

demo: install
	$(BIN)/mapstrata demo

# Each process has one core, and more threads would only spin against each other.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

# sam2 comes as source only. Built against the torch that is already there, it spares a second
# download of several gigabytes; its CUDA extension is not used.
.venv/installed: .python-version pyproject.toml constraints.txt
	@command -v $(PYTHON) >/dev/null || { echo "Mapstrata needs $(PYTHON). Install it, or name it: make demo PYTHON=PATH" >&2; exit 1; }
	@$(PYTHON) infra/check_platform.py
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --upgrade pip setuptools wheel
	$(BIN)/pip install --constraint constraints.txt torch torchvision numpy
	SAM2_BUILD_CUDA=0 $(BIN)/pip install --quiet --constraint constraints.txt --no-build-isolation sam2
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
