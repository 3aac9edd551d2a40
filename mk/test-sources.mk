# What the unit tests and hosts are built from, besides their own file; see test.mk.

ANY_LOCK := tests/support/any_lock.c bench/postgres_shape.c -rdynamic
HOST_conformance := $(ANY_LOCK)
HOST_planted := $(ANY_LOCK)
HOST_figures := $(ANY_LOCK)
HOST_churn := $(ANY_LOCK)
HOST_fairness := $(ANY_LOCK)

UNIT_cna = $(filter-out backends/spec.c,$(BACKEND_SOURCES))
UNIT_blame := interpose/record/blame.c
UNIT_trial := backends/adaptive/trial.c
UNIT_jitter := interpose/platform/state.c backends/system.c backends/clock.c
UNIT_clock := backends/system.c backends/clock.c
UNIT_counter_page := interpose/record/counters/page.c backends/system.c backends/clock.c
UNIT_cpu_quota := interpose/platform/cpus.c backends/system.c backends/clock.c backends/words.c

UNIT_names := tools/symbols/names.c tools/cli/memory.c profile/control.c -lstdc++ \
	tools/symbols/rust.c $(IBERTY_CFLAGS) $(IBERTY)
UNIT_spelling := tools/cli/text.c tools/cli/units.c tools/cli/memory.c -ljansson
HOST_spin_arguments := bench/postgres_shape.c -rdynamic
UNIT_statistics := tools/experiments/statistics.c
# The ledger needs one function of the profile model; the linker drops the rest.
UNIT_ledger := tools/metrics/ledger.c tools/metrics/account.c tools/model/model.c profile/schema.c \
	tools/model/names.c backends/words.c \
	tools/cli/text.c tools/cli/units.c tools/cli/memory.c -ljansson -ffunction-sections -Wl,--gc-sections

# Hosts with -rdynamic pass for PostgreSQL.
# -z now, because the lazy binder would take more stack than the library does.
SCENARIO_HOST := tests/support/scenario.c tests/support/any_lock.c bench/postgres_shape.c -Wl,-z,now
HOST_meanings := $(SCENARIO_HOST)
HOST_loading := $(SCENARIO_HOST)
HOST_lost_marks := $(SCENARIO_HOST)
HOST_nesting := $(SCENARIO_HOST)
HOST_odd_frames := $(SCENARIO_HOST)
HOST_threads := $(SCENARIO_HOST)
HOST_interruptions := $(SCENARIO_HOST) -rdynamic
HOST_lifetimes := $(SCENARIO_HOST) -rdynamic
HOST_resources := $(SCENARIO_HOST) -rdynamic
HOST_system_calls := $(SCENARIO_HOST) -rdynamic
HOST_libunversioned_condvar := -nostdlib
HOST_bystander := $(SCENARIO_HOST) -rdynamic
HOST_core := $(SCENARIO_HOST) -rdynamic
UNIT_advice := $(wildcard profile/analysis/*.c) profile/control.c profile/schema.c backends/words.c

HOST_passing := -Wl,--enable-new-dtags,-rpath,'$$ORIGIN'
HOST_standard_locks := -std=c++20 -foptimize-sibling-calls
UNIT_wrappers := tools/segment/wrappers.c $(addprefix tools/model/,model.c assembly.c merge.c details.c pool.c blockers.c) \
	profile/schema.c tools/cli/text.c tools/cli/memory.c -ljansson -ffunction-sections -Wl,--gc-sections
HOST_unhooked := -fopenmp
# Its tests expect GCC's OpenMP runtime, except for one that builds it again with clang.
$(BUILD)/tests/hosts/unhooked: private override CC := gcc

UNIT_when := tools/cli/when.c tools/cli/units.c tools/cli/memory.c
# It writes a history with the command's own code.
HOST_simulated_week = $(filter-out %/tools/main.o,$(TOOL_OBJECTS)) $(TOOL_CFLAGS) $(CFLAGS) $(LDFLAGS) $(TOOL_LIBS)
$(BUILD)/tests/hosts/simulated_week: $(TOOL_OBJECTS)
UNIT_literals := tools/postgres/literals.c tools/cli/memory.c
