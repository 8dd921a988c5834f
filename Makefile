# Every target sets up what it needs in .venv. docs/contributing/ describes them.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements/constraints.txt
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)
METADATA := requirements/constraints.txt $(wildcard core/pyproject.toml plugins/*/pyproject.toml)

# The plugin behind each backend that `make demo EXTRAS=...` can add. The names are those of hatch_build.py.
EXTRA_opencl := opencl
EXTRA_pocl := opencl[pocl]
EXTRA_vulkan := vulkan
EXTRA_cuda12 := cuda[cuda12]
EXTRA_cuda13 := cuda[cuda13]
EXTRA_rocm := cuda[rocm]

# A sample that reaches what differs between Pythons: Numba, fork, signals, threads, child processes and pickling.
QUICK_TESTS := tests/bridges/test_acceleration.py tests/cli/test_run.py tests/ndimage/test_replacements.py \
	tests/array_type/test_array.py tests/dispatch/test_calls.py tests/cpu/compiler/test_jit.py \
	tests/cpu/threads/test_pool.py tests/dask_plugin/test_cluster.py tests/opencl/test_signals.py \
	tests/registry/test_devices.py tests/runtime/test_life_cycle.py tests/scheduling
QUICK_VENV = .venv-$(shell $(PYTHON) -c "import sys; print(sys.implementation.cache_tag)")

# lavapipe runs Vulkan on the CPU. It and slangpy stay in a folder of their own, so that no other target sees them.
VULKAN ?= $(abspath $(VENV))/vulkan
ON_LAVAPIPE = PATH="$$PATH:$(VULKAN)/bin" LD_LIBRARY_PATH=$(VULKAN)/lib PYTHONPATH=$(VULKAN)/python \
	VK_DRIVER_FILES=$(VULKAN)/share/vulkan/icd.d $(BIN)/python scripts/from-source

.PHONY: demo test test-quick test-peers test-slow test-exhaustive test-hiprtc test-cuda12 test-vulkan test-gpu lint bench bench-vulkan bench-gpu clean
.PHONY: setup-quick setup-hiprtc setup-cuda12 setup-vulkan

demo: $(VENV)/.demo $(addprefix $(VENV)/.extra-,$(EXTRAS))
	@$(BIN)/python examples/demo.py $(if $(IMAGE),"$(IMAGE)")

test: $(VENV)/.test
	$(PYTEST)

# Each version of Python gets an environment of its own, so that PYTHON= can name any.
setup-quick:
	$(MAKE) VENV=$(QUICK_VENV) $(QUICK_VENV)/.quick

test-quick: setup-quick
	$(subst $(BIN),$(QUICK_VENV)/bin,$(PYTEST)) $(QUICK_TESTS)

test-peers: $(VENV)/.peers
	$(PYTEST) -m "peers and not gpu"

# By default, the files with the fewest tests would start last, and here those take longest.
test-slow: $(VENV)/.test
	$(PYTEST) --no-loadscope-reorder -m "slow and not peers and not gpu"

# The tests that take a sample, with everything instead. They are those that use support.sampling.
test-exhaustive: $(VENV)/.test
	EXHAUSTIVE=1 $(PYTEST) --timeout 0 -m "not peers and not gpu" tests/cuda/test_sanitizers.py \
		$(shell grep -rl --include "test_*.py" --exclude-dir vulkan support.sampling tests)

setup-hiprtc: $(VENV)/rocm/lib/libhiprtc.so

test-hiprtc: $(VENV)/.test setup-hiprtc
	ROCM_HOME=$(abspath $(VENV))/rocm $(BIN)/python -m pytest $(PYTEST_ARGS) -m hiprtc tests/cuda/test_hiprtc.py

# CuPy's builds conflict, so this one has an environment of its own.
setup-cuda12:
	$(MAKE) VENV=$(VENV)/cuda12 $(VENV)/cuda12/.cuda12

test-cuda12: setup-cuda12
	CUDA_ON_HOST_MEMORY=134217728 $(VENV)/cuda12/bin/python tests/cuda-on-host -m pytest $(PYTEST_ARGS) \
		-m "not slow" tests/cuda/emulated/machine.py tests/cuda/emulated/waits.py tests/cuda/test_libraries.py

setup-vulkan: $(VULKAN)/.ready

test-vulkan: $(VENV)/.test setup-vulkan
	$(subst $(BIN)/python,$(ON_LAVAPIPE),$(PYTEST)) $(if $(EXHAUSTIVE),--timeout 0) tests/vulkan

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=plugins/vulkan/src $(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/$(or $(NAME),ops).py $(ARGS)

bench-vulkan: $(VENV)/.test $(VULKAN)/.ready
	$(ON_LAVAPIPE) benchmarks/vulkan_kernels.py

# These two use the active environment's Python and download nothing.
test-gpu:
	scripts/from-source -m pytest -m gpu tests/cuda

bench-gpu:
	scripts/from-source benchmarks/gpu.py
	scripts/from-source benchmarks/gpu_ndimage.py

clean:
	rm -rf $(VENV) .venv-cpython-* build dist demo.png

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: requirements/demo.txt $(METADATA) | $(BIN)/python
	$(INSTALL) -r $<
	touch $@

$(VENV)/.extra-%: $(VENV)/.demo
	$(if $(EXTRA_$*),,$(error EXTRAS takes opencl, pocl, vulkan, cuda12, cuda13 or rocm, not $*))
	$(INSTALL) -e ./plugins/portable -e "./plugins/$(EXTRA_$*)"
	touch $@

$(VENV)/.test $(VENV)/.quick: $(VENV)/.%: requirements/%.txt requirements/demo.txt $(METADATA) | $(BIN)/python
	$(INSTALL) -r $<
	grep -qis pocl /etc/OpenCL/vendors/*.icd || $(INSTALL) "pyopencl[pocl]"
	touch $@

$(VENV)/.cuda12: requirements/cuda12.txt $(METADATA) | $(BIN)/python
	$(INSTALL) -r $<
	touch $@

$(VENV)/rocm/lib/libhiprtc.so:
	micromamba create --quiet --yes --prefix $(abspath $(VENV))/rocm --override-channels --channel conda-forge hip-runtime-amd=6.3.3

$(VENV)/.bench: requirements/bench.txt $(VENV)/.peers
	$(INSTALL) -r $<
	touch $@

$(VULKAN)/.ready: | $(BIN)/python
	micromamba create --quiet --yes --prefix $(VULKAN) --override-channels --channel conda-forge \
		mesa-lavapipe=26.2 libvulkan-loader libvulkan-headers spirv-tools vulkan-validation-layers
	$(INSTALL) --no-deps --target $(VULKAN)/python slangpy typing_extensions
	touch $@

$(VENV)/.peers $(VENV)/.lint: $(VENV)/.%: requirements/%.txt $(VENV)/.test
	$(INSTALL) -r $<
	touch $@
