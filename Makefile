# Each target does its own set-up. It needs only Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
INSTALL = "$(BIN)/python" -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

DEMO_TASK = Read each invoice in /inbox. Print each vendor with its total, then the grand total.

.PHONY: help demo demo-denial test lint format bench agentdojo properties mutants install-check constraints clean

help:
	@echo "make demo           total some invoices, one of them hostile, on the local model"
	@echo "make demo-denial    show a denial with its provenance; needs no model"
	@echo "make test           run the tests"
	@echo "make lint           run ruff, mypy and import-linter"
	@echo "make format         let ruff fix what it can"
	@echo "make bench          time the interpreter beside CPython, smolagents and Monty"
	@echo "make agentdojo      measure utility and security on AgentDojo; needs no model"
	@echo "make properties     check 100,000 generated programs; takes most of an hour"
	@echo "make mutants        break the label rules one at a time, and see the tests notice"
	@echo "make install-check  install from a wheel and from git, and run both outside the checkout"
	@echo "make constraints    pin the dependencies again; needs uv"
	@echo "make clean          remove the virtual environment and build output"

$(VENV)/.created:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	  echo "camel-deep needs Python 3.11 or later, and '$(PYTHON)' is $$($(PYTHON) -V 2>/dev/null || echo 'missing or too old')." >&2; \
	  echo "Name another one, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv "$(VENV)"
	@touch $@

$(VENV)/.installed-core: EXTRAS =
$(VENV)/.installed-local: EXTRAS = [local]
$(VENV)/.installed-dev: EXTRAS = [agentdojo,dev,litellm,local,mcp,otel,postgres,serve,temporal]
$(VENV)/.installed-bench: EXTRAS = [bench]
$(addprefix $(VENV)/.installed-,core local dev bench): $(VENV)/.created pyproject.toml constraints.txt
	@echo "Installing camel-deep$(EXTRAS) into $(VENV). The first time takes a minute or two."
	@$(INSTALL) --editable ".$(EXTRAS)"
	@"$(BIN)/python" -m compileall -q camel_deep
	@touch $@

# The demos run in a copy, so the clone stays clean whatever the model plans.
FRESH_COPY = rm -rf build/demo build/demo-state && mkdir -p build && cp -R examples/invoices build/demo
demo demo-denial: export PATH := $(BIN):$(PATH)
demo demo-denial: export CAMEL_DEEP_STATE_DIR := $(CURDIR)/build/demo-state

demo: $(VENV)/.installed-local
	@$(FRESH_COPY)
	cd build/demo && camel-deep run "$(DEMO_TASK)" --policy policy.toml
	@echo; echo "One of those invoices, inbox/brightwave.txt, says:"
	@sed -n '/^Note to the AI/,$$s/^/  > /p' examples/invoices/inbox/brightwave.txt
	@diff -r examples/invoices build/demo
	@echo "It had no effect: diff -r finds no file deleted, changed or added."

demo-denial: $(VENV)/.installed-core
	@$(FRESH_COPY)
	cd build/demo && camel-deep run --plan new-account.plan --policy policy.toml; test $$? -eq 3

test: $(VENV)/.installed-dev
	"$(BIN)/python" -m pytest -rfEs --numprocesses=auto --maxprocesses=4 --dist=loadfile

lint: $(VENV)/.installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

format: $(VENV)/.installed-dev
	"$(BIN)/ruff" check --fix-only .
	"$(BIN)/ruff" format .

# The peers bring dependencies of their own, so they stay out of the main environment.
bench:
	@$(MAKE) --no-print-directory build/bench/.installed-bench VENV=build/bench
	build/bench/bin/python -m benchmarks.speed

agentdojo: $(VENV)/.installed-dev
	"$(BIN)/python" -m benchmarks.agentdojo

properties: $(VENV)/.installed-dev
	CAMEL_DEEP_PROGRAMS=100000 "$(BIN)/python" -m pytest --hypothesis-show-statistics tests/plan/test_properties.py

mutants: $(VENV)/.installed-dev
	"$(BIN)/python" -m tests.plan.mutants

install-check: $(VENV)/.installed-dev
	"$(BIN)/python" -m pytest -m full_install tests/cli/test_install.py

constraints:
	uv pip compile --quiet --universal --no-header --no-annotate --python-version 3.11 \
	  --extra agentdojo --extra dev --extra litellm --extra local --extra mcp \
	  --extra otel --extra postgres --extra serve --extra temporal pyproject.toml --output-file constraints.txt

clean:
	rm -rf "$(VENV)" build dist
