#include "profile/record.h"

#include <assert.h>
#include <string.h>

enum {
    /* Enough for every stripe of a typical partitioned lock to be told apart. */
    LOCKS_PER_SITE = 32,
    /* Condition variables come one to a thread or a request, and say little by their address. */
    IDLE_LOCKS_PER_SITE = 4,
    /* A lock wrapper is one site, with all the program's functions as its callers. */
    PATHS_PER_SITE = 256,
    /* Past this many eighths of the records' room, the rest is kept for new sites. */
    CROWDED = 5
};

/* Keys of different types share one index. */
static uint64_t key_for(enum entry_type type, uint64_t a, uint64_t b)
{
    return key_mix(a + (uint64_t)type * UINT64_C(0x9e3779b97f4a7c15), b);
}

/*
 * Takes one of the `most` records that a site may have of some sort. The count is kept in an entry
 * of its own, which has no site and which the reader passes over.
 */
static bool take_quota(uint64_t key, unsigned most)
{
    struct arena_entry *counter = entry_find(key, sizeof *counter);
    if (!counter && (counter = entry_reserve(ENTRY_RECORD, sizeof *counter)))
        counter = entry_publish(counter, key, sizeof *counter);
    if (arena_is_over(ENTRY_RECORD, CROWDED))
        most = 1;
    return counter && atomic_load_explicit(&counter->quota, memory_order_relaxed) < most &&
           atomic_fetch_add_explicit(&counter->quota, 1, memory_order_relaxed) < most;
}

static struct record *create(uint64_t key, const struct record_key *wanted, bool other_locks,
                             site_describer *describe, const void *context)
{
    if (!kind_has(wanted->kind, ABILITY_IDLE))
        atomic_store_explicit(&segment.header->summary.contended, 1, memory_order_relaxed);
    struct record *record = entry_reserve(ENTRY_RECORD, sizeof *record);
    if (!record)
        return NULL;
    record->site.kind = (uint16_t)wanted->kind;
    record->site.lock = other_locks ? 0 : wanted->lock;
    record->site.other_locks = other_locks;
    describe(&record->site, wanted->callers != 0, context);
    return entry_publish(&record->entry, key, sizeof *record);
}

/* The lock's own record, or else one for the rest of the locks of that site and callers. */
static struct record *find_on_path(const struct record_key *wanted, site_describer *describe,
                                   const void *context)
{
    const uint64_t path = wanted->site ^ wanted->callers << 1;
    const uint64_t own = key_for(ENTRY_RECORD, path, wanted->lock);
    struct record *record = entry_find(own, sizeof *record);
    if (record)
        return record;
    const uint64_t rest = key_for(ENTRY_RECORD, path, UINT64_MAX);
    const uint64_t locks = key_for(ENTRY_NONE, path, 0);
    if ((record = entry_find(rest, sizeof *record)))
        return record;
    const bool is_new_path = wanted->callers != 0 && !entry_find(locks, sizeof(struct arena_entry));
    if (is_new_path && !take_quota(key_for(ENTRY_NONE, wanted->site, 2), PATHS_PER_SITE))
        return NULL;
    const bool has_own = wanted->lock == 0 || take_quota(locks, kind_has(wanted->kind, ABILITY_IDLE)
                                                                    ? IDLE_LOCKS_PER_SITE
                                                                    : LOCKS_PER_SITE);
    return create(has_own ? own : rest, wanted, !has_own, describe, context);
}

struct record *record_find(struct record_key *key, site_describer *describe, const void *context)
{
    struct record *record = find_on_path(key, describe, context);
    if (record || key->callers == 0)
        return record;
    key->callers = 0;
    return find_on_path(key, describe, context);
}

/* Relaxed, here and below: a histogram starts as zeroes, so there is nothing to publish. */
static struct histogram_entry *histogram_of(const struct record *record, enum histogram_id id)
{
    return entry_at(atomic_load_explicit(&record->histograms[id], memory_order_relaxed),
                    sizeof(struct histogram_entry));
}

bool record_prepare(struct record *record, enum histogram_id id)
{
    if (histogram_of(record, id))
        return true;
    struct histogram_entry *made = entry_reserve(ENTRY_HISTOGRAM, sizeof *made);
    ref_t none = 0;
    if (made) {
        entry_publish_unlisted(&made->entry);
        (void)atomic_compare_exchange_strong_explicit(&record->histograms[id], &none,
                                                      entry_ref(made), memory_order_relaxed,
                                                      memory_order_relaxed);
    }
    return histogram_of(record, id);
}

struct detail *detail_find(const struct record *record, enum stack_role role,
                           const uint64_t context[CONTEXT_COUNT])
{
    uint64_t key = role;
    for (unsigned i = 0; i < CONTEXT_COUNT; i++)
        key = ((key << 29 | key >> 35) ^ context[i]) * UINT64_C(0x9e3779b97f4a7c15);
    key = key_for(ENTRY_DETAIL, entry_ref(record), key);
    struct detail *detail = entry_find(key, sizeof *detail);
    if (detail || !(detail = entry_reserve(ENTRY_DETAIL, sizeof *detail)))
        return detail;
    detail->record = entry_ref(record);
    detail->role = role;
    memcpy(detail->context, context, sizeof detail->context);
    return entry_publish(&detail->entry, key, sizeof *detail);
}

