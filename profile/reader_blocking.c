#include "profile/reader_blocking.h"

enum {
    /* A waiter looks at its chain at least once a second, so after this long it has been killed. */
    SILENCE_SECONDS = 5
};

void reader_add_blocking(struct reading *reading, const struct view *view)
{
    struct blocking_entry source;
    struct blocking_copy *copy = APPEND(reading, blockings, blocking_count);
    if (!copy)
        return;
    view_take(view, 0, &source, sizeof source);
    const uint32_t flags = source.flags;
    const bool is_live =
        reading->copy->running && source.waiting <= UINT32_MAX &&
        source.last_ns / 1000000000 + SILENCE_SECONDS >= reading->copy->taken_ns / 1000000000;
    *copy = (struct blocking_copy){
        .entry = view->entry.ref,
        .key = source.key,
        .object = source.object,
        .form = flags & BLOCKING_MANY_OBJECTS ? PG_OBJECT_NONE : source.key.target.form,
        .several = flags & BLOCKING_SEVERAL_STATEMENTS,
        .repeats = flags & BLOCKING_REPEATS,
        .waiter_pid =
            (flags & BLOCKING_MANY_WAITERS) || source.waiter_pid < 0 ? 0 : source.waiter_pid,
        .member = source.member,
        .members = source.members,
        .waiter_query = flags & BLOCKING_MANY_QUERIES ? 0 : source.waiter_query,
        .last_query = source.last_query,
        .state_ns = source.state_ns,
        .last_ns = source.last_ns,
        .waiting = is_live ? source.waiting : 0,
        .waits = source.waits,
        .ns = source.ns};
    copy->key.pid = copy->key.pid < 0 ? 0 : copy->key.pid;
    TERMINATE(copy->key.name);
    TERMINATE(copy->key.target.type);
}
