# The front door; CMake does the building. docs/development.md describes each target.

BUILD ?= build
JOBS ?= $(shell nproc)
PYTHON ?= python3
# Formatting differs a little between versions, and the sources follow 14.
CLANG_FORMAT ?= $(shell command -v clang-format-14 || echo clang-format)
CLANG_TIDY ?= $(shell command -v clang-tidy-14 || echo clang-tidy)
CLANG ?= $(shell command -v clang-14 || echo clang)
export PYTHON CLANG CLANG_FORMAT CLANG_TIDY

# Each has a file in requirements/.
TORCH ?= 2.16.0
TORCH_MATRIX ?= 2.1.2 2.7.1 2.16.0
ARM_TORCH ?= 2.7.1
# What `make dist` builds for.
ARCHES ?= x86_64 aarch64
# For CANN 8.0.RC3, 8.3 and 9.
NPU_WHEELS ?= 2.1.0.post8 2.7.1 2.14.0
# Some tests measure time, which more workers than this would disturb.
PYTEST_WORKERS ?= 2
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_SECONDS ?= 600
WERROR ?= OFF
# How far clang's analyzer follows each function. Its own 225000 takes over ten minutes in all.
ANALYZER_NODES ?= 25000

MAKEFLAGS += --no-print-directory
SANITIZED := $(BUILD)/sanitized
BRIEF := $(BUILD)/fuzz-brief
# Each line of progress starts a cmake, which costs a tenth of compiling the file.
CONFIGURE_TESTS := cmake -S . --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF
BUILD_C_TESTS = cmake --build $(SANITIZED) -j $(JOBS) --target c_tests
build-fuzzers = cmake --build $1 -j $(JOBS) --target fuzzers
C_FILES = $(shell find include src tests bench -name '*.[ch]' | sort)
PYTEST = -m pytest -n $(PYTEST_WORKERS) --dist loadfile $(PYTEST_FLAGS)
export STEPTRACE_BUILD := $(abspath $(BUILD))

.PHONY: all demo test test-c test-python test-matrix test-mindspore lint format bench accuracy clean
.PHONY: man bench-scale
.PHONY: test-peers bench-import test-arm test-device test-fuzz fuzz soak jobs sanitized-config
.PHONY: test-long test-npu-wheels test-frameworks test-slurm brief-config
.NOTPARALLEL:

all:
	@command -v cmake >/dev/null || \
	    { echo "Missing: CMake"; printf '  %s install cmake\n' apt dnf; exit 1; } >&2
	cmake -S . -B $(BUILD) --log-level=WARNING
	cmake --build $(BUILD) -j $(JOBS)

demo:
	@scripts/system-packages build
	@$(MAKE) all
	@python=$$(scripts/python-env demo) && scripts/demo $(BUILD) "$$python"

# All system packages come first, so that sudo asks for its password at the start.
# The Python tests often wait, and the builds that come after them get that time.
test:
	@scripts/system-packages build python lint cmocka sanitizers fuzz test
	@$(MAKE) lint brief-config
	@python=$$(scripts/python-env lint) && "$$python" scripts/spare_time.py $(BUILD)/cores.lock \
	    '$(BUILD_C_TESTS); $(call build-fuzzers,$(BRIEF))' $(MAKE) test-python WERROR=ON
	@$(MAKE) test-c test-fuzz

test-c: sanitized-config
	$(BUILD_C_TESTS)
	cd $(SANITIZED) && ctest --output-on-failure -j $(JOBS)

# $(call configure-fuzzers,DIRECTORY,FLAGS)
define configure-fuzzers
	@scripts/system-packages build fuzz
	$(CONFIGURE_TESTS) -B $1 -DCMAKE_C_COMPILER=$(CLANG) -DSTEPTRACE_FUZZ=ON \
	    -DSTEPTRACE_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='$2'
endef

# Not optimised, as the build takes longer than the run.
brief-config:
	$(call configure-fuzzers,$(BRIEF),-O0 -gline-tables-only)

