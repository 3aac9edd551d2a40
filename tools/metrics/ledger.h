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

#include "tools/model/model.h"

#define OTHER "(other)"

enum {
    LEDGER_SITES_DEFAULT = 25,
    LEDGER_PROFILES_DEFAULT = 64,
    /* A site's counters are its figures, and then the number of its waits. */
    SITE_WAITS = FIGURE_COUNT,
    SITE_COUNTERS
};

struct seat {
    double heat; /* recent waiting, in nanoseconds */
    bool taken;
};

struct site_counters {
    total_t values[SITE_COUNTERS];
    bool measured[SITE_COUNTERS];
};

struct ledger_site {
    enum lock_kind kind;
    char *function;
    char *lock;
    struct seat seat;
    struct site_counters fresh; /* since the last ledger_settle() */
    struct site_counters shown;
};

struct kind_counters {
    total_t waits;
    total_t wait_ns;
    total_t histogram[HISTOGRAM_BUCKETS];
};

struct account_counters {
    struct kind_counters kinds[CLASS_COUNT][KIND_COUNT];
    total_t dropped;
    total_t dropped_ns;
    total_t unseen_ns;
    bool unseen_measured;
};

/* How things stand now. ledger_begin() clears it. */
struct account_state {
    total_t profiles;
    total_t running;
    total_t ongoing; /* contended waits only */
    total_t oldest_ns;
    total_t failed_hooks;
    total_t warnings;
    total_t deadlocks;
    bool deadlocks_measured;
};

/* All the profiles of one name. */
struct account {
    char *name;
    char *program; /* these two are of the newest, or of the newest that is running */
    char *backend;
    uint64_t started_unix_ns;
    struct seat seat;
    struct account_state state;
    struct account_counters fresh;
    struct account_counters shown;
    struct ledger_site *sites;
    size_t site_count;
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
