/* Decides for every output whether a profile is an all-clear, and words what is in doubt. */
#ifndef SPINSHIM_TOOLS_SHOW_VERDICT_H
#define SPINSHIM_TOOLS_SHOW_VERDICT_H

#include "tools/cli/text.h"
#include "tools/model/model.h"

struct verdict {
    bool clear;       /* nothing contended, and nothing is in doubt */
    bool doubt_leads; /* unknown waiting outweighs the contention, so it comes first */
    /* Whole sentences, safe for a terminal. Each is empty if there is nothing to say. */
    char text[512];  /* stands in place of the totals when nothing contended */
    char doubt[512]; /* stands beside them: waiting that is unknown, unseen or abandoned */
};

struct verdict profile_verdict(const struct profile *profile);

/* Failed hooks, dropped waits and the profile's warnings, from 0; empty after the last. */
struct safe_text profile_caveat(const struct profile *profile, size_t index);

#endif
