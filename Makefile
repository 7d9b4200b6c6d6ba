# A thin front to CMake, which also installs what is missing (see docs/building.md).
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
ARGS ?=

.PHONY: all run test bench clean

all: $(BUILD)/configured
	@cmake --build $(BUILD) -j $(JOBS)

run: $(BUILD)/configured
	@cmake --build $(BUILD) -j $(JOBS) --target crossref-run
	$(BUILD)/bin/crossref run $$(grep -qs '^CROSSREF_PYTHON:.*=.' $(BUILD)/CMakeCache.txt && echo --python) $(ARGS)

test: all
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure $(ARGS)

bench: $(BUILD)/configured
	@cmake --build $(BUILD) -j $(JOBS) --target crossref-benchmarks
	PYTHONPATH=$$(sed -n 's/^CROSSREF_TEST_PACKAGES:[A-Z]*=//p' $(BUILD)/CMakeCache.txt) $(BUILD)/bin/crossref-benchmarks $(ARGS)

clean:
	rm -rf $(BUILD)

# An existing build folder keeps its generator.
GENERATOR = $(if $(wildcard $(BUILD)/CMakeCache.txt),,$(if $(shell command -v ninja),-G Ninja))

$(BUILD)/configured:
	cmake -B $(BUILD) $(GENERATOR) $(CMAKE_FLAGS)
	@touch $@
