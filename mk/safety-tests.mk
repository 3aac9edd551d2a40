# What the hosts of docs/safety.md are built from. Those with -rdynamic pass for PostgreSQL.

# -z now, because the lazy binder would take more stack than the library does.
SCENARIO_HOST := tests/support/scenario.c tests/support/any_lock.c bench/postgres_shape.c -Wl,-z,now
HOST_meanings := $(SCENARIO_HOST)
HOST_loading := $(SCENARIO_HOST)
HOST_nesting := $(SCENARIO_HOST)
HOST_interruptions := $(SCENARIO_HOST) -rdynamic
HOST_lifetimes := $(SCENARIO_HOST) -rdynamic
HOST_resources := $(SCENARIO_HOST) -rdynamic
HOST_system_calls := $(SCENARIO_HOST) -rdynamic
HOST_libunversioned_condvar := -nostdlib
