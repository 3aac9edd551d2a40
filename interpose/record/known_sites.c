#include "interpose/record/known_sites.h"

#include "interpose/platform/state.h"
#include "interpose/record/callers.h"
#include "interpose/record/thread.h"

enum {
    SET_BITS = 8,
    WAYS = 4,
    /* A frame is where its return address lies, in words below the stack's top, above its low bits.
     */
    ADDRESS_BITS = 48
};

/* Relaxed: `check` covers the other words, so a mixture of two writes matches nothing. */
static struct known_site {
    _Atomic uint64_t key; /* 0 if it is free */
    _Atomic uint64_t check;
    _Atomic ref_t detail;                 /* which names the record */
    _Atomic uint64_t frames[CALLERS_MAX]; /* then 0 */
} known[1 << SET_BITS][WAYS];

static uint64_t mix(uint64_t hash, uint64_t word)
{
    return ((hash << 29 | hash >> 35) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

static struct known_site *set_for(uint64_t key)
{
    return known[key >> (64 - SET_BITS)];
}

static inline uint64_t check_for(uint64_t key, ref_t detail, const uint64_t frames[CALLERS_MAX])
{
    uint64_t sum = 0;
#pragma GCC unroll 8
    for (unsigned i = 0; i < CALLERS_MAX; i++)
        sum = (sum << 7 | sum >> 57) + frames[i];
    return mix(mix(key, detail), sum);
}

static uint64_t frame_at(const uintptr_t *top, uint64_t offset)
{
    return offset << ADDRESS_BITS | (*(top - offset) & ((UINT64_C(1) << ADDRESS_BITS) - 1));
}

/*
 * The site's detail if the stack matches it, else 0. Like keep(), it has a frame of its own, which
 * is gone before a walk needs the room: a wait must fit into the last 2 KiB of a stack.
 *
 * It stops at the first frame that differs, and so reads only words that a walk would read. Not all
 * between here and the top need be there: a coroutine's stack can lie right below its thread's.
 */
static __attribute__((noinline)) uint64_t recall(const struct known_site *site, uint64_t key,
                                                 const uintptr_t *top)
{
    uint64_t frames[CALLERS_MAX];
    const ref_t detail = RELAXED_LOAD(&site->detail);
#pragma GCC unroll 8
    for (unsigned i = 0; i < CALLERS_MAX; i++)
        frames[i] = RELAXED_LOAD(&site->frames[i]);
    if (RELAXED_LOAD(&site->check) != check_for(key, detail, frames))
        return 0;
#pragma GCC unroll 8
    for (unsigned i = 0; i < CALLERS_MAX; i++) {
        if (frames[i] == 0)
            break;
        if (frame_at(top, frames[i] >> ADDRESS_BITS) != frames[i])
            return 0;
    }
    return detail;
}

static struct site_entries search(const struct origin *origin, bool counts_spins)
{
    struct record *record = origin_record(origin);
    if (!record || (origin->role == STACK_WAITER && !record_prepare(record, HISTOGRAM_WAIT)))
        return (struct site_entries){0};
    if (counts_spins)
        (void)record_prepare(record, HISTOGRAM_SPIN);
    return (struct site_entries){record,
                                 origin_detail(origin, record, (enum stack_role)origin->role)};
}

static SLOW_PATH void keep(uint64_t key, struct site_entries found, const uintptr_t *top,
                           const uintptr_t *const *places, unsigned count)
{
    struct known_site *set = set_for(key);
    struct known_site *site = set;
    while (site < set + WAYS && RELAXED_LOAD(&site->key) != 0)
        site++;
    site = site < set + WAYS ? site : &set[thread_random() % WAYS];
    uint64_t frames[CALLERS_MAX];
    for (unsigned i = 0; i < CALLERS_MAX; i++) {
        frames[i] = i < count ? frame_at(top, (uint64_t)(top - places[i])) : 0;
        RELAXED_STORE(&site->frames[i], frames[i]);
    }
    const ref_t detail = entry_ref(found.detail);
    RELAXED_STORE(&site->detail, detail);
    RELAXED_STORE(&site->check, check_for(key, detail, frames));
    RELAXED_STORE(&site->key, key);
}

/* A host that names its own sites, as PostgreSQL does, needs no callers. */
static bool needs_callers(const struct origin *origin)
{
    return !origin->function && origin->event == 0;
}

/* With a `key` of 0, the answer is not kept. */
static SLOW_PATH struct site_entries learn(const struct origin *origin, bool counts_spins,
                                           uint64_t key, const uintptr_t *top)
{
    uintptr_t callers[CALLERS_MAX];
    const uintptr_t *places[CALLERS_MAX];
    struct origin whole = *origin;
    whole.callers = callers;
    whole.caller_count =
        needs_callers(origin) ? callers_locate(origin->caller, callers, places, CALLERS_MAX) : 0;
    const struct site_entries found = search(&whole, counts_spins);
    if (found.detail && key != 0)
        keep(key, found, top, places, whole.caller_count);
    return found;
}

/* All that decides a wait's record and detail, but for its callers. */
static uint64_t key_for(const struct origin *origin, bool counts_spins, uint64_t depth)
{
    uint64_t key =
        mix(mix((uintptr_t)origin->caller, (uintptr_t)origin->lock) + depth,
            mix(OWN(own_name)[0], OWN(own_name)[1]) + ((uint64_t)origin->kind << 1 | counts_spins));
    if (origin->role == STACK_HOLDER)
        key = mix(key, kind_has(origin->kind, ABILITY_IDLE) ? entry_ref(origin->victim) : 1);
    if (!needs_callers(origin))
        key = mix(key, (uint64_t)origin->event << 32 | (uint32_t)origin->line);
    for (unsigned i = 0; origin->context && i < CONTEXT_COUNT; i++)
        key = mix(key, origin->context[i]);
    return key | 1;
}

struct site_entries site_entries_for(const struct origin *origin, bool counts_spins)
{
    if (origin->callers)
        return search(origin, counts_spins);
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    const uintptr_t end =
        needs_callers(origin) ? callers_stack_top(here) / sizeof here * sizeof here : here;
    const uint64_t depth = (end - here) / sizeof here;
    if (end == 0 || depth >> (64 - ADDRESS_BITS) != 0)
        return learn(origin, counts_spins, 0, NULL);
    const uint64_t key = key_for(origin, counts_spins, depth);
    struct known_site *set = set_for(key);
    for (struct known_site *site = set; site < set + WAYS; site++) {
        const ref_t ref =
            RELAXED_LOAD(&site->key) == key ? recall(site, key, (const uintptr_t *)end) : 0;
        if (ref == 0)
            continue;
        struct detail *detail = detail_at(ref);
        struct record *record = detail ? record_at(detail->entry.owner) : NULL;
        if (record && !(record->site.other_locks && !record->site.victim &&
                        record_may_split(record, (uintptr_t)origin->lock))) {
            entry_touch(&detail->entry);
            entry_touch(&record->entry);
            return (struct site_entries){record, detail};
        }
        RELAXED_STORE(&site->key, 0);
    }
    return learn(origin, counts_spins, key, (const uintptr_t *)end);
}

void known_sites_forget(void)
{
    for (unsigned i = 0; i < WAYS << SET_BITS; i++) {
        _Atomic uint64_t *key = &known[i / WAYS][i % WAYS].key;
        if (RELAXED_LOAD(key) != 0)
            RELAXED_STORE(key, 0);
    }
}
