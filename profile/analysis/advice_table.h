/* The rows that advise() goes by. */
#ifndef SPINSHIM_PROFILE_ANALYSIS_ADVICE_TABLE_H
#define SPINSHIM_PROFILE_ANALYSIS_ADVICE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    ADVICE_MAX = 32, /* rows */
    ADVICE_LOCKS_MAX = 6,
    ADVICE_FUNCTIONS_MAX = 7,
    ADVICE_CURES_MAX = 3
};

/* A wait belongs to the first row that it matches. What a row leaves out matches any wait. */
struct advice_row {
    const char *id;
    uint32_t kinds;                              /* a bit for each */
    const char *locks[ADVICE_LOCKS_MAX];         /* globs */
    const char *functions[ADVICE_FUNCTIONS_MAX]; /* globs on the site's function, file or clue */
    /* The row applies only if one partition of the lock has nearly all of its waiting. */
    bool one_partition;
    /* For a lock that trouble with others also makes busy: its least share of all the waiting. */
    double least_share;
    /* Globs on locks or functions that explain this one, if they have half as much waiting. */
    const char *side_effect_of[ADVICE_LOCKS_MAX];
    /* For a lock that healthy servers wait for too: how many sessions must be waiting... */
    double least_sessions;
    uint64_t or_least_mean_ns; /* ...unless the average wait is this long */
    bool blames_overflow;      /* those who hold the lock only suffer from another session */
    const char *cause;
    struct {
        unsigned since; /* the first major version that it is right for */
        const char *text;
    } cures[ADVICE_CURES_MAX]; /* oldest first */
};

extern const struct advice_row advice_table[];
extern const size_t advice_table_rows;

#endif
