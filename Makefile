PYTHON ?= python3
BIN := .venv/bin

.PHONY: run install install-dev test lint test-slow bench demo-data breakout readme-gif

run: install
	$(BIN)/rollscope

install: .venv/installed

install-dev: .venv/installed-dev

.venv/installed: requirements.txt pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt
	touch $@

.venv/installed-dev: requirements-dev.txt .venv/installed
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Training checks that take minutes each.
test-slow: install-dev
	$(BIN)/pytest -s -m slow --timeout 0

# Run these on an otherwise idle machine. BENCH=scan runs one.
BENCH ?= $(filter-out _%,$(basename $(notdir $(wildcard benchmarks/*.py))))
bench: install-dev
	status=0; for name in $(BENCH); do echo; echo "## $$name"; $(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

# Each step skips what exists. Delete a folder of data/demo to make it again.
demo-data: install
	for step in agents rollouts failures stress comparisons rewards hierarchy metrics demos imitation demos teams team_results training; do $(BIN)/python -m data.recipe.$$step || exit; done

# A Breakout agent in build/breakout, for trying Atari.
breakout: install
	$(BIN)/python -m data.recipe.breakout

readme-gif: install-dev
	$(BIN)/python -m data.recipe.readme_gif

include football.mk
