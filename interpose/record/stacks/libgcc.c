/*
 * The private copy finds unwind tables through the function below, in place of its own, which may
 * take the loader's lock. Frames that a JIT registers go to the shared libgcc and never to this
 * one; a stack ends at such a frame.
 */
#include <dlfcn.h>
#include <stddef.h>
#include <unwind.h>

#include "interpose/record/stacks/unwind.h"

enum {
    /* The library's own calls never nest this deep. */
    OWN_FRAMES_MAX = 16
};

static uintptr_t library_start;
static uintptr_t library_size;

/* A row of .eh_frame_hdr, as offsets from its start. */
struct table_row {
    int32_t function;
    int32_t description;
};

/* libgcc's dwarf_eh_bases. */
struct bases {
    const void *text;
    const void *data;
    const char *function;
};

static const struct description *describe(const char *address, struct bases *bases)
{
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0 || !object.dlfo_eh_frame)
        return NULL;
    const uint32_t *header = object.dlfo_eh_frame;
    if (header[0] != UNWIND_TABLE_SIGNATURE || header[2] == 0)
        return NULL;
    const char *base = object.dlfo_eh_frame;
    const struct table_row *row = (const void *)&header[3];
    for (uint32_t rows = header[2]; rows > 1; rows -= rows / 2) {
        if (base + row[rows / 2].function <= address)
            row += rows / 2;
    }
    const struct description *found = (const void *)(base + row->description);
    *bases = (struct bases){.function = base + row->function};
    /* The first test fails for any other encoding of addresses. */
    bool covers = (const char *)&found->function + found->function == bases->function &&
                  (uintptr_t)(address - bases->function) < found->function_size;
    return covers ? found : NULL;
}

const struct description *unwind_description(uintptr_t address)
{
    return describe((const char *)address, &(struct bases){0});
}

const void *_Unwind_Find_FDE(void *address, struct bases *bases);

/*
 * Told that an address has no table, libgcc would read the code there, and after a wrong table
 * there may be none. So it gets this function's own table, and add_frame() stops when it sees that.
 */
__attribute__((used)) const void *_Unwind_Find_FDE(void *address, struct bases *bases)
{
    const struct description *found = describe(address, bases);
    return found ? found : describe((const char *)_Unwind_Find_FDE, bases);
}

bool frames_add(struct frames *frames, uintptr_t address)
{
    if (address == 0)
        return false;
    if (address - library_start < library_size)
        return ++frames->skipped < OWN_FRAMES_MAX;
    frames->addresses[frames->depth++] = address;
    return frames->depth < frames->capacity;
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *frames)
{
    bool more = frames_add(frames, _Unwind_GetIP(context)) &&
                _Unwind_GetRegionStart(context) != (uintptr_t)_Unwind_Find_FDE;
    return more ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void unwind_with_libgcc(struct frames *frames)
{
    /* Without its own unwind table, as after a careless strip, libgcc would abort. */
    if (library_size != 0)
        (void)_Unwind_Backtrace(add_frame, frames);
}

void unwind_start(void)
{
    struct dl_find_object library;
    uintptr_t address;
    if (_dl_find_object(&library_start, &library) != 0 ||
        !describe((const char *)_Unwind_Find_FDE, &(struct bases){0}))
        return;
    library_start = (uintptr_t)library.dlfo_map_start;
    library_size = (uintptr_t)library.dlfo_map_end - library_start;
    /* Its first run goes through pthread_once, which must not happen on a lock path. */
    unwind_with_libgcc(&(struct frames){.addresses = &address, .capacity = 1});
}
