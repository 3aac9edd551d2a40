#include "profile/slots.h"

#include <string.h>

#include "profile/stalls.h"

#define LOAD(object) atomic_load_explicit(object, memory_order_relaxed)
#define STORE(object, value) atomic_store_explicit(object, value, memory_order_relaxed)

enum {
    /* A new thread looks at this many slots before it makes one, and asks the kernel about few. */
    LOOKS = 16,
    QUESTIONS = 2,
    /* With no room left it looks at them all; only scribbling makes the list longer than this. */
    LOOKS_WHEN_FULL = 1 << 17,
    /* It may then take the slot of a thread that has not waited for this long. */
    STALE_NS = 1000000000,
    IDLE_EIGHTHS = 7
};

/* A figure leaves the slot before it reaches the record, so that no reader counts it twice. */
static void order_for_reader(void)
{
    atomic_thread_fence(memory_order_release);
}

void slot_flush_batch(struct slot *slot)
{
    const uint32_t count = LOAD(&slot->batched);
    STORE(&slot->batched, 0);
    order_for_reader();
    record_waits(slot->batch, count < SLOT_BATCH ? count : SLOT_BATCH);
}

void slot_flush_count(struct slot *slot, unsigned index)
{
    struct record *record = record_at(LOAD(&slot->counts[index].record));
    const uint64_t acquisitions = LOAD(&slot->counts[index].acquisitions);
    STORE(&slot->counts[index].acquisitions, 0);
    order_for_reader();
    if (record)
        record_add(record, FIGURE_ACQUISITIONS, acquisitions);
    else
        sum_add(&segment.header->dropped_acquisitions, acquisitions);
}

void slot_close_wait(struct slot *slot, unsigned index)
{
    struct slot_wait *wait = &slot->waits[index];
    const uint32_t state = LOAD(&wait->state);
    struct record *record = record_of_wait(&wait->so_far);
    const uint64_t seen_ns = wait_seen_ns(wait, slot->seen_ns);
    STORE(&wait->state, WAIT_NONE);
    order_for_reader();
    if (state == WAIT_NONE)
        return;
    if (!record) {
        struct overflow *overflow = overflow_of((enum lock_kind)(wait->kind % KIND_COUNT));
        sum_add(&overflow->waits, 1);
        sum_add(&overflow->ns, seen_ns);
    } else if (state != WAIT_PARKED) {
        record_add(record, FIGURE_ABANDONED, 1);
        record_add(record, FIGURE_WAIT_NS, seen_ns);
        detail_add(detail_at(wait->so_far.detail), 0, seen_ns);
    } else if (index != 0 || !slot_batch_wait(slot, &wait->so_far)) {
        record_waits(&wait->so_far, 1);
    }
}

static void empty(struct slot *slot)
{
    for (unsigned i = 0; i < SLOT_WAITS; i++)
        slot_close_wait(slot, i);
    slot_flush_batch(slot);
    slot_flush_stall(slot);
    for (unsigned i = 0; i < SLOT_COUNTS; i++)
        slot_flush_count(slot, i);
    memset(slot->holds, 0, sizeof slot->holds);
    memset(slot->name, 0, sizeof slot->name);
}

void slot_release(struct slot *slot)
{
    empty(slot);
    atomic_store_explicit(&slot->thread, 0, memory_order_release); /* pairs with take() */
}

/* Acquire: pairs with slot_release(), so that the last owner's stores are done. */
static bool take(struct slot *slot, uint32_t from, const struct slot_request *request)
{
    return atomic_compare_exchange_strong_explicit(&slot->thread, &from, request->thread,
                                                   memory_order_acquire, memory_order_relaxed);
}

/* Its owner, if alive, notices the loss at its next wait. */
static bool is_stale(const struct slot *slot, uint64_t now)
{
    bool holds = false;
    for (unsigned i = 0; i < SLOT_HOLDS; i++)
        holds |= slot->holds[i].lock != 0;
    return !holds && LOAD(&slot->waits[0].state) != WAIT_WAITING &&
           LOAD(&slot->active_ns) + STALE_NS < now;
}

/* Goes on round the list from where the last search stopped. */
static struct slot *reuse(const struct slot_request *request, bool full)
{
    unsigned questions = request->is_gone ? QUESTIONS : 0;
    const struct slot *first = NULL;
    for (unsigned looks = full ? LOOKS_WHEN_FULL : LOOKS; looks > 0; looks--) {
        struct slot *slot = entry_in_turn(ENTRY_SLOT, sizeof *slot);
        if (!slot || slot == first)
            return NULL;
        first = first ? first : slot;
        /* Acquire: make() publishes a slot once it has an owner. */
        if (atomic_load_explicit(&slot->entry.key, memory_order_acquire) == KEY_BUSY)
            continue;
        const uint32_t owner = LOAD(&slot->thread);
        /* A thread gives its slot back, unless its process is killed or it waits while it ends. */
        const bool ask = owner != 0 && questions > 0 &&
                         (slot->pid != request->pid || is_stale(slot, request->now));
        questions -= ask;
        if ((owner == 0 || (ask && request->is_gone(slot)) ||
             (full && is_stale(slot, request->now))) &&
            take(slot, owner, request))
            return slot;
    }
    return NULL;
}

static struct slot *make(const struct slot_request *request)
{
    struct slot *slot = request->idle && arena_is_over(ENTRY_SLOT, IDLE_EIGHTHS)
                            ? NULL
                            : entry_reserve(ENTRY_SLOT, sizeof *slot);
    if (!slot)
        return NULL;
    slot->pid = request->pid;
    STORE(&slot->thread, request->thread);
    STORE(&slot->active_ns, request->now);
    entry_publish_unlisted(&slot->entry);
    return slot;
}

struct slot *slot_claim(const struct slot_request *request)
{
    struct slot *slot = reuse(request, false);
    slot = slot ? slot : make(request);
    slot = slot ? slot : reuse(request, true);
    if (slot) {
        STORE(&slot->active_ns, request->now);
        empty(slot);
        slot->pid = request->pid;
    }
    return slot;
}
