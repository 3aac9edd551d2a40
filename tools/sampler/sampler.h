/*
 * The cross-check from outside. A thread of ours reads the program's threads through /proc, and
 * adds up the waits that no hook records. It also notes what they do, to tell why holders were
 * slow. It never stops, wakes or traces them.
 */
#ifndef SPINSHIM_TOOLS_SAMPLER_SAMPLER_H
#define SPINSHIM_TOOLS_SAMPLER_SAMPLER_H

#include "tools/model/model.h"
#include "tools/proc/family.h"

struct sampler;

/* Takes the family over. Without `hooks`, every sleep counts, as there is no profile to add to. */
struct sampler *sampler_start(struct family family, bool hooks);
void sampler_free(struct sampler *sampler);

enum pace {
    PACE_STEADY,
    PACE_HASTY, /* at first, since a short run or window needs as many samples as a long one */
    /*
     * For watching many programs for ever, and final. All such samplers together take about 0.1% of
     * a CPU, and up to 1% while the profiles that they add to have had long waits lately.
     */
    PACE_THRIFTY
};

void sampler_set_pace(struct sampler *sampler, enum pace pace);

/* Ends one window and begins the next. */
void sampler_mark(struct sampler *sampler);

/*
 * Adds sampled sites, `unseen_futex_ns` and causes to a finished profile. They cover the last
 * window if the profile is a window, and otherwise all the time up to the last mark.
 */
void sampler_add_to(struct sampler *sampler, struct profile *profile);

/* Whether one of a command's descendants was seen to run without a profile, and which. */
bool sampler_found_unprofiled(struct sampler *sampler, struct task_status *process);

#endif