test-fuzz: brief-config
	$(call build-fuzzers,$(BRIEF))
	rm -rf $(BRIEF)/corpora
	scripts/fuzz $(BRIEF) $(BRIEF)/corpora "$(FUZZ_TARGETS)" -seed=1 -runs=2000 -max_total_time=8

fuzz:
	$(call configure-fuzzers,$(BUILD)/fuzz,-O1 -gline-tables-only)
	$(call build-fuzzers,$(BUILD)/fuzz)
	scripts/fuzz $(BUILD)/fuzz $(BUILD)/fuzz/corpora "$(FUZZ_TARGETS)" \
	    -max_total_time=$(FUZZ_SECONDS)

test-python: MARKS = not long
test-long: MARKS = long
test-python test-long: jobs
	@scripts/system-packages python test
	@scripts/system-packages browser || echo "No Chromium: the tests that need it cannot run."
	@scripts/system-packages prometheus || echo "No Prometheus: the tests that need it cannot run."
	python=$$(scripts/python-env torch-$(TORCH)) && "$$python" $(PYTEST) -m '$(MARKS)'

test-matrix: jobs
	@scripts/system-packages python test
	@failed=; for version in $(TORCH_MATRIX); do \
	    echo "== torch $$version"; \
	    python=$$(scripts/python-env torch-$$version) && "$$python" $(PYTEST) -m torch \
	        || failed="$$failed $$version"; \
	done; \
	test -z "$$failed" || { echo "Failed on torch$$failed"; exit 1; }

test-mindspore: jobs
	python=$$(scripts/python-env mindspore) && "$$python" $(PYTEST) tests/test_mindspore.py

test-peers: jobs
	python=$$(scripts/python-env peers) && "$$python" -m pytest tests/peers $(PYTEST_FLAGS)

test-frameworks: all
	python=$$(scripts/python-env frameworks) && "$$python" -m pytest tests/real $(PYTEST_FLAGS)

test-slurm: jobs
	@scripts/system-packages python test slurm
	python=$$(scripts/python-env torch-$(TORCH)) && slurm=$$(scripts/slurm-env) && \
	    STEPTRACE_SLURM=$$slurm "$$python" -m pytest tests/slurm $(PYTEST_FLAGS)

# With the Python in use, and installing nothing: such hosts often have no network.
test-device: all
	$(PYTHON) -u bench/device_check.py --build $(BUILD) $(DEVICE_FLAGS)

test-npu-wheels: jobs
	@scripts/system-packages python test
	python=$$(scripts/python-env emulation) && wheels=$$(scripts/npu-wheels $(NPU_WHEELS)) && \
	    STEPTRACE_NPU_WHEELS=$$wheels "$$python" -m pytest -k torch_npu $(PYTEST_FLAGS) \
	    tests/test_device_collective_interfaces.py

test-arm: jobs
	@scripts/system-packages python arm
	ARM_SYSROOT=$$(scripts/arm-env sysroot) && export ARM_SYSROOT && \
	    cmake -S . -B $(BUILD)/arm --log-level=WARNING -DSTEPTRACE_TESTS=ON -DSTEPTRACE_WERROR=ON \
	        -DCMAKE_TOOLCHAIN_FILE=tests/arm/toolchain.cmake && \
	    cmake --build $(BUILD)/arm -j $(JOBS) --target all c_tests
	cd $(BUILD)/arm && ctest --output-on-failure -j $(JOBS)
	python=$$(scripts/python-env emulation) && wheels=$$(scripts/arm-env torch-$(ARM_TORCH)) && \
	    ARM_BUILD=$(BUILD)/arm ARM_SYSROOT=$$(scripts/arm-env sysroot) ARM_WHEELS=$$wheels \
	    "$$python" -m pytest tests/arm $(PYTEST_FLAGS)

