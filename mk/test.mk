# Test programs. tests/run.py runs them.
#
#   tests/unit/NAME.c     a cmocka program; UNIT_NAME lists the sources that it tests
#   tests/hosts/NAME.c    a program to preload the library into (or NAME.cc);
#                         HOST_NAME holds its extra sources and flags
#   tests/hosts/libNAME.c a shared object (or libNAME.cc)

PYTHON ?= python3
TESTS ?=
# Classes of tests that run at once. Most tests spend their time asleep.
TEST_JOBS ?= 3
# What `make quick` runs: every part of the product, without its slow and its many-variant tests.
QUICK_TESTS := test_units. test_layout. test_core.Windows test_core.Switches test_core.Interruptions \
	test_report. test_saved. test_settings. test_exports. test_figures.Overflow test_commands. \
	test_stock_postgres.StockPostgres.test_wal_position test_ab.Verdicts.test_better \
	test_ab.Target.test_switches test_why.With*.test_two_threads test_serve.Routes.test_one_profile \
	test_serve.Counters.test_sites_enter

HOST_NAMES := $(basename $(notdir $(wildcard tests/hosts/*.c tests/hosts/*.cc)))
HOSTS := $(addprefix $(BUILD)/tests/hosts/,$(filter-out lib%,$(HOST_NAMES)) \
	$(addsuffix .so,$(filter lib%,$(HOST_NAMES))))
UNITS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))
HOST_HEADERS := $(wildcard tests/*/*.h bench/*.h backends/arch/*.h)
UNIT_HEADERS := $(HOST_HEADERS) $(shell find backends profile interpose tools -name '*.h')

# Tests check function names and line numbers, so the user's CFLAGS do not apply to hosts.
HOST_FLAGS := -O2 -g -pthread -fno-optimize-sibling-calls

.PHONY: test-programs check quick test torture cross
test-programs: all $(HOSTS) $(UNITS)

check: test-programs ## run the tests with what is installed; TESTS=PATTERN picks some
	SPINSHIM_BUILD=$(abspath $(BUILD)) $(PYTHON) tests/run.py --jobs $(TEST_JOBS) $(TESTS)

quick: ## run the everyday tests with what is installed, in under half a minute
	@$(MAKE) $(SUBMAKE_FLAGS) check TESTS="$(QUICK_TESTS)"

test: ## install missing packages, build, and run the tests
	@scripts/set-up build test
	@$(MAKE) $(SUBMAKE_FLAGS) check

torture: ## install missing packages, build, and run the long tests; TESTS= and BACKENDS= pick some
	@scripts/set-up build test cross torture
	@$(MAKE) $(SUBMAKE_FLAGS) test-programs
	SPINSHIM_BUILD=$(abspath $(BUILD)) TORTURE_BACKENDS="$(BACKENDS)" \
		$(PYTHON) tests/run.py --tier torture $(TESTS)

# These tests build for each CPU into $(BUILD)/cross, once they have fetched its libraries.
cross: ## install missing packages, and test the aarch64 and ppc64le builds under emulation
	@scripts/set-up build cross
	@$(MAKE) $(SUBMAKE_FLAGS) all
	SPINSHIM_BUILD=$(abspath $(BUILD)) $(PYTHON) tests/run.py --tier cross $(TESTS)

.SECONDEXPANSION:

# Written out in a pattern rule, this % would be replaced by the rule's stem.
c_files = $(filter %.c,$1)

$(BUILD)/tests/hosts/lib%.so: tests/hosts/lib%.c $(HOST_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) $(HOST_FLAGS) -shared -fPIC -o $@ $< $(HOST_lib$*)

$(BUILD)/tests/hosts/lib%.so: tests/hosts/lib%.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -Wall -Wextra $(WERROR) $(HOST_FLAGS) -shared -fPIC -o $@ $< $(HOST_lib$*)

$(BUILD)/tests/hosts/%: tests/hosts/%.c $$(call c_files,$$(HOST_$$*)) $(HOST_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) $(HOST_FLAGS) -o $@ $< $(HOST_$*)

$(BUILD)/tests/hosts/%: tests/hosts/%.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -Wall -Wextra $(WERROR) $(HOST_FLAGS) -o $@ $< $(HOST_$*)

$(BUILD)/tests/unit/%: tests/unit/%.c $$(call c_files,$$(UNIT_$$*)) $(UNIT_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -UNDEBUG $(TOOL_CFLAGS) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $< $(UNIT_$*) \
		-lcmocka -lm
