# spinshim-bench, the worker behind `spinshim bench`, and the same loop around other people's locks.

BENCH_OBJECT = $(patsubst %,$(BUILD)/bench-objects/%.o,$(1))
BENCH_HARNESS := $(call BENCH_OBJECT,bench/main bench/pass backends/words)
BENCH_LOCKS := $(call BENCH_OBJECT,bench/locks bench/postgres_shape backends/catalogue backends/spec)
BENCH_PEERS := $(addprefix $(BUILD)/peers/,nsync abseil ck)
BENCH_PROGRAMS := $(patsubst bench/programs/%.c,$(BUILD)/bench-programs/%,\
	$(wildcard bench/programs/*.c))
# These need no other packages, so the tests use them too.
BENCH_OWN := $(filter-out %/leveldb_reads,$(BENCH_PROGRAMS)) $(BUILD)/peers/spin_then_park.so
BENCH_LIBS_nsync = -lnsync
BENCH_LIBS_abseil = $(shell $(PKG_CONFIG) --libs absl_synchronization)
BENCH_LIBS_leveldb_reads = -lleveldb
BENCH_LIBS_sqlite_queries = -lsqlite3
BENCH ?=

all: $(BUILD)/spinshim-bench

$(BUILD)/spinshim-bench: $(BENCH_HARNESS) $(BENCH_LOCKS)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -rdynamic -o $@ $^

$(BENCH_PEERS): $(BUILD)/peers/%: $(BUILD)/bench-objects/bench/peers/%.o $(BENCH_HARNESS)
	@mkdir -p $(@D)
	$(CXX) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(BENCH_LIBS_$*)

$(BUILD)/peers/spin_then_park.so: bench/peers/spin_then_park.c
	@mkdir -p $(@D)
	$(COMPILE) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -fPIC -shared -o $@ $< -ldl

$(BENCH_PROGRAMS): $(BUILD)/bench-programs/%: $(BUILD)/bench-objects/bench/programs/%.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(BENCH_LIBS_$*)

$(BUILD)/bench-programs/%: bench/programs/%.rs
	@mkdir -p $(@D)
	MAKEFLAGS= rustc -O -o $@ $<

$(BUILD)/bench-objects/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) $(CPPFLAGS) $(CFLAGS) -pthread -c -o $@ $<

$(BUILD)/bench-objects/%.o: %.cc
	@mkdir -p $(@D)
	$(CXX) -I. -Wall -Wextra $(WERROR) -MMD -MP $(CPPFLAGS) $(CFLAGS) -pthread -c -o $@ $<

.PHONY: bench bench-programs
bench-programs: all $(BENCH_PEERS) $(BENCH_PROGRAMS) $(BENCH_OWN) $(BUILD)/bench-programs/rust_mutex

test-programs: $(BENCH_OWN)

bench: ## measure against glibc and other locks; BENCH=--help lists the choices
	@scripts/set-up build bench
	@$(MAKE) -s $(SUBMAKE_FLAGS) bench-programs
	@SPINSHIM_BUILD=$(abspath $(BUILD)) $(PYTHON) -m bench $(BENCH)