.PHONY: dist test-dist
dist:
	@scripts/system-packages build python dist $(if $(filter aarch64,$(ARCHES)),arm)
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/dist $(BUILD)/dist dist $(ARCHES)

# Checks what is in dist/, so it follows `make dist`.
test-dist:
	@scripts/system-packages build python dist test-dist $(if $(filter aarch64,$(ARCHES)),arm)
	python=$$(scripts/python-env dist) && torch=$$(scripts/python-env torch-$(TORCH)) && \
	    DIST_ARCHES='$(ARCHES)' DIST_TORCH_PYTHON=$$torch CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	    "$$python" -m pytest tests/packages $(PYTEST_FLAGS)

lint: sanitized-config
	@scripts/system-packages lint
	@echo clang-format; printf '%s\n' $(C_FILES) | \
	    xargs -P $(JOBS) -n 100 $(CLANG_FORMAT) --dry-run --Werror
	@echo ruff, mypy; python=$$(scripts/python-env lint) && \
	    "$$python" -m ruff check && "$$python" -m ruff format --diff && "$$python" -m mypy
	@echo clang-tidy; printf '%s\n' $(filter %.c,$(C_FILES)) | \
	    xargs -P $(JOBS) -n 1 $(CLANG_TIDY) --quiet -p $(SANITIZED) \
	        --extra-arg=-fno-caret-diagnostics --extra-arg=-Xclang --extra-arg=-analyzer-config \
	        --extra-arg=-Xclang --extra-arg=max-nodes=$(ANALYZER_NODES) \
	        $$(PATH=$$PATH:/usr/lib64/openmpi/bin; \
	           printf -- '--extra-arg=-isystem%s ' $$(mpicc --showme:incdirs))

format:
	@scripts/system-packages lint
	@$(CLANG_FORMAT) -i $(C_FILES)
	@python=$$(scripts/python-env lint) && \
	    "$$python" -m ruff check -q --select I --fix && "$$python" -m ruff format

bench: jobs
	@scripts/system-packages valgrind
	python=$$(scripts/python-env bench) && "$$python" -u bench/run.py --build $(BUILD) $(BENCH_FLAGS)

bench-import: jobs
	python=$$(scripts/python-env peers) && \
	    "$$python" -u bench/import_speed.py --build $(BUILD) $(IMPORT_FLAGS)

accuracy: all
	python=$$(scripts/python-env demo) && \
	    "$$python" -u bench/faults/accuracy.py --build $(BUILD) $(ACCURACY_FLAGS)

bench-scale: jobs
	python=$$(scripts/python-env demo) && \
	    "$$python" -u bench/scale/scale.py --build $(BUILD) $(SCALE_FLAGS)

soak: jobs
	python=$$(scripts/python-env demo) && \
	    "$$python" -u bench/soak/soak.py --build $(BUILD) $(SOAK_FLAGS)

# Stored, since a cross build cannot run the program.
man: all
	$(PYTHON) scripts/man_page.py $(BUILD)/bin/steptrace >$(BUILD)/steptrace.1
	cp $(BUILD)/steptrace.1 share/man/man1/

clean:
	rm -rf -- "$(BUILD)"

# The normal build, with the C programs that tests and benchmarks trace.
jobs:
	@scripts/system-packages build cmocka
	$(CONFIGURE_TESTS) -B $(BUILD) -DSTEPTRACE_TESTS=ON -DSTEPTRACE_WERROR=$(WERROR)
	cmake --build $(BUILD) -j $(JOBS)

# clang-tidy reads its compile commands from here too. Its char is unsigned, as on aarch64.
sanitized-config:
	@scripts/system-packages build cmocka sanitizers
	$(CONFIGURE_TESTS) -B $(SANITIZED) -DSTEPTRACE_TESTS=ON -DSTEPTRACE_WERROR=ON \
	    -DSTEPTRACE_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=None \
	    -DCMAKE_C_FLAGS='-O1 -g1 -funsigned-char'
