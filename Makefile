PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: all test lint lab html bench

all: $(READY)  ## execute the notebooks; rebuild figures/ and data/
	$(BIN)/delaylib reproduce

test: $(READY)  ## unit tests, and every notebook against its committed outputs
	$(BIN)/pytest -n auto --dist loadscope --nbval --nbval-current-env \
		--nbval-cell-timeout 300 --nbval-sanitize-with tests/timings.cfg

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter lab notebooks

html: $(READY)  ## the notebooks as linked pages, in html/
	$(BIN)/delaylib html

bench: $(READY)
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[bench]'
	$(BIN)/python -m benchmarks

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.13")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
