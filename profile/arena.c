#include "profile/arena.h"

#include <assert.h>
#include <string.h>

enum {
    /* A full index has about ten entries to a chain, so only scribbling makes one this long. */
    LONGEST_CHAIN = 128
};

#define ENTRY_SHARE(id, share) share,
static const uint8_t shares[ENTRY_TYPE_COUNT] = {0, ENTRY_TABLE(ENTRY_SHARE)};

_Static_assert((int)ENTRY_TYPE_COUNT <= (int)ENTRY_TYPES_MAX, "the header counts each type");

static struct schema_row *add_row(struct schema_row *row, enum schema_table table, const char *name,
                                  uint32_t traits, size_t place)
{
    assert(strlen(name) < sizeof row->name);
    text_copy(row->name, sizeof row->name, name);
    row->table = (uint16_t)table;
    row->traits = (uint16_t)traits;
    row->place = (uint32_t)place;
    return row + 1;
}

/* Threads that race here all write the same bytes. */
static void write_schema(struct schema_row *row)
{
    for (unsigned i = 0; i < KIND_COUNT; i++)
        row = add_row(row, SCHEMA_KIND, kind_names[i], kind_abilities((enum lock_kind)i), i);
    for (unsigned i = 0; i < FIGURE_COUNT; i++)
        row = add_row(row, SCHEMA_FIGURE, figure_table[i].name, figure_table[i].traits,
                      offsetof(struct record, figures) + i * sizeof(struct sum));
    for (unsigned i = 0; i < HISTOGRAM_COUNT; i++)
        row = add_row(row, SCHEMA_HISTOGRAM, histogram_names[i], 0,
                      offsetof(struct record, histograms) + i * sizeof(ref_t));
    for (unsigned i = 0; i < CONTEXT_COUNT; i++)
        row = add_row(row, SCHEMA_CONTEXT, context_names[i], 0,
                      offsetof(struct detail, context) + i * sizeof(uint64_t));
}

/* Acquire: pairs with describe(). Until then, reading the index would take pages of the folder. */
static bool is_described(void)
{
    return atomic_load_explicit(&segment.header->described, memory_order_acquire) != 0;
}

static bool describe(void)
{
    const struct geometry *geometry = &segment.geometry;
    if (!segment_grow(geometry->schema, geometry->arena - geometry->schema))
        return false;
    write_schema((void *)((char *)segment.header + geometry->schema));
    atomic_store_explicit(&segment.header->described, 1, memory_order_release);
    return true;
}

static _Atomic uint32_t *chain_of(uint64_t key)
{
    _Atomic uint32_t *index = (void *)((char *)segment.header + segment.geometry.index);
    const uint64_t chains = (segment.geometry.arena - segment.geometry.index) / sizeof *index;
    return &index[(key >> 32) * chains >> 32];
}

/* Relaxed: the acquire that gave `ref` covers every older entry of the chain too. */
static void *search(ref_t ref, uint64_t key, size_t size)
{
    struct arena_entry *entry;
    for (unsigned step = 0; step < LONGEST_CHAIN && (entry = entry_at(ref, sizeof *entry));
         step++) {
        if (atomic_load_explicit(&entry->key, memory_order_relaxed) == key)
            return entry_at(ref, size);
        ref = atomic_load_explicit(&entry->next, memory_order_relaxed);
    }
    return NULL;
}

void *entry_find(uint64_t key, size_t size)
{
    /* Acquire: pairs with entry_publish(). */
    return is_described()
               ? search(atomic_load_explicit(chain_of(key), memory_order_acquire), key, size)
               : NULL;
}

static enum entry_type share_holder(enum entry_type type)
{
    return type == ENTRY_HISTOGRAM ? ENTRY_RECORD : type;
}

bool arena_is_over(enum entry_type type, unsigned eighths)
{
    const size_t share = (segment.size - segment.geometry.arena) / CACHE_LINE * shares[type] / 16;
    return atomic_load_explicit(&segment.header->used_by_type[type], memory_order_relaxed) >=
           share * eighths / 8;
}

void *entry_reserve(enum entry_type type, size_t size)
{
    struct header *header = segment.header;
    const uint32_t lines = (uint32_t)((size + CACHE_LINE - 1) / CACHE_LINE);
    assert(type != ENTRY_NONE && size >= sizeof(struct arena_entry));
    if (arena_is_over(share_holder(type), 8) || (!is_described() && !describe()))
        return NULL;
    /* Pages first: the counter must never pass what can be touched. It guards no other memory. */
    uint32_t used = atomic_load_explicit(&header->arena_used, memory_order_relaxed);
    size_t offset;
    do {
        offset = segment.geometry.arena + (size_t)used * CACHE_LINE;
        if (offset + (size_t)lines * CACHE_LINE > segment.size ||
            !segment_grow(offset, (size_t)lines * CACHE_LINE))
            return NULL;
    } while (!atomic_compare_exchange_strong_explicit(&header->arena_used, &used, used + lines,
                                                      memory_order_relaxed, memory_order_relaxed));
    atomic_fetch_add_explicit(&header->used_by_type[share_holder(type)], lines,
                              memory_order_relaxed);
    struct arena_entry *entry = (void *)((char *)header + offset);
    atomic_store_explicit(&entry->head, entry_head(ref_line(entry_ref(entry)), type, lines),
                          memory_order_relaxed);
    return entry;
}

void *entry_publish(struct arena_entry *entry, uint64_t key, size_t size)
{
    _Atomic uint32_t *chain = chain_of(key);
    atomic_store_explicit(&entry->key, key, memory_order_release); /* for the reader */
    /* Acquire, to search the entries of others; release, to show them this one. */
    uint32_t first = atomic_load_explicit(chain, memory_order_acquire);
    do {
        void *earlier = search(first, key, size);
        if (earlier)
            return earlier;
        atomic_store_explicit(&entry->next, first, memory_order_relaxed);
    } while (!atomic_compare_exchange_strong_explicit(chain, &first, ref_line(entry_ref(entry)),
                                                      memory_order_acq_rel, memory_order_acquire));
    return entry;
}
