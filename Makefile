# Each target sets up what it needs: a virtual environment in .venv, and the library beside its source.
PYTHON ?= python3
VENV := .venv
PEERS_VENV := .venv-peers
BIN := $(VENV)/bin
CC_FILES = $(shell find cc tests/cc -name '*.cc' -o -name '*.h')
LIB_OBJECTS = $$(find cc/base cc/simd cc/lib -name '*.cc' | sed 's|\(.*\).cc|build/objects/\1.o|')
export TF_CPP_MIN_LOG_LEVEL ?= 3

.PHONY: demo test bench build lint format bazel clean
.NOTPARALLEL:
.PRECIOUS: %/bin/pip

demo: $(VENV)/demo.installed build
	$(BIN)/python examples/ranking.py --export build/demo/ranking
	$(BIN)/python examples/segmentation.py --export build/demo/segmentation
	$(BIN)/python examples/serve.py build/demo/ranking build/demo/segmentation
	$(BIN)/python -m benchmarks --brief

test: $(VENV)/test.installed build
	$(CXX) -std=c++17 -O1 -Wall -Wextra $(CXXFLAGS) -I. tests/cc/*.cc $(LIB_OBJECTS) $(LDFLAGS) -o build/lib_test
	build/lib_test
	$(BIN)/python -m pytest $(ARGS)

bench: $(PEERS_VENV)/bench.installed build
	$(PEERS_VENV)/bin/python -m benchmarks $(ARGS)

build: $(VENV)/build.installed
	$(BIN)/python setup.py --quiet build_ext --inplace
	@$(BIN)/python -c "import site, pathlib; \
	  pathlib.Path(site.getsitepackages()[0], 'tf_ops.pth').write_text(str(pathlib.Path.cwd()))"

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
	rm -rf build tf_ops/*.so *.egg-info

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
