# Each target first sets up .venv if it needs to. `make demo PHOTO=room.jpg` tours your own photo.
# With PAINT="a sunlit kitchen", demo and explore paint with the outpaint generator, a 2.7 GB download.
PYTHON ?= python$(shell cat .python-version)
MOVES ?= forward 0.4, left 20, right 40, return
export PHOTO MOVES PAINT

EXTRA := demo$(if $(value PAINT),+diffusion)
COMMA := ,
BIN := .venv/bin
MOTORCYCLE := import skimage.data; print(skimage.data.data_dir + "/motorcycle_left.png")

.PHONY: demo explore test conformance lowest lint

demo: .venv/installed-$(EXTRA)
	$(BIN)/vmem render "$${PHOTO:-$$($(BIN)/python -c '$(MOTORCYCLE)')}" --path "$$MOVES" $${PAINT:+--prompt "$$PAINT"} -o tour.mp4

explore: .venv/installed-$(EXTRA)
	$(BIN)/vmem explore "$${PHOTO:-$$($(BIN)/python -c '$(MOTORCYCLE)')}" $${PAINT:+--prompt "$$PAINT"}

# Kernels are compiled as the command line compiles them, which is sooner.
test: .venv/installed-dev
	NUMBA_OPT=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

conformance: .venv/installed-dev
	$(BIN)/pytest -q --full tests/seva tests/cut3r

# The tests, or those in TESTS, on the oldest releases that pyproject.toml allows.
lowest: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --python .venv/lowest --resolution lowest-direct --editable ".[dev]"
	.venv/lowest/bin/pytest -q $(or $(TESTS),-n auto --maxprocesses 4)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable ".[$(subst +,$(COMMA),$*)]"
	touch $@

$(BIN)/pip:
	@command -v $(PYTHON) >/dev/null || { echo "There is no $(PYTHON); install it, or run make PYTHON=its/path" >&2; exit 1; }
	$(PYTHON) -m venv .venv
