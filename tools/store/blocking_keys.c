#include "tools/store/blocking_keys.h"

#include "tools/cli/units.h"
#include "tools/model/pool.h"

enum {
    ROWS_MAX = 1 << 20
};

static const struct key wanted_lock_keys[] = {
    KEY(wanted_lock, "type", type, 0),
    KEY(wanted_lock, "mode", mode, 0),
    KEY(wanted_lock, "database", database, NULL_IF_ZERO),
    KEY(wanted_lock, "relation", relation, NULL_IF_ZERO),
    KEY(wanted_lock, "object", object, 0),
    {0},
};

void write_wanted(json_t *object, const void *item, const struct profile *profile)
{
    const struct wanted_lock *wanted = &((const struct profile_stall *)item)->wanted;
    if (wanted->type || wanted->mode)
        json_object_set_new(object, "wanted",
                            mapping_write(json_object(), wanted_lock_keys, wanted, profile));
}

void read_wanted(struct loading *loading, const json_t *object, void *item)
{
    mapping_read(loading, json_object_get(object, "wanted"), wanted_lock_keys,
                 &((struct profile_stall *)item)->wanted);
}

const struct key root_keys[] = {
    KEY(blocking, "pid", root.pid, NULL_IF_ZERO),
    KEY(blocking, "gid", root.gid, 0),
    KEY(blocking, "application_name", root.application, 0),
    KEY(blocking, "backend_type", root.backend_type, 0),
    KEY(blocking, "database", root.database, NULL_IF_ZERO),
    KEY(blocking, "user", root.user, NULL_IF_ZERO),
    KEY(blocking, "query_id", root.query_id, WORD),
    KEY(blocking, "several_statements", root.several, 0),
    KEY(blocking, "last_query_id", root.last_query_id, WORD),
    KEY(blocking, "state", root.state, 0),
    KEY(blocking, "state_ns", root.state_ns, NULL_IF_ZERO),
    KEY(blocking, "deadlocked", root.deadlocked, 0),
    KEY(blocking, "last_unix_us", last_unix_us, NULL_IF_ZERO, .most = UINT64_MAX / NS_PER_US),
    KEY(blocking, "sampled", sampled, 0),
    {0},
};

const struct key amount_keys[] = {
    OBJECT(blocking, "lock", lock, wanted_lock_keys),
    KEY(blocking, "waits", waits, 0),
    KEY(blocking, "waiting", waiting, 0),
    KEY(blocking, "repeats", repeats, 0),
    KEY(blocking, "blamed_ns", ns, 0),
    {0},
};

const struct key link_keys[] = {
    KEY(blocking, "depth", depth, 0),
    KEY(blocking, "waiter_pid", waiter_pid, NULL_IF_ZERO),
    KEY(blocking, "waiter_query_id", waiter_query_id, WORD),
    {.type = VALUE_OBJECT, .keys = amount_keys},
    {0},
};

static const struct key row_keys[] = {
    {.type = VALUE_OBJECT, .keys = root_keys},
    {.type = VALUE_OBJECT, .keys = link_keys},
    {0},
};

static const struct key member_keys[] = {
    KEY(deadlock_member, "pid", pid, NULL_IF_ZERO),
    KEY(deadlock_member, "query_id", query_id, WORD),
    OBJECT(deadlock_member, "lock", lock, wanted_lock_keys),
    {0},
};

static void adopt_members(struct loading *loading, const json_t *object, void *item)
{
    (void)object;
    (void)pool_adopt(loading->profile->pool, ((struct deadlock *)item)->members);
}

const struct key deadlock_keys[] = {
    KEY(deadlock, "unix_us", unix_us, 0, .most = UINT64_MAX / NS_PER_US),
    LIST(deadlock, "members", members, member_count, member_keys, 0, .most = ROWS_MAX),
    {.read = adopt_members},
    {0},
};

const struct key blocking_keys[] = {
    LIST(blocking_log, "rows", rows, row_count, row_keys, 0, .most = ROWS_MAX),
    LIST(blocking_log, "deadlocks", deadlocks, deadlock_count, deadlock_keys, 0, .most = ROWS_MAX),
    KEY(blocking_log, "deadlock_count", deadlocks_in_all, 0),
    {0},
};
