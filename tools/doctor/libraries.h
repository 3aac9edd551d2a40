/* The shared libraries that a program starts with. */
#ifndef SPINSHIM_TOOLS_DOCTOR_LIBRARIES_H
#define SPINSHIM_TOOLS_DOCTOR_LIBRARIES_H

#include <stddef.h>

#include "tools/doctor/executable.h"

struct libraries {
    char **paths;
    size_t count;
    char *problem; /* why there is no list, or NULL */
};

/* Asks `loader`, which must be this machine's, to list them. None of their code is run. */
struct libraries libraries_list(const char *loader, const char *path,
                                const struct executable *program);
void libraries_free(struct libraries *libraries);

/* The path of the first whose file name matches the pattern, or NULL. */
const char *libraries_find(const struct libraries *libraries, const char *pattern);

#endif
