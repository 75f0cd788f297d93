PYTHON ?= python3
WORKERS ?= 6
BIN := .venv/bin
VENV := .venv/.installed

# Real nodes need root and a few Debian packages. Without them, a back end that needs less is used.
SYSTEM_PACKAGES = if [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then sh testkit/system-packages.sh $(1) || true; fi

# Tests and benchmarks start outlast many times. An installed one has bytecode, even where Python may not write any.
COMPILE = $(BIN)/python -m compileall -q operator testkit

.PHONY: help demo sandbox test quick lint generate dist publish olm-v1 bench soak lock

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 10

demo: $(VENV) ## show the main promises on a throwaway cluster
	@$(call SYSTEM_PACKAGES)
	@$(BIN)/python -m tools.demo

sandbox: $(VENV) ## keep a cluster with the operator up until Ctrl-C
	@$(call SYSTEM_PACKAGES)
	@$(BIN)/python -m tools.sandbox

# Exclusive tests mostly wait, so the tests that need no cluster run beside them.
test: $(VENV) ## run all tests
	@$(call SYSTEM_PACKAGES,--all)
	@$(COMPILE)
	@failed=0; log=$$(mktemp); \
	$(BIN)/pytest -q -rfEs -n $(WORKERS) --dist worksteal -m "cluster and not exclusive" tests || failed=1; \
	$(BIN)/pytest -q -rfEs -p no:cacheprovider -m "not cluster and not exclusive" tests >$$log 2>&1 & beside=$$!; \
	$(BIN)/pytest -q -rfEs -m exclusive tests || failed=1; \
	wait $$beside || failed=1; cat $$log; rm $$log; \
	$(BIN)/pytest -q -rfEs e2e || failed=1; \
	exit $$failed

quick: $(VENV) ## run the tests that need no cluster
	$(BIN)/pytest -q -n auto -m "not cluster" tests

lint: $(VENV) ## check style, types, layers and generated files
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tools.generate --check

generate: $(VENV) ## rewrite the CRDs, the installers and the reference
	$(BIN)/python -m tools.generate

dist: $(VENV) ## build a release into dist/; takes REPOSITORY=, TAG= and BUILDER=
	@$(BIN)/python -m tools.release build $(if $(REPOSITORY),--repository '$(REPOSITORY)') $(if $(TAG),--tag '$(TAG)') \
		$(if $(BUILDER),--builder '$(BUILDER)') $(ARGS)

publish: $(VENV) ## push and sign the release that is in dist/
	@$(BIN)/python -m tools.release publish $(ARGS)

olm-v1: $(VENV) ## try the bundle with the real OLM v1; takes PROGRAMS= and LAST_RELEASE=
	@test -x '$(PROGRAMS)/operator-controller' || { echo 'set PROGRAMS to a build of OLM v1: see docs/releasing.md'; exit 1; }
	@$(call SYSTEM_PACKAGES)
	CI=true OUTLAST_OLM_V1='$(PROGRAMS)' OUTLAST_LAST_RELEASE='$(LAST_RELEASE)' \
		$(BIN)/pytest -q e2e/uninstall/check_olm_v1.py $(ARGS)

bench: $(VENV) ## measure speed and memory
	@$(COMPILE)
	$(BIN)/python -m benchmarks $(ARGS)

soak: $(VENV) ## run random faults for a long time
	$(BIN)/python -m benchmarks.soak $(ARGS)

lock: $(VENV) ## pin the development requirements again
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate \
		--extra dev pyproject.toml --output-file requirements-dev.txt

$(VENV): requirements-dev.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("outlast needs Python 3.11 or later; set PYTHON" if sys.version_info < (3, 11) else 0)'
	@echo "Installing Python packages into .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install -qq --disable-pip-version-check --require-hashes --no-deps -r requirements-dev.txt
	@$(BIN)/pip install -qq --disable-pip-version-check --no-build-isolation --no-deps --editable .
	@touch $@
