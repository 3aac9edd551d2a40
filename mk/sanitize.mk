# The tests of the command, with the command and the unit tests under ASan and UBSan. The library
# goes into hosts that have no sanitizer runtime, so it gets UBSan's checks as traps, which need
# none. Both assert their invariants.

SANITIZED_BUILD := $(abspath $(BUILD)/sanitized)
SANITIZED_TESTS ?= test_ab. test_bench. test_commands. test_doctor. test_exports. test_report. \
	test_saved. test_history.Store test_serve. test_symbols. test_top. test_units. \
	test_conformance. test_core. test_figures. test_safety_locks.
# Reports go to files as well as into the status, which not every test looks at.
SANITIZER_OPTIONS := exitcode=99:log_path=$(SANITIZED_BUILD)/reports/report

# Older runtimes crash at random where the kernel randomises 32 bits of an address.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

# A shared runtime refuses to start behind anything in LD_PRELOAD.
ifdef SANITIZE
$(TOOL_OBJECTS) $(BUILD)/spinshim $(BUILD)/tests/hosts/simulated_week $(UNITS): \
	override CFLAGS := -O1 -g -fno-omit-frame-pointer \
	-fsanitize=address,undefined -fno-sanitize-recover=all -static-libasan -static-libubsan
$(LIBRARY_OBJECTS): override CFLAGS += -fsanitize=undefined -fsanitize-undefined-trap-on-error
endif

.PHONY: sanitize
sanitize: ## install missing packages, and test under ASan and UBSan, with assertions on
	@scripts/set-up build test
	@rm -rf $(SANITIZED_BUILD)/reports && mkdir -p $(SANITIZED_BUILD)/reports
	@ASAN_OPTIONS=$(SANITIZER_OPTIONS) UBSAN_OPTIONS=$(SANITIZER_OPTIONS):print_stacktrace=1 \
		$(FIXED_ADDRESSES) $(MAKE) $(SUBMAKE_FLAGS) BUILD=$(BUILD)/sanitized CC=gcc SANITIZE=yes DEBUG=yes check \
		TESTS="$(or $(TESTS),$(SANITIZED_TESTS))"; status=$$?; \
		for report in $(SANITIZED_BUILD)/reports/*; do \
			[ ! -e "$$report" ] || { cat "$$report"; status=1; }; done; exit $$status
