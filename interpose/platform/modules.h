/* Turns addresses into places that mean the same in every process, and after it has gone. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_MODULES_H
#define SPINSHIM_INTERPOSE_PLATFORM_MODULES_H

#include <link.h>

#include "interpose/platform/state.h"
#include "profile/layout.h"

struct module {
    uint64_t key; /* from its build id; 0 if no module holds the address */
    uintptr_t bias;
    const char *path;
    const uint8_t *build_id;
    uint32_t build_id_size;
    uint32_t header_count;
    const ElfW(Phdr) * headers;
};

extern HIDDEN const char own_start[] __asm__("__ehdr_start");

/* Every linker puts a library's code between its header and its variables. */
static inline bool is_own_code(uintptr_t address)
{
    return address >= (uintptr_t)own_start && address < (uintptr_t)&process_modes;
}

void modules_start(void);

/* Takes no lock and makes no system call. */
struct module module_at(uintptr_t address);

/* Enters the module in the segment if it is new there, which may make a system call. */
place_t place_of(uintptr_t address);

/* The same for an address whose module another thread is free to unload. */
place_t place_of_released(uintptr_t address);

#endif
