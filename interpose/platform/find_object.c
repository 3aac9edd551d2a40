/*
 * Which loaded object holds an address. Before 2.35 glibc answers only under the loader's lock,
 * which a lock path must not take, so there this walks the loader's list without it.
 *
 * The entries up to the loader's own are never freed. The later ones are read only while dlclose()
 * is kept away. glibc also unloads modules of its own, and no hook sees that. So a pointer to one
 * is followed only if it is readable, and the entry counts only if the one before still points to
 * it afterwards.
 */
#include <link.h>

#include "backends/system.h"
#include "interpose/platform/substitutes.h"
#include "interpose/platform/symbols.h"
#include "interpose/platform/unloading.h"

enum {
    /* Every struct link_map is longer than this, and has its bounds within it. */
    ENTRY_WORDS = 128,
    LARGEST_PAGE = 65536,
    SMALLEST_PAGE = 4096,
    KNOWN_ENTRIES = 1021,
    LONGEST_LIST = 100000,
    /* A walk fails only if the list changes under it, so this is seldom more than one or two. */
    ATTEMPTS = 32
};

extern HIDDEN const ElfW(Ehdr) own_header __asm__("__ehdr_start");

/* Relaxed, both: racing threads store equal values, or spoil an entry of a cache. */
static _Atomic size_t bounds_word;
static _Atomic uintptr_t known_entries[KNOWN_ENTRIES];

/* NULL unless they lie in the first page, as a linker puts them. */
static const ElfW(Phdr) * program_headers(const ElfW(Ehdr) * header)
{
    const bool mapped = header->e_ident[EI_MAG0] == ELFMAG0 &&
                        header->e_ident[EI_MAG1] == ELFMAG1 &&
                        header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) <= SMALLEST_PAGE;
    return mapped ? (const void *)((const char *)header + header->e_phoff) : NULL;
}

/* l_map_start and l_map_end are private. This library knows its own, and so sees where they are. */
static size_t find_bounds_word(void)
{
    const struct link_map *self = object_of_library();
    const uintptr_t *words = (const uintptr_t *)self;
    const ElfW(Phdr) *headers = program_headers(&own_header);
    uintptr_t end = 0;
    for (size_t i = 0; self && headers && i < own_header.e_phnum; i++) {
        if (headers[i].p_type == PT_LOAD)
            end = self->l_addr + headers[i].p_vaddr + headers[i].p_memsz;
    }
    for (size_t i = 1; end != 0 && i + 1 < ENTRY_WORDS; i++) {
        if (words[i] == (uintptr_t)&own_header && words[i + 1] - end < LARGEST_PAGE)
            return i;
    }
    return 0;
}

/* Remembering spares two system calls for each entry of each walk. */
static bool is_readable(const struct link_map *entry)
{
    const uintptr_t address = (uintptr_t)entry;
    _Atomic uintptr_t *ways = &known_entries[address % (KNOWN_ENTRIES - 2)];
    if (RELAXED_LOAD(&ways[0]) == address || RELAXED_LOAD(&ways[1]) == address)
        return true;
    if (address % sizeof address != 0 || !system_can_read(address) ||
        !system_can_read(address + (ENTRY_WORDS - 1) * sizeof address))
        return false;
    RELAXED_STORE(&ways[RELAXED_LOAD(&ways[0]) != 0], address);
    return true;
}

enum outcome {
    CERTAIN,
    DOUBTFUL, /* a change in the list could have misled it, so it counts if the next walk agrees */
    BROKEN
};

/* dlclose unmaps an object before it takes it off the list. */
static bool is_mapped(uintptr_t start)
{
    const volatile struct r_debug *loader = &_r_debug;
    return loader->r_state != RT_DELETE || system_can_read(start);
}

