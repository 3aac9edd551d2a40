/* Finding and making the segment's entries, without a lock. profile/eviction.h takes them back. */
#ifndef SPINSHIM_PROFILE_ARENA_H
#define SPINSHIM_PROFILE_ARENA_H

#include "profile/entries.h"
#include "profile/writer.h"

/* The result is odd, which makes it the key of an entry that stays for good. */
static inline uint64_t key_mix(uint64_t key, uint64_t value)
{
    key = (key ^ value) * UINT64_C(0xbf58476d1ce4e5b9);
    key = (key ^ key >> 31) * UINT64_C(0x94d049bb133111eb);
    return (key ^ key >> 29) | 1;
}

static inline uint64_t key_of_text(uint64_t key, const char *text)
{
    for (; *text; text++)
        key = key_mix(key, (unsigned char)*text);
    return key;
}

/* The key of an entry that may be evicted. It is even, and neither KEY_BUSY nor KEY_FREE. */
static inline uint64_t evictable_key(enum entry_type type, uint64_t a, uint64_t b)
{
    return key_mix(a + (uint64_t)type * UINT64_C(0x9e3779b97f4a7c15), b) << 2;
}

/* Where the parts of a segment of that size go. */
struct geometry arena_geometry(size_t size);

static inline struct directory *arena_directory(void)
{
    return (void *)((char *)segment.header + segment.geometry.directory);
}

/* Acquire: pairs with entry_reserve(). Until then, the directory would take pages of the folder. */
static inline bool arena_exists(void)
{
    return atomic_load_explicit(&segment.header->described, memory_order_acquire) != 0;
}

/* NULL unless `size` bytes from there lie in the arena. */
static inline void *entry_on_line(uint32_t line, size_t size)
{
    const size_t offset = (size_t)line * CACHE_LINE;
    if (offset < segment.geometry.arena || offset + size > segment.size)
        return NULL;
    return (char *)segment.header + offset;
}

/* Relaxed: whoever has a reference got it from the entry's maker, or through its key. */
static inline ref_t entry_ref(const void *entry)
{
    const struct arena_entry *known = entry;
    return known ? atomic_load_explicit(&known->ref, memory_order_relaxed) : 0;
}

/* NULL if the entry has been evicted, or the reference is damaged. */
static inline void *entry_at(ref_t ref, size_t size)
{
    void *entry = entry_on_line(ref_line(ref), size);
    return entry_ref(entry) == ref ? entry : NULL;
}

/*
 * Keeps an entry that is in use from being evicted. Relaxed: it is only a hint. It is no plain
 * store, or a thread that had lost its CPU would make the entry look old.
 */
static inline void entry_touch(struct arena_entry *entry)
{
    uint32_t used = atomic_load_explicit(&entry->used, memory_order_relaxed);
    const uint32_t tick = atomic_load_explicit(&segment.header->tick, memory_order_relaxed);
    if (used != tick)
        (void)atomic_compare_exchange_strong_explicit(&entry->used, &used, tick,
                                                      memory_order_relaxed, memory_order_relaxed);
}

/* The entry with that key, of which `size` bytes may be used; or NULL. */
void *entry_find(uint64_t key, size_t size);

/* A new, zeroed entry, or NULL if its type's share is used up. This may make system calls. */
void *entry_reserve(enum entry_type type, size_t size);

/* Gives an entry a reference that no other has had. */
void entry_begin_life(struct arena_entry *entry);

/* Returns the entry to use from now on: this one, or one that got there first with the same key. */
void *entry_publish(struct arena_entry *entry, uint64_t key, size_t size);

/* For an entry that is found by a reference, and not by a key. Release: for the reader. */
static inline void entry_publish_unlisted(struct arena_entry *entry)
{
    atomic_store_explicit(&entry->key, KEY_UNLISTED, memory_order_release);
}

/* Takes an entry that had this key out of the index. */
void entry_unlist(const struct arena_entry *entry, uint64_t key);

/* Goes through a type's entries from the newest, which follows NULL, to the oldest. */
void *entry_after(const void *entry, enum entry_type type, size_t size);

/* Goes round a type's entries, on from where any thread's last call stopped. */
void *entry_in_turn(enum entry_type type, size_t size);

/* Whether entries of that type take more than so many eighths of their share. */
bool arena_is_over(enum entry_type type, unsigned eighths);

#endif