struct stack_entry *stack_find(const struct record *record, enum stack_role role,
                               const place_t *frames, unsigned depth)
{
    assert(depth > 0 && depth <= FRAMES_MAX);
    const size_t size = offsetof(struct stack_entry, frames) + depth * sizeof *frames;
    uint64_t key = key_for(ENTRY_STACK, entry_ref(record), (uint64_t)role << 32);
    for (unsigned i = 0; i < depth; i++)
        key = key_mix(key, frames[i]);
    struct stack_entry *stack = entry_find(key, size);
    if (stack)
        return stack;
    if (!(stack = entry_reserve(ENTRY_STACK, size))) {
        sum_add(&segment.header->dropped_stacks, 1);
        return NULL;
    }
    stack->record = entry_ref(record);
    stack->role = (uint16_t)role;
    stack->depth = (uint16_t)depth;
    memcpy(stack->frames, frames, depth * sizeof *frames);
    return entry_publish(&stack->entry, key, size);
}

static __attribute__((noinline)) struct module_entry *
add_module(uint64_t key, void (*fill)(struct module_entry *, const void *), const void *context)
{
    _Atomic uint32_t *count = &segment.header->modules;
    struct module_entry *entry = atomic_load_explicit(count, memory_order_relaxed) < MODULES_MAX
                                     ? entry_reserve(ENTRY_MODULE, sizeof *entry)
                                     : NULL;
    if (!entry)
        return NULL;
    fill(entry, context);
    entry->number = 1 + atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
    return entry_publish(&entry->entry, key, sizeof *entry);
}

uint32_t module_number(uint64_t key, void (*fill)(struct module_entry *, const void *),
                       const void *context)
{
    key = key_for(ENTRY_MODULE, key, 0);
    const struct module_entry *entry = entry_find(key, sizeof *entry);
    entry = entry ? entry : add_module(key, fill, context);
    const uint32_t number = entry ? entry->number : 0;
    return number <= MODULES_MAX ? number : 0;
}

void record_raise(struct record *record, enum figure figure, uint64_t value)
{
    _Atomic uint64_t *maximum = &record->figures[figure].low;
    uint64_t old = atomic_load_explicit(maximum, memory_order_relaxed);
    while (value > old && !atomic_compare_exchange_weak_explicit(
                              maximum, &old, value, memory_order_relaxed, memory_order_relaxed))
        continue;
}

void record_sample(struct record *record, enum histogram_id id, uint64_t value)
{
    struct histogram_entry *histogram = histogram_of(record, id);
    if (histogram)
        counter_add(&histogram->counts[histogram_bucket(value)], 1);
}

/* One addition for each bucket, however often it is listed. It may run on a nearly full stack. */
static void record_samples(struct record *record, enum histogram_id id, uint8_t *buckets,
                           unsigned count)
{
    struct histogram_entry *histogram = histogram_of(record, id);
    while (histogram && count > 0) {
        const uint8_t bucket = buckets[0];
        unsigned others = 0;
        for (unsigned i = 1; i < count; i++) {
            buckets[others] = buckets[i];
            others += buckets[i] != bucket;
        }
        counter_add(&histogram->counts[bucket], count - others);
        count = others;
    }
}

/*
 * Adds up those of the waits, a bit for each in `left`, that have the first one's record and
 * detail, so that they reach the record once. Returns the rest.
 */
static uint32_t record_alike(const struct finished_wait *waits, uint32_t left)
{
    const struct finished_wait first = waits[__builtin_ctz(left)];
    uint64_t figures[FIGURE_COUNT] = {0};
    uint8_t times[SLOT_BATCH];
    uint8_t spins[SLOT_BATCH];
    unsigned count = 0;
    unsigned with_spins = 0;
    uint32_t rest = 0;
    for (uint32_t todo = left; todo != 0; todo &= todo - 1) {
        const struct finished_wait *wait = todo == left ? &first : &waits[__builtin_ctz(todo)];
        if (wait->record != first.record || wait->detail != first.detail) {
            rest |= todo & -todo;
            continue;
        }
        finished_wait_add(wait, figures);
        times[count++] = (uint8_t)histogram_bucket(wait->ns);
        if (wait->spins != UNSEEN)
            spins[with_spins++] = (uint8_t)histogram_bucket(wait->spins);
    }
    struct record *record = record_at(first.record);
    if (!record)
        return rest;
#define ADD(id) record_add(record, FIGURE_##id, figures[FIGURE_##id])
    ADD(WAIT_NS), ADD(SPINS), ADD(SLEEPS), ADD(SLEEPS_UNSEEN), ADD(CPU_NS), ADD(CPU_KNOWN_NS);
    ADD(SPIN_POLICY_NS), ADD(BACK_OFF_POLICY_NS), ADD(SLEEP_POLICY_NS);
    record_raise(record, FIGURE_MAX_NS, figures[FIGURE_MAX_NS]);
    detail_add(detail_at(first.detail), count, figures[FIGURE_WAIT_NS]);
    record_samples(record, HISTOGRAM_SPIN, spins, with_spins);
    record_samples(record, HISTOGRAM_WAIT, times, count); /* last: it makes the waits count */
    return rest;
}

void record_waits(const struct finished_wait *waits, size_t count)
{
    assert(count <= SLOT_BATCH);
    for (uint32_t left = (UINT32_C(1) << count) - 1; left != 0;)
        left = record_alike(waits, left);
}

void detail_add(struct detail *detail, uint64_t count, uint64_t ns)
{
    if (!detail)
        return;
    sum_add(&detail->ns, ns);
    counter_add(&detail->count, count);
}

void stack_add(struct stack_entry *stack, uint64_t sampled_ns)
{
    if (!stack)
        return;
    counter_add(&stack->sampled_ns, sampled_ns);
    counter_add(&stack->samples, 1);
}
