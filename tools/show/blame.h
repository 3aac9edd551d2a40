/* Who is to blame, as rows that the text report, the page and `top` all show. */
#ifndef SPINSHIM_TOOLS_SHOW_BLAME_H
#define SPINSHIM_TOOLS_SHOW_BLAME_H

#include "tools/cli/table.h"
#include "tools/cli/text.h"
#include "tools/model/model.h"

#define BLAME_NOTE                                                                                \
    "Shares are of that lock's waiting. With no holder, it had been released and a woken waiter " \
    "was on its way."

enum blame_level {
    BLAME_LOCK,
    BLAME_HOLDER, /* or a part of the lock's waiting that has none */
    BLAME_THREAD
};

struct blame_row {
    enum blame_level level;
    const struct profile_lock *lock;
    const struct profile_holder *holder; /* NULL unless the row is a holder's own */
    const char *label; /* the profile's pool owns it; it is not yet safe for a terminal */
    total_t ns;
};

/*
 * Each of the worst locks, then its worst holders, and then the rest of its waiting. Threads follow
 * their holder where their names tell more. Returns an array to free.
 */
struct blame_row *blame_rows(const struct profile *profile, size_t most_locks, size_t most_holders,
                             size_t *count);

/* Those rows, for a terminal. */
struct table blame_table(const struct profile *profile, size_t most_locks, size_t most_holders);

#endif
