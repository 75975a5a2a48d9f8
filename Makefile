# Each target sets up what it needs in a virtual environment, $(VENV), with the Python version in
# .python-version. PYTHON=INTERPRETER selects another one.
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := configs/table/lgpma/lgpma_tiny_demo.py

.PHONY: demo test lint setup

# The marker file is checked after the script, since a rebuilt environment has none.
setup:
	@bash tools/create_venv.sh $(VENV)
	@$(MAKE) --no-print-directory --silent $(VENV)/installed

$(VENV)/installed: pyproject.toml requirements/*.txt
	echo 'Installing docmm and its dependencies into $(VENV)'
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	# Upstream requires the desktop build of OpenCV, which does not import without libGL.
	$(BIN)/python -c 'import cv2' 2>/dev/null || \
		$(BIN)/python -m pip install --quiet --force-reinstall --no-deps opencv-python-headless
	touch $@

demo: setup
	$(BIN)/docmm data synth tables --count 700 --no-system-fonts --overwrite \
		--out data/demo/train --val-out data/demo/val --val-fraction 0.04
	$(BIN)/python tools/train.py $(DEMO) --work-dir work_dirs/demo
	$(BIN)/python tools/test.py $(DEMO) work_dirs/demo/epoch_1.pth --work-dir work_dirs/demo \
		--show-dir work_dirs/demo/visualizations
	@echo 'Visualizations of labels and predictions: work_dirs/demo/visualizations/vis_data/vis_image'

test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses logical --maxprocesses 4 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
