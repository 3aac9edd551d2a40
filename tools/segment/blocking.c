#include "tools/segment/blocking.h"

#include "profile/analysis/objects.h"
#include "tools/cli/memory.h"
#include "tools/cli/order.h"

static struct wanted_lock lock_of(struct pool *pool, const struct blocking_copy *source)
{
    const struct pg_target *target = &source->key.target;
    return (struct wanted_lock){pool_text(pool, target->type), pg_mode_name(target->mode),
                                target->database, target->relation,
                                pool_text(pool, pg_object_text(source->form, source->object).text)};
}

static void add_row(struct profile *profile, const struct segment_copy *copy,
                    const struct blocking_copy *source)
{
    const struct blocking_key *key = &source->key;
    const char *name = pool_text(profile->pool, key->name);
    *blocking_add(&profile->blocking) =
        (struct blocking){.root = {.pid = key->pid,
                                   .database = key->database,
                                   .user = key->user,
                                   .application = key->pid != 0 ? name : NULL,
                                   .backend_type = pg_backend_name(key->backend_type),
                                   .gid = key->pid != 0 ? NULL : name,
                                   .query_id = (int64_t)key->query,
                                   .several = source->several,
                                   .last_query_id = (int64_t)source->last_query,
                                   .state = pg_state_name(key->state),
                                   .deadlocked = key->deadlocked,
                                   .state_ns = source->state_ns},
                          .depth = key->depth,
                          .waiter_pid = source->waiter_pid,
                          .waiter_query_id = (int64_t)source->waiter_query,
                          .lock = lock_of(profile->pool, source),
                          .waits = source->waits,
                          .waiting = source->waiting,
                          .repeats = source->repeats,
                          .ns = source->ns,
                          .last_unix_us = interval_unix_us(copy, source->last_ns)};
}

static int by_deadlock(const void *left, const void *right)
{
    const struct blocking_copy *a = *(const struct blocking_copy *const *)left;
    const struct blocking_copy *b = *(const struct blocking_copy *const *)right;
    return FIRST_DIFFERENCE(order_numbers(a->key.deadlock_ns, b->key.deadlock_ns),
                            order_numbers(a->member, b->member));
}

/* A deadlock that has lost a member to eviction is only counted. */
static void add_deadlock(struct profile *profile, const struct segment_copy *copy,
                         const struct blocking_copy *const *sources, size_t available)
{
    const struct blocking_copy *first = sources[0];
    const size_t count = first->members;
    if (first->member != 0 || count == 0 || count > available ||
        sources[count - 1]->key.deadlock_ns != first->key.deadlock_ns)
        return;
    struct deadlock_member *members = pool_adopt(profile->pool, allocate(count, sizeof *members));
    for (size_t i = 0; i < count; i++)
        members[i] =
            (struct deadlock_member){sources[i]->waiter_pid, (int64_t)sources[i]->waiter_query,
                                     lock_of(profile->pool, sources[i])};
    *deadlock_add(&profile->blocking) =
        (struct deadlock){interval_unix_us(copy, first->key.deadlock_ns), members, count};
}

void profile_add_blocking(struct profile *profile, const struct segment_copy *copy)
{
    const struct blocking_copy **members = allocate(copy->blocking_count, sizeof(void *));
    size_t count = 0;
    for (size_t i = 0; i < copy->blocking_count; i++) {
        const struct blocking_copy *source = &copy->blockings[i];
        if (source->key.deadlock_ns != 0 && source->waits > 0)
            members[count++] = source;
        else if (source->ns > 0 || source->waits > 0 || source->waiting > 0)
            add_row(profile, copy, source);
    }
    sort(members, count, sizeof(void *), by_deadlock);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || members[i]->key.deadlock_ns != members[i - 1]->key.deadlock_ns)
            add_deadlock(profile, copy, &members[i], count - i);
    }
    profile->blocking.deadlocks_in_all += copy->header.deadlocks;
    free(members);
}

void stall_describe_lock(struct pool *pool, struct profile_stall *stall,
                         const uint64_t context[CONTEXT_COUNT], uint64_t object)
{
    stall->database = (uint32_t)context[CONTEXT_DATABASE];
    stall->user = (uint32_t)context[CONTEXT_USER];
    stall->wanted.mode = pg_mode_name(context[CONTEXT_MODE]);
    if (stall->wait.kind != KIND_PG_LOCK)
        return;
    stall->wanted.type = stall->wait.lock;
    stall->wanted.database = (uint32_t)(context[CONTEXT_RELATION] >> 32);
    stall->wanted.relation = (uint32_t)context[CONTEXT_RELATION];
    stall->wanted.object = pool_text(pool, pg_object_text(context[CONTEXT_INSTANCE], object).text);
}
