/* Looks at a running program, and works out its `struct hang`. */
#ifndef SPINSHIM_TOOLS_WHY_HANG_H
#define SPINSHIM_TOOLS_WHY_HANG_H

#include "tools/segment/snapshot.h"
#include "tools/why/graph.h"

enum stacks_wanted {
    STACKS_OF_NONE,
    STACKS_OF_INVOLVED,
    STACKS_OF_ALL
};

/* A wait that only the program itself can tell of, as PostgreSQL does of its heavyweight locks. */
struct known_wait {
    int32_t waiter; /* both as the program numbers its processes or threads */
    int32_t holder; /* a waiter with several holders has a row for each */
    const char *kind;
    const char *lock; /* a description, or NULL */
};

/* `segment` is an open one, or -1 to look at the process `pid` alone. NULL on failure. */
struct hang *hang_examine(int segment, int32_t pid, enum stacks_wanted stacks,
                          const struct known_wait *waits, size_t count, char error[ERROR_MAX]);

/*
 * How many deadlocks have lasted for a second, among the waits that the hooks see. `snapshot` is a
 * fresh one of `segment`. It never sleeps or stops a thread, and without an old wait it only reads
 * the snapshot.
 */
size_t deadlock_count(int segment, const struct snapshot *snapshot);

#endif
