/* The waiting added up by the names of the threads that waited. */
#ifndef SPINSHIM_TOOLS_SHOW_THREADS_H
#define SPINSHIM_TOOLS_SHOW_THREADS_H

#include "tools/cli/table.h"
#include "tools/model/model.h"

struct thread_row {
    const char *name;
    uint64_t waits; /* contended ones */
    total_t wait_ns[CLASS_COUNT];
    size_t waiting;                   /* threads of this name that are in a contended wait now */
    const struct profile_site *worst; /* where they contended longest; NULL if nowhere */
    total_t worst_ns;
};

struct thread_rows {
    struct thread_row *items; /* to free; most contention first */
    size_t count;
    size_t contending; /* how many of them, from the first, have contention */
};

struct thread_rows threads_of(const struct profile *profile);

/* A table of the first `count` rows: their totals, or with `rates` their figures per second. */
struct table threads_table(const struct profile *profile, const struct thread_rows *rows,
                           size_t count, bool rates);

#endif