/* The kernel leaves gaps between the segments of what it loads, and other objects get put there. */
static bool is_in_segment(uintptr_t address, uintptr_t start, uintptr_t bias)
{
    const ElfW(Ehdr) *header = (const void *)start;
    const ElfW(Phdr) *headers = program_headers(header);
    for (size_t i = 0; headers && i < header->e_phnum; i++) {
        if (headers[i].p_type == PT_LOAD &&
            address - bias - headers[i].p_vaddr < headers[i].p_memsz)
            return true;
    }
    return !headers;
}

/* `found` gets the object, or no link map if there is none. */
static enum outcome walk(uintptr_t address, size_t bounds, bool whole, struct dl_find_object *found)
{
    const volatile struct link_map *previous = NULL;
    struct link_map *entry = _r_debug.r_map;
    bool permanent = true;
    bool doubtful = false;
    found->dlfo_link_map = NULL;
    for (unsigned seen = 0; entry; seen++) {
        if (seen == LONGEST_LIST || (!permanent && !is_readable(entry)))
            return BROKEN;
        const volatile struct link_map *current = entry;
        const uintptr_t start = ((const volatile uintptr_t *)entry)[bounds];
        const uintptr_t end = ((const volatile uintptr_t *)entry)[bounds + 1];
        struct link_map *following = current->l_next;
        /* Acquire: the links are checked after the fields that they vouch for were read. */
        atomic_thread_fence(memory_order_acquire);
        if (previous && previous->l_next != entry)
            return BROKEN;
        /* Not broken, since a dlclose may be pre-empted between changing the two links. */
        doubtful = doubtful || current->l_prev != previous;
        if (address >= start && address < end &&
            (permanent ? is_in_segment(address, start, current->l_addr) : is_mapped(start))) {
            *found = (struct dl_find_object){.dlfo_map_start = (void *)start,
                                             .dlfo_map_end = (void *)end,
                                             .dlfo_link_map = entry};
            return doubtful ? DOUBTFUL : CERTAIN;
        }
        if (permanent && !following)
            return CERTAIN;
        permanent = permanent && current->l_addr != _r_debug.r_ldbase;
        if (!permanent && !whole)
            return CERTAIN;
        previous = current;
        entry = following;
    }
    /* Entries that were freed and used again at the end of the list would have cut it short. */
    return DOUBTFUL;
}

static void *find_unwind_table(const struct dl_find_object *object)
{
    const ElfW(Ehdr) *header = object->dlfo_map_start;
    const ElfW(Phdr) *headers = program_headers(header);
    for (size_t i = 0; headers && i < header->e_phnum; i++) {
        if (headers[i].p_type == PT_GNU_EH_FRAME)
            return (void *)(object->dlfo_link_map->l_addr + headers[i].p_vaddr);
    }
    return NULL;
}

static __attribute__((noinline)) int search_list(uintptr_t address, bool whole,
                                                 struct dl_find_object *found)
{
    size_t bounds = RELAXED_LOAD(&bounds_word);
    if (bounds == 0) {
        bounds = find_bounds_word();
        RELAXED_STORE(&bounds_word, bounds);
    }
    enum outcome last = BROKEN;
    const struct link_map *last_found = NULL;
    bool settled = false;
    for (unsigned attempt = 0; bounds != 0 && attempt < ATTEMPTS && !settled; attempt++) {
        const enum outcome outcome = walk(address, bounds, whole, found);
        settled = outcome == CERTAIN ||
                  (outcome == DOUBTFUL && last == DOUBTFUL && found->dlfo_link_map == last_found);
        last = outcome;
        last_found = found->dlfo_link_map;
    }
    if (!settled || !found->dlfo_link_map)
        return -1;
    found->dlfo_eh_frame = find_unwind_table(found);
    return 0;
}

int find_object(const void *address, struct dl_find_object *found)
{
    if (glibc_find_object)
        return glibc_find_object(address, found);
    int result = search_list((uintptr_t)address, false, found);
    if (result != 0 && unloading_defer()) {
        result = search_list((uintptr_t)address, true, found);
        unloading_allow();
    }
    return result;
}
