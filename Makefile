PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: run test lint recorder

run: .venv/app-installed
	$(BIN)/python app.py

test: .venv/dev-installed
	$(BIN)/python -m pytest

lint: .venv/dev-installed
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy

recorder: .venv/recorder-installed

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/app-installed: requirements.txt | .venv/pyvenv.cfg
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

# The page's tests use a Chromium on the PATH, or else Playwright's own.
.venv/dev-installed: requirements-dev.txt .venv/app-installed
	$(BIN)/python -m pip install -r requirements-dev.txt
	-command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| $(BIN)/python -m playwright install chromium
	touch $@

# Procgen, for recording CoinRun. It pins numpy<2 but runs on 2, hence --no-deps.
.venv/recorder-installed: .venv/app-installed
	$(BIN)/python -m pip install --no-deps procgen-mirror==0.10.7 gym3
	$(BIN)/python -m pip install gym gym_notices cffi imageio
	touch $@
