/*
 * Turns profiles into a bounded set of counters that only grow.
 *
 * Each increase is entered once: under its site if that site has a seat among the exported ones,
 * else under OTHER. Nothing is ever moved from one counter to another, so a site that loses its
 * seat keeps its value, and goes on from there if it comes back. Profiles have seats likewise.
 * Accounts and sites are found by their labels as exported, so no series can appear twice.
 */
#ifndef SPINSHIM_TOOLS_METRICS_LEDGER_H
#define SPINSHIM_TOOLS_METRICS_LEDGER_H

#include "tools/metrics/account.h"

enum {
    LEDGER_SITES_DEFAULT = 25,
    LEDGER_PROFILES_DEFAULT = 64
};

struct ledger {
    size_t profiles_max;
    size_t sites_max;
    struct account **accounts;
    size_t account_count;
    uint64_t unreadable; /* segments that are damaged, or of another version */
};

/* A round is: begin; add or keep each profile that exists; settle. */
void ledger_begin(struct ledger *ledger, uint64_t elapsed_ns);

/* `increase` holds what has happened in a profile since it was last added. */
void ledger_add(struct ledger *ledger, const struct profile *increase);

/* For a caller that has looked for deadlocks in a profile, whether or not it found any. */
void ledger_add_deadlocks(struct ledger *ledger, const char *name, size_t count);

/* For a profile that still exists but has no news. */
void ledger_keep(struct ledger *ledger, const char *name);

/* Gives out the seats, enters the increases, and closes the accounts that have no profile left. */
void ledger_settle(struct ledger *ledger);

void ledger_free(struct ledger *ledger);

#endif
