/* Why holders were slow: what they were seen to do while other threads waited long for them. */
#ifndef SPINSHIM_TOOLS_MODEL_CAUSES_H
#define SPINSHIM_TOOLS_MODEL_CAUSES_H

#include "tools/model/model.h"

enum cause {
    CAUSE_UNKNOWN,
    CAUSE_RUNNING,
    CAUSE_PAGE_FAULTS,
    CAUSE_PREEMPTED,
    CAUSE_SLEEP,
    CAUSE_IO,
    CAUSE_LOCK,
    CAUSE_COUNT
};

enum {
    ACTIVITIES_MAX = 8192 /* in one profile */
};

extern const char *const cause_names[CAUSE_COUNT]; /* the first is NULL */

/* The time that one holder spent on one thing. Those of several profiles add up. */
struct activity {
    const char *holder; /* its frame's label */
    const char *lock;   /* the name of the lock that it held; NULL if that has only an address */
    enum cause cause;
    const char *detail; /* "read on a pipe"; NULL only for CAUSE_UNKNOWN */
    const char *next;   /* for CAUSE_LOCK, the label of that other lock's holder; or NULL */
    total_t ns;
    uint64_t samples;
};

/* Adds to an equal activity if there is one. The profile makes its own copies of the texts. */
void profile_add_activity(struct profile *profile, struct activity activity);

/* The chief activity of the cause that took most of a holder's time. */
struct diagnosis {
    const struct activity *chief; /* NULL where too little was seen to be sure */
    double share;                 /* that activity's, of all the time that was seen */
};

struct diagnosis holder_diagnosis(const struct profile *profile,
                                  const struct profile_holder *holder);

#endif
