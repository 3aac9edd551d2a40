/*
 * One perf counter of one thread, read through its mapped pages alone.
 *
 * A wait ends inside the critical section, where a read() must not be made. So each kind of event
 * is set up to be read from memory, and its descriptor is closed at once:
 *
 * - A hardware event is the page's offset plus the CPU's own register.
 * - A clock is the page's offset, which the kernel updates when the thread gets a CPU, plus the
 *   time since then, which the last context-switch record in the ring gives.
 * - Any other event writes an empty sample to the ring each time, so the ring's head counts it.
 */
#ifndef SPINSHIM_INTERPOSE_RECORD_COUNTERS_PAGE_H
#define SPINSHIM_INTERPOSE_RECORD_COUNTERS_PAGE_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>

#include "interpose/record/counters/events.h"

struct counter {
    const volatile struct perf_event_mmap_page *page; /* NULL if it is not open */
    size_t size;
    enum event_source source;
    uint64_t opened_ns;
};

struct counter_reading {
    uint64_t value;
    uint64_t missed_ns; /* time for which the kernel had lent the hardware to other events */
};

/* Only in a job of apart_run(). Returns NULL, or why it is unavailable. */
const char *counter_open(struct counter *counter, const struct event *event, size_t page_size,
                         long thread);
void counter_close(struct counter *counter);

/* How often the thread has lost its CPU since a clock was opened. */
uint64_t counter_switches(const struct counter *clock);

/* Keeps an event that counts nothing, so that no later open stalls. It is such a job itself. */
void counters_keep_warm(void *page_size, long thread);

/*
 * False if it cannot be read just now. `now` is a clock reading that the caller has just made, and
 * `read_register` is arch_read_counter, or a simulation.
 */
bool counter_read(const struct counter *counter, uint64_t now, uint64_t (*read_register)(uint32_t),
                  struct counter_reading *reading);

#endif
