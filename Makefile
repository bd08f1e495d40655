PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-long test-newest chaos bench lint format

demo: .venv/installed
	$(BIN)/orchestrator run examples/source_review/team.yaml -i folder=orchestrator

# These search many seeds or crash points, build a wheel or start benchmarks.
LONG := tests/simulation tests/engine/step/test_programs_on_the_engine.py \
	tests/engine/step/test_scheduler_fuzz.py tests/test_wheel.py tests/test_benchmarks.py \
	tests/test_examples.py

# The tests start hundreds of processes, and each would compile the source again.
# Many wait for a lease or a server, so it takes more than one test to keep a core busy.
test: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 4 --dist worksteal $(LONG:%=--ignore=%) $(ARGS)

test-long: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 3 --dist worksteal $(LONG) $(ARGS)

# The quick tests, on the newest Python that conda-forge has and the dependencies install on.
NEWEST_PYTHON ?= 3.15
NEWEST := .venv/python$(NEWEST_PYTHON)
test-newest: $(NEWEST)/installed-dev
	PYTHONDONTWRITEBYTECODE= $(NEWEST)/bin/pytest --quick -n 3 --dist worksteal $(ARGS)

FAULTS ?= 100
chaos: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest tests/chaos --chaos $(FAULTS) $(ARGS)

bench: .venv/installed
	@exec $(BIN)/python -m benchmarks $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed

$(NEWEST)/bin/pip:
	micromamba create -y -q -p $(CURDIR)/$(NEWEST) -c conda-forge python=$(NEWEST_PYTHON) pip

$(NEWEST)/installed-dev: pyproject.toml | $(NEWEST)/bin/pip
	$(NEWEST)/bin/pip install --quiet --no-compile --editable '.[dev]'
	@touch $@

.PHONY: cluster
cluster: CODE = examples/source_review/team.yaml
cluster: .venv/installed
	@exec $(BIN)/python -m deploy.cluster $(CODE)
