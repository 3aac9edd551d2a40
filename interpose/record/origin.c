#include "interpose/record/origin.h"

#include <assert.h>
#include <string.h>

#include "interpose/platform/modules.h"
#include "interpose/record/thread.h"

uint64_t origin_key(const struct origin *origin)
{
    _Static_assert(KIND_COUNT <= 32, "a kind has five bits of the key, and one bit of a rule");
    struct module module = module_at((uintptr_t)origin->caller);
    uint64_t key =
        key_mix(module.key, ((uintptr_t)origin->caller - module.bias) << 5 | origin->kind);
    return key_mix(key, (uint64_t)origin->event << 32 | (uint32_t)origin->line);
}

/* Forks have their callers at the same addresses, so the addresses themselves will do. */
static uint64_t callers_key(const struct origin *origin)
{
    uint64_t key = 0;
    assert(origin->caller_count <= CALLERS_MAX);
    for (unsigned i = 0; i < origin->caller_count; i++)
        key = (key + origin->callers[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return key;
}

static void describe(struct site *site, const void *context)
{
    const struct origin *origin = context;
    site->caller = place_of((uintptr_t)origin->caller);
    for (unsigned i = 0; i < origin->caller_count; i++)
        site->callers[i] = place_of(origin->callers[i]);
    if (origin->victim) {
        const struct site *waiter = &origin->victim->site;
        site->victim = site->other_locks ? 0 : entry_ref(origin->victim);
        site->lock_place = site->other_locks ? 0 : waiter->lock_place;
        site->lock = site->other_locks ? 0 : waiter->lock;
        site->other_locks |= waiter->other_locks;
        text_copy(site->lock_name, sizeof site->lock_name, waiter->lock_name);
        return;
    }
    if (site->lock != 0)
        site->lock_place = place_of_released(site->lock);
    site->line = origin->line;
    text_copy(site->file, sizeof site->file, origin->file ? base_name(origin->file) : NULL);
    text_copy(site->function, sizeof site->function, origin->function);
    if (!site->other_locks || origin->event != 0)
        text_copy(site->lock_name, sizeof site->lock_name, origin->lock_name);
}

/* Locks with one event share a record: the context tells partitions and buffers apart. */
struct record *origin_record(const struct origin *origin)
{
    struct record_key key = {.site = origin_key(origin),
                             .callers = callers_key(origin),
                             .lock = origin->event ? 0 : (uintptr_t)origin->lock,
                             .kind = origin->kind};
    /* Where the address says neither which lock it is nor whether it is one, the waiter does. */
    if (origin->victim) {
        key.lock = kind_has(origin->kind, ABILITY_IDLE) ? 0 : origin->victim->site.lock;
        key.site = key_mix(key.site, key.lock ? 2 : entry_ref(origin->victim) << 1);
    }
    return record_find(&key, describe, origin);
}

struct detail *origin_detail(const struct origin *origin, const struct record *record,
                             enum stack_role role)
{
    uint64_t context[CONTEXT_COUNT] = {0};
    if (origin->context)
        memcpy(context, origin->context, sizeof context);
    memcpy(&context[CONTEXT_THREAD_NAME], OWN(own_name), sizeof own_name);
    struct detail *detail = detail_find(record, role, context);
    if (!detail)
        sum_add(&segment.header->dropped_details, 1);
    return detail;
}
