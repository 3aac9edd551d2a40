# The targets that install what they need, and the check that stands in for that in a plain `make`.
# They build in a second make, which looks for compilers and libraries only after the set-up.

JOBS ?= $(shell nproc)
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

# Where scripts/set-up puts libunwind's headers when it cannot install their package.
BASE_CFLAGS += -idirafter .headers
$(BUILD)/library-objects/interpose/stacks/libunwind.o: $(wildcard .headers/*.h)

.PHONY: test torture requirements

test: ## install missing packages, build, and run the tests
	@scripts/set-up build test
	@$(MAKE) $(SUBMAKE_FLAGS) check

torture: ## install missing packages, build, and run the long tests; TESTS= and BACKENDS= pick some
	@scripts/set-up build test cross torture
	@$(MAKE) $(SUBMAKE_FLAGS) test-programs
	SPINSHIM_BUILD=$(abspath $(BUILD)) TORTURE_BACKENDS="$(BACKENDS)" \
		$(PYTHON) tests/run.py --tier torture $(TESTS)

requirements:
	@scripts/requirements "$(CC)" "$(PKG_CONFIG)" $(TOOL_PACKAGES) capstone

$(TOOL_OBJECTS): | requirements
# The library alone needs less, as in a cross build.
ifneq ($(filter all install check,$(or $(MAKECMDGOALS),all)),)
$(LIBRARY_OBJECTS) $(BENCH_HARNESS) $(BENCH_LOCKS): | requirements
endif
