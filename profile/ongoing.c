#include "profile/ongoing.h"

#define LOAD(field) atomic_load_explicit(&entry->field, memory_order_relaxed)
#define STORE(field, value) atomic_store_explicit(&entry->field, value, memory_order_relaxed)

enum {
    LONGEST_PROBE = 16,
    /* A parked wait this old is over, and a dead thread's entry this old is worth a look. */
    STALE_NS = 1000000000,
    SMALLEST_PAGE = 4096
};

/* Committing them all at start-up would add a fifth to what a short command pays. */
static bool is_committed(size_t offset)
{
    _Static_assert(WAITERS_MAX * sizeof(struct waiter_entry) / SMALLEST_PAGE < 64, "a bit a page");
    static _Atomic uint64_t committed; /* relaxed: the kernel's page tables hold the result */
    const uint64_t bit = UINT64_C(1) << (offset / SMALLEST_PAGE % 64);
    if (atomic_load_explicit(&committed, memory_order_relaxed) & bit)
        return true;
    if (!segment_commit(offset, 1))
        return false;
    atomic_fetch_or_explicit(&committed, bit, memory_order_relaxed);
    return true;
}

/* Idle waits get only the even entries, so that they cannot hide a hang. NULL: a full folder. */
static struct waiter_entry *entry_at(const struct ongoing *wait, unsigned probe)
{
    const unsigned step = kind_has(wait->kind, ABILITY_IDLE) ? 2 : 1;
    const size_t index = (wait->thread * 2 + probe * step) % WAITERS_MAX;
    const size_t offset = segment.geometry.waiters_offset + index * sizeof(struct waiter_entry);
    return is_committed(offset) ? (void *)((char *)segment.header + offset) : NULL;
}

/* Acquire: pairs with the release in ongoing_end(), so that the last owner's stores are done. */
static bool take(struct waiter_entry *entry, uint32_t from, uint32_t thread)
{
    return atomic_compare_exchange_strong_explicit(&entry->thread, &from, thread,
                                                   memory_order_acquire, memory_order_relaxed);
}

static struct waiter_entry *claim(const struct ongoing *wait, bool (*is_gone)(uint32_t))
{
    for (unsigned probe = 0; probe < LONGEST_PROBE; probe++) {
        struct waiter_entry *entry = entry_at(wait, probe);
        if (!entry)
            return NULL;
        uint32_t owner = LOAD(thread);
        if (owner == wait->thread)
            return entry;
        /* Exited processes leave parked waits behind. */
        bool stale = owner != 0 && LOAD(state) == WAITER_PARKED &&
                     LOAD(parked_ns) + STALE_NS < wait->started_ns;
        if ((owner == 0 || stale) && take(entry, owner, wait->thread))
            return entry;
    }
    /* Asking costs a system call, so ask about one entry, a different one each time. */
    struct waiter_entry *entry = entry_at(wait, (wait->started_ns >> 10) % LONGEST_PROBE);
    if (!entry)
        return NULL;
    uint32_t owner = LOAD(thread);
    if (LOAD(started_ns) + STALE_NS < wait->started_ns && is_gone(owner) &&
        take(entry, owner, wait->thread))
        return entry;
    return NULL;
}

static void clear(struct waiter_entry *entry)
{
    bool parked = LOAD(state) == WAITER_PARKED;
    uint32_t record = LOAD(record);
    STORE(state, 0);
    /* A reader must see the state go before the fields change, or the record grows. */
    atomic_thread_fence(memory_order_release);
    if (parked && record != 0 && record <= segment.geometry.tables[TABLE_RECORDS].capacity)
        record_wait(record_shard(record), LOAD(parked_ns) - LOAD(started_ns), LOAD(spins),
                    LOAD(sleeps));
}

struct waiter_entry *ongoing_begin(const struct ongoing *wait, bool (*is_gone)(uint32_t thread))
{
    struct waiter_entry *entry = claim(wait, is_gone);
    if (!entry)
        return NULL;
    clear(entry);
    STORE(record, wait->record);
    STORE(lock, wait->lock);
    STORE(started_ns, wait->started_ns);
    atomic_store_explicit(&entry->state, WAITER_WAITING, memory_order_release);
    return entry;
}

void ongoing_end(struct waiter_entry *entry, uint32_t thread)
{
    if (LOAD(thread) != thread || LOAD(state) != WAITER_WAITING)
        return;
    STORE(state, 0);
    atomic_store_explicit(&entry->thread, 0, memory_order_release);
}

void ongoing_resume(struct waiter_entry *entry, uint32_t thread)
{
    if (LOAD(thread) == thread)
        STORE(state, WAITER_WAITING);
}

void ongoing_park(struct waiter_entry *entry, uint32_t thread, uint64_t now, uint64_t spins,
                  uint64_t sleeps)
{
    if (LOAD(thread) != thread)
        return;
    STORE(parked_ns, now);
    STORE(spins, spins);
    STORE(sleeps, (uint32_t)sleeps);
    atomic_store_explicit(&entry->state, WAITER_PARKED, memory_order_release);
}
