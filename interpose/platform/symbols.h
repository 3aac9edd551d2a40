/*
 * Finds exported symbols by reading the loaded objects' own hash tables. Unlike dlsym() this never
 * allocates, takes no lock and leaves dlerror() alone, so it is safe inside the host's malloc.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_SYMBOLS_H
#define SPINSHIM_INTERPOSE_PLATFORM_SYMBOLS_H

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct symbol {
    uintptr_t address; /* 0 if there is none */
    size_t size;
    unsigned type;       /* STT_FUNC, STT_OBJECT... */
    unsigned char other; /* st_other, where ppc64le keeps the local entry point */
    const struct link_map *object;
};

/* The default version of a symbol that this object defines. */
struct symbol symbol_in(const struct link_map *object, const char *name);

/* The definition that a call would reach if this library were not loaded. */
struct symbol symbol_next(const char *name);

/* glibc's own definition, in libc or, before 2.34, in libpthread. */
struct symbol symbol_in_glibc(const char *name);

const struct link_map *object_of_program(void);
const struct link_map *object_of_library(void);
const struct link_map *object_of_libc(void);
const struct link_map *object_of_libpthread(void); /* libc itself, from 2.34 on */

/* Of several copies of this library, the first gets the program's calls, so it alone starts. */
const struct link_map *object_of_first_copy(void);

static inline bool symbol_covers(const struct symbol *symbol, uintptr_t address)
{
    return address - symbol->address < symbol->size;
}

#endif
