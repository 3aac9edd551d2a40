/*
 * Samples the sessions that no hook sees: all of a server without the library, or those that
 * connected before it was loaded. A thread of ours looks about ten times a second.
 */
#ifndef SPINSHIM_TOOLS_POSTGRES_WATCH_H
#define SPINSHIM_TOOLS_POSTGRES_WATCH_H

#include <sys/stat.h>

#include "tools/model/model.h"
#include "tools/postgres/link.h"

struct pg_watch;

/*
 * Sessions that have `segment` mapped are left out; it may be NULL. A wait that is going on already
 * counts from its start, but from no more than `past_ns` ago.
 */
struct pg_watch *pg_watch_start(const struct pg_route *route, const struct stat *segment,
                                uint64_t past_ns);
void pg_watch_free(struct pg_watch *watch);

/* Why the last look failed; NULL if it did not. It is valid until the next mark. */
const char *pg_watch_error(const struct pg_watch *watch);

void pg_watch_mark(struct pg_watch *watch);

/* Adds the last window if the profile is a window, and otherwise all up to the last mark. */
void pg_watch_add_to(const struct pg_watch *watch, struct profile *profile);

#endif
