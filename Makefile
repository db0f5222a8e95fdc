PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint plants-model mask-rcnn-model

# Installed in place, so that the models and presets beside the package are the ones used.
.venv/installed: setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev,sam,cluster,mask2former,rf-detr,yolo]"
	touch $@

demo: .venv/installed
	$(BIN)/orthoseg run sample_data/trial.tif -o demo_survey --overwrite \
		--plots sample_data/plots.geojson --quadrats sample_data/quadrats.geojson \
		--harvest sample_data/harvest.csv --in-rows --spacing 48cm

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The bundled model's second stage, from the weights of the first. Up to 80 minutes of one core.
plants-model: .venv/installed
	mkdir -p build/first-stage
	git archive 7e4ac4c models/plants | tar -x -C build/first-stage
	OMP_NUM_THREADS=1 $(BIN)/orthoseg train models/plants.toml -o build/plants --overwrite
	cp build/plants/* models/plants/

# The bundled Mask R-CNN, on the backbone and neck of an earlier LeafInst. 40 minutes of one core.
mask-rcnn-model: .venv/installed
	mkdir -p build/plants-75ddb68
	git archive 75ddb68:models/plants | tar -x -C build/plants-75ddb68
	OMP_NUM_THREADS=1 $(BIN)/orthoseg train models/mask-rcnn.toml -o build/mask-rcnn --overwrite
	cp build/mask-rcnn/* models/mask-rcnn/
