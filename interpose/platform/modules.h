/* Turns addresses into places that mean the same in every process, and after it has gone. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_MODULES_H
#define SPINSHIM_INTERPOSE_PLATFORM_MODULES_H

#include "profile/layout.h"

struct module {
    uint64_t key; /* from its build id; 0 if no module holds the address */
    uintptr_t bias;
    const char *path;
    const uint8_t *build_id;
    uint32_t build_id_size;
};

void modules_start(void);

/* Takes no lock and makes no system call. */
struct module module_at(uintptr_t address);

/* Enters the module in the segment if it is new there, which may make a system call. */
place_t place_of(uintptr_t address);

#endif
