/*
 * A connection to a PostgreSQL server, and the only code that calls libpq. Nothing here waits for
 * more than a few seconds, and no name in a query can resolve outside pg_catalog by accident.
 */
#ifndef SPINSHIM_TOOLS_POSTGRES_LINK_H
#define SPINSHIM_TOOLS_POSTGRES_LINK_H

#include "tools/cli/errors.h"
#include "tools/postgres/postmaster.h"

/* The way to one server. Each thread needs its own. */
struct pg_route {
    const char *conninfo;         /* from --connect; NULL for the server's own socket */
    struct postmaster postmaster; /* its pid is 0 if the server is not known to run here */
    bool by_user_name; /* the role is named after the server's user, and not `postgres` */
    uint64_t retry_ns; /* after a failure, nothing is tried before this time */
    uint64_t pause_ns;
    char error[ERROR_MAX]; /* of the last failure, on one line */
};

struct link;

/* To `database`, or to the usual one if that is NULL. NULL on failure. */
struct link *link_open(struct pg_route *route, const char *database);
void link_close(struct link *link);
unsigned link_major(const struct link *link);

/* SQL's NULL is empty text here. */
typedef void row_reader(const char *const *values, void *context);

/* Runs one statement. If `type` is not 0, then $1 is a NULL of the type with that OID. */
bool link_ask(struct link *link, const char *sql, uint32_t type, row_reader *read, void *context);

#endif
