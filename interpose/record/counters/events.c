#include "interpose/record/counters/events.h"

#include <linux/perf_event.h>

const struct event event_catalogue[EVENT_COUNT] = {
    {"task-clock", SOURCE_CLOCK, PERF_COUNT_SW_TASK_CLOCK},
    {"cycles", SOURCE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions", SOURCE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"cache-references", SOURCE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES},
    {"cache-misses", SOURCE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"branches", SOURCE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"branch-misses", SOURCE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    {"ref-cycles", SOURCE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES},
    {"cpu-clock", SOURCE_CLOCK, PERF_COUNT_SW_CPU_CLOCK},
    {"page-faults", SOURCE_SAMPLES, PERF_COUNT_SW_PAGE_FAULTS},
    {"minor-faults", SOURCE_SAMPLES, PERF_COUNT_SW_PAGE_FAULTS_MIN},
    {"major-faults", SOURCE_SAMPLES, PERF_COUNT_SW_PAGE_FAULTS_MAJ},
    {"context-switches", SOURCE_KERNEL_SAMPLES, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"cpu-migrations", SOURCE_KERNEL_SAMPLES, PERF_COUNT_SW_CPU_MIGRATIONS},
};
