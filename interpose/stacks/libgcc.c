/*
 * The private copy finds unwind tables through _dl_find_object. Frames that a JIT registers go to
 * the shared libgcc and never to this one, so it takes no lock; a stack ends at such a frame.
 */
#include <dlfcn.h>
#include <unwind.h>

#include "interpose/stacks/unwind.h"

enum {
    /* The library's own calls never nest this deep. */
    OWN_FRAMES_MAX = 16
};

static uintptr_t library_start;
static uintptr_t library_size;

bool frames_add(struct frames *frames, uintptr_t address)
{
    if (address == 0)
        return false;
    if (frames->depth == 0 && address - library_start < library_size)
        return ++frames->skipped < OWN_FRAMES_MAX;
    frames->addresses[frames->depth++] = address;
    return frames->depth < frames->capacity;
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *frames)
{
    return frames_add(frames, _Unwind_GetIP(context)) ? _URC_NO_REASON : _URC_END_OF_STACK;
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
    if (_dl_find_object(&library_start, &library) != 0 || !library.dlfo_eh_frame)
        return;
    library_start = (uintptr_t)library.dlfo_map_start;
    library_size = (uintptr_t)library.dlfo_map_end - library_start;
    /* Its first run goes through pthread_once, which must not happen on a lock path. */
    unwind_with_libgcc(&(struct frames){.addresses = &address, .capacity = 1});
}
