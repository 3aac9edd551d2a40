/* Finds profiles: the one that the user names, all on the machine, or all of a group. */
#ifndef SPINSHIM_TOOLS_TARGET_TARGET_H
#define SPINSHIM_TOOLS_TARGET_TARGET_H

#include <limits.h>

#include "tools/target/listing.h"

struct target {
    int file;            /* read-only; stays usable if the segment is removed meanwhile */
    bool saved;          /* a saved profile, so it has no snapshots */
    bool several_owners; /* the name also matches a profile of another user */
    char path[PATH_MAX];
};

/* `name` is a TARGET, or NULL for the newest profile. */
bool target_open(struct target *target, const char *name, char error[ERROR_MAX]);
void target_close(struct target *target);

/* Lists on stderr the profiles that a name matches, each with its owner. */
void target_show_choices(const char *name);

/* The profile as it is now, saved or not. NULL on failure. */
struct profile *target_profile(const struct target *target, unsigned flags, char error[ERROR_MAX]);

/* Opens, reads and closes. NULL on failure. */
struct profile *profile_load(const char *name, unsigned flags, char error[ERROR_MAX]);

#endif
