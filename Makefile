PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
SWEEPS := runs/stored
LAB_SETTINGS := .venv/share/jupyter/lab/settings

.PHONY: all test lint lab lab-copy html bench sweeps

all: $(READY)  ## execute the notebooks; rebuild figures/, data/ and docs/replication.md
	$(BIN)/delaylib reproduce
	$(BIN)/python scripts/replication.py

test: $(READY)  ## unit tests, and every notebook against its committed outputs
	$(BIN)/pytest -n auto --dist loadscope --nbval --nbval-current-env \
		--nbval-cell-timeout 300 --nbval-sanitize-with tests/timings.cfg

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: $(READY) lab-copy  ## Jupyter refuses root, the usual user in a container, unless told
	mkdir -p $(LAB_SETTINGS)
	cp book/lab.json $(LAB_SETTINGS)/overrides.json
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter lab lab \
		--LabApp.default_url=/lab/tree/notebooks/00_overview.ipynb \
		$$(test $$(id -u) = 0 && echo --allow-root)

# JupyterLab saves unasked, so it gets a copy. A notebook already there is the reader's, and stays.
lab-copy:
	mkdir -p lab/notebooks
	cp -R README.md LICENSE CITATION.cff docs data figures lab/
	for notebook in notebooks/*.ipynb; do test -e "lab/$$notebook" || cp "$$notebook" lab/notebooks/; done

html: $(READY)  ## the book, from the notebooks' stored outputs
	rm -rf .book
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir book --doctree-dir .book/doctrees . .book/html
	rm -rf html
	mv .book/html html
	@echo "Start reading at html/index.html"

bench: $(READY)
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[bench]'
	$(BIN)/python -m benchmarks

# From scratch each time, because a sweep's folder refuses results from changed code.
sweeps: $(READY)  ## rebuild the sweeps that notebook 10 reads; then run `make`
	rm -rf $(SWEEPS)
	$(BIN)/delaylib sweep 01 noise_std=0.03,0.1,0.3,0.6,1 max_delay=1,3,7,15 seed=0:20 \
		monte_carlo_runs=1 --table-only --out $(SWEEPS)/noise
	$(BIN)/delaylib sweep 04 \
		'deltas=[0.0],[0.02],[0.05],[0.1],[0.15],[0.2],[0.3],[0.4],[0.5],[0.75],[1.0],[1.5],[2.0]' \
		start=100,10000 monte_carlo_runs=1 --table-only --out $(SWEEPS)/delta
	cp $(SWEEPS)/noise/results.csv data/inputs/sweep_noise.csv
	cp $(SWEEPS)/delta/results.csv data/inputs/sweep_delta.csv

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Python 3.15 or later is needed: make PYTHON=python3.15")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
