/* One look at a server's sessions, through pg_stat_activity and pg_locks. */
#ifndef SPINSHIM_TOOLS_POSTGRES_ACTIVITY_H
#define SPINSHIM_TOOLS_POSTGRES_ACTIVITY_H

#include "tools/model/model.h"
#include "tools/postgres/link.h"

struct session {
    struct blocking_session who; /* pids are as the server sees them */
    enum lock_kind kind;
    struct wanted_lock lock; /* its type is NULL unless the session waits for a lock */
    const char *function;    /* that waits, where the lock alone tells it; else NULL */
    bool hooked;             /* the caller's mark for a wait that the library records */
    /* activity_add_locks() fills in the rest, and all of `lock` but its type. */
    uint64_t since_unix_us; /* when the wait began; 0 if that is not known */
    uint64_t waited_ns;
    struct ids blockers;           /* as from pg_blocking_pids() */
    struct blocking_session *root; /* of the nearest chain that ends; else NULL */
    uint32_t depth;
};

/* Has the sessions that wait, or all of them if one waits for a heavyweight lock. */
struct activity {
    struct session *sessions; /* by pid */
    size_t count;
    struct pool *pool;
};

bool activity_read(struct activity *activity, struct link *link, struct pg_route *route);

/* This briefly takes the locks of the server's lock table, so it is left until it is needed. */
bool activity_add_locks(struct activity *activity, struct link *link);

struct session *activity_find(const struct activity *activity, int32_t pid);
void activity_free(struct activity *activity);

#endif
