# Each target makes what it needs, from Python 3.11 or later alone.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
PEERS := build/peers
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
# Tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow test-all simulate chaos bench lint format constraints

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Signoff needs Python 3.11 or later; try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: $(READY)
	$(BIN)/signoff demo

# make test ARGS="tests/pure -k limit"; see docs/development.md.
test: $(READY)
	$(PYTEST) --numprocesses 4 -o testpaths="tests/stack tests/in_process tests/pure" $(ARGS)

test-slow: $(READY)
	$(PYTEST) --numprocesses 3 -o testpaths=tests/slow $(ARGS)

test-all: $(READY)
	$(PYTEST) --numprocesses 3 $(ARGS)

# make simulate SEED=7 PROPOSALS=10000, or PLACEMENT=all; see docs/simulation.md.
simulate: $(READY)
	@PYTHONPATH=tests $(BIN)/python -m simulation $(SEED:%=--seed %) $(PROPOSALS:%=--proposals %) $(GUARD_OFF:%=--guard-off %) $(if $(PLACEMENT),--placement '$(PLACEMENT)') $(ARGS)

# make chaos SEED=7 PROPOSALS=200 GUARD_OFF=once; see docs/chaos.md.
chaos: $(READY)
	PYTHONPATH=tests $(BIN)/python -m chaos $(SEED:%=--seed %) $(PROPOSALS:%=--proposals %) $(GUARD_OFF:%=--guard-off %) $(ARGS)
	SIGNOFF_TEST_BACKLOG=500 $(BIN)/pytest --quiet tests/slow/test_operations.py tests/slow/test_brokers.py -k 'backlog or many_proposals'

# make bench PARTS="race rules"; see docs/reference/performance.md.
bench: $(PEERS)/ready
	PYTHONPATH=$(CURDIR):$(CURDIR)/tests:$(CURDIR)/$(PEERS) $(BIN)/python -m benchmarks $(PARTS)

$(PEERS)/ready: benchmarks/peers.txt $(READY)
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $(PEERS) --requirement $<
	@touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Pins what the environment holds; upgrade packages in it first.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt
