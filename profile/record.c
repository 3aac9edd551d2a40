#include "profile/record.h"

#include <assert.h>
#include <string.h>

#include "profile/eviction.h"

/* In place of a lock, for the record that has all the rest of a site's. */
#define OTHER_LOCKS UINT64_MAX

enum {
    /* A site may take records for this many locks at once, and as many again in each period. */
    LOCKS_PER_SITE = 32,
    /* Condition variables come one to a thread or a request, and say little by their address. */
    IDLE_LOCKS_PER_SITE = 4,
    QUOTA_PERIOD_MS = 3200,
    QUOTA_TIME_BITS = 48
};

/*
 * A quota is part of its site's key, above the time at which it will be whole again. Relaxed, and
 * not even exact: a lost update, or another site in the same place, only admits one more lock.
 */
static _Atomic uint64_t *quota_of(uint64_t key)
{
    return &arena_directory()->quotas[(key >> 16) % QUOTAS];
}

static uint64_t quota_now(uint64_t key)
{
    return arena_exists() ? atomic_load_explicit(quota_of(key), memory_order_relaxed) : 0;
}

/* What the quota becomes with one more lock; 0 if it has none to give. */
static uint64_t quota_after_one(uint64_t key, enum lock_kind kind)
{
    const uint64_t cost = kind_has(kind, ABILITY_IDLE) ? QUOTA_PERIOD_MS / IDLE_LOCKS_PER_SITE
                                                       : QUOTA_PERIOD_MS / LOCKS_PER_SITE;
    const uint64_t whole = key >> QUOTA_TIME_BITS << QUOTA_TIME_BITS | segment.now() / 1000000;
    uint64_t owed = quota_now(key) - whole;
    owed = (owed <= 2 * (uint64_t)QUOTA_PERIOD_MS ? owed : 0) + cost;
    return owed <= QUOTA_PERIOD_MS ? whole + owed : 0;
}

static bool is_singled_out(const struct record *rest, uint64_t lock)
{
    return atomic_load_explicit(&rest->singled_out, memory_order_relaxed) == lock;
}

bool record_may_split(const struct record *record, uint64_t lock)
{
    return is_singled_out(record, lock) ||
           quota_after_one(atomic_load_explicit(&record->entry.key, memory_order_relaxed),
                           (enum lock_kind)(record->site.kind % KIND_COUNT)) != 0;
}

bool record_prepare(struct record *record, enum histogram_id id)
{
    ref_t none = atomic_load_explicit(&record->histograms[id], memory_order_relaxed);
    if (entry_at(none, sizeof(struct histogram_entry)))
        return true;
    struct histogram_entry *made = entry_obtain(ENTRY_HISTOGRAM, sizeof *made, record);
    if (made) {
        made->kind = record->site.kind;
        made->id = (uint16_t)id;
        entry_publish_unlisted(&made->entry);
    }
    /* Relaxed: a histogram starts as zeroes, so there is nothing to publish. */
    if (made &&
        !atomic_compare_exchange_strong_explicit(&record->histograms[id], &none, entry_ref(made),
                                                 memory_order_relaxed, memory_order_relaxed))
        entry_discard(&made->entry);
    return record_histogram(record, id);
}

/* It comes before the kind's other records, so that evicting one of them never needs room. */
static bool prepare_retired(enum lock_kind kind)
{
    struct record *made =
        retired_record(kind) ? NULL : entry_obtain(ENTRY_RECORD, sizeof *made, NULL);
    ref_t none = 0;
    if (made) {
        made->site.kind = (uint16_t)kind;
        made->site.other_locks = made->site.retired = true;
        text_copy(made->site.function, sizeof made->site.function, "(evicted sites)");
        /* Relaxed: what others need of it is its figures, which start as zeroes. */
        if (atomic_compare_exchange_strong_explicit(&arena_directory()->retired[kind], &none,
                                                    entry_ref(made), memory_order_relaxed,
                                                    memory_order_relaxed))
            entry_publish_unlisted(&made->entry);
        else
            entry_discard(&made->entry);
    }
    struct record *retired = retired_record(kind);
    return retired && record_prepare(retired, HISTOGRAM_WAIT);
}

static uint64_t key_of(const struct record_key *key, uint64_t lock)
{
    return evictable_key(ENTRY_RECORD, key->site ^ key->callers << 1, lock);
}

static struct record *create(const struct record_key *wanted, uint64_t lock,
                             const struct record *heir, site_describer *describe,
                             const void *context)
{
    if (!kind_has(wanted->kind, ABILITY_IDLE))
        atomic_store_explicit(&segment.header->summary.contended, 1, memory_order_relaxed);
    struct record *record =
        prepare_retired(wanted->kind) ? entry_obtain(ENTRY_RECORD, sizeof *record, heir) : NULL;
    if (!record)
        return NULL;
    record->site.kind = (uint16_t)wanted->kind;
    record->site.other_locks = lock == OTHER_LOCKS;
    record->site.lock = lock == OTHER_LOCKS ? 0 : lock;
    describe(&record->site, context);
    return entry_publish(&record->entry, key_of(wanted, lock), sizeof *record);
}

struct record *record_find(const struct record_key *key, site_describer *describe,
                           const void *context)
{
    struct record *record = entry_find(key_of(key, key->lock), sizeof *record);
    if (record || key->lock == 0)
        return record ? record : create(key, 0, NULL, describe, context);
    /* From its second lock on, a site has a record for the rest, which is also their heir. */
    const uint64_t rest_key = key_of(key, OTHER_LOCKS);
    struct record *rest = entry_find(rest_key, sizeof *rest);
    if (!rest && (quota_now(rest_key) ^ rest_key) >> QUOTA_TIME_BITS == 0)
        rest = create(key, OTHER_LOCKS, NULL, describe, context);
    const uint64_t quota = quota_after_one(rest_key, key->kind);
    if (quota != 0 || !rest || is_singled_out(rest, key->lock))
        record = create(key, key->lock, rest, describe, context);
    if (record && quota != 0)
        atomic_store_explicit(quota_of(rest_key), quota, memory_order_relaxed);
    return record ? record : rest;
}

struct detail *detail_find(const struct record *record, enum stack_role role,
                           const uint64_t context[CONTEXT_COUNT])
{
    uint64_t key = role;
    for (unsigned i = 0; i < CONTEXT_COUNT; i++)
        key = ((key << 29 | key >> 35) ^ context[i]) * UINT64_C(0x9e3779b97f4a7c15);
    key = evictable_key(ENTRY_DETAIL, entry_ref(record), key);
    struct detail *detail = entry_find(key, sizeof *detail);
    if (detail || !(detail = entry_obtain(ENTRY_DETAIL, sizeof *detail, record)))
        return detail;
    detail->role = role;
    memcpy(detail->context, context, sizeof detail->context);
    return entry_publish(&detail->entry, key, sizeof *detail);
}

static struct stack_entry *stack_of_depth(const struct record *record, enum stack_role role,
                                          const place_t *frames, unsigned depth)
{
    const size_t size = offsetof(struct stack_entry, frames) + depth * sizeof *frames;
    uint64_t key = (uint64_t)role << 63;
    for (unsigned i = 0; i < depth; i++)
        key = key_mix(key, frames[i]);
    key = evictable_key(ENTRY_STACK, entry_ref(record), key);
    struct stack_entry *stack = entry_find(key, size);
    if (stack || !(stack = entry_obtain(ENTRY_STACK, size, record)))
        return stack;
    stack->role = (uint16_t)role;
    stack->depth = (uint16_t)depth;
    memcpy(stack->frames, frames, depth * sizeof *frames);
    return entry_publish(&stack->entry, key, size);
}

struct stack_entry *stack_find(const struct record *record, enum stack_role role,
                               const place_t *frames, unsigned depth)
{
    assert(depth > 0 && depth <= FRAMES_MAX);
    struct stack_entry *stack = NULL;
    /* If only shallower stacks can be evicted, this one loses its outer frames. */
    for (; !stack && depth > 0; depth /= 2)
        stack = stack_of_depth(record, role, frames, depth);
    if (!stack)
        sum_add(&segment.header->dropped_stacks, 1);
    return stack;
}

static __attribute__((noinline)) struct module_entry *
add_module(uint64_t key, void (*fill)(struct module_entry *, const void *), const void *context)
{
    struct module_entry *entry = entry_obtain(ENTRY_MODULE, sizeof *entry, NULL);
    if (!entry)
        return NULL;
    fill(entry, context);
    if (entry->number == 0)
        entry->number =
            1 + atomic_fetch_add_explicit(&segment.header->modules, 1, memory_order_relaxed);
    return entry_publish(&entry->entry, key, sizeof *entry);
}

uint32_t module_number(uint64_t key, void (*fill)(struct module_entry *, const void *),
                       const void *context)
{
    key = evictable_key(ENTRY_MODULE, key, 0);
    const struct module_entry *entry = entry_find(key, sizeof *entry);
    entry = entry ? entry : add_module(key, fill, context);
    const uint32_t number = entry ? entry->number : 0;
    return number <= MODULES_MAX ? number : 0;
}

/*
 * If the histogram is evicted meanwhile, the count may have come too late for the heir. Whatever of
 * it is still there is then taken back, and returned. Sequentially consistent, like the eviction.
 */
static uint64_t add_or_take_back(struct record *record, enum histogram_id id, unsigned bucket,
                                 uint64_t count)
{
    const ref_t ref = atomic_load_explicit(&record->histograms[id], memory_order_relaxed);
    struct histogram_entry *histogram = entry_at(ref, sizeof *histogram);
    if (!histogram)
        return count;
    uint64_t there = atomic_fetch_add(&histogram->counts[bucket], count) + count;
    if (atomic_load(&histogram->entry.ref) == ref)
        return 0;
    while (!atomic_compare_exchange_weak(&histogram->counts[bucket], &there,
                                         there > count ? there - count : 0))
        continue;
    return there > count ? count : there;
}

void record_sample(struct record *record, enum histogram_id id, uint64_t value)
{
    (void)add_or_take_back(record, id, histogram_bucket(value), 1);
}

/*
 * One addition for each bucket, however often it is listed. `heir` may be NULL. This may run on a
 * nearly full stack.
 */
static void record_samples(struct record *record, struct record *heir, enum histogram_id id,
                           uint8_t *buckets, unsigned count)
{
    while (count > 0) {
        const uint8_t bucket = buckets[0];
        unsigned others = 0;
        for (unsigned i = 1; i < count; i++) {
            buckets[others] = buckets[i];
            others += buckets[i] != bucket;
        }
        const uint64_t left = add_or_take_back(record, id, bucket, count - others);
        if (left > 0 && heir)
            (void)add_or_take_back(heir, id, bucket, left);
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
    struct record *record = record_of_wait(&first);
    if (!record)
        return rest;
    entry_touch(&record->entry);
#define ADD(id) record_add(record, FIGURE_##id, figures[FIGURE_##id])
    ADD(WAIT_NS), ADD(SPINS), ADD(SLEEPS), ADD(SLEEPS_UNSEEN), ADD(CPU_NS), ADD(CPU_KNOWN_NS);
    ADD(SPIN_POLICY_NS), ADD(BACK_OFF_POLICY_NS), ADD(SLEEP_POLICY_NS);
    record_raise(record, FIGURE_MAX_NS, figures[FIGURE_MAX_NS]);
    detail_add(detail_at(first.detail), count, figures[FIGURE_WAIT_NS]);
    record_samples(record, NULL, HISTOGRAM_SPIN, spins, with_spins);
    /* Last, since it makes the waits count. */
    record_samples(record, retired_record(first.kind), HISTOGRAM_WAIT, times, count);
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
