#include "tools/postgres/activity.h"

#include "tools/cli/memory.h"
#include "tools/cli/order.h"
#include "tools/model/pool.h"

#define AGE_NS(time) "(extract(epoch FROM greatest(clock_timestamp() - " time ", '0')) * 1e9)::int8"

/* The functions behind the views need no catalog, and so no lock that anyone could hold. */
static const char sessions_sql[] =
    "WITH a AS (SELECT *, CASE "
    "WHEN wait_event_type = 'Lock' THEN 'pg_lock' "
    "WHEN wait_event IN ('BufferPin', 'BufferCleanup', 'SyncRep', 'SafeSnapshot') "
    "OR wait_event LIKE 'RecoveryConflict%' THEN 'pg_wait' "
    "WHEN wait_event_type IN ('LWLock', 'Buffer') OR wait_event LIKE '%GroupUpdate' THEN 'lwlock' "
    "WHEN wait_event = 'SpinDelay' THEN 'spin_delay' END kind FROM pg_stat_get_activity(NULL)) "
    "SELECT pid, datid, usesysid, application_name, backend_type, query_id, state, " AGE_NS(
        "state_change") ", kind, wait_event, pg_has_role('pg_read_all_stats', 'USAGE') FROM a "
                        "WHERE kind IS NOT NULL OR pid = pg_backend_pid() "
                        "OR EXISTS (SELECT FROM a WHERE wait_event_type = 'Lock') ORDER BY pid";

/*
 * A session that waits for a row's transaction holds the row's tuple lock meanwhile, which names
 * the table. The locks of a prepared transaction have no pid, and one is on its own id.
 */
static const char locks_sql[] =
    "WITH l AS (SELECT * FROM pg_lock_status()) "
    "SELECT w.pid, w.mode, coalesce(t.database, w.database), coalesce(t.relation, w.relation), "
    "CASE WHEN coalesce(t.tuple, w.tuple) IS NOT NULL "
    "THEN format('row (%s,%s)', coalesce(t.page, w.page), coalesce(t.tuple, w.tuple)) "
    "WHEN w.locktype = 'advisory' AND w.objsubid = 1 "
    "THEN 'key ' || (w.classid::int8 << 32 | w.objid::int8) "
    "WHEN w.locktype = 'advisory' THEN format('key (%s,%s)', w.classid::int4, w.objid::int4) END, "
    "CASE WHEN (w.locktype, w.classid, w.objid) = ('object', 1262, 0) THEN 'PreCommit_Notify' END, "
    "(extract(epoch FROM w.waitstart) * 1e6)::int8, " AGE_NS(
        "w.waitstart") ", b, "
                       "CASE WHEN 0 = ANY (b) THEN (SELECT min(gid) FROM l h JOIN l x USING "
                       "(virtualtransaction) "
                       "JOIN pg_prepared_xacts p ON p.transaction = x.transactionid WHERE h.pid IS "
                       "NULL AND "
                       "(h.locktype, h.database, h.relation, h.transactionid, h.classid, h.objid) "
                       "IS NOT DISTINCT FROM "
                       "(w.locktype, w.database, w.relation, w.transactionid, w.classid, w.objid)) "
                       "END "
                       "FROM l w LEFT JOIN l t ON w.locktype = 'transactionid' AND t.pid = w.pid "
                       "AND t.locktype = 'tuple', pg_blocking_pids(w.pid) b WHERE NOT w.granted";

static int64_t number(const char *text)
{
    return strtoll(text, NULL, 10);
}

struct reading {
    struct activity *activity;
    bool sees_all;
};

