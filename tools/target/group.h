/* Adds up the profiles of all the programs that one command starts: those of one SPINSHIM_GROUP. */
#ifndef SPINSHIM_TOOLS_TARGET_GROUP_H
#define SPINSHIM_TOOLS_TARGET_GROUP_H

#include "tools/segment/snapshot.h"

/* Short enough that one shell cannot start KEEP_FOR_GROUPS programs meanwhile. */
enum {
    GROUP_COLLECT_NS = 20 * 1000000
};

struct group;

/* `name` must outlive the group. If it ends in GROUP_COLLECTED, group_collect() must be called. */
struct group *group_begin(const char *name, unsigned flags);

/*
 * Adds and removes the finished members, bar the newest few, before pruning gets to them. Call it
 * every GROUP_COLLECT_NS; it costs one stat() while the folder stays as it is.
 */
void group_collect(struct group *group);

/*
 * Frees the group and returns its sum, under the name of the member that waited longest; NULL if
 * it had none. If members may have been lost, the sum says so among its failed hooks.
 */
struct profile *group_finish(struct group *group);

/* Removes the group's finished segments. */
void group_remove(const char *name);

#endif
