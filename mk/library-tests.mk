# What the tests of the library are built from.

ANY_LOCK := tests/support/any_lock.c bench/postgres_shape.c -rdynamic
HOST_conformance := $(ANY_LOCK)
HOST_planted := $(ANY_LOCK)
