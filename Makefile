PYTHON ?= python3
BIN := .venv/bin
BOOTSTRAP := .bootstrap/bin

.PHONY: demo install test test-slow lint bench validate models protos lock base image clean

demo: install
	$(BIN)/flcgrid up

install: .venv/.installed

test: lint
	$(BIN)/pytest

# Swarm, namespaces, SuperLink, packaging and the longest runs, which take too long for every change.
test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# PEER is a command that times DPsim, and ANDES a Python that has it. docs/benchmarks.md explains.
bench: install
	$(BIN)/python benchmarks/offline.py $(if $(PEER),--peer "$(PEER)") $(if $(ANDES),--andes "$(ANDES)")
	$(BIN)/python benchmarks/full_models.py
	$(BIN)/python benchmarks/commands.py --studies
	$(BIN)/python benchmarks/live.py
	$(BIN)/python benchmarks/one_process.py $(if $(ANDES),--andes "$(ANDES)")
	$(BIN)/python benchmarks/console.py
	GRPC_VERBOSITY=NONE $(BIN)/python benchmarks/communication.py

# Rewrite docs/validation.md. ANDES is a Python that has it.
validate: install
	$(BIN)/python benchmarks/validate.py --andes "$(ANDES)"

# Train the shipped models again. One machine and build always gives the same bytes.
MODELS := flcgrid/learning/models
models: install
	rm -f $(MODELS)/*.safetensors
	$(BIN)/flcgrid train --seed 1 --out $(MODELS)/flc_ieee39_detailed.safetensors
	$(BIN)/flcgrid train --seed 1 --controller flc-policy --out $(MODELS)/flc-policy_ieee39_detailed.safetensors
	$(BIN)/flcgrid train --seed 1 --preset physical --out $(MODELS)/flc_ieee39_physical.safetensors
	$(BIN)/flcgrid train --seed 1 --preset paper --controller flc --out $(MODELS)/flc_ieee39_paper.safetensors
	$(BIN)/flcgrid train --seed 1 --preset paper --out $(MODELS)/flc-paper_ieee39_paper.safetensors

# Regenerate flcgrid/wire from protos/.
protos: install
	PATH="$(CURDIR)/$(BIN):$$PATH" python -m grpc_tools.protoc -Iflcgrid/wire=protos \
		--python_out=. --mypy_out=quiet:. protos/*.proto
	PATH="$(CURDIR)/$(BIN):$$PATH" python -m grpc_tools.protoc -Iflcgrid/wire=protos \
		--grpc_python_out=. --mypy_grpc_out=quiet:. protos/central.proto protos/learning.proto

# Move every dependency to its newest allowed version.
lock: .bootstrap/.installed
	$(BOOTSTRAP)/python deploy/install.py relock

# Make the image's base from Debian's packages, where no image registry is reachable.
base:
	deploy/make-base.sh flcgrid-base
	grep -qs '^FLCGRID_BASE_IMAGE=' .env || echo FLCGRID_BASE_IMAGE=flcgrid-base >> .env

image: install
	$(BIN)/python -c "from flcgrid.live.launch.image import *; ensure_image(engine(), print)"

clean:
	rm -rf .venv .bootstrap build *.egg-info .*_cache .hypothesis

.bootstrap/.installed: locks/bootstrap.txt
	$(PYTHON) -m venv .bootstrap
	$(BOOTSTRAP)/pip install --quiet --disable-pip-version-check -r locks/bootstrap.txt
	touch $@

.venv/.installed: .bootstrap/.installed deploy/install.py locks/conda.txt locks/dev.txt pyproject.toml
	$(BOOTSTRAP)/python deploy/install.py dev
	$(BOOTSTRAP)/uv pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation -e .
	$(BIN)/python -m flcgrid.cli.compile_kernels
	touch $@
