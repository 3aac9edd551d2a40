#include "profile/record.h"

#include <string.h>

enum {
    /* Enough for every stripe of a typical partitioned lock to be told apart. */
    LOCKS_PER_SITE = 32,
    /* Condition variables come one to a thread or a request, and say little by their address. */
    IDLE_LOCKS_PER_SITE = 4,
    /*
     * A record is busy when a lap of so many uses takes less than so long, which is 20,000 a
     * second. Below that, moving its cache lines between CPUs costs under 1% of one of them.
     */
    LAP_USES = 1024,
    BUSY_LAP_NS = 50000000
};

static uint32_t create(uint64_t key, const struct site *site,
                       void (*describe)(struct site *, const void *), const void *context)
{
    uint32_t number = table_reserve(TABLE_RECORDS, key);
    if (number == 0)
        return table_find(TABLE_RECORDS, key);
    struct record *record = table_entry(TABLE_RECORDS, number);
    record->site = *site;
    describe(&record->site, context);
    if (!kind_has((enum lock_kind)site->kind, ABILITY_IDLE))
        atomic_store_explicit(&segment.header->summary.contended, 1, memory_order_relaxed);
    return table_publish(TABLE_RECORDS, number, key);
}

/* The second half of the table is kept for new sites and for shards. */
static bool take_lock_quota(uint64_t site_key, enum lock_kind kind)
{
    _Atomic uint8_t *taken = &segment.header->site_locks[(site_key >> 1) % SITE_QUOTAS];
    unsigned quota = kind_has(kind, ABILITY_IDLE) ? IDLE_LOCKS_PER_SITE : LOCKS_PER_SITE;
    if (table_is_over(TABLE_RECORDS, 2))
        quota = 1;
    if (atomic_load_explicit(taken, memory_order_relaxed) >= quota)
        return false;
    atomic_fetch_add_explicit(taken, 1, memory_order_relaxed);
    return true;
}

uint32_t record_find(uint64_t site_key, enum lock_kind kind, uint64_t lock,
                     void (*describe)(struct site *, const void *), const void *context)
{
    uint64_t key = key_mix(site_key, lock);
    uint32_t number = table_find(TABLE_RECORDS, key);
    if (number != 0)
        return number;
    if (lock == 0 || take_lock_quota(site_key, kind))
        number =
            create(key, &(struct site){.kind = (uint16_t)kind, .lock = lock}, describe, context);
    if (number != 0 || lock == 0)
        return number;
    key = key_mix(site_key, UINT64_MAX);
    number = table_find(TABLE_RECORDS, key);
    if (number != 0)
        return number;
    return create(key, &(struct site){.kind = (uint16_t)kind, .other_locks = 1}, describe, context);
}

static bool lap_was_busy(struct record *record)
{
    uint64_t now = segment.now();
    return now - atomic_exchange_explicit(&record->lap_ns, now, memory_order_relaxed) < BUSY_LAP_NS;
}

struct record *record_shard(uint32_t number)
{
    struct record *record = table_entry(TABLE_RECORDS, number);
    _Atomic uint16_t *slot = &record->shards[segment.cpu() % SHARDS_MAX];
    uint32_t shard = atomic_load_explicit(slot, memory_order_relaxed);
    if (shard != 0 && shard <= segment.geometry.tables[TABLE_RECORDS].capacity)
        return table_entry(TABLE_RECORDS, shard);

    /* The CPU that ends a busy lap moves out, and so on until the rest are few enough. */
    if (atomic_fetch_add_explicit(&record->uses, 1, memory_order_relaxed) % LAP_USES != 0 ||
        !lap_was_busy(record) || table_is_over(TABLE_RECORDS, 3))
        return record;
    shard = table_reserve(TABLE_RECORDS, 0);
    if (shard == 0)
        return record;
    struct record *own = table_entry(TABLE_RECORDS, shard);
    own->parent = number;
    atomic_store_explicit(&own->key, 1, memory_order_release); /* for the reader; in no index */
    atomic_store_explicit(slot, (uint16_t)shard, memory_order_relaxed);
    return own;
}

void record_raise(struct record *record, enum figure figure, uint64_t value)
{
    _Atomic uint64_t *maximum = &record->figures[figure];
    uint64_t old = atomic_load_explicit(maximum, memory_order_relaxed);
    while (value > old && !atomic_compare_exchange_weak_explicit(
                              maximum, &old, value, memory_order_relaxed, memory_order_relaxed))
        continue;
}

void record_wait(struct record *record, uint64_t wait_ns, uint64_t spins, uint64_t sleeps)
{
    if (!record) {
        counter_add(&segment.header->dropped, 1);
        counter_add(&segment.header->dropped_ns, wait_ns);
        return;
    }
    record_add(record, FIGURE_WAIT_NS, wait_ns);
    record_raise(record, FIGURE_MAX_NS, wait_ns);
    record_add(record, sleeps == UNSEEN ? FIGURE_SLEEPS_UNSEEN : FIGURE_SLEEPS,
               sleeps == UNSEEN ? 1 : sleeps);
    if (spins != UNSEEN) {
        record_add(record, FIGURE_SPINS, spins);
        record_sample(record, HISTOGRAM_SPIN, spins);
    }
    record_sample(record, HISTOGRAM_WAIT, wait_ns); /* last, as it is what makes the wait count */
}

struct stack_entry *stack_find(uint32_t record, enum stack_role role, const place_t *frames,
                               unsigned depth)
{
    uint64_t key = key_mix(record, (uint64_t)role << 32);
    for (unsigned i = 0; i < depth; i++)
        key = key_mix(key, frames[i]);
    uint32_t number = table_find(TABLE_STACKS, key);
    if (number == 0 && (number = table_reserve(TABLE_STACKS, key)) != 0) {
        struct stack_entry *stack = table_entry(TABLE_STACKS, number);
        stack->record = record;
        stack->role = (uint16_t)role;
        stack->depth = (uint16_t)depth;
        memcpy(stack->frames, frames, depth * sizeof *frames);
        number = table_publish(TABLE_STACKS, number, key);
    } else if (number == 0 && (number = table_find(TABLE_STACKS, key)) == 0) {
        counter_add(&segment.header->dropped_stacks, 1);
        return NULL;
    }
    return table_entry(TABLE_STACKS, number);
}

void stack_add(struct stack_entry *stack, uint64_t sampled_ns)
{
    counter_add(&stack->sampled_ns, sampled_ns);
    counter_add(&stack->samples, 1);
}
