/* The processes that make up a program, kept up to date as they come and go. */
#ifndef SPINSHIM_TOOLS_PROC_FAMILY_H
#define SPINSHIM_TOOLS_PROC_FAMILY_H

#include <sys/stat.h>

#include "tools/proc/tasks.h"

enum kinship {
    KIN_FORKS,       /* `root`, and those of its descendants that run the same file */
    KIN_DESCENDANTS, /* `root`, and all that it starts */
    KIN_SEGMENT      /* those that have `segment` mapped */
};

struct family {
    enum kinship kinship;
    int32_t root;
    struct stat segment;
    const char *group; /* if set, also those that have this SPINSHIM_GROUP, as a daemon does */
    struct ids members;
    struct ids unrelated; /* each process is examined only once */
};

/* The program that records in `segment`, or that of `pid` if `segment` is -1. `pid` may be 0. */
struct family family_of(int segment, int32_t pid);

void family_refresh(struct family *family);
void family_free(struct family *family);

#endif
