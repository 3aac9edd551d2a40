/* The connection to PostgreSQL in a build without libpq. */
#include "tools/postgres/link.h"

struct link *link_open(struct pg_route *route, const char *database)
{
    (void)database;
    set_error(route->error, "this spinshim was built without libpq");
    return NULL;
}

void link_close(struct link *link)
{
    (void)link;
}

unsigned link_major(const struct link *link)
{
    (void)link;
    return 0;
}

bool link_ask(struct link *link, const char *sql, uint32_t type, row_reader *read, void *context)
{
    (void)link, (void)sql, (void)type, (void)read, (void)context;
    return false;
}
