/* Finds profiles: the one that the user names, all on the machine, or all of a group. */
#ifndef SPINSHIM_TOOLS_MODEL_TARGET_H
#define SPINSHIM_TOOLS_MODEL_TARGET_H

#include <limits.h>

#include "tools/model/snapshot.h"

/* SPINSHIM_DIR, or the default. */
const char *segment_folder(void);

struct target {
    int file;   /* read-only; stays usable if the segment is removed meanwhile */
    bool saved; /* a saved profile, so it has no snapshots */
    char path[PATH_MAX];
};

/* `name` is a TARGET, or NULL for the newest profile. */
bool target_open(struct target *target, const char *name, char error[ERROR_MAX]);
void target_close(struct target *target);

/* The profile as it is now, saved or not. NULL on failure. */
struct profile *target_profile(const struct target *target, unsigned flags, char error[ERROR_MAX]);

/* Opens, reads and closes. NULL on failure. */
struct profile *profile_load(const char *name, unsigned flags, char error[ERROR_MAX]);

/*
 * Visits the profile of each readable segment, newest first, and frees it after the visit. Damaged
 * ones are passed over. False if the folder cannot be read.
 */
bool profiles_visit(unsigned flags, void (*visit)(const struct profile *, void *), void *context,
                    char error[ERROR_MAX]);

/*
 * All the profiles with this SPINSHIM_GROUP added up, under the name of the one that waited
 * longest. NULL if there is none.
 */
struct profile *profile_of_group(const char *group, unsigned flags);

/* Removes the group's finished segments. */
void group_remove(const char *group);

#endif
