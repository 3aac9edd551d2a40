/* Finds profiles: the one that the user names, all on the machine, or all of a group. */
#ifndef SPINSHIM_TOOLS_TARGET_TARGET_H
#define SPINSHIM_TOOLS_TARGET_TARGET_H

#include <limits.h>

#include "tools/target/choice.h"

struct target {
    int file;               /* read-only; stays usable if the segment is removed meanwhile */
    bool saved;             /* a saved profile, so it has no snapshots */
    char choice[ERROR_MAX]; /* see choice_describe() */
    char path[PATH_MAX];
};

enum target_use {
    TARGET_TO_READ,  /* if the name may mean several programs, stderr says which was taken */
    TARGET_RUNNING,  /* likewise, and without a name only a running program will do */
    TARGET_TO_CHANGE /* such a name is refused */
};

/* `name` is a TARGET, or NULL for the newest profile. */
bool target_open_for(struct target *target, const char *name, enum target_use use,
                     char error[ERROR_MAX]);
void target_close(struct target *target);

static inline bool target_open(struct target *target, const char *name, char error[ERROR_MAX])
{
    return target_open_for(target, name, TARGET_TO_READ, error);
}

/* The profile as it is now, saved or not. NULL on failure. */
struct profile *target_profile(const struct target *target, unsigned flags, char error[ERROR_MAX]);

/* Opens, reads and closes. NULL on failure. */
struct profile *profile_load(const char *name, unsigned flags, char error[ERROR_MAX]);

#endif
