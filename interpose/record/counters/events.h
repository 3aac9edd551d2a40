/* The perf events that SPINSHIM_PERF can name. */
#ifndef SPINSHIM_INTERPOSE_RECORD_COUNTERS_EVENTS_H
#define SPINSHIM_INTERPOSE_RECORD_COUNTERS_EVENTS_H

#include "profile/layout.h"

/* How an event is read without a system call; see interpose/record/counters/page.h. */
enum event_source {
    SOURCE_CLOCK,
    SOURCE_HARDWARE,
    SOURCE_SAMPLES,
    SOURCE_KERNEL_SAMPLES /* happens in the kernel only, so a user-mode counter reads 0 */
};

struct event {
    const char *name;
    enum event_source source;
    uint32_t config;
};

enum {
    EVENT_COUNT = 14,
    EVENTS_AUTOMATIC = 3, /* the first so many are what `auto` tries */
    EVENT_CYCLES = 1
};

extern const struct event event_catalogue[EVENT_COUNT];

struct event_choice {
    bool events_named; /* by the user, rather than `auto` */
    unsigned event_count;
    const struct event *events[COUNTERS_MAX];
};

#endif
