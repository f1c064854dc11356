PYTHON ?= python3
OPTIONS := SOURCE TARGET PARAMS OUT LABELS NOTEBOOK SET CORPUS DAYS BENCH CORRECTED_SOURCE CORRECTED_TARGET

# Options come from the command line only, and reach the shell as variables, never as code.
$(foreach name,$(OPTIONS),$(eval override $(name) := \
	$$(if $$(filter command line,$$(origin $(name))),$$(value $(name)))))
export $(OPTIONS)
export PYTHONPATH := $(CURDIR)

# An active conda environment that has our packages, as environment.yml's does, is used as it is.
HAS_PACKAGES := import importlib.util as u; \
	print(*["yes"] * all(map(u.find_spec, "jupytext papermill myst_nb nbval torch umap".split())))
ifeq ($(if $(CONDA_PREFIX),$(shell "$$CONDA_PREFIX/bin/python" -c '$(HAS_PACKAGES)' 2>/dev/null)),yes)
PY := "$$CONDA_PREFIX/bin/python"
else
PY := .venv/bin/python
FOR_USE := .venv/.for-use
FOR_WORK := .venv/.for-work
endif

FLOWS := $${SOURCE:+--source "$$SOURCE"} $${TARGET:+--target "$$TARGET"}
REPORT := $(PY) -m nids_lib.report $(FLOWS) $${PARAMS:+--params "$$PARAMS"} \
	$${LABELS:+--labels "$$LABELS"} $${NOTEBOOK:+--notebook "$$NOTEBOOK"} $${SET:+--set "$$SET"} \
	$${CORRECTED_SOURCE:+--set "corrected.source=$$CORRECTED_SOURCE"} \
	$${CORRECTED_TARGET:+--set "corrected.target=$$CORRECTED_TARGET"} --out "$${OUT:-report/build}"

# UMAP compiles itself on first use, and keeps the result beside its files.
COMPILE_UMAP := @$(PY) -W ignore -c 'import umap'

.PHONY: help report lab handout test lint data bench reference snapshots room

help: ## list the targets
	@sed -n 's/^\([a-z]*\):.*## /\1|/p' Makefile | awk -F '|' '{printf "make %-10s %s\n", $$1, $$2}'

report: $(FOR_USE) ## build the report [SOURCE= TARGET= PARAMS= OUT= LABELS= NOTEBOOK= SET=name=value]
	@$(REPORT)

lab: $(FOR_USE) ## open the notebooks in JupyterLab, with the same options; saving one updates its script
	@$(REPORT) --lab

handout: $(FOR_USE) ## write the notebooks without their solutions, for a class [OUT= NOTEBOOK=]
	@$(REPORT) --handout

# In the order that tests/conftest.py sets.
test: $(FOR_WORK) ## run the unit, notebook and browser tests
	$(PY) -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: $(FOR_WORK) ## check style and types
	$(PY) -m ruff check
	$(PY) -m ruff format --check
	$(PY) -m mypy

data: $(FOR_USE) ## download to data/: CSE-CIC-IDS2018, 6.9 GB [DAYS="14-02 02-03"], or CORPUS=luflow, 16 MB
	@set -f; $(PY) -m nids_lib.data.download $${CORPUS:+--corpus "$$CORPUS"} $${DAYS:+--days $$DAYS}

bench: $(FOR_WORK) ## time us beside plain scripts [BENCH=reader, layouts, grid or audit] [SOURCE= TARGET=]
	@for name in $${BENCH:-reader layouts grid audit}; do $(PY) -m "tests.bench.$$name" || exit; done

reference: $(FOR_USE) ## rewrite report/reference from real flows: SOURCE= TARGET= PARAMS=
	@test -n "$$SOURCE" -a -n "$$TARGET" || { echo "make reference needs SOURCE and TARGET." >&2; exit 1; }
	@$(REPORT)
	@$(PY) -m nids_lib.report.reference "$${OUT:-report/build}"

snapshots: $(FOR_WORK) ## store what the notebooks give now as what the tests expect
	$(PY) -m tests.snapshots

room: $(FOR_WORK) ## measure how far those results differ between processors
	$(PY) -m tests.room

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; v = sys.version_info[:2]; sys.exit(0 if (3, 11) <= v <= (3, 13) else \
	"nids-audit needs Python 3.11, 3.12 or 3.13, and this is %d.%d. Try: make PYTHON=python3.12 ..." % v)'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.for-use: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing the pinned packages into .venv. This takes a few minutes, once."
	$(PY) -m pip install --quiet --constraint constraints.txt --editable .
	$(COMPILE_UMAP)
	@touch $@

.venv/.for-work: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	@echo "Installing the pinned packages and test tools into .venv. This takes a few minutes, once."
	$(PY) -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(COMPILE_UMAP)
	@touch .venv/.for-use $@
