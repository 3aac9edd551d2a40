/*
 * Names an address by the index behind pg_shmem_allocations. The server's own way in takes an
 * LWLock, so this walks the hash table without one. Entries are only ever added, and every pointer
 * is checked to lie in shared memory, so the worst outcome is no name.
 */
#include "interpose/hosts/postgres/shared_memory.h"

#include <string.h>

#include "interpose/hosts/postgres/version.h"
#include "profile/arena.h"

enum {
    /* The table's header has 32 free lists and then some sizes. Its directory comes next. */
    FREE_LISTS_SIZE = 32 * 24,
    SIZES_WORDS_MAX = 32,
    BUCKETS = 256, /* in the directory's first segment, which is all that this table uses */
    CHAIN_MAX = 64,
    /* From version 19 the header leads to the allocator, whose third word points to the index. */
    ALLOCATOR_INDEX_OFFSET = 16,
    KEY_SIZE = 48,
    REMEMBERED = 64
};

/* HASHELEMENT, then ShmemIndexEnt. */
struct allocation {
    uintptr_t next;
    uint32_t hash;
    alignas(8) char name[KEY_SIZE];
    uintptr_t start;
    size_t size;
};

/* No symbol tells where shared memory starts, so this bisects from an address that lies in it. */
static const struct shared_header *header_before(uintptr_t within)
{
    for (uintptr_t below = 0; within - below > 1;) {
        const uintptr_t middle = below + (within - below) / 2;
        *(server.is_shared((const void *)middle) ? &within : &below) = middle;
    }
    return (const struct shared_header *)within;
}

static const uintptr_t *buckets(const struct shared_header *memory)
{
    const uintptr_t *index =
        server.version->indexes_in_header
            ? &memory->index
            : shared_at((uintptr_t)memory + memory->offset + ALLOCATOR_INDEX_OFFSET, sizeof *index);
    const uintptr_t *words =
        index ? shared_at(*index + FREE_LISTS_SIZE, SIZES_WORDS_MAX * sizeof *words) : NULL;
    const uintptr_t *found = NULL;
    for (unsigned i = 0; words && !found && i < SIZES_WORDS_MAX; i++) {
        /* From version 19 the header ends in a pointer to the directory. */
        if (words[i] != (uintptr_t)&words[i + 1])
            found = shared_at(words[i], BUCKETS * sizeof *found);
    }
    return found;
}

/* The one with that name, or without a name the one in which the address lies. */
static const struct allocation *allocation_at(uintptr_t address, const char *name)
{
    const uintptr_t *heads = buckets(header_before(address));
    for (unsigned i = 0; heads && i < BUCKETS; i++) {
        const struct allocation *entry = shared_at(heads[i], sizeof *entry);
        for (unsigned left = CHAIN_MAX; entry && left > 0; left--) {
            if (shared_at(entry->start, 0) && (name ? strncmp(entry->name, name, KEY_SIZE) == 0
                                                    : address - entry->start < entry->size))
                return entry;
            entry = shared_at(entry->next, sizeof *entry);
        }
    }
    return NULL;
}

const void *shared_memory_find(const char *name, size_t *size)
{
    const struct allocation *allocation = allocation_at((uintptr_t)*server.buffers, name);
    *size = allocation ? allocation->size : 0;
    return allocation ? shared_at(allocation->start, *size) : NULL;
}

/* By hand, since a lock path may not use stdio. The name gives way to the offset. */
static void write_name(char name[LOCK_NAME_MAX], const char *structure, uint64_t offset)
{
    const size_t digits = (size_t)(67 - __builtin_clzll(offset | 1)) / 4;
    const size_t room = LOCK_NAME_MAX - sizeof "+0x" - digits;
    const size_t length = strnlen(structure, room < KEY_SIZE ? room : KEY_SIZE);
    memcpy(name, structure, length);
    char *end = stpcpy(name + length, "+0x");
    for (size_t i = digits; i-- > 0;)
        *end++ = "0123456789abcdef"[offset >> 4 * i & 15];
    *end = '\0';
}

const char *shared_memory_name(const volatile void *address)
{
    static struct {
        const volatile void *address;
        char name[LOCK_NAME_MAX];
    } known[REMEMBERED], *entry;
    if (!server.is_shared((const void *)address))
        return NULL;
    entry = &known[(key_mix(0, (uintptr_t)address) >> 1) % REMEMBERED];
    if (entry->address != address) {
        const struct allocation *allocation = allocation_at((uintptr_t)address, NULL);
        entry->address = address;
        entry->name[0] = '\0';
        if (allocation)
            write_name(entry->name, allocation->name, (uintptr_t)address - allocation->start);
    }
    return entry->name[0] ? entry->name : NULL;
}
