#include <sys/mman.h>

#include "profile/arena.h"

static void *in_arena(const char *name, size_t size)
{
    const uint64_t key = key_of_text(key_mix(ENTRY_COMMON, size), name);
    /* The entry's own fields take the first cache line. */
    char *entry = entry_find(key, CACHE_LINE + size);
    if (!entry && (entry = entry_reserve(ENTRY_COMMON, CACHE_LINE + size)))
        entry = entry_publish((void *)entry, key, CACHE_LINE + size);
    return entry ? entry + CACHE_LINE : NULL;
}

void *common_memory(const char *name, size_t size)
{
    void *memory = segment.header && segment.server != 0 ? in_arena(name, size) : NULL;
    if (memory)
        return memory;
    /* Each shared mapping is a file to the kernel, and slow to make, so small users share a page.
     */
    static char *spare;
    size = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    if (size <= -(uintptr_t)spare % SMALLEST_PAGE) {
        memory = spare;
    } else {
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            return NULL;
        segment_add_span(memory, size);
    }
    spare = (char *)memory + size;
    return memory;
}
