/* What PostgreSQL's waiting probably means, and what to do about it. Nothing here allocates. */
#ifndef SPINSHIM_PROFILE_ANALYSIS_ADVICE_H
#define SPINSHIM_PROFILE_ANALYSIS_ADVICE_H

#include "profile/analysis/advice_table.h"
#include "profile/analysis/sums.h"

enum {
    EVIDENCE_MAX = 1024
};

struct workload {
    unsigned major; /* the server's version */
    unsigned cpus;
    uint64_t duration_ns;
    const struct part *parts;
    size_t part_count;
};

struct advice {
    const char *id;
    char text[512]; /* the likely cause, and the cure */
    enum lock_kind kind;
    const char *lock;     /* the worst of those that it is about; NULL if that has no name */
    const char *function; /* that waited longest in one context; may be NULL */
    uint64_t waits;
    uint64_t wait_ns;
    double sessions; /* how many were waiting, on average */
    double share;    /* of all the waiting */
    /* The worst of each, with figures of 0 if there is none. */
    struct part_sum query;
    struct part_sum holder; /* the query that caused most waiting */
    struct part_sum relation;
    struct part_sum block;
    bool relation_is_likely; /* it is known only from a few of the worst query's waits */
    bool blames_overflow;    /* the culprit is whichever session has too many subtransactions */
    /* For the evidence. The caller of advise() fills in those that it knows. */
    const char *query_text;
    const char *holder_text;
    const char *relation_name;
    const char *database_name;
    const char *overflow; /* a sentence on that session */
};

/* Room for `part_count` of each. */
struct advice_scratch {
    struct part *parts;
    struct part_sum *sums;
};

/* Fills `advice`, worst first, and returns how many pieces there are. */
size_t advise(const struct workload *workload, struct advice_scratch scratch,
              struct advice advice[ADVICE_MAX]);

/* The figures behind the advice, in sentences. */
void advice_evidence(const struct advice *advice, char text[EVIDENCE_MAX]);

/* The major version that the library's note named "postgres" states; 0 if it states none. */
unsigned major_in_note(const char *name, const char *reason);

#endif
