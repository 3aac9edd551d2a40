#include "profile/arena.h"

#include <assert.h>
#include <string.h>

#include "profile/shapes.h"

enum {
    BYTES_PER_CHAIN = 4096,
    /* A full index has about ten entries to a chain, so only damage makes one this long. */
    LONGEST_CHAIN = 128,
    /* Evictions that race can cut a chain short, so the entries that stay have their own chains. */
    LASTING_CHAINS = 16
};

#define ENTRY_SHARE(id, share) share,
static const uint8_t shares[ENTRY_TYPE_COUNT] = {0, ENTRY_TABLE(ENTRY_SHARE)};

_Static_assert((int)ENTRY_TYPE_COUNT <= (int)ENTRY_TYPES_MAX, "each type has a pool");

#define PLUS_SHARE(id, share) +(share) /* NOLINT(bugprone-macro-parentheses): a term of a sum */
_Static_assert(ENTRY_TABLE(PLUS_SHARE) <= ALL_SHARES + BORROWED_SHARES,
               "no type may find its share taken");

static struct schema_row *add_row(struct schema_row *row, unsigned table, const char *name,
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
    for (const struct member *member = members; member < members + MEMBER_COUNT; member++) {
        row->size = member->size;
        row = add_row(row, SCHEMA_MEMBER + member->of, member->name, member->count, member->offset);
    }
}

