/*
 * Adds up PostgreSQL's waiting by query and by relation, for the command and the extension alike.
 * The library has no part in this. Nothing here allocates.
 */
#ifndef SPINSHIM_PROFILE_ANALYSIS_SUMS_H
#define SPINSHIM_PROFILE_ANALYSIS_SUMS_H

#include "profile/entries.h"

/*
 * The waiting (or blame) that one site had in one context. What a site had in no known context is
 * a part too, with a context of zeroes, so the waiters' parts add up to all the waiting.
 */
struct part {
    enum lock_kind kind;
    enum stack_role role;
    const char *lock; /* these four may be NULL */
    const char *function;
    const char *file;
    const char *clue; /* one of the CLUE_ texts, which stand in for a function that has no name */
    bool sampled;     /* then `count` is 0 */
    uint64_t count;
    uint64_t ns;
    uint64_t longest_ns; /* a wait at the site is known to have lasted this long */
    uint64_t context[CONTEXT_COUNT];
};

#define CLUE_INDEX "(index)"       /* the page is an index's */
#define CLUE_ADVISORY "(advisory)" /* the query takes advisory locks */
#define CLUE_SAMPLED "(sampled)"   /* nothing is known but the lock */

/* Makes the part for one of a site's details, and leaves the rest of the waiting in `site`. */
struct part part_split(struct part *site, enum stack_role role,
                       const uint64_t context[CONTEXT_COUNT], uint64_t count, uint64_t ns);

enum sum_by {
    SUM_BY_QUERY,    /* and its database and user; an id of 0 counts if the database is known */
    SUM_BY_RELATION, /* and its fork */
    SUM_BY_BLOCK,
    SUM_BY_INSTANCE /* of a partitioned lock */
};

/* Only the fields of one `enum sum_by` are set; the others are 0. */
struct part_key {
    int64_t query_id;
    uint32_t database;
    uint32_t user;
    uint32_t relfilenode; /* a buffer knows its relation by this */
    uint32_t oid;         /* and a heavyweight lock by this */
    uint32_t fork;        /* 1 + the fork's number */
    uint32_t block;       /* 1 + the block's number */
    uint64_t instance;    /* 1 + the partition's number */
};

struct part_sum {
    struct part_key key;
    uint64_t waits;
    uint64_t wait_ns;
    uint64_t blamed_ns;
    bool sampled;            /* some of the time is an estimate, whose waits were not counted */
    const char *lock;        /* that it waited longest for; NULL if none, or it has no name */
    const char *blamed_lock; /* that it made others wait longest for; likewise */
};

/* Fills `sums`, which has room for `count`, worst first. Returns how many there are. */
size_t parts_sum(const struct part *parts, size_t count, enum sum_by by, struct part_sum *sums);

struct part_key relation_key(enum lock_kind kind, const uint64_t context[CONTEXT_COUNT]);
bool part_keys_name_one_relation(const struct part_key *a, const struct part_key *b);

/* "main", "fsm", "vm" or "init"; NULL if the key has no fork. */
const char *part_key_fork(const struct part_key *key);

/* Whether sessions waited, and none of them had a query id. The hint needs more: ids off. */
bool parts_lack_query_ids(const struct part *parts, size_t count);

#define QUERY_IDS_HINT                                                                             \
    "No wait has a query id. To turn ids on, run ALTER SYSTEM SET compute_query_id = on and then " \
    "SELECT pg_reload_conf(); no restart is needed."

/* These two saturate, since the figures come from a file that anything may have written. */
static inline uint64_t narrow_figure(total_t figure)
{
    return figure > UINT64_MAX ? UINT64_MAX : (uint64_t)figure;
}

static inline uint64_t add_figures(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

#endif
