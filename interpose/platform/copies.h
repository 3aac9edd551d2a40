/*
 * Several copies of this library in one process, as when LD_PRELOAD names two releases. The first
 * in the loader's order gets the program's calls, so it alone starts, and its calls pass the
 * others.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_COPIES_H
#define SPINSHIM_INTERPOSE_PLATFORM_COPIES_H

#include <link.h>
#include <stdbool.h>

bool object_is_copy(const struct link_map *object);
bool copy_is_first(void);

#endif
