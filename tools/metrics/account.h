/* The counters of all the profiles of one name, under the labels that they are exported with. */
#ifndef SPINSHIM_TOOLS_METRICS_ACCOUNT_H
#define SPINSHIM_TOOLS_METRICS_ACCOUNT_H

#include "tools/model/model.h"

#define OTHER "(other)"

enum {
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

/* A PostgreSQL blocker counts as a site, with its query id as the function and its table as the
 * lock. */
struct ledger_site {
    enum lock_kind kind;
    char *function;
    char *lock;
    char *database; /* NULL unless it is a blocker */
    bool waited;    /* or else it has only held its lock */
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
    total_t dropped_details;
    total_t server_deadlocks;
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

/* Text as it is exported, to free. */
char *label_of(const char *text);

/* Adds a site, even one that is there already. account_merge_sites() adds such sites up. */
struct ledger_site *account_add_site(struct account *account, enum lock_kind kind,
                                     const char *function, const char *lock);
void account_merge_sites(struct account *account);

void relabel(char **label, const char *text);
void forget_sites(struct account *account, size_t kept);
void account_free(struct account *account);

void raise_site_counters(struct site_counters *counters, const struct site_counters *by);
void raise_state(struct account_state *state, const struct account_state *by);
void move_account_counters(struct account_counters *from, struct account_counters *into);

#endif
