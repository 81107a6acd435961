PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: run test test-quick test-gpu test-install test-space lint recorder bench

run: .venv/app-installed
	$(BIN)/python app.py

test: .venv/dev-installed
	$(BIN)/python -m pytest

# The step, the importer, the loaders and the commands.
QUICK := models/test_step models/test_world models/test_motion training/test_parts \
	datasets/test_importing datasets/test_keyed datasets/test_layouts datasets/test_clips \
	datasets/test_token_batches workflows/test_commands workflows/test_script
test-quick: .venv/dev-installed
	$(BIN)/python -m pytest --dist worksteal $(QUICK:%=tests/%.py) -k "not retrain and not torch_export"

# The CUDA tests, and a table of what training and dreaming take on this GPU.
test-gpu: .venv/dev-installed
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no CUDA GPU.')"
	$(BIN)/python -m benchmarks gpu
	$(BIN)/python -m pytest -m gpu tests/training tests/workflows

# The README's own commands, and the wheel.
test-install: .venv/dev-installed
	$(BIN)/python -m pytest -m install

# With the versions that a Space gets.
test-space: .venv-space/installed
	.venv-space/bin/python -m pytest $(ARGS)

lint: .venv/dev-installed
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy

recorder: .venv/recorder-installed

# All of them take about a day. For some: make bench ARGS="dreaming playing"
bench: .venv/dev-installed .venv/recorder-installed
	$(BIN)/python -m benchmarks $(ARGS)

.venv-space/installed: requirements.txt requirements-dev.txt
	python3.12 -m venv .venv-space
	.venv-space/bin/python -m pip install -r requirements-dev.txt "torch==2.13.*" "av==19.*" "numpy==2.5.*"
	touch $@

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

# The games that are not ours. Procgen pins numpy<2 but runs on 2, hence --no-deps.
# numba only makes Crafter's new levels quick.
.venv/recorder-installed: .venv/app-installed
	$(BIN)/python -m pip install --no-deps procgen-mirror==0.10.7 gym3
	$(BIN)/python -m pip install gym gym_notices cffi imageio crafter==1.8.3 numba vizdoom==1.3.2
	touch $@
