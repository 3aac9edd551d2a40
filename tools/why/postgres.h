/* PostgreSQL's heavyweight locks are in a table of the server's own, so the server is asked. */
#ifndef SPINSHIM_TOOLS_WHY_POSTGRES_H
#define SPINSHIM_TOOLS_WHY_POSTGRES_H

#include "tools/why/hang.h"

/* Like hang_examine(), and the same for any other program. */
struct hang *hang_examine_asking(int segment, int32_t pid, enum stacks_wanted stacks,
                                 char error[ERROR_MAX]);

#endif
