/* Names for places, from the symbols that this session has in memory. */
#include "postgres.h"

#include <dlfcn.h>
#include <link.h>

#include "extension/reading.h"

enum {
    PROGRAM_MODULE = 1
};

struct search {
    const char *path; /* NULL for the program, which comes first */
    uintptr_t bias;
};

static int look_at(struct dl_phdr_info *object, size_t size, void *context)
{
    struct search *search = context;
    (void)size;
    search->bias = object->dlpi_addr;
    return !search->path || strcmp(search->path, object->dlpi_name) == 0;
}

const char *place_function(const struct segment_copy *copy, place_t place)
{
    const uint32_t module = place_module(place);
    struct search search = {.path = module == PROGRAM_MODULE ? NULL : copy->modules[module].path};
    Dl_info found;
    if (module == 0 || (search.path && !search.path[0]) || dl_iterate_phdr(look_at, &search) == 0)
        return NULL;
    /* A place is a return address, and the call lies just before it. */
    const uintptr_t call = search.bias + place_address(place) - 1;
    return dladdr((const void *)call, &found) != 0 ? found.dli_sname : NULL;
}

const char *site_function(const struct segment_copy *copy, const struct site *site)
{
    return site->function[0] ? site->function : place_function(copy, site->caller);
}

const char *site_location(const struct segment_copy *copy, const struct site *site)
{
    const char *path = copy->modules[place_module(site->caller)].path;
    if (site->file[0])
        return psprintf("%s:%d", basename(site->file), site->line);
    if (!path[0])
        return NULL;
    return psprintf("%s+0x%llx", basename(path), (unsigned long long)place_address(site->caller));
}
