PYTHON ?= python3
BIN := .venv/bin

.PHONY: run install install-dev test lint test-slow resolve bench hard-cases demo-data breakout readme-gif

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

# Both ways to install must resolve from wheels alone, on each system and Python.
SYSTEMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc
resolve: install-dev
	$(BIN)/pip install --quiet uv
	for system in $(SYSTEMS); do for python in 3.11 3.12 3.13 3.14; do \
		for wanted in "requirements.txt requirements-dev.txt" "pyproject.toml --extra all"; do \
			echo "$$system $$python $$wanted"; \
			MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip compile --quiet $$wanted --python-platform $$system \
				--python-version $$python --only-binary :all: --no-binary rollscope >/dev/null || exit; \
		done; done; done

# Run these on an otherwise idle machine. BENCH=scan runs one.
BENCH ?= $(filter-out _%,$(basename $(notdir $(wildcard benchmarks/*.py))))
bench: install-dev
	status=0; for name in $(BENCH); do echo; echo "## $$name"; $(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

# Three seeds of each, in build/hard-cases. `make hard-ant` runs one, and any of them resumes where it stopped.
hard-cases: hard-ant hard-breakout hard-drex hard-airl

hard-%: install
	$(BIN)/python -m benchmarks.hard_cases.$* $(SEEDS)

# Each step skips what exists. Delete a folder of data/demo to make it again.
demo-data: install
	for step in agents rollouts failures stress comparisons rewards hierarchy metrics demos imitation demos teams team_results training; do $(BIN)/python -m data.recipe.$$step || exit; done

# A Breakout agent in build/breakout, for trying Atari.
breakout: install
	$(BIN)/python -m data.recipe.breakout

readme-gif: install-dev
	$(BIN)/python -m data.recipe.readme_gif

include football.mk
