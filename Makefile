# Each target sets up what it needs: a virtual environment in .venv, and the library beside its source.
PYTHON ?= python3
TENSORFLOW ?= tensorflow==2.22.1
VENV := .venv
PEERS_VENV := .venv-peers
BIN := $(VENV)/bin
CC_FILES = $(shell find cc tests/cc benchmarks -name '*.cc' -o -name '*.h')
export TF_CPP_MIN_LOG_LEVEL ?= 3

# Under a sanitizer, Highway's headers would turn on checks that need its library, and gold
# would print pages of warnings.
sanitized = CXX=clang++ LDFLAGS='-fuse-ld=bfd -fsanitize=$(1)' \
  CXXFLAGS='$(CXXFLAGS) -O1 -gline-tables-only -DHWY_IS_DEBUG_BUILD=0 -D_GLIBCXX_ASSERTIONS \
  -fno-sanitize-recover=all -fsanitize=$(1) $(2)'
MEMORY_CHECKS := address,undefined
# The tests and the fuzzer share this build.
GUIDED := -fsanitize-coverage=inline-8bit-counters,pc-table \
  -fsanitize-coverage-allowlist=tests/cc/fuzz/guided.txt

.PHONY: demo test test-arm64 sanitize fuzz fuzz-coverage bench build dist lint format bazel clean
.NOTPARALLEL:
.PRECIOUS: %/bin/pip

demo: $(VENV)/demo.installed build
	$(BIN)/python examples/ranking.py --export build/demo/ranking
	$(BIN)/python examples/segmentation.py --export build/demo/segmentation
	$(BIN)/python examples/serve.py build/demo/ranking build/demo/segmentation
	$(BIN)/python -m benchmarks --brief

test: $(VENV)/test.installed build
	$(BIN)/python -m build_support.cc_tests build/objects
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-arm64: $(VENV)/build.installed
	CXX=aarch64-linux-gnu-g++ $(BIN)/python -m build_support.cc_tests --inputs 5000 build/arm64 \
	  qemu-aarch64 -L /usr/aarch64-linux-gnu

# These three need Debian's clang, libclang-rt-dev and llvm. ThreadSanitizer gets one SIMD target, and
# fixed addresses, without which some of its versions cannot start.
sanitize: $(VENV)/build.installed
	$(call sanitized,$(MEMORY_CHECKS),$(GUIDED)) \
	  $(BIN)/python -m build_support.cc_tests --inputs 20000 build/address
	$(call sanitized,thread,-DTF_OPS_TEST_ON_THREADS -DHWY_COMPILE_ONLY_STATIC) \
	  $(BIN)/python -m build_support.cc_tests --inputs 2000 build/thread setarch --addr-no-randomize

fuzz: $(VENV)/build.installed
	$(call sanitized,$(MEMORY_CHECKS),$(GUIDED)) \
	  $(BIN)/python -m build_support.fuzz build/address $(ARGS)

# The lines of each family that the inputs kept by `make fuzz` reach.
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

# An sdist, and from it a wheel for $(TENSORFLOW).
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

# Needs Bazel 7 on the PATH.
bazel: $(VENV)/build.installed
	bazel --batch build --repo_env=PYTHON_BIN_PATH=$(abspath $(BIN))/python $(ARGS) //:_kernels.so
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
