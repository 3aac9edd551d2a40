# libFuzzer on everything that reads untrusted input, under ASan and UBSan. tests/fuzz/NAME.c is a
# target, and tests/fuzz/NAME.dict its dictionary. An input that fails is left in $(BUILD)/fuzz/;
# give it to the target as an argument to see the failure again.

FUZZERS ?= segment saved settings
FUZZ_SECONDS ?= 10
FUZZ_SEED ?= 1
FUZZ_ARGUMENTS_saved := tests/samples
FUZZ_ARGUMENTS_segment := -max_len=128
FUZZ_ARGUMENTS_settings := -max_len=512

ifdef FUZZING
FUZZ_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
override CFLAGS := $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link
FUZZ_BUILD_ONE = $(CC) $(BASE_CFLAGS) $(TOOL_CFLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer -o $@

$(BUILD)/fuzz-settings: tests/fuzz/settings.c interpose/record/settings.c interpose/record/counters/events.c \
		$(addprefix backends/,catalogue.c spec.c words.c) profile/control.c profile/schema.c
	@mkdir -p $(@D)
	$(FUZZ_BUILD_ONE) $^

$(BUILD)/fuzz-segment $(BUILD)/fuzz-saved: $(BUILD)/fuzz-%: tests/fuzz/%.c tests/fuzz/exercise.c \
		$(addprefix profile/,create.c writer.c arena.c eviction.c record.c slots.c stalls.c) \
		$(filter-out $(BUILD)/tool-objects/tools/main.o,$(TOOL_OBJECTS))
	$(FUZZ_BUILD_ONE) $^ $(TOOL_LIBS)

run-fuzz-%: $(BUILD)/fuzz-%
	@rm -rf $(BUILD)/corpus-$* && mkdir $(BUILD)/corpus-$*
	@$(FIXED_ADDRESSES) $< -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) -timeout=25 \
		-len_control=0 -dict=tests/fuzz/$*.dict \
		-artifact_prefix=$(BUILD)/$*- $(BUILD)/corpus-$* $(FUZZ_ARGUMENTS_$*) 2> $(BUILD)/$*.log \
		|| { tail -n 60 $(BUILD)/$*.log; exit 1; }
	@echo "fuzz $*: $$(grep DONE $(BUILD)/$*.log)"
endif

.PHONY: fuzz
fuzz: ## install missing packages, and fuzz the readers of profiles and settings; FUZZ_SECONDS= each
	@scripts/set-up build sanitize
	@$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(BUILD)/fuzz CC=clang FUZZING=yes $(FUZZERS:%=run-fuzz-%)
