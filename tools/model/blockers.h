/*
 * Who made PostgreSQL's sessions wait for heavyweight locks. A chain of waiters ends at a session
 * that is not waiting, its root, and the root is blamed for the whole chain.
 *
 * Databases, users, relations and queries are numbers here, and 0 means that one is not known. Any
 * text may be NULL.
 */
#ifndef SPINSHIM_TOOLS_MODEL_BLOCKERS_H
#define SPINSHIM_TOOLS_MODEL_BLOCKERS_H

#include <stddef.h>

#include "profile/schema.h"

/* What a session waits for. */
struct wanted_lock {
    const char *type; /* as pg_stat_activity.wait_event has it: "relation", "transactionid" */
    const char *mode; /* "AccessShareLock" */
    uint32_t database;
    uint32_t relation;  /* an OID of pg_class; for a row, that of its table */
    const char *object; /* "row (0,5)", "key 42"; NULL if there is none, or not just one */
};

struct blocking_session {
    int32_t pid; /* 0 for a prepared transaction */
    uint32_t database;
    uint32_t user;
    const char *application;
    const char *backend_type;
    const char *gid;       /* of a prepared transaction */
    int64_t query_id;      /* the statement of its transaction that took the lock */
    bool several;          /* later statements locked or wrote that table too */
    int64_t last_query_id; /* the one that it was running, or had run last */
    const char *state;     /* as pg_stat_activity has it */
    bool deadlocked;       /* it was waiting too, in a cycle that it had closed */
    uint64_t state_ns;     /* the longest that it was seen to have been in that state */
};

/* The waiting that one root caused in one state, for one kind of waiter. Rows add up. */
struct blocking {
    struct blocking_session root;
    uint32_t depth; /* 1 if the root itself stood in the waiter's way, 2 behind such a waiter... */
    int32_t waiter_pid; /* 0 if not just one */
    int64_t waiter_query_id;
    struct wanted_lock lock;
    uint64_t waits;   /* those that have ended */
    uint64_t waiting; /* those that were still going on at the end of the time covered */
    bool repeats;     /* some session may be among these more than once */
    total_t ns;       /* of both */
    uint64_t last_unix_us;
    bool sampled; /* from pg_locks, so the figures are estimates and the statement is the last */
};

/* Each member waited for the next, and the last for the first. The first was cancelled. */
struct deadlock {
    uint64_t unix_us;
    struct deadlock_member {
        int32_t pid;
        int64_t query_id;
        struct wanted_lock lock;
    } * members; /* they belong to the profile's pool */
    size_t member_count;
};

/* What a profile holds of all this. */
struct blocking_log {
    struct blocking *rows; /* in no order */
    size_t row_count;
    struct deadlock *deadlocks; /* the latest ones, oldest first */
    size_t deadlock_count;
    uint64_t deadlocks_in_all; /* with those that are no longer listed */
};

/* Each adds a zeroed item, which is valid until the next is added. */
struct blocking *blocking_add(struct blocking_log *log);
struct deadlock *deadlock_add(struct blocking_log *log);

/* Adds all of `log` to `sum`. Their texts must be in one pool. */
void blocking_log_add(struct blocking_log *sum, const struct blocking_log *log);

/* Adds up the rows that differ only in their figures, and puts the deadlocks in order. */
void blocking_log_settle(struct blocking_log *log);
void blocking_log_free(struct blocking_log *log);

/* One root and the statement with which it took the lock. */
struct blocker {
    struct blocking sum; /* in the state with most waiting, and with the lock of the first link */
    struct blocking *chain; /* a row for each kind of waiter, nearest first */
    size_t link_count;
};

struct blockers {
    struct blocker *items; /* worst first */
    size_t count;
    struct blocking *links; /* where the chains are kept */
};

struct blockers blockers_of(const struct blocking_log *log);
void blockers_free(struct blockers *blockers);

#endif
