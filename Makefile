# make demo    train beside scikit-learn
# make test    lint, type-check and test; then test again with every index checked
# make test-full   all that, then the slow checks: fuzzing, memory, large sizes, undefined behaviour
# make docs    build the manual into build/site
# make dist    build an sdist and, from it, a manylinux wheel, into dist/
# make test-dist   install those in clean environments, and try other compilers and processors
# make bench   compare with the peers: DATA=<folder of real sets>, ARGS="--shapes all --threads 1"
# make bench-accuracy DATA=<folder>   compare every library's defaults
#
# Each target makes its own virtual environment. PYTHON=<interpreter> chooses what it is made from.

# The version in .python-version where there is one: onnxruntime and CatBoost have no build for a later one.
PYTHON ?= $(shell python=python$$(cat .python-version); $$python -c '' 2>/dev/null && echo $$python || echo python3)
# The compiler of bonsai-gbt's own wheels. Built with clang 22, it fits small tables up to 1.5 times slower.
BONSAI_CXX ?= clang++-21
VENV := .venv
BENCH_VENV := .venv-bench
DIST_VENV := .venv-dist
BIN := $(VENV)/bin
CHECKED := build/checked
PYTEST := $(BIN)/python -m pytest -q -n 2 --dist loadfile

# The package is installed in place, so only these call for a new build.
BUILD_INPUTS := pyproject.toml setup.py $(wildcard fastgbdt/*.pyx fastgbdt/*.pxd fastgbdt/*.h)

# These spend their time in other libraries, which AddressSanitizer only slows.
UNCHECKED_TESTS := tests/convert tests/export tests/test_docs.py \
	tests/estimators/test_defaults.py tests/estimators/test_scikit_learn.py

# The sanitizer must load before anything else, and libstdc++ with it for C++ libraries' exceptions.
SANITIZER = ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$(shell $(CC) -print-file-name=libasan.so) $(shell $(CC) -print-file-name=libstdc++.so.6)"

.PHONY: demo test lint test-plain test-checked test-full test-hardening test-undefined
.PHONY: docs dist test-dist bench bench-accuracy clean
.NOTPARALLEL:

demo: $(VENV)/installed
	$(BIN)/python -m benchmarks.demo

test: lint docs test-plain test-checked

lint: $(VENV)/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint fastgbdt/*.pyx fastgbdt/*.pxd
	$(BIN)/mypy
	$(BIN)/lint-imports

test-plain: $(VENV)/installed-test
	$(PYTEST)

# PYTHONSAFEPATH keeps the build in the working folder from hiding the checked one, in child processes too.
test-checked test-undefined: $(VENV)/installed-test
	$(BUILD_VARIABLES) FASTGBDT_CHECKED=1 \
		$(BIN)/python setup.py -q build --build-base $(CHECKED) --build-lib $(CHECKED)/lib
	$(SANITIZER) FASTGBDT_CHECKED=1 PYTHONSAFEPATH=1 PYTHONPATH="$(CURDIR)/$(CHECKED)/lib" \
		$(PYTEST) --capture=sys $(addprefix --ignore=,$(UNCHECKED_TESTS)) $(ARGS)

test-full: test test-hardening test-undefined

test-hardening: $(VENV)/installed-test
	$(BIN)/python -m pytest -q --durations=10 tests/hardening/check_*.py $(ARGS)

# The checked build with UndefinedBehaviorSanitizer too, for the one instruction set that this machine uses.
# Its variables are not exported, or the install that it depends on would be built with them.
test-undefined: CHECKED := build/undefined
test-undefined: BUILD_VARIABLES = LDFLAGS="$(LDFLAGS) -fsanitize=undefined" \
	FASTGBDT_BUILD_FLAGS="-fsanitize=undefined,float-cast-overflow -fno-sanitize-recover=all" \
	FASTGBDT_BUILD_ISAS="$$($(BIN)/python -c 'from fastgbdt import _dispatch; print(_dispatch.INSTRUCTION_SET)')"

docs: $(VENV)/installed-test
	$(BIN)/mkdocs build --strict

# auditwheel copies the OpenMP runtime into the wheel, under a name of its own.
dist: $(DIST_VENV)/installed
	rm -rf dist build/unrepaired *.egg-info
	$(DIST_VENV)/bin/python -m build --outdir build/unrepaired
	PATH="$(CURDIR)/$(DIST_VENV)/bin:$$PATH" auditwheel repair --strip --wheel-dir dist build/unrepaired/*.whl
	mv build/unrepaired/*.tar.gz dist

test-dist: dist
	$(DIST_VENV)/bin/python -m pytest -o faulthandler_timeout=0 --durations=0 tests/distribution/check_*.py $(ARGS)

bench: $(BENCH_VENV)/installed
	$(BENCH_VENV)/bin/python -m benchmarks.fit $(if $(DATA),--data "$(DATA)") $(ARGS)

bench-accuracy: $(BENCH_VENV)/installed
	$(BENCH_VENV)/bin/python -m benchmarks.accuracy $(if $(DATA),--data "$(DATA)") $(ARGS)

clean:
	rm -rf $(VENV) $(BENCH_VENV) $(DIST_VENV) build dist fastgbdt/_isa fastgbdt/*.so *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(DIST_VENV)/installed:
	$(PYTHON) -m venv $(DIST_VENV)
	$(DIST_VENV)/bin/python -m pip install -q "auditwheel>=6.8.2" build patchelf "pytest>=9.2"
	touch $@

$(BENCH_VENV)/bin/python:
	$(PYTHON) -m venv $(BENCH_VENV)

$(VENV)/installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/installed-test: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[test]" "setuptools>=84.2.1" "Cython>=3.3.2"
	touch $@ $(VENV)/installed

$(BENCH_VENV)/installed: $(BUILD_INPUTS) benchmarks/requirements.txt | $(BENCH_VENV)/bin/python
	CXX=$(BONSAI_CXX) $(BENCH_VENV)/bin/python -m pip install -q -r benchmarks/requirements.txt
	$(BENCH_VENV)/bin/python -m pip install -q -e .
	touch $@
