/* Finds a running PostgreSQL server and its socket, from the server's own pid file. */
#ifndef SPINSHIM_TOOLS_POSTGRES_POSTMASTER_H
#define SPINSHIM_TOOLS_POSTGRES_POSTMASTER_H

#include <limits.h>

#include "tools/proc/tasks.h"
#include "tools/symbols/rights.h"

struct postmaster {
    int32_t pid; /* as this command sees it */
    struct owner owner;
    unsigned port;         /* 0 if we may not read the pid file, which has this and the rest */
    char folder[PATH_MAX]; /* of the socket, as the server sees it; empty if it has none */
    bool stopping;
};

/* The server that a process belongs to. False if it is not one of PostgreSQL's. */
bool postmaster_of(int32_t pid, struct postmaster *postmaster);

/* The postmasters that are running. */
struct ids all_postmasters(void);

/* Whether one of its processes calls itself `inner_pid`. */
bool postmaster_has_child(const struct postmaster *postmaster, int32_t inner_pid);

#endif
