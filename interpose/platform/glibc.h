/* How the hooks reach what they stand in front of, and the facts about glibc that they rely on. */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_GLIBC_H
#define SPINSHIM_INTERPOSE_PLATFORM_GLIBC_H

#include "backends/arch/arch.h"
#include "interpose/platform/next_functions.h"
#include "interpose/platform/state.h"

struct glibc {
    struct next_functions next;
    const char *other_interposer; /* the path of a later library with lock functions, or NULL */
    intptr_t thread_id_offset;    /* from the thread pointer; 0 if unknown */
    _Atomic bool resolved;
};

extern HIDDEN struct glibc glibc;

/* Runs at the first call of any hook, which may come before this library's constructor. */
void glibc_resolve(void);

/* Before 2.34, loads libpthread and libdl if the program has not. That allocates. */
void glibc_complete(void);

static inline const struct next_functions *next(void)
{
    /* Acquire: pairs with the release at the end of glibc_resolve(). */
    if (!atomic_load_explicit(&glibc.resolved, memory_order_acquire))
        glibc_resolve();
    return &glibc.next;
}

/*
 * The id that glibc writes into a mutex, read from where glibc keeps it, so that it is right after
 * every kind of fork. Only if `thread_id_offset` is known, as it is without MODE_CHAINED.
 */
static inline int glibc_thread_id(void)
{
    return *(const int *)(arch_thread_pointer() + glibc.thread_id_offset);
}

uint32_t thread_id(void);

#endif
