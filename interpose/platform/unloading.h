/*
 * Keeps dlclose() away while the library reads what may not be the calling thread's to rely on: the
 * library of a lock that it has released, or the loader's list. Neither side waits for long.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_UNLOADING_H
#define SPINSHIM_INTERPOSE_PLATFORM_UNLOADING_H

#include <stdbool.h>

/* False if another thread stays inside dlclose(). Otherwise call unloading_allow() soon. */
bool unloading_defer(void);
void unloading_allow(void);

int unloading_run(int (*close)(void *), void *handle);

#endif
