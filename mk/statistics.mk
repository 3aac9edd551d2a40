# The sources that tests/unit/statistics.c tests.
UNIT_statistics := tools/measure/statistics.c
