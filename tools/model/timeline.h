/* When things happened: incidents, and what a history knows about a range of time. */
#ifndef SPINSHIM_TOOLS_MODEL_TIMELINE_H
#define SPINSHIM_TOOLS_MODEL_TIMELINE_H

#include <stddef.h>

#include "profile/schema.h"

/* In microseconds since 1970. It includes `from_us`, and not `until_us`. */
struct period {
    uint64_t from_us;
    uint64_t until_us;
};

static inline uint64_t overlap_us(struct period a, struct period b)
{
    const uint64_t from_us = a.from_us > b.from_us ? a.from_us : b.from_us;
    const uint64_t until_us = a.until_us < b.until_us ? a.until_us : b.until_us;
    return until_us > from_us ? until_us - from_us : 0;
}

/* The stalls on one lock that came together. Any text but the first two may be NULL. */
struct incident {
    const char *kind;
    const char *lock;     /* its name or address, or else "-" */
    const char *relation; /* PostgreSQL's table */
    const char *site;     /* the function in which the longest wait was */
    int32_t holder;       /* a thread, or the session at the root of the chain; or 0 */
    const char *holder_name;
    const char *held_in; /* the holder's function, or the statement that took the lock */
    const char *cause;   /* what the holder did meanwhile */
    struct period period;
    struct period longest; /* wait */
    uint64_t waiters;      /* different threads; a history has the most in any one second */
    uint64_t wait_ns;
};

enum mark_kind {
    MARK_START,
    MARK_END,
    MARK_SWITCH,      /* of the backend */
    MARK_NOT_RUNNING, /* this and the next last a while, and are the gaps */
    MARK_NOT_RECORDED,
    MARK_KIND_COUNT
};

struct mark {
    enum mark_kind kind;
    struct period period;
    const char *text; /* the profile's name, or the new backend; NULL for a gap */
};

/* A profile's pool owns its lists. */
struct profile_timeline {
    struct period range;        /* all 0 unless the profile is from a history */
    struct incident *incidents; /* worst first */
    size_t incident_count;
    struct mark *marks; /* oldest first */
    size_t mark_count;
};

#endif
