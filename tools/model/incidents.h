/* Turns stalls into incidents, so that one pile-up is one line however many threads it caught. */
#ifndef SPINSHIM_TOOLS_MODEL_INCIDENTS_H
#define SPINSHIM_TOOLS_MODEL_INCIDENTS_H

#include "tools/model/model.h"

enum {
    INCIDENTS_MAX = 1000,
    /* Like stalls behind one holder are one incident, unless there is such a pause between them. */
    INCIDENT_PAUSE_US = 500000
};

/* Worst first: those that a history kept, or else those of the profile's stalls. Free the array. */
struct incident *incidents_of(const struct profile *profile, size_t *count);

/* That of one stall alone, without its cause. */
struct incident incident_of(const struct profile *profile, const struct profile_stall *stall);

/* Joins those that belong together. Returns how many are left. */
size_t incidents_join(struct incident *incidents, size_t count);

#endif