static void read_session(const char *const *values, void *context)
{
    struct reading *reading = context;
    struct activity *activity = reading->activity;
    struct pool *pool = activity->pool;
    struct session session = {.who = {.pid = (int32_t)number(values[0]),
                                      .database = (uint32_t)number(values[1]),
                                      .user = (uint32_t)number(values[2]),
                                      .application = pool_text(pool, values[3]),
                                      .backend_type = pool_text(pool, values[4]),
                                      .last_query_id = number(values[5]),
                                      .state = pool_text(pool, values[6]),
                                      .state_ns = (uint64_t)number(values[7])}};
    while (session.kind < KIND_OTHER && strcmp(kind_names[session.kind], values[8]) != 0)
        session.kind++;
    session.lock.type = session.kind == KIND_OTHER ? NULL : pool_text(pool, values[9]);
    reading->sees_all = *values[10] == 't';
    activity->sessions = grow(activity->sessions, activity->count, sizeof session);
    activity->sessions[activity->count++] = session;
}

bool activity_read(struct activity *activity, struct link *link, struct pg_route *route)
{
    struct reading reading = {activity, false};
    *activity = (struct activity){.pool = pool_new()};
    return link_ask(link, sessions_sql, 0, read_session, &reading) &&
           (reading.sees_all ||
            set_error(route->error, "the role sees other sessions only with pg_monitor"));
}

static int by_pid(const void *pid, const void *session)
{
    return order_numbers((uint32_t)((const struct blocking_session *)pid)->pid,
                         (uint32_t)((const struct session *)session)->who.pid);
}

struct session *activity_find(const struct activity *activity, int32_t pid)
{
    const struct blocking_session key = {.pid = pid};
    return activity->count == 0 ? NULL
                                : bsearch(&key, activity->sessions, activity->count,
                                          sizeof *activity->sessions, by_pid);
}

static void read_lock(const char *const *values, void *context)
{
    struct activity *activity = context;
    struct pool *pool = activity->pool;
    struct session *session = activity_find(activity, (int32_t)number(values[0]));
    if (!session || session->kind != KIND_PG_LOCK)
        return; /* its wait began between the two queries */
    session->lock.mode = pool_text(pool, values[1]);
    session->lock.database = (uint32_t)number(values[2]);
    session->lock.relation = (uint32_t)number(values[3]);
    session->lock.object = pool_text(pool, values[4]);
    session->function = pool_text(pool, values[5]);
    session->since_unix_us = (uint64_t)number(values[6]);
    session->waited_ns = (uint64_t)number(values[7]);
    for (const char *at = values[8]; (at = strpbrk(at, "{,")) && *++at != '}';)
        ids_append(&session->blockers, (int32_t)number(at));
    if (!*values[9])
        return;
    const struct blocking_session prepared = {
        .database = session->who.database, .gid = pool_text(pool, values[9]), .state = "prepared"};
    session->root = pool_adopt(pool, copy_array(&prepared, 1, sizeof prepared));
    session->depth = 1;
}

/* Of the roots that are `depth` steps away, takes the one that has been longest in its state. */
static bool find_root(const struct activity *activity, struct session *session, uint32_t depth)
{
    for (size_t i = 0; i < session->blockers.count; i++) {
        struct session *blocker = activity_find(activity, session->blockers.items[i]);
        if (!blocker || blocker->depth != depth - 1)
            continue;
        struct blocking_session *root = blocker->blockers.count ? blocker->root : &blocker->who;
        if (root && (!session->root || root->state_ns > session->root->state_ns))
            session->root = root;
    }
    session->depth = session->root ? depth : 0;
    return session->root != NULL;
}

bool activity_add_locks(struct activity *activity, struct link *link)
{
    if (!link_ask(link, locks_sql, 0, read_lock, activity))
        return false;
    for (uint32_t depth = 1, deepest = 1; depth <= deepest + 1; depth++) {
        for (size_t i = 0; i < activity->count; i++) {
            if (!activity->sessions[i].root && find_root(activity, &activity->sessions[i], depth))
                deepest = depth;
        }
    }
    return true;
}

void activity_free(struct activity *activity)
{
    for (size_t i = 0; i < activity->count; i++)
        free(activity->sessions[i].blockers.items);
    free(activity->sessions);
    if (activity->pool)
        pool_release(activity->pool);
    *activity = (struct activity){0};
}