static uint32_t whole_lines(size_t size)
{
    return (uint32_t)((size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
}

struct geometry arena_geometry(size_t size)
{
    const uint32_t rows =
        KIND_COUNT + FIGURE_COUNT + HISTOGRAM_COUNT + CONTEXT_COUNT + MEMBER_COUNT;
    const uint32_t schema = whole_lines(sizeof(struct header));
    const uint32_t directory = schema + whole_lines(rows * sizeof(struct schema_row));
    const size_t index_size = size / BYTES_PER_CHAIN * sizeof(uint32_t);
    return (struct geometry){.control = offsetof(struct header, control),
                             .schema = schema,
                             .schema_rows = rows,
                             .directory = directory,
                             .arena =
                                 directory + whole_lines(sizeof(struct directory) + index_size)};
}

static uint32_t line_of(const struct arena_entry *entry)
{
    return (uint32_t)(((uintptr_t)entry - (uintptr_t)segment.header) / CACHE_LINE);
}

static __attribute__((noinline)) bool describe(void)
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
    _Atomic uint32_t *index = arena_directory()->index;
    const uint64_t chains =
        (segment.geometry.arena - segment.geometry.directory - sizeof(struct directory)) /
        sizeof *index;
    return key % 2 ? &index[(key >> 32) % LASTING_CHAINS]
                   : &index[LASTING_CHAINS + ((key >> 32) * (chains - LASTING_CHAINS) >> 32)];
}

/*
 * The key alone says what an entry is, and a chain is only a way to it. A search that an eviction
 * leads astray finds nothing, which at worst gives a site a second record.
 */
static void *search(uint32_t line, uint64_t key, size_t size)
{
    struct arena_entry *entry;
    for (unsigned step = 0; step < LONGEST_CHAIN && (entry = entry_on_line(line, sizeof *entry));
         step++) {
        /* Acquire: pairs with entry_publish(). */
        if (atomic_load_explicit(&entry->key, memory_order_acquire) == key) {
            entry_touch(entry);
            return entry_on_line(line, size);
        }
        line = atomic_load_explicit(&entry->next, memory_order_relaxed);
    }
    return NULL;
}

void *entry_find(uint64_t key, size_t size)
{
    return arena_exists()
               ? search(atomic_load_explicit(chain_of(key), memory_order_relaxed), key, size)
               : NULL;
}

void *entry_publish(struct arena_entry *entry, uint64_t key, size_t size)
{
    _Atomic uint32_t *chain = chain_of(key);
    atomic_store_explicit(&entry->key, key, memory_order_release);
    /* Acquire and release, so that of two threads with one key the later sees the earlier's. */
    uint32_t first = atomic_load_explicit(chain, memory_order_acquire);
    do {
        void *earlier = search(first, key, size);
        if (earlier)
            return earlier;
        atomic_store_explicit(&entry->next, first, memory_order_relaxed);
    } while (!atomic_compare_exchange_strong_explicit(chain, &first, line_of(entry),
                                                      memory_order_acq_rel, memory_order_acquire));
    return entry;
}

/* Relaxed: see search(). */
void entry_unlist(const struct arena_entry *entry, uint64_t key)
{
    _Atomic uint32_t *link = chain_of(key);
    for (unsigned step = 0; step < LONGEST_CHAIN; step++) {
        uint32_t line = line_of(entry);
        if (atomic_compare_exchange_strong_explicit(
                link, &line, atomic_load_explicit(&entry->next, memory_order_relaxed),
                memory_order_relaxed, memory_order_relaxed))
            return;
        struct arena_entry *before = entry_on_line(line, sizeof *before);
        if (!before)
            return;
        link = &before->next;
    }
}

bool arena_is_over(enum entry_type type, unsigned eighths)
{
    const size_t share =
        (segment.size - segment.geometry.arena) / CACHE_LINE * shares[type] / ALL_SHARES;
    return arena_exists() && atomic_load_explicit(&arena_directory()->pools[type].lines,
                                                  memory_order_relaxed) >= share * eighths / 8;
}

void entry_begin_life(struct arena_entry *entry)
{
    /* Relaxed: publishing the entry covers its reference too. */
    const uint64_t serial =
        1 + atomic_fetch_add_explicit(&arena_directory()->lives, 1, memory_order_relaxed);
    atomic_store_explicit(&entry->ref, serial << REF_LINE_BITS | line_of(entry),
                          memory_order_relaxed);
    entry_touch(entry);
}

void *entry_reserve(enum entry_type type, size_t size)
{
    struct header *header = segment.header;
    const uint32_t lines = whole_lines(size) / CACHE_LINE;
    assert(type != ENTRY_NONE && size >= sizeof(struct arena_entry));
    if (arena_is_over(type, 8) || (!arena_exists() && !describe()))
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
    struct entry_pool *pool = &arena_directory()->pools[type];
    struct arena_entry *entry = (void *)((char *)header + offset);
    atomic_fetch_add_explicit(&pool->lines, lines, memory_order_relaxed);
    atomic_store_explicit(&entry->head, entry_head(line_of(entry), type, lines),
                          memory_order_relaxed);
    entry_begin_life(entry);
    /* Release: whoever comes to the entry by its pool finds `older`. */
    entry->older = atomic_load_explicit(&pool->newest, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(&pool->newest, &entry->older, line_of(entry),
                                                  memory_order_release, memory_order_relaxed))
        continue;
    return entry;
}

/* NULL where a damaged link leads to something else. */
static void *of_type(uint32_t line, enum entry_type type, size_t size)
{
    struct arena_entry *entry = entry_on_line(line, size);
    const uint64_t head = entry ? atomic_load_explicit(&entry->head, memory_order_relaxed) : 0;
    return entry && head == entry_head(line, type, head_lines(head)) ? entry : NULL;
}

/* Acquire, here and below: pairs with entry_reserve(). */
void *entry_after(const void *entry, enum entry_type type, size_t size)
{
    if (!arena_exists())
        return NULL;
    const struct arena_entry *last = entry;
    return of_type(
        last ? last->older
             : atomic_load_explicit(&arena_directory()->pools[type].newest, memory_order_acquire),
        type, size);
}

void *entry_in_turn(enum entry_type type, size_t size)
{
    if (!arena_exists())
        return NULL;
    _Atomic uint32_t *hand = &arena_directory()->pools[type].hand;
    struct arena_entry *entry =
        of_type(atomic_load_explicit(hand, memory_order_acquire), type, size);
    entry = entry ? entry : entry_after(NULL, type, size);
    atomic_store_explicit(hand, entry ? entry->older : 0, memory_order_release);
    return entry;
}
