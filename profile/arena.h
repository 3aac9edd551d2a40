/* Finding and making the segment's entries, without a lock. */
#ifndef SPINSHIM_PROFILE_ARENA_H
#define SPINSHIM_PROFILE_ARENA_H

#include "profile/entries.h"
#include "profile/writer.h"

static inline uint64_t key_mix(uint64_t key, uint64_t value)
{
    key = (key ^ value) * UINT64_C(0xbf58476d1ce4e5b9);
    key = (key ^ key >> 31) * UINT64_C(0x94d049bb133111eb);
    return (key ^ key >> 29) | 1; /* a key is never 0 */
}

static inline uint64_t key_of_text(uint64_t key, const char *text)
{
    for (; *text; text++)
        key = key_mix(key, (unsigned char)*text);
    return key;
}

/* NULL unless `size` bytes from there lie in the arena. Use it on every reference that is read. */
static inline void *entry_at(ref_t ref, size_t size)
{
    const size_t offset = (size_t)ref_line(ref) * CACHE_LINE;
    if (offset < segment.geometry.arena || offset + size > segment.size)
        return NULL;
    return (char *)segment.header + offset;
}

static inline ref_t entry_ref(const void *entry)
{
    return entry ? (ref_t)(((uintptr_t)entry - (uintptr_t)segment.header) / CACHE_LINE) : 0;
}

/* The entry with that key, of which `size` bytes may be used; or NULL. */
void *entry_find(uint64_t key, size_t size);

/* A new, zeroed entry, or NULL if there is no room. This may make system calls. */
void *entry_reserve(enum entry_type type, size_t size);

/* Returns the entry to use from now on: this one, or one that got there first with the same key. */
void *entry_publish(struct arena_entry *entry, uint64_t key, size_t size);

/* For an entry that is found by a reference, and not by a key. */
static inline void entry_publish_unlisted(struct arena_entry *entry)
{
    atomic_store_explicit(&entry->key, 1, memory_order_release);
}

/* Whether entries of that type take more than so many eighths of their share. */
bool arena_is_over(enum entry_type type, unsigned eighths);

#endif
