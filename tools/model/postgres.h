/* What a PostgreSQL server's profile says about queries and relations, and the advice that follows.
 */
#ifndef SPINSHIM_TOOLS_MODEL_POSTGRES_H
#define SPINSHIM_TOOLS_MODEL_POSTGRES_H

#include "profile/analysis/advice.h"
#include "tools/model/model.h"

struct sums {
    struct part_sum *items; /* worst first */
    size_t count;
};

/* All of this follows from the sites' details, so it holds for saved profiles and windows alike. */
struct postgres_findings {
    unsigned major;       /* 0 if unknown; there is then no advice */
    bool lacks_query_ids; /* because the server is known not to compute them */
    struct sums queries;
    struct sums relations;
    struct sums blocks;
    struct advice advice[ADVICE_MAX];
    size_t advice_count;
};

bool profile_is_postgres(const struct profile *profile);

/* The result points into the profile. */
struct postgres_findings *postgres_find(const struct profile *profile);
void postgres_findings_free(struct postgres_findings *findings);

/* Fills `hottest` with up to `most` of the relation's blocks, worst first; returns how many. */
size_t postgres_blocks_of(const struct postgres_findings *findings, const struct part_sum *relation,
                          const struct part_sum **hottest, size_t most);

#endif
