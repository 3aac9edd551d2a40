/*
 * Included ahead of every source file of the library, so that a build on any glibc loads on 2.28.
 *
 * - Functions that 2.28 lacks, or has outside libc, are defined in substitutes.c, under their own
 *   names.
 * - The two below use glibc's own where it has them, which glibc.c finds out.
 *
 * The build names any symbol that is still too new.
 */
#ifndef SPINSHIM_INTERPOSE_PLATFORM_SUBSTITUTES_H
#define SPINSHIM_INTERPOSE_PLATFORM_SUBSTITUTES_H

#include <features.h>

/* From 2.38 on, these would turn strtol and sscanf into calls of new symbols. */
#undef __GLIBC_USE_C2X_STRTOL
#undef __GLIBC_USE_C23_STRTOL
#define __GLIBC_USE_C2X_STRTOL 0 /* NOLINT(bugprone-reserved-identifier) */
#define __GLIBC_USE_C23_STRTOL 0 /* NOLINT(bugprone-reserved-identifier) */

#include <dlfcn.h>
#include <sys/single_threaded.h>

/* Points to glibc's variable, or to a zero if there is none. It costs the same as the GOT's load.
 */
extern __attribute__((visibility("hidden"))) const char *single_threaded;
#define __libc_single_threaded (*single_threaded) /* NOLINT(bugprone-reserved-identifier) */

/* Takes no lock and allocates nothing, on any glibc. */
int find_object(const void *address, struct dl_find_object *found);
#define _dl_find_object find_object /* NOLINT(bugprone-reserved-identifier) */

/* NULL before 2.35. */
extern __attribute__((visibility("hidden"))) int (*glibc_find_object)(const void *,
                                                                      struct dl_find_object *);

#endif
