# What the tests of the library are built from.

ANY_LOCK := tests/support/any_lock.c bench/postgres_shape.c -rdynamic
HOST_conformance := $(ANY_LOCK)
HOST_planted := $(ANY_LOCK)
HOST_figures := $(ANY_LOCK)
HOST_fairness := $(ANY_LOCK)

UNIT_cna = $(filter-out backends/spec.c,$(BACKEND_SOURCES))
UNIT_blame := interpose/blame.c
UNIT_pace := backends/pace.c
UNIT_counter_page := interpose/counters/page.c backends/system.c
UNIT_cpu_quota := interpose/cpus.c backends/system.c backends/words.c
