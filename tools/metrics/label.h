/* The label `profile`, which must outlast a restart so that a server's series go on. */
#ifndef SPINSHIM_TOOLS_METRICS_LABEL_H
#define SPINSHIM_TOOLS_METRICS_LABEL_H

#include "tools/model/model.h"

/* Whether its name is PROGRAM.PID, and so was not chosen with SPINSHIM_NAME. */
bool has_default_name(const struct profile *profile);

/*
 * A chosen name, or else the program's: "redis-server". A running PostgreSQL that is not on its
 * usual port has the port too: "postgres:5433". The profile's pool owns the text.
 */
const char *lasting_name(const struct profile *profile);

#endif
