/* Asks a server for the names of a profile's numbers, and remembers them. */
#ifndef SPINSHIM_TOOLS_POSTGRES_NAMING_H
#define SPINSHIM_TOOLS_POSTGRES_NAMING_H

#include "tools/model/model.h"
#include "tools/postgres/link.h"

/* It begins as all zeroes. */
struct naming {
    void *known; /* a tree for tsearch() */
    size_t count;
    uint32_t major;
    bool query_ids_off;
    bool has_statements; /* pg_stat_statements is loaded */
    char problem[ERROR_MAX];
    char overflow[ERROR_MAX];
    uint64_t overflow_due_ns;
};

/* Connects only if the profile has a number that is new, or was last asked about a while ago. */
void naming_apply(struct naming *naming, struct pg_route *route, struct profile *profile);
void naming_forget(struct naming *naming);

#endif
