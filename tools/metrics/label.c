#include "tools/metrics/label.h"

#include <string.h>

#include "tools/cli/memory.h"
#include "tools/cli/units.h"
#include "tools/model/pool.h"
#include "tools/postgres/postmaster.h"

enum {
    POSTGRES_PORT = 5432
};

/* In a container, the pid in the name is not the one that we see. */
bool has_default_name(const struct profile *profile)
{
    const size_t length = strlen(profile->program);
    return strncmp(profile->name, profile->program, length) == 0 && profile->name[length] == '.' &&
           parse_count(profile->name + length + 1, &(uint64_t){0});
}

const char *lasting_name(const struct profile *profile)
{
    struct postmaster server;
    if (!has_default_name(profile))
        return profile->name;
    if (!profile->running || profile->saved || !postmaster_of(profile->pid, &server) ||
        server.port == 0 || server.port == POSTGRES_PORT)
        return profile->program;
    return pool_take_text(profile->pool, format_text("%s:%u", profile->program, server.port));
}
