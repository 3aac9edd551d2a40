#include "profile/stalls.h"

#include "profile/eviction.h"
#include "profile/figures.h"

enum {
    /* Rings for 1 ms, 10 ms, 100 ms, and 1 s or more. */
    MAGNITUDES = 4,
    /* Every thread of a large pool fits when they all stall at once, unless the profile is small.
     */
    SHARED_RING = 512,
    BYTES_PER_SHARED_STALL = 32768,
    RECORD_RING = 32
};

static uint32_t shared_capacity(void)
{
    const size_t fitting = segment.size / BYTES_PER_SHARED_STALL;
    return fitting < SHARED_RING ? (uint32_t)fitting : SHARED_RING;
}

static unsigned magnitude_of(uint64_t ns)
{
    unsigned magnitude = 0;
    for (ns /= STALL_NS_MIN; ns >= 10 && magnitude < MAGNITUDES - 1; ns /= 10)
        magnitude++;
    return magnitude;
}

/* The ring that `owner` has for that length, or with no owner the shared one. Holds have rings
 * apart from waits. NULL without room. */
static struct stall_ring *ring_for(const struct record *owner, const struct stall *stall,
                                   uint32_t capacity)
{
    const uint64_t number = magnitude_of(stall->ns) + (stall->blamed_ns ? MAGNITUDES : 0);
    const uint64_t key = owner ? evictable_key(ENTRY_OWN_STALLS, entry_ref(owner), number)
                               : key_mix(UINT64_MAX - ENTRY_STALLS, 2 * number);
    const size_t size = sizeof(struct stall_ring) + capacity * sizeof(struct stall);
    struct stall_ring *ring = entry_find(key, size);
    if (ring || !(ring = owner ? entry_obtain(ENTRY_OWN_STALLS, size, owner)
                               : entry_reserve(ENTRY_STALLS, size)))
        return ring;
    ring->capacity = capacity;
    ring->stall_size = sizeof(struct stall);
    return entry_publish(&ring->entry, key, size);
}

void stall_keep(const struct stall *source)
{
    struct stall stall = *source;
    stall.check = stall_check(&stall);
    const struct record *record = record_at(stall.record);
    const bool may_be_idle =
        record && kind_has((enum lock_kind)(record->site.kind % KIND_COUNT), ABILITY_IDLE);
    const uint32_t capacity = may_be_idle ? RECORD_RING : shared_capacity();
    struct stall_ring *ring = ring_for(may_be_idle ? record : NULL, &stall, capacity);
    /* Relaxed: the count only hands out places, and a stall's check shows that it is whole. */
    if (ring)
        ring->stalls[atomic_fetch_add_explicit(&ring->added, 1, memory_order_relaxed) % capacity] =
            stall;
}

void slot_flush_stall(struct slot *slot)
{
    if (slot->stall.check != 0)
        stall_keep(&slot->stall);
    slot->stall.check = 0;
}
