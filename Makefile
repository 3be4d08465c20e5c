# Each target sets up what it needs: a virtual environment in .venv, and the library beside its source.
PYTHON ?= python3
TENSORFLOW ?= tensorflow==2.22.1
VENV := .venv
PEERS_VENV := .venv-peers
BIN := $(VENV)/bin
CC_FILES = $(shell find cc tests/cc benchmarks examples -name '*.cc' -o -name '*.c' -o -name '*.h')
# pytest's own count of cores ignores a container's limits. The shell of each recipe expands this.
JOBS := "$$($(BIN)/python -m build_support.jobs)"
PYTEST := $(BIN)/python -m pytest --numprocesses $(JOBS) --maxprocesses 4 --dist worksteal
CC_TESTS := $(BIN)/python -m build_support.cc_tests
export TF_CPP_MIN_LOG_LEVEL ?= 3

# Compiles vector code only for the target that the other flags imply, in about a third of the time.
ONE_TARGET := -DHWY_COMPILE_ONLY_STATIC
# Under a sanitizer, Highway's headers would turn on checks that need its library, and gold
# would print pages of warnings.
sanitized = CXX=clang++ LDFLAGS='-fuse-ld=bfd -fsanitize=$(1)' \
  CXXFLAGS='$(CXXFLAGS) -O1 -gline-tables-only -DHWY_IS_DEBUG_BUILD=0 -D_GLIBCXX_ASSERTIONS \
  -fno-sanitize-recover=all -fsanitize=$(1) $(2)'
# These flags tell the fuzzer which code an input has reached.
GUIDED := -fsanitize-coverage=inline-8bit-counters,pc-table \
  -fsanitize-coverage-allowlist=tests/cc/fuzz/guided.txt
# `make sanitize` and `make fuzz` share this build. With QUICK=1 it is not optimised, and has only
# this machine's widest SIMD target, whose loads reach furthest past the end of an array.
MEMORY_CHECKS := address,undefined
ADDRESS_BUILD := build/address$(if $(QUICK),-quick)
ADDRESS_FLAGS = $(call sanitized,$(MEMORY_CHECKS),$(GUIDED) \
  $(if $(QUICK),-O0 -march=native $(ONE_TARGET)))

.PHONY: demo test test-ci test-long test-odr test-arm64 sanitize fuzz fuzz-coverage bench build \
  dist lint format bazel clean
.NOTPARALLEL:
.PRECIOUS: %/bin/pip

demo: $(VENV)/demo.installed build
	$(BIN)/python examples/ranking.py --export build/demo/ranking
	$(BIN)/python examples/segmentation.py --export build/demo/segmentation
	$(BIN)/python examples/serve.py build/demo/ranking build/demo/segmentation
	$(BIN)/python -m benchmarks --brief

test: $(VENV)/test.installed build
	$(CC_TESTS) build/objects
	$(PYTEST) --tier short $(ARGS)

# The Python checks that CI adds to `make test`.
test-ci: $(VENV)/test.installed build
	$(PYTEST) --tier ci $(ARGS)

# Long searches and trainings on real data. The last line needs what `make sanitize` needs.
test-long: $(VENV)/test.installed build
	$(CC_TESTS) --inputs 2000000 build/objects
	$(PYTEST) --tier long $(ARGS)
	$(PYTEST) --hypothesis-profile=long tests/*/test_*properties.py
	TEST_ROUNDS=5 $(PYTEST) tests/kernels/test_raw_ops.py
	$(MAKE) sanitize fuzz QUICK= ARGS=

# Checks the one-definition rule across all families. At -O0 no type is optimised away before the
# link compares them.
test-odr: $(VENV)/build.installed
	CXX=g++ CXXFLAGS='$(CXXFLAGS) -O0 -flto $(ONE_TARGET)' $(BIN)/python -m build_support.odr build/odr

# This needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-arm64: $(VENV)/build.installed
	CXX=aarch64-linux-gnu-g++ $(CC_TESTS) --inputs 5000 build/arm64 \
	  qemu-aarch64 -L /usr/aarch64-linux-gnu

# The next three rules need Debian's clang, libclang-rt-dev and llvm. ThreadSanitizer runs at fixed
# addresses, because some of its versions cannot start otherwise.
sanitize: $(VENV)/build.installed
	$(ADDRESS_FLAGS) $(CC_TESTS) --inputs 20000 $(ADDRESS_BUILD)
	$(call sanitized,thread,-DTF_OPS_TEST_ON_THREADS $(ONE_TARGET)) \
	  $(CC_TESTS) --inputs 2000 build/thread setarch --addr-no-randomize

fuzz: $(VENV)/build.installed
	$(ADDRESS_FLAGS) $(BIN)/python -m build_support.fuzz $(ADDRESS_BUILD) $(ARGS)

# Reports which lines of each family are reached by the inputs that `make fuzz` has kept.
fuzz-coverage: $(VENV)/build.installed
	rm -rf build/coverage/runs
	CXX=clang++ LDFLAGS='-fuse-ld=bfd -fprofile-instr-generate' \
	  CXXFLAGS='$(CXXFLAGS) -O1 -fprofile-instr-generate -fcoverage-mapping $(GUIDED)' \
	  LLVM_PROFILE_FILE=build/coverage/runs/%p $(BIN)/python -m build_support.fuzz build/coverage --runs 0
	llvm-profdata merge -o build/coverage/profile build/coverage/runs/*
	for family in $(notdir $(wildcard cc/lib/*)); do \
	  llvm-cov $(or $(ARGS),report) -instr-profile build/coverage/profile \
	    build/coverage/libfuzzer_$$family cc/lib/$$family || exit; \
	done

bench: $(PEERS_VENV)/bench.installed build
	$(PEERS_VENV)/bin/python -m benchmarks --json build/bench.json --chart build/bench.png $(ARGS)

build: $(VENV)/build.installed
	$(BIN)/python setup.py --quiet build_ext --inplace
	@$(BIN)/python -c "import site, pathlib; \
	  pathlib.Path(site.getsitepackages()[0], 'tf_ops.pth').write_text(str(pathlib.Path.cwd()))"

# Builds an sdist, and from it a wheel for $(TENSORFLOW).
dist: $(VENV)/dist.installed
	TF_OPS_TENSORFLOW='$(TENSORFLOW)' $(BIN)/python -m build $(ARGS)

lint: $(VENV)/lint.installed $(VENV)/demo.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CC_FILES)

format: $(VENV)/lint.installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	@$(BIN)/clang-format -i $(CC_FILES)

# This needs Bazel 7 on the PATH. QUICK=1 uses the configuration of that name in .bazelrc.
bazel: $(VENV)/build.installed
	bazel --batch build --jobs=$(JOBS) --repo_env=PYTHON_BIN_PATH=$(abspath $(BIN))/python \
	  $(if $(QUICK),--config=quick) $(ARGS) //:_kernels.so
	$(BIN)/python bazel/check_library.py bazel-bin/_kernels.so

clean:
	rm -rf build dist tf_ops/*.so *.egg-info

%/bin/pip:
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet 'pip>=25.1'

# The groups are those of pyproject.toml.
$(VENV)/%.installed: pyproject.toml | $(VENV)/bin/pip
	$(BIN)/python -m pip install --quiet --group $*
	@touch $@

$(PEERS_VENV)/%.installed: pyproject.toml | $(PEERS_VENV)/bin/pip
	$(PEERS_VENV)/bin/python -m pip install --quiet --group $*
	@touch $@
